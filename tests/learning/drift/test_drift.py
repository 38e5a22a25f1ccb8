"""The verdicts of the whole learner, with the default window of 2,000 rows unless a test says otherwise."""

import numpy as np
import pytest

from stream_lr.learning.regression import Regression
from stream_lr.settings.model import ModelSettings
from tests.support.drifting import (
    NOISES,
    as_batch,
    autocorrelated,
    changed_at,
    final_drift,
    stationary,
    verdicts,
)
from tests.support.learning import add_terms, learn_rows

WINDOW = 2000
ROWS = 14_000
STARTS = [2000, 4001, 4499, 5230, 7777]  # Where changes start: at, just after and just before a solve.


def assert_one_change(x, y, start, terms, window=WINDOW, **settings):
    found = verdicts(as_batch(x, y), window=window, **settings)
    changed = changed_at(found)
    assert start < changed[0] <= start + 1.5 * window
    assert changed[-1] < start + 2.5 * window
    assert all(found[samples].terms == terms for samples in changed)
    last = found[max(found)]
    assert (last.verdict, last.terms, last.changes) == ("steady", [], 1)
    assert last.last_change.terms == terms
    assert max(start, changed[0] - window // 4) < last.last_change.samples <= changed[0]


@pytest.mark.parametrize("noise", NOISES)
def test_a_million_stationary_rows_raise_no_alarm(noise):
    drift = final_drift(as_batch(*stationary(1, 1_000_000, noise=noise)))
    assert (drift.verdict, drift.changes, drift.last_cost_rise) == ("steady", 0, None)


def test_slow_features_with_slow_noise_raise_no_alarm():
    random = np.random.default_rng(2)
    x = autocorrelated(random, (300_000, 3), 0.99)
    assert final_drift(as_batch(x, x.sum(axis=1) + autocorrelated(random, len(x)))).changes == 0


def test_slow_noise_raises_no_alarm_in_the_short_window_of_keyed_models():
    assert final_drift(as_batch(*stationary(1, 300_000, noise="autocorrelated")), window=256).changes == 0


def test_warming_up_lasts_two_windows():
    found = verdicts(as_batch(*stationary(0, 6000)))
    assert all((drift.verdict == "warming_up") == (samples < 4000) for samples, drift in found.items())


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize(
    "move",
    [lambda x: x + 5, lambda x: x + 1e6, lambda x: 100 * x, lambda x: x / 100, lambda x: 0 * x + 2, np.exp],
    ids=["shifted", "far", "wider", "narrower", "stuck", "skewed"],
)
def test_a_feature_whose_distribution_moves_is_no_change(move, l2):
    x, y = stationary(3, ROWS)
    y -= 2 * x[:, 1]
    x[5230:, 1] = move(x[5230:, 1])
    assert final_drift(as_batch(x, y + 2 * x[:, 1]), l2=l2).changes == 0


def test_a_noise_free_line_holds_when_its_feature_jumps():
    x = np.random.default_rng(0).random((ROWS, 1)) + 1000 * (np.arange(ROWS) >= 2000)[:, None]
    assert final_drift(as_batch(x, 3 * x[:, 0] + 1)).changes == 0


def test_levels_that_come_and_go_are_no_change():
    x, y = stationary(4, ROWS)
    level = np.random.default_rng(4).integers(0, 4, ROWS) + 2 * (np.arange(ROWS) > 5230)
    level[0] = 0  # The reference level is among those that go.
    assert final_drift(as_batch(x, y + 3 * level, zone=level), categorical=("zone",)).changes == 0


def test_a_redundant_term_that_comes_loose_is_no_change():
    x, y = stationary(5, ROWS)
    y -= 2 * x[:, 1]
    x[:5230, 1] = 2 * x[:5230, 0]
    assert final_drift(as_batch(x, y + 2 * x[:, 1])).changes == 0


def test_more_terms_than_rows_give_no_verdict():
    drift = final_drift(as_batch(*stationary(0, 400, terms=50)), window=40)
    assert (drift.verdict, drift.changes) == ("warming_up", 0)


@pytest.mark.parametrize("row", [0, 1998, 5230])
@pytest.mark.parametrize("size", [100, 1e12])
@pytest.mark.parametrize("place", ["feature", "target"])
def test_a_wild_row_is_no_change_even_if_nobody_flagged_it(place, size, row):
    x, y = stationary(6, 12_000)
    (x[:, 1] if place == "feature" else y)[row] = size
    regression = Regression(ModelSettings())
    add_terms(regression, x[0])
    for rows in np.split(np.arange(len(y)), range(499, len(y), 500)):  # Up to the row before each solve.
        learn_rows(regression, x[rows], y[rows], np.ones(len(rows)))
        regression.window.flag(np.zeros(len(rows), bool))
    assert regression.drift.warm
    assert regression.drift.changes == final_drift(as_batch(x, y)).changes == 0


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("mean", [0, 5, 1000])
def test_half_a_deviation_is_caught_named_counted_once_and_cleared(mean, noise):
    for start in STARTS:
        x, y = stationary(start, ROWS, noise=noise)
        x[:, 1] += mean
        y[start:] += 0.5 * x[start:, 1]
        assert_one_change(x, y, start, ["x1"])


@pytest.mark.parametrize("settings", [{"l2": 0.1}, {"solve_every": 70}, {"window": 1999}, {"window": 40_000}])
def test_a_change_is_caught_with_other_settings(settings):
    window = settings.get("window", WINDOW)
    x, y = stationary(7, 6 * window)
    start = int(2.6 * window)
    y[start:] += 0.5 * x[start:, 1]
    assert_one_change(x, y, start, ["x1"], **settings)


@pytest.mark.parametrize(("window", "step"), [(20_000, 0.134), (200_000, 0.0425)])
def test_a_large_window_reports_a_step_of_19_standard_errors(window, step):
    x, y = stationary(16, 6 * window)
    start = int(2.6 * window)
    y[start:] += step * x[start:, 1]
    assert_one_change(x, y, start, ["x1"], window=window)
    assert final_drift(as_batch(x, y), window=window, min_change=0.25).changes == 0


@pytest.mark.parametrize(("min_change", "changes"), [(0, 1), (0.5, 1), (2, 0)])
def test_min_change_is_in_deviations_of_the_noise_and_of_the_term(min_change, changes):
    x, y = stationary(17, ROWS)
    y[5230:] += x[5230:, 1]
    assert final_drift(as_batch(x / 50, 1000 * y), min_change=min_change).changes == changes


def test_one_slope_in_a_hundred_is_named():
    x, y = stationary(8, 11_000, terms=100)
    y[5230:] += 0.5 * x[5230:, 41]
    assert_one_change(x, y, 5230, ["x41"])


def test_two_slopes_that_move_together_are_one_change():
    x, y = stationary(9, ROWS)
    y[5230:] += 0.5 * (x[5230:, 1] - x[5230:, 3])
    assert_one_change(x, y, 5230, ["x1", "x3"])


@pytest.mark.parametrize("mean", [0, 5])
def test_a_slope_is_named_beside_a_strongly_correlated_term(mean):
    for start in STARTS[1:]:
        x, y = stationary(start, ROWS)
        y -= 2 * x[:, 1]
        x[:, 1] = 0.9 * x[:, 0] + np.sqrt(1 - 0.9**2) * x[:, 1] + mean
        y[start:] += 0.5 * x[start:, 1]
        assert_one_change(x, y, start, ["x1"])


def test_twins_that_the_rows_cannot_tell_apart_are_both_named():
    x, y = stationary(14, ROWS)
    y -= 2 * x[:, 1]
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    y[5230:] += 0.5 * x[5230:, 1]
    assert_one_change(x, y, 5230, ["x0", "x1"])


@pytest.mark.parametrize(("step", "clock"), [(0.5, 0), (3, 1), (1000, 1)])
def test_a_step_in_the_level_is_the_intercepts_even_beside_a_clock(step, clock):
    for start in STARTS[2:]:
        x, y = stationary(start, ROWS)
        y[start:] += step
        assert_one_change(np.column_stack([x, 1.7e9 + clock * np.arange(ROWS)]), y, start, ["intercept"])


def test_changes_a_window_apart_are_counted_and_named_apart():
    x, y = stationary(10, ROWS)
    y[4200:] += 0.5 * x[4200:, 1]
    y[6200:] += 0.5 * x[6200:, 3]
    named = {drift.changes: drift.terms for drift in verdicts(as_batch(x, y)).values() if drift.terms}
    assert named == {1: ["x1"], 2: ["x3"]}


@pytest.mark.parametrize("mean", [0, 10])
def test_a_slow_creep_is_reported_on_the_way(mean):
    x, y = stationary(11, 200_000)
    x[:, 1] += mean
    found = verdicts(as_batch(x[:40_000], (y + np.linspace(0, 5, len(y)) * x[:, 1])[:40_000]))
    named = {term for drift in found.values() for term in drift.terms}
    assert named == ({"x1", "intercept"} if mean else {"x1"})


def test_the_verdict_does_not_depend_on_units():
    random = np.random.default_rng(12)
    x = random.normal(size=(ROWS, 1))
    y = np.where(np.arange(ROWS) < 5230, 2, -2) * x[:, 0] + random.normal(size=ROWS)
    changed = changed_at(verdicts(as_batch(x, y)))
    assert changed
    assert changed_at(verdicts(as_batch(x, 1e6 * y))) == changed
    assert changed_at(verdicts(as_batch(1e-9 * x + 1e-3, 1e-12 * y - 1e-7))) == changed


@pytest.mark.parametrize("noise", NOISES)
def test_more_noise_is_a_rise_in_cost_and_no_change(noise):
    x, y = stationary(13, 30_000, noise=noise)
    y[20_000:] += y[20_000:] - 3 - x[20_000:] @ [1, 2, 3, 4]
    drift = final_drift(as_batch(x, y))
    assert drift.changes == 0
    assert drift.last_cost_rise.samples == pytest.approx(20_000, abs=500)
    assert drift.last_cost_rise.after / drift.last_cost_rise.before == pytest.approx(4, rel=0.3)


def test_a_change_is_caught_in_a_stream_that_always_looks_suspect():
    random = np.random.default_rng(15)
    x = np.column_stack([autocorrelated(random, (60_000, 8), 0.99), random.normal(size=60_000)])
    y = x.sum(axis=1) + autocorrelated(random, len(x), 0.97)
    y[50_230:] += x[50_230:, 8]
    drift = final_drift(as_batch(x, y))
    assert (drift.changes, drift.last_change.terms) == (1, ["x8"])
    assert 50_230 < drift.last_change.samples <= 50_230 + 2 * WINDOW
