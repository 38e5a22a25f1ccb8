"""A model that 0.1.0 saved keeps its terms, whatever would be guessed of its fields today."""

import shutil

import pytest

from stream_lr.errors import StateError
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from stream_lr.state.file import load_models
from tests.state.make_fixture import FOLDER

SAVED_ROWS = 100


def row(n):
    """0.1.0 learned the first SAVED_ROWS with --window 256. `zone` was still undecided."""
    area = 80 if n % 20 == 7 else 30 + n * n % 97
    zone = "north" if n < SAVED_ROWS or n % 2 else "south"
    cells = {"order_id": 70_000 + n, "ts": 1_767_225_600 + n * n, "area": -999 if n % 20 == 7 else area}
    return cells | {"zone": zone, "y": 50 + 3 * area + 20 * (zone == "south")}


@pytest.fixture
def path(tmp_path):
    return shutil.copy(FOLDER / "fields-v1.state", tmp_path / "state")


def test_it_keeps_its_terms_and_finds_its_code(path):
    models = load_models(path, ModelSettings(window=256), "fields")
    assert list(models.messages(fresh=True)[0].coefficients) == ["area", "order_id", "ts"]
    models.learn(batch_from_dicts([row(n) for n in range(SAVED_ROWS, 200)]))
    [message] = models.messages(fresh=True)
    assert list(message.coefficients) == ["area", "order_id", "ts", "zone=south", "area=(missing)"]
    assert message.fits["exact"].rows == 200
    assert message.fits["exact"].coefficients["area"] == pytest.approx(3)
    assert message.coefficients["area"] == pytest.approx(3, abs=0.1)


def test_it_was_made_without_missing(path):
    with pytest.raises(StateError, match="made with no --missing, not --missing -1"):
        load_models(path, ModelSettings(window=256, missing=("-1",)), "fields")
