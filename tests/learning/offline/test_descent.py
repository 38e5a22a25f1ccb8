import numpy as np
import pytest

from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]] + [1, 0, -2]
Y = 4 + X @ [3, -1, 0.5] + RANDOM.normal(size=300)
WEIGHT = RANDOM.uniform(0.5, 2, 300)
SCALINGS = ["standard", "range", "none"]


def fit(x=X, y=Y, *, solver="gd", intercept=True, max_iterations=100_000, tolerance=1e-12, **settings):
    columns = dict(zip("abc", x.T, strict=False)) | {"y": y} | ({"w": WEIGHT} if "weight" in settings else {})
    options = {"intercept": intercept, "max_iterations": max_iterations, "tolerance": tolerance}
    return fit_batch([batch_from_columns(columns)], ModelSettings(**settings), solver=solver, **options)


@pytest.mark.parametrize("l2", [0, 0.3])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_fixed_rate_takes_the_textbook_steps(scaling, l2):
    centres = 0 if scaling == "none" else X.mean(axis=0)
    scales = {"standard": X.std(axis=0), "range": np.ptp(X, axis=0), "none": 1}[scaling]
    z = np.column_stack([np.ones(len(Y)), (X - centres) / scales])
    penalty = l2 * np.append(0, X.std(axis=0) / scales) ** 2
    weights, costs = np.zeros(4), [np.mean(Y**2) / 2]
    for _ in range(9):
        weights -= 0.05 * (z.T @ (z @ weights - Y) / len(Y) + penalty * weights)
        costs.append(np.mean((z @ weights - Y) ** 2) / 2 + penalty @ weights**2 / 2)
    result = fit(learning_rate=0.05, scaling=scaling, l2=l2, max_iterations=9)
    descent = result.message.fits["gd"]
    assert (descent.stopped, descent.iterations, descent.learning_rate) == ("iteration limit", 9, 0.05)
    assert result.predictions == pytest.approx(z @ weights, rel=1e-11)
    assert result.costs == pytest.approx(costs, rel=1e-11)
    assert descent.cost == pytest.approx(np.mean((z @ weights - Y) ** 2) / 2)
    assert "--max-iterations" in result.advice


@pytest.mark.parametrize("more", [{}, {"l2": 0.2}, {"weight": "w"}, {"intercept": False, "l2": 0.2}])
@pytest.mark.parametrize("rate", ["auto", 0.15])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_descent_arrives_where_the_normal_equation_does(scaling, rate, more):
    result, exact = fit(scaling=scaling, learning_rate=rate, **more), fit(solver="normal", **more).message
    assert (result.message.fits["gd"].stopped, result.advice) == ("tolerance", None)
    assert result.message.coefficients == pytest.approx(exact.coefficients, abs=1e-3)
    assert result.message.intercept == pytest.approx(exact.intercept, abs=1e-3)
    assert (np.diff(result.costs) <= 1e-14).all()


def test_a_looser_tolerance_stops_sooner():
    loose, tight = (fit(learning_rate=0.1, tolerance=share).message.fits["gd"] for share in (1e-3, 1e-9))
    assert loose.stopped == tight.stopped == "tolerance"
    assert loose.iterations < tight.iterations
    assert loose.excess_cost > tight.excess_cost > 0


@pytest.mark.parametrize("rate", [1.4, 50, 1e300])
def test_a_cost_that_rises_means_a_rate_too_large(rate):
    result = fit(learning_rate=rate)
    assert result.message.fits["gd"].stopped == "rate too large"
    assert "too large" in result.advice
    assert np.isfinite([result.message.intercept, *result.message.coefficients.values(), *result.costs]).all()


def test_a_cost_that_rises_only_near_its_least_still_means_a_rate_too_large():
    # The target hardly moves along the steepest direction, so the swing takes long to show.
    x = np.column_stack([X[:, 0], X[:, 0] + X[:, 1]])
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    noise = Y - fit(x, solver="normal").predictions
    descent = fit(x, z @ [1, -1 + 1e-9] + noise, learning_rate=1.2).message.fits["gd"]
    assert descent.excess_cost < 1e-4 * descent.cost
    assert descent.stopped == "rate too large"


def test_weights_that_swing_at_a_level_cost_mean_a_rate_too_large():
    assert fit(X[:, :1], learning_rate=2.0).message.fits["gd"].stopped == "rate too large"


@pytest.mark.parametrize(("rate", "steps"), [(1e-4, 5000), (1e-6, 50), (1e-15, 5000)])
def test_a_cost_that_crawls_means_a_rate_too_small(rate, steps):
    result = fit(learning_rate=rate, max_iterations=steps)
    assert result.message.fits["gd"].stopped == "rate too small"
    assert "--learning-rate auto" in result.advice


def test_a_stall_on_unscaled_terms_is_not_called_convergence():
    result = fit(X + np.array([1.7e9, 0, 0]), scaling="none")
    assert result.message.fits["gd"].stopped == "rate too small"
    assert "--scaling standard" in result.advice


@pytest.mark.parametrize("y", [X @ [3, -1, 0.5] + 1e9, np.full(300, 7.0), np.zeros(300)])
def test_descent_settles_on_a_perfect_fit(y):
    result = fit(y=y)
    assert (result.message.fits["gd"].stopped, result.advice) == ("tolerance", None)
    assert result.predictions == pytest.approx(y, abs=1e-5)


def test_redundant_and_constant_terms_still_give_the_right_predictions():
    x = np.column_stack([X[:, 0], 2 * X[:, 0], np.full(300, 0.3)])
    result = fit(x)
    assert result.predictions == pytest.approx(fit(x, solver="normal").predictions, abs=1e-5)
    assert result.message.coefficients["c"] == 0
