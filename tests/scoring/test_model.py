import json
import random
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from stream_lr import Model
from stream_lr.errors import StreamLRError
from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings, Ordinal
from tests.support.encoding import flats

ODD_CELLS = {
    "a": [1.5, "2.5", None, "oops", True, "1,5", float("nan")],
    "city": ["Oslo", " Bodø ", "Paris", None, "NA", 7],
    "size": ["S", "L", "XL", None, "NA"],
    "zone": [1, "2.0", "02", None],
}


def learn(rows, **options):
    models = Models(ModelSettings(**options), "test")
    models.learn(batch_from_dicts(rows))
    return models, models.messages(fresh=True)[0].to_json()


@pytest.mark.parametrize("degree", [1, 3])
def test_a_reader_gets_the_learners_prediction_whatever_the_cells(degree):
    rng = random.Random(degree)

    def row():
        cells = {name: rng.choice(choices) for name, choices in ODD_CELLS.items()}
        return cells | {"when": {"epoch": 1.7e9 + rng.random() * 1000}, "y": rng.gauss(0, 1)}

    ordinal = (Ordinal("size", ("NA", "S", "M", "L")),)
    models, data = learn([row() for _ in range(400)], degree=degree, categorical=("zone",), ordinal=ordinal)
    rows = [row() for _ in range(100)] + [{"a": None}, {"city": "Rome", "other": 1}]
    batch, model = batch_from_dicts(rows), Model.from_json(data)
    expected = pytest.approx(models.predict(batch.rows), rel=1e-7, abs=1e-9)

    assert [model.predict(row) for row in rows] == expected
    assert model.predict_many(rows) == expected
    assert model.predict_many(batch) == expected


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pa.Table.from_pylist, lambda rows: pd.DataFrame(rows).to_dict("list")]
)
def test_frames_are_scored(frame):
    model = Model.from_json(json.loads(learn(flats(200), serve="exact")[1]))
    assert model.predict_many(frame(flats(9))) == pytest.approx([row["y"] for row in flats(9)])


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"{", "not a model"), (b'{"format": 1}', "not a model"), (b'{"format": 99}', "format 99.*upgrade")],
)
def test_other_json_is_refused(data, cause):
    with pytest.raises(StreamLRError, match=cause):
        Model.from_json(data)


def test_scoring_loads_no_compiler_and_no_client():
    script = (
        "import sys, stream_lr; model = stream_lr.Model.from_json(sys.stdin.buffer.read());"
        "model.predict_many({'area': [1.0]});"
        "print(sorted({'numba', 'aiokafka', 'pyarrow', 'scipy'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=learn(flats())[1], capture_output=True, check=True
    )
    assert done.stdout.strip() == b"[]"
