"""The short cuts for single rows give what the general paths do, to the bit."""

import copy
import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest

from stream_lr.estimator import StreamRegressor
from stream_lr.learning.one_row import OneRow
from stream_lr.scoring.model import Model
from stream_lr.scoring.quick import QuickSum

ODD = [None, math.nan, math.inf, -0.0, 3, True, 10**400, 1e70, 1e25, np.float64(2), np.float32(2), Decimal(2)]
ODD += ["2.5", " Oslo", "Paris", "n/a", "", "1,5", "$4", "12e456", -999, "7.0", {"in": 1}, [1, 2]]


def stream(count, oddity):
    """Rows, targets and weights. The slope jumps for a while, and later changes for good."""
    random = np.random.default_rng(1)
    for at in range(count):
        a, b, noise = random.normal(size=3).tolist()
        city, shop = ["Oslo", "Bergen", "Bodø"][at % 3], int(random.integers(3))
        row = {"a": a, "b": b, "lift": at % 5 == 0, "shop": shop, "city": city, "y": 1.0}
        y = (2 + 50 * (600 < at < 640) - 3 * (at > 1100)) * a + 3 * abs(b) + len(city) + noise / 3
        if random.random() < oddity:
            name = random.choice([*row, "late", "target", "gone"])
            row = {key: cell for key, cell in reversed(row.items()) if key != "b" or name != "gone"}
            if name == "target":
                y = ODD[at % 9]
            elif name != "gone":
                row[str(name)] = ODD[random.integers(len(ODD))]
        yield row, y, 1 + at % 2


def outcome(call, *arguments):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            return repr(call(*arguments)), [str(it.message) for it in said if it.category is UserWarning]
        except ValueError as error:
            return str(error)


@pytest.fixture
def taken(monkeypatch):
    """Whether each row that was offered to a short cut took it."""
    found = []

    def counting(method):
        def call(*arguments):
            result = method(*arguments)
            found.append(result is not None and result is not False)
            return result

        return call

    for owner, name in ((OneRow, "learn"), (OneRow, "predict"), (QuickSum, "add")):
        monkeypatch.setattr(owner, name, counting(getattr(owner, name)))
    return found


@pytest.mark.parametrize(
    "options",
    [
        {"window": 200},
        {"model_per": "shop", "horizon": 10},
        {"degree": 2, "categorical": ["shop"], "learning_rate": 0.05, "max_terms": 9},
        {"discover": True, "ignore": ["shop"]},
    ],
    ids=str,
)
def test_the_estimator(options, taken):
    quick, general, rows = StreamRegressor(**options), StreamRegressor(**options), list(stream(1500, 0.05))
    for at, (row, y, w) in enumerate(rows):
        other = MappingProxyType(row)  # Only a dict takes the short cut.
        assert outcome(quick.predict_one, row) == outcome(general.predict_one, other)
        assert outcome(quick.learn_one, row, y, w) == outcome(general.learn_one, other, y, w)
        if at % 400 == 399:
            assert quick.messages() == general.messages()
            quick = pickle.loads(pickle.dumps(quick)) if at < 500 else copy.deepcopy(quick)
        if at in (900, 950):
            for model in (quick, general):
                model.hold() if at == 900 else model.release()
    assert quick.messages() == general.messages()
    assert sum(taken) > len(rows)


@pytest.mark.parametrize("key", [None, "k"])
def test_single_rows_among_frames_learn_as_one_frame_does(taken, key):
    random = np.random.default_rng(0)
    x = dict(zip("abc", random.normal(size=(3, 5000)), strict=True))
    y = x["a"] * np.where(np.arange(5000) < 3000, 1, -1) + random.normal(0, 0.1, 5000)
    x["k"] = [at % 3 for at in range(5000)]
    mixed, whole = StreamRegressor(model_per=key), StreamRegressor(model_per=key)
    whole.learn_many(x, y)
    for start in range(0, 5000, 1000):
        mixed.learn_many({name: x[name][start : start + 200] for name in x}, y[start : start + 200])
        for at in range(start + 200, start + 1000):
            mixed.learn_one({name: x[name][at] for name in x}, y[at])
    assert mixed.messages() == whole.messages()
    assert whole.messages()[0].drift.changes
    assert np.mean(taken) > 0.99

    rows = [{name: x[name][at] for name in x} for at in range(2000)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(mixed.predict_one, rows)) == list(map(whole.predict_one, rows))


@pytest.mark.parametrize(
    "options", [{}, {"categorical": ["shop"], "missing": [-999, 2], "floor": 3}], ids=str
)
def test_the_model(options, taken):
    learner = StreamRegressor(**options)
    for row, y, _ in stream(60, 0):
        learner.learn_one(row, y)
    model = Model(learner.messages()[0])
    for row, _, _ in stream(3000, 0.7):
        for score in (model.predict, model.predict_interval):
            assert outcome(score, row) == outcome(score, MappingProxyType(row))
    assert 0.2 < np.mean(taken) < 0.9
