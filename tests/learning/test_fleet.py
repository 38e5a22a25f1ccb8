"""The fleet may change how fast keyed models learn, and nothing else."""

import copy
import gc
import logging
import pickle
import tracemalloc

import numpy as np
import pytest

from stream_lr.learning import fleet
from stream_lr.learning.footprint import memory_needed
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.learning.warming import warm_up
from stream_lr.settings.model import ModelSettings
from stream_lr.state.store import all_records
from tests.support.learning import columns, feed, linear_stream, messy_rows, new_models

OPTIONS = [
    {},
    {"window": 8, "solve_every": 3, "serve": "exact"},
    {"window": 64, "degree": 2, "weight": "w", "l2": 0.01},
    {"window": 64, "learning_rate": 5.0, "scaling": "none"},
]


def troubled_rows(seed):
    """Also a wild second row, numbers that are refused, and fields that change places."""
    rows = messy_rows(6000, seed)
    rows[1]["a"] = 1e12
    for row in rows[50::97]:
        row["a"] = "1,5"
    return [dict(reversed(row.items())) if n // 400 % 2 else row for n, row in enumerate(rows)]


def trace(models, rows, chunk):
    outcomes = [feed(models, rows[start : start + chunk]) for start in range(0, len(rows), chunk)]
    told = [(o.learned.tolist(), o.predictions.tolist(), o.targets.tolist(), o.rejections) for o in outcomes]
    return told, all_records(models), models.messages(fresh=True)


@pytest.mark.parametrize("chunk", [25, 400])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_models_learn_and_log_the_same_together_as_one_by_one(options, chunk, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "stream_lr.learning")
    rows, results = troubled_rows(chunk), []
    for fewest in (fleet.FEWEST_TOGETHER, 1000):
        monkeypatch.setattr(fleet, "FEWEST_TOGETHER", fewest)
        models = new_models(model_per="store", **options)
        caplog.clear()
        results.append((*trace(models, rows, chunk), sorted(caplog.messages)))
    assert results[0] == results[1]
    assert models.rejected.total() > 60
    if "learning_rate" in options:
        assert "was rolled back" in caplog.text
    elif not options:
        assert "changed near sample" in caplog.text


def test_steady_models_leave_the_compiled_call_only_to_start(monkeypatch):
    x, y, _ = linear_stream(40_000)
    rows = columns(x, y) | {"store": np.arange(len(y)) % 20}
    models = new_models(model_per="store")
    feed(models, {name: column[:20_000] for name, column in rows.items()})
    solves, seconds = models.solves, models.solve_seconds
    monkeypatch.delattr(Learner, "learn_segment")
    feed(models, {name: column[20_000:] for name, column in rows.items()})
    assert models.samples == 40_000
    assert models.solves == solves + 20 * (2000 // 64 - 1000 // 64)
    assert models.solve_seconds > seconds


def test_every_solve_is_told_the_same_together_as_row_by_row():
    rows, results = troubled_rows(0)[:900], []
    for chunk in (1, 300):
        told = []
        models = Models(ModelSettings(model_per="store"), "test", on_solve=told.append)
        trace(models, rows, chunk)
        results.append(sorted((each.key, each.samples, each.coefficients) for each in told))
    assert results[0] == results[1]
    assert len(told) > 20


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda models: pickle.loads(pickle.dumps(models))])
def test_a_copy_goes_on_by_itself(duplicate):
    rows, models = messy_rows(2000, seed=0), new_models(model_per="store")
    feed(models, rows[:900])
    feed(models, rows[900:1000])
    twin = duplicate(models)
    assert trace(twin, rows[1000:], 100) == trace(models, rows[1000:], 100)


def test_the_memory_estimate_covers_each_further_model():
    x, y, _ = linear_stream(30_000, features=10)
    rows = columns(x, y) | {"store": np.arange(len(y)) % 20}
    warm_up()
    tracemalloc.start()
    models = new_models(model_per="store")
    for start in range(0, len(y), 3000):
        feed(models, {name: column[start : start + 3000] for name, column in rows.items()})
    models.publish(fresh=True)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < memory_needed(models.settings, 10, 20) - memory_needed(models.settings, 10, 0) < 2 * held


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was_even_after_an_error(collecting):
    models, seen = new_models(model_per="store"), []
    models.on_learn = lambda *_: seen.append(gc.isenabled()) or 1 / 0
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(ZeroDivisionError):
            feed(models, messy_rows(10, seed=0))
        assert (seen, gc.isenabled()) == ([False], collecting)
    finally:
        gc.enable()
