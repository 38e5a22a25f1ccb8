"""Follows each recipe as it is written, and compares what it prints with what the page shows."""

import itertools
import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from tests.support import peers
from tests.support.broker import own_broker
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
NUMBER = r"-?\d[\d,]*\.\d+|\d+(?=%)"  # A measured one. Counts must be exact.
CHECKPOINT = re.compile(r"(?<=--to )\d+")  # It rests on timing, so a reader copies the one that is printed.

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


def shows(printed, line):
    """Whether a printed line begins so, with its measured numbers within 3%."""
    words = (r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in re.split(NUMBER, line))
    pattern = "^" + r"(-?[\d,]*\d\.?\d*)".join(words)
    wanted = pytest.approx([float(each.replace(",", "")) for each in re.findall(NUMBER, line)], rel=0.03)
    return any(
        [float(each.replace(",", "")) for each in match.groups()] == wanted
        for match in re.finditer(pattern, printed, re.MULTILINE)
    )


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """Of its own, since the recipes name their topics."""
    with own_broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.bootstrap_servers


@pytest.fixture
def follow(tmp_path, request):
    subprocess.run([sys.executable, ROOT / "examples" / "sample_data.py"], cwd=tmp_path, check=True)
    variables = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    options, services = {"cwd": tmp_path, "env": variables, "text": True}, []
    version = [""]

    def lacking(script, lines):
        script = CHECKPOINT.sub(version[0], script)
        done = subprocess.run(["sh", "-ec", script], capture_output=True, **options)
        version[:] = CHECKPOINT.findall(done.stdout) or version
        lines = [CHECKPOINT.sub(version[0], line) for line in lines]
        return (done.returncode or not all(shows(done.stdout, line) for line in lines)) and done

    def follow(page, places=None, **own_variables):
        text = (ROOT / "docs" / "recipes" / page).read_text()
        for usual, own in (places or {}).items():
            text = text.replace(usual, own)
        variables.update(own_variables)
        if "--topic" in text:
            servers = variables["STREAM_LR_BOOTSTRAP_SERVERS"] = request.getfixturevalue("kafka")
            admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
        blocks = [*re.findall(r"^```(sh|text)\n(.*?)^```", text, re.MULTILINE | re.DOTALL), ("sh", "")]
        assert blocks[-2][0] == "text"
        for (kind, script), (next_kind, shown) in itertools.pairwise(blocks):
            lines = shown.splitlines() if next_kind == "text" else []
            if topic := re.match(r"stream-lr run .*--topic (\S+)", script):
                wait_for(lambda topic=topic[1]: topic in admin.list_topics(timeout=60).topics)
                services.append(subprocess.Popen(["sh", "-ec", f"exec {script}"], **options))
            elif script.startswith("stream-lr watch"):  # The service may still be at work.
                wait_for(lambda script=script, lines=lines: not lacking(script, lines))
            elif kind == "sh":
                assert not lacking(script, lines)
        for service in services:
            service.send_signal(signal.SIGINT)
            assert service.wait() == 0

    yield follow
    for service in services:
        service.kill()
        service.wait()


def test_a_wrong_number_or_word_is_noticed():
    assert shows("a\nRMSE   4.851 of 1,000 rows, held 89.8%", "RMSE 4.85 of 1,000 rows, held 90%")
    assert not any(
        shows("RMSE 4.851 of 1,000", line) for line in ("RMSE 5.1", "MAE 4.85", "RMSE 4.85 of 1,001")
    )


@pytest.mark.parametrize("page", ["arrival-times.md", "bad-deploy.md", "day-ahead.md", "elasticity.md"])
def test_a_recipe(follow, page):
    follow(page)


def test_learning_from_a_database(follow, kafka, tmp_path_factory):
    with peers.postgres() as (port, _), peers.connect(tmp_path_factory.mktemp("connect"), kafka) as address:
        places = {"localhost:8083": address, '"localhost"': '"127.0.0.1"', '"5432"': f'"{port}"'}
        follow("debezium.md", places, PGHOST="127.0.0.1", PGPORT=str(port), PGUSER="postgres")
