"""The robust standard errors of the exact fit."""

import numpy as np
import pytest
import statsmodels.api as sm

from stream_lr.learning.models import Models
from stream_lr.settings.model import ModelSettings
from tests.support.coverage import coverage, intervals, slow
from tests.support.drifting import as_batch, stationary


@pytest.mark.parametrize(
    "case",
    [
        {"rows": 8},
        {},
        {"rare": True},
        {"shape": "growing with x", "degree": 2},
        {"shape": "largest at the mean"},
        {"memory": 0.5, "weighted": True},
        {"memory": 0.8, "l2": 0.3},
        {"memory": 0.98},
        {"memory": 0.95, "white": 1, "offline": True},
    ],
    ids=str,
)
def test_intervals_hold_the_truth_90_to_99_times_in_100(case):
    covered = coverage(400, **{"rows": 256} | case)
    assert 90 <= covered.min() <= covered.max() <= 99


def errors_of(x, y, **options):
    errors = intervals(as_batch(x, y), len(y), **options)[1]
    return np.array(list(errors.values()))


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("memory", "peer"), [(0, {"cov_type": "HC3"}), (0.8, {"cov_type": "HAC", "cov_kwds": {"maxlags": 100}})]
)
def test_many_rows_agree_with_statsmodels(memory, peer, offline):
    """The window is read in runs. Of two estimates the larger is taken, so errors lean upwards."""
    random, rows = np.random.default_rng(0), 60_000
    x = np.column_stack([slow(random, rows, memory), random.normal(size=rows)])
    y = x.sum(axis=1) + slow(random, rows, memory) * (1 if memory else x[:, 0])
    fit = sm.OLS(y, sm.add_constant(x))
    expected = fit.fit(**peer).bse
    assert expected[1] > 1.6 * fit.fit().bse[1]
    ratios = errors_of(x, y, offline=offline) / expected
    assert 0.92 < ratios.min() <= ratios.max() < 1.3


@pytest.mark.parametrize("row", [100, 3000])
def test_a_level_seen_once_in_a_long_window_has_the_error_of_one_row(row):
    x, y = stationary(1, 60_000, terms=2, noise="autocorrelated")
    assert errors_of(np.column_stack([x, np.arange(len(y)) == row]), y)[-1] == pytest.approx(1, rel=0.4)


@pytest.mark.parametrize("l2", [0, 0.1])
def test_errors_follow_the_units(l2):
    x, y = stationary(2, 300, noise="autocorrelated")
    expected = errors_of(x, y, l2=l2) * [1e-20, *[1e-40] * 4]
    assert errors_of(x * 1e20, y * 1e-20, l2=l2) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("slope", [0, 2])
def test_a_perfect_fit_has_no_error(slope):
    x = np.arange(50.0)[:, None]
    assert errors_of(x, slope * x[:, 0] + 1) == pytest.approx([0, 0], abs=1e-12)


def test_errors_are_those_of_the_windows_rows_however_they_came():
    x, y = stationary(3, 1000, noise="autocorrelated")
    models = Models(ModelSettings(window=256), "m")
    for rows in np.array_split(np.arange(len(y)), 37):
        models.learn(as_batch(x[rows], y[rows]))
        fit = models.messages(fresh=True)[0].fits["exact"]
    found = [fit.intercept_std_error, *fit.std_errors.values()]
    assert found == pytest.approx(errors_of(x[-256:], y[-256:], offline=True), rel=1e-9)
