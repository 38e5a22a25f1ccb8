"""Predictions without a join, and both kinds as a trainer commits them."""

import json

import numpy as np
import pytest

from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.driver import Driver
from tests.support.streams import make_rows


def without_target(row):
    return {name: cell for name, cell in row.items() if name != "y"}


@pytest.mark.parametrize(
    "options", [{}, {"model_per": "store"}, {"serve": "sgd"}, {"time": "at", "degree": 2}]
)
def test_each_row_is_scored_before_it_is_learned(options):
    rows = [row | {"at": 1.7e9 + 600 * at} for at, row in enumerate(make_rows(240, keys=3))]
    rows = [
        without_target(row) | {"at": row["at"] + 1e7} if at % 3 == 1 else row for at, row in enumerate(rows)
    ]
    rows[50]["y"] = "soon"
    driver = Driver(predicts=True, **options).send(rows[:100])
    driver.advance(1).start().send(rows[100:])
    models, expected = Models(ModelSettings(**options), "model"), []
    for row in rows:
        known = (row["store"] if "model_per" in options else None) in models.learners
        expected.append(models.predict(batch_from_dicts([row]).rows)[0] if known else None)
        if "y" in row:
            models.learn(batch_from_dicts([row]))
    last, values = driver.stop(), [value for _, value in driver.predictions()]
    assert [value["prediction"] for value in values] == pytest.approx(expected, abs=1e-6)
    assert [value["offset"] for value in values] == list(range(240))
    assert driver.rejected("reason") == [b"bad_target"]
    assert "labels" not in last
    assert all(value["low"] <= value["prediction"] <= value["high"] for value in values[-20:] if value["low"])
    assert values[-1]["low"] is not None


def test_rows_are_committed_before_any_label_and_expire_to_the_rejected_topic():
    driver = Driver(join_on="id", label_timeout="10s").send([{"id": "a", "x": 1.5}], keys=[b"k"]).advance(0.1)
    assert [(key, value["id"], value["prediction"]) for key, value in driver.predictions()] == [
        (b"k", "a", None)
    ]
    driver.start().send([{"id": at, "x": at, "y": at} for at in range(3)], times=np.full(3, 20)).advance(1)
    [(key, value, headers)] = driver.read("rejected")
    assert (key, json.loads(value)) == (b"k", {"id": "a", "x": 1.5})
    assert dict(headers).items() >= {"reason": b"expired", "topic": b"input", "offset": b"0"}.items()
    assert driver.latest()["labels"] == {"waiting": 0, "expired": 1, "unmatched": 0, "early": 0}
    assert driver.send([{"id": "b", "x": 1}]).advance(2).latest()["labels"]["waiting"] == 1


def test_a_wrong_join_field_commits_nothing():
    assert not Driver(join_on="flight").send([{"id": 1, "x": 2}] * 5).advance(10).commits


def test_a_target_that_no_row_has_is_told_of(caplog):
    Driver(predicts=True, target="Y").send(make_rows(1000))
    assert "No row has had the field 'Y' that --target names (did you mean 'y'?)" in caplog.text


@pytest.mark.parametrize("target", ["minutes", "mins"])
def test_a_mistyped_target_does_not_leave_rows_waiting_in_silence(caplog, target):
    Driver(join_on="id", target=target).send([{"id": n, "km": n, "minutes": n} for n in range(9)]).stop()
    told = "No label has come yet: no record has had the field 'mins' that --target names (did you mean 'min"
    assert (told in caplog.text) == ("No label" in caplog.text) == (target == "mins")
