"""Runs the commands in the manual as they are written."""

import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from deploy.kafka import broker as local_broker
from tests.support.broker import need_broker_tools
from tests.support.waiting import wait_for

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def terminal(tmp_path):
    """Starts a block of the walk-through, with the broker of `make kafka` on a free port."""
    need_broker_tools()
    port, started = str(local_broker.free_port()), []
    export = blocks("walkthrough.md")[0]
    variables = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}

    def start(block, **options):
        script = (export + block).replace("9092", port)
        options |= {"cwd": tmp_path, "env": variables, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(["sh", "-ec", script], **options))
        return started[-1]

    kafka = start(f"exec {shlex.join([sys.executable, local_broker.__file__])} --port 9092")
    wait_for(lambda: (tmp_path / f"kafka-{port}.pid").exists() or kafka.poll() is not None, 300)
    yield start
    kafka.terminate()
    kafka.wait()
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.timeout(600)
@pytest.mark.heavy
def test_the_walkthrough(terminal, tmp_path):
    def finish(block):
        process = terminal(block, stdout=subprocess.PIPE)
        out, _ = process.communicate()
        assert process.returncode == 0
        return out

    _, fill, run, watch, change, kill, resume, predict, late, join = blocks("walkthrough.md")
    assert "Sent 20,000 rows" in finish(fill)

    log, view = tmp_path / "run.log", tmp_path / "watch.log"
    with log.open("w") as log_file, view.open("w") as view_file:
        service = terminal(f"exec {run}", stderr=log_file)
        wait_for(lambda: "area" in log.read_text() or service.poll() is not None)
        watcher = terminal(f"exec {watch}", stdout=view_file)
        wait_for(lambda: "20,000 rows learned" in view.read_text() or watcher.poll() is not None)
        finish(change.replace("--rate 1000", "--rate 10000"))
        wait_for(lambda: "35,000 rows learned" in view.read_text() or watcher.poll() is not None)
        assert re.search(r"steady: .* 3 changes, .*\(area\)$", view.read_text())

        (pid_file,) = tmp_path.glob("kafka-*.pid")
        killed = pid_file.read_text()
        assert "Sent 5,000 rows" in finish(kill)
        wait_for(lambda: "40,000 rows learned" in view.read_text() or watcher.poll() is not None)
        assert pid_file.read_text() != killed
    for process in (watcher, service):
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0

    assert "price: 40,001 rows learned, 1 rejected" in finish(resume)
    (row,) = csv.DictReader(finish(predict).splitlines())
    assert float(row["prediction"]) == pytest.approx(426, abs=5)

    assert "Sent 10,000 labels" in finish(late.replace("--rate 1000", "--rate 5000").replace("2s", "0.4s"))
    out = finish(join)
    assert "price: 10,000 rows learned" in out
    newest = list(map(json.loads, out.splitlines()[-10:]))
    assert [each["offset"] for each in newest] == list(range(9990, 10_000))
    assert all(each["low"] < each["prediction"] < each["high"] for each in newest)
    (example,) = re.findall(r"^```json\n(.*)", (DOCS / "walkthrough.md").read_text(), re.MULTILINE)
    assert json.loads(example).keys() == newest[0].keys()

    (flights,) = blocks("predictions.md")
    finish("printf 'flight_id,miles\\nSK1,300\\nSK2,900\\n' | stream-lr produce - --topic departures")
    finish("printf 'flight_id,delay\\nSK2,14\\n' | stream-lr produce - --topic arrivals")
    out = finish(f"{flights.strip()} --exit-when-caught-up; stream-lr watch --name eta --once --json")
    assert (json.loads(out)["samples"], json.loads(out)["labels"]["waiting"]) == (1, 1)


def test_the_page_on_files(cli):
    for line in "".join(blocks("files.md")).splitlines():
        call, _, target = line.partition(" > ")
        result = cli(*shlex.split(call)[1:])
        assert (result.status, "warning" in result.err) == (0, False), line
        if target:
            Path(target).write_text(result.out)
    rows = list(csv.DictReader(Path("priced.csv").read_text().splitlines()))
    assert len(rows) == 20_000
    assert sum(float(row["prediction"]) - float(row["price"]) for row in rows) == pytest.approx(0, abs=1e-3)
