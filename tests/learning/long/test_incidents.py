"""The long memory drops what a real change has outdated, and keeps no trace of what passes."""

import itertools

import numpy as np
import pytest

from stream_lr.features.encoder import Column
from stream_lr.learning.regression import Regression
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.settings.model import ModelSettings
from tests.support.drifting import autocorrelated
from tests.support.learning import (
    add_terms,
    all_records,
    columns,
    feed,
    latest,
    learn_rows,
    new_models,
    reopened,
    rmse,
)

ROWS, START, END = 12_000, 6010, 7010
SLOPES = np.array([1, 2, 0.5, 1])


def stream(streaks=0.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS, 4)) + np.array([0, 5, 0, 1])
    return x, 5 + x @ SLOPES + autocorrelated(random, ROWS, streaks)


def spoiled(x, y, field, factor=100, rows=slice(START, END)):
    table = columns(x.copy(), y.copy())
    table[field][rows] *= factor
    return table


def saved(models):
    (message,) = models.messages(fresh=True, horizon=FROZEN)
    return message, np.array([message.coefficients[f"x{j}"] for j in range(4)])


@pytest.mark.parametrize("options", [{}, {"horizon": 100}, {"model_per": "store"}], ids=str)
@pytest.mark.parametrize("streaks", [0, 0.9])
@pytest.mark.parametrize(("field", "factor"), [("y", 100), ("y", 0.01), ("x1", 100), ("x2", 100)])
def test_a_unit_error_is_counted_and_leaves_no_trace(field, factor, streaks, options):
    x, y = stream(streaks)
    clean, hit, key = new_models(**options), new_models(**options), {"store": np.zeros(ROWS)}
    usual = feed(clean, columns(x, y) | key).predictions - y
    errors = feed(hit, spoiled(x, y, field, factor) | key).predictions - y
    after = slice(END + 200, END + 700)
    assert rmse(errors[after]) < 1.2 * rmse(usual[after])
    (message, slopes), (clean_message, clean_slopes) = saved(hit), saved(clean)
    assert message.drift.changes > clean_message.drift.changes
    assert slopes == pytest.approx(clean_slopes, abs=0.03)
    assert message.references.mean == pytest.approx(clean_message.references.mean, rel=0.01)


@pytest.mark.parametrize(("field", "terms"), [("x1", ["x1"]), ("y", ["x0", "x1", "x3"])])
def test_a_unit_error_is_named_while_it_lasts(field, terms):
    models = new_models()
    feed(models, {name: column[: START + 200] for name, column in spoiled(*stream(), field).items()})
    drift = latest(models).drift
    assert (drift.verdict, drift.changes) == ("changed", 1)
    assert set(terms) <= set(drift.terms) <= {*terms, "x2"}


@pytest.mark.parametrize("length", [1, 3, 7, 20, 100])
def test_a_short_burst_stays_out_too(length):
    x, y = stream()
    clean, hit = new_models(), new_models()
    feed(clean, columns(x, y))
    feed(hit, spoiled(x, y, "y", rows=slice(START, START + length)))
    assert saved(hit)[1] == pytest.approx(saved(clean)[1], abs=0.01)
    assert saved(hit)[0].intercept == pytest.approx(saved(clean)[0].intercept, abs=0.05)


@pytest.mark.parametrize("streaks", [0, 0.7])
@pytest.mark.parametrize("step", [0.5, 1.5, 4, 50])
def test_a_window_after_a_real_change_the_past_is_gone(step, streaks):
    x, y = stream(streaks)
    y[START:] += step * x[START:, 0]
    models = new_models()
    feed(models, columns(x[: START + 2000], y[: START + 2000]))
    assert saved(models)[1] == pytest.approx(SLOPES + np.array([step, 0, 0, 0]), abs=0.1)


def test_a_new_level_with_a_huge_effect_is_no_shock():
    x, y = stream()
    city = np.where(np.arange(ROWS) < 200, np.arange(ROWS) % 2, np.arange(ROWS) // 3000 + 2)
    models = new_models()
    feed(models, columns(x, y + 500 * city) | {"city": np.array(list("abcdef"))[city]})
    message, _ = saved(models)
    effects = [message.coefficients[f"city={level}"] for level in "bcdef"]
    assert effects == pytest.approx([500, 1000, 1500, 2000, 2500], abs=1)


def test_an_incident_passes_alike_through_restarts():
    table, whole, parts = spoiled(*stream(), "x1"), new_models(), new_models()
    expected, found = feed(whole, table).predictions.tolist(), []
    cuts = [0, *range(START - 3, START + 150, 11), *range(END - 3, END + 80, 7), ROWS]
    for start, end in itertools.pairwise(cuts):
        found += feed(parts, {name: column[start:end] for name, column in table.items()}).predictions.tolist()
        parts = reopened(parts)
    assert (found, all_records(parts)) == (expected, all_records(whole))


@pytest.mark.parametrize("at", [300, 3000])
def test_a_term_that_comes_with_its_earlier_values_is_no_shock(at):
    (x, y), regression = stream(), Regression(ModelSettings())
    add_terms(regression, x[0, :3])
    learn_rows(regression, x[:at, :3].copy(), y[:at], np.ones(at))
    add_terms(regression, x[at], lambda earlier: x[at - len(earlier) : at])
    learn_rows(regression, x[at:], y[at:], np.ones(ROWS - at))
    assert regression.long.first == 0


def test_errors_that_come_of_few_rows_for_each_term_are_no_shock():
    """Such a fit's residuals are far below its errors on new rows, and every rare level looks far out."""
    random, rows = np.random.default_rng(0), 4000
    x = np.zeros((rows, 600))
    x[np.arange(rows)[:, None], 150 * np.arange(4) + random.integers(150, size=(rows, 4))] = 1
    y, regression = x @ random.normal(size=600) + random.normal(size=rows), Regression(ModelSettings())
    regression.widen(lambda earlier: earlier, [Column(True, -1)] * 600, x[0])
    learn_rows(regression, x, y, np.ones(rows))
    assert regression.long.first == 0
    learn_rows(regression, x[:200], 100 * y[:200], np.ones(200))
    assert rows <= regression.long.first < rows + 20
