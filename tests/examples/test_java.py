"""The Java reader, built and run as its comment says, on what the real service published."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from stream_lr import Follower, Model
from stream_lr.settings.model import Ordinal
from tests.support.flats import FLAGS, flats
from tests.support.processes import Deployment
from tests.support.programs import require
from tests.support.schema import VECTORS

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


def test_java_reads_units_codes_and_flags(java, broker, tmp_path):
    def row(n):
        area, fee, city = -999 if n % 20 == 7 else 30 + n * n % 97, 37 * n % 3000, "ab?"[n % 3]
        cells = {"area": f"{area} m²", "fee": f"${fee:,}", "tax": f"{n % 11} €", "city": city}
        return (
            cells
            | {"y": 3 * abs(area) + fee + 5 * (n % 11) + n % 3 + 9 * (n % 2)}
            | [{}, {"lift": True}][n % 2]
        )

    cells = {
        "area": [
            "70m²",
            "−7.5 m²",
            "1 234 m²",
            "1,234 m²",
            "1.234 m²",
            "7 ft²",
            "(7 m²)",
            "-999 m²",
            -999,
            -1,
        ],
        "fee": ["$1,234", "-$5", "$-5.50", "($5)", "-$-5", "€5", "$1,23", 5],
        "tax": ["€ 5", "1.234 €", "1,234.5 €", "1,5 €"],
        "city": ["b", "?", "-1.0"],
        "lift": [True, False, None],
    }
    rows = [row(0) | {name: cell} for name in cells for cell in cells[name]]
    with Deployment(broker.bootstrap_servers, tmp_path) as deployment:
        deployment.send([row(n) for n in range(600)])
        last = deployment.catch_up(missing=("?", "-1"))
    expected = Model.from_json(last).predict_many(rows)
    printed = java(deployment.servers, deployment.name, text="\n".join(map(json.dumps, rows)))
    assert list(map(float, printed.split())) == pytest.approx(expected, rel=1e-12)
    assert expected[0] == pytest.approx(210, abs=1)


async def test_java_agrees_with_python(java, learned):
    async with Follower(learned.servers, learned.name) as follower:
        expected = [follower.predict(row) for row in ROWS]
        assert follower.predict_many(pd.json_normalize(ROWS)) == pytest.approx(expected, rel=1e-12)
        bounds = [follower.predict_interval(row) for row in ROWS]
    printed = java(learned.servers, learned.name, "--interval", text="\n".join(map(json.dumps, ROWS)))
    for line, prediction, (low, high) in zip(printed.splitlines(), expected, bounds, strict=True):
        assert list(map(float, line.split())) == pytest.approx([prediction, low, high], rel=1e-12)
        assert 0 < high - low < 1000
    assert len(set(expected)) == len(ROWS)
    assert expected[0] == pytest.approx(214.5 + 51.1 + 18.5 + 40 + 14 + 5 + 100, rel=0.15)


def test_java_scores_the_vectors_and_an_unknown_key_by_the_pool(java, tmp_path):
    keyed = (each["message"] | {"key": str(at), "model_per": "vector"} for at, each in enumerate(VECTORS))
    pool = VECTORS[0]["message"] | {"key": None, "model_per": "vector", "samples": 10**9, "format": 2}
    (path := tmp_path / "models.json").write_text("\n".join(map(json.dumps, [pool, *keyed])))
    cases = [
        (json.dumps(case["row"] | {"vector": at}), case)
        for at, it in enumerate(VECTORS)
        for case in it["cases"]
    ]
    cases += [(json.dumps(case["row"] | {"vector": "unknown"}), case) for case in VECTORS[0]["cases"]]
    printed = java(path, "--interval", text="\n".join(row for row, _ in cases))
    for line, (_, case) in zip(printed.splitlines(), cases, strict=True):
        if case["prediction"] is None:
            assert line.startswith("error: "), case
        else:
            expected = [case[name] for name in ("prediction", "low", "high") if name in case]
            assert list(map(float, line.split()))[: len(expected)] == pytest.approx(expected, abs=1e-9), case
