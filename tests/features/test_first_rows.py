"""A new model's first rows take shorter ways through the schema, which must change nothing."""

import numpy as np
import pytest

from stream_lr.features.register import Register
from stream_lr.features.schema import Schema
from tests.support.encoding import Encoded

NAMES = ["area", "price", "x", "X", "id", "ref", "row", "day", "period", "t", "timestamp", "7", "a*b", "kind"]
CELLS = [0, 1, 2, -1.5, 98.6, -99, -999.9, -120.5, 1000, 2999, 3000, 3000.5, 202401, 20240105, 1.7e9, 1e25]
CELLS += [True, None, "7", "007", "3 kg", "12e456", "Oslo"]


@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2}, {"features": ("area", "id", "x")}, {"categorical": ("kind",), "max_terms": 4}],
    ids=str,
)
def test_fields_are_decided_as_they_are_the_long_way(options, monkeypatch):
    def outcome(rows):
        encoded = Encoded(**options).dicts(rows)
        return encoded.encoder.state(), encoded.bits(), encoded.reasons

    random, taken, admit = np.random.default_rng(0), [], Schema._admit_at_sight
    streams = [
        [{name: CELLS[random.integers(len(CELLS))] for name in NAMES} | {"y": row} for row in range(4)]
        for _ in range(150)
    ]
    monkeypatch.setattr(Schema, "_admit_at_sight", lambda *given: taken.append(admit(*given)))
    quick = list(map(outcome, streams))
    assert len(taken) > 50
    monkeypatch.setattr(Schema, "_needs_no_trial", lambda *_: False)
    monkeypatch.setattr(Register, "is_blank", False)
    assert list(map(outcome, streams)) == quick
