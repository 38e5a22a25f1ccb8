"""The Java reader, built and run as its comment says, on what the real service published."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from stream_lr import Follower
from stream_lr.settings.model import Ordinal
from tests.support.flats import FLAGS, flats
from tests.support.processes import Deployment
from tests.support.programs import require

EXAMPLE = Path(__file__).parents[2] / "examples/java"

WHOLE = {"area": 71.5, "built": {"year": 1987}, "city": "Ålesund", "size": "L", "floor": 1, "lift": True}
CHANGES = [
    {},
    {"store": "0", "city": "A\u030alesund"},
    {"store": 1.0, "floor": "1.0", "city": " a=b*c ", "lift": "FALSE"},
    {"area": None},
    {"area": "7.15e1", "built": {}, "built.year": 2001},
    {"area": "unknown", "size": "XL", "city": "Bergen"},
    {"area": "NA", "size": None, "city": "n/a", "unused": [1, 2]},
    {"area": 1e-5, "city": None, "floor": 2.0, "built": None},
]
ROWS = [WHOLE | {"store": 1} | change for change in CHANGES] + [{"store": 0, "area": None}]


@pytest.fixture
def learned(broker, tmp_path):
    with Deployment(broker.bootstrap_servers, tmp_path) as deployment:
        deployment.send(flats(1500))
        typed = {"ordinal": (Ordinal("size", ("S", "M", "L")),), "categorical": ("floor",)}
        last = deployment.catch_up(**FLAGS | typed, model_per="store")
    assert "area^2" in last["coefficients"]
    assert {term["kind"] for term in last["terms"]} == {"number", "level", "missing"}
    return deployment


@pytest.fixture
def java(tmp_path):
    require("javac")
    folder = shutil.copytree(EXAMPLE, tmp_path / "java", ignore=shutil.ignore_patterns("target"))

    def run(*command, text=""):
        quick = os.environ | {"JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"}
        done = subprocess.run(command, cwd=folder, env=quick, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(require("mvn"), "-q", "dependency:copy-dependencies")
    return lambda *arguments, text: run(
        "java", "-cp", "target/dependency/*", "Score.java", *arguments, text=text
    )


async def test_java_agrees_with_python(java, learned):
    async with Follower(learned.servers, learned.name) as follower:
        expected = [follower.predict(row) for row in ROWS]
        assert follower.predict_many(pd.json_normalize(ROWS)) == pytest.approx(expected, rel=1e-12)
    printed = java(learned.servers, learned.name, text="\n".join(map(json.dumps, ROWS)))
    assert list(map(float, printed.split())) == pytest.approx(expected, rel=1e-12)
    assert len(set(expected)) == len(ROWS)
    assert expected[0] == pytest.approx(214.5 + 51.1 + 18.5 + 40 + 14 + 5 + 100, rel=0.15)
