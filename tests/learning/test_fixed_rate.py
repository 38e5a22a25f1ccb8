import numpy as np
import pytest
from river import linear_model, optim, preprocessing

from tests.support.learning import columns, learned, linear_stream

SCALES = {
    "standard": lambda seen: (seen.mean(axis=0), seen.std(axis=0)),
    "range": lambda seen: (seen.mean(axis=0), np.ptp(seen, axis=0)),
    "none": lambda seen: (np.zeros(seen.shape[1]), np.ones(seen.shape[1])),
}


def by_the_book(x, y, rate, batch_size, scaling):
    """The intercept and slopes in raw units. Each row is scaled by the statistics of the rows up to it."""
    scaled = []
    for n, row in enumerate(x, 1):
        centre, scale = SCALES[scaling](x[:n])
        scaled.append([1, *np.divide(row - centre, scale, out=np.zeros(len(row)), where=scale > 0)])
    scaled, w = np.array(scaled), np.zeros(x.shape[1] + 1)
    for start in range(0, len(y) - batch_size + 1, batch_size):
        rows = slice(start, start + batch_size)
        w -= rate * scaled[rows].T @ (scaled[rows] @ w - y[rows]) / batch_size
    return [w[0] - w[1:] / scale @ centre, *w[1:] / scale]


def numbers(fit):
    return [fit.intercept, *fit.coefficients.values()]


@pytest.mark.parametrize("scaling", SCALES)
def test_steps_are_the_textbook_ones(scaling):
    x, y, _ = linear_stream(205)
    x = 2 * x + 1
    fits = learned(columns(x, y), learning_rate=0.02, batch_size=10, scaling=scaling).fits
    assert numbers(fits["sgd"]) == pytest.approx(by_the_book(x, y, 0.02, 1, scaling), rel=1e-10)
    assert numbers(fits["minibatch"]) == pytest.approx(by_the_book(x, y, 0.02, 10, scaling), rel=1e-10)


def test_sgd_agrees_with_river_whose_gradient_is_twice_ours():
    x, y, _ = linear_stream(300)
    peer = preprocessing.StandardScaler() | linear_model.LinearRegression(
        optim.SGD(0.005), intercept_lr=0.005
    )
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        peer.learn_one(dict(enumerate(row)), target)
    intercept, *slopes = numbers(learned(columns(x, y), learning_rate=0.01).fits["sgd"])
    assert intercept + sum(slopes) == pytest.approx(peer.predict_one(dict.fromkeys(range(4), 1.0)))


@pytest.mark.parametrize("learning_rate", ["auto", 0.01])
def test_a_batch_of_one_is_sgd(learning_rate):
    x, y, _ = linear_stream(1000)
    fits = learned(columns(x, y), learning_rate=learning_rate, batch_size=1).fits
    assert numbers(fits["minibatch"]) == pytest.approx(numbers(fits["sgd"]), rel=1e-12)


@pytest.mark.parametrize("learning_rate", ["auto", 0.002])
def test_every_fit_nears_the_ridge_solution(learning_rate):
    x, y, slopes = linear_stream(150_000)
    for fit in learned(columns(x * 50, y), l2=1.0, learning_rate=learning_rate).fits.values():
        assert numbers(fit) == pytest.approx([5, *slopes / 2 / 50], rel=0.2)


@pytest.mark.parametrize("learning_rate", ["auto", 0.002])
def test_every_fit_follows_the_row_weights(learning_rate):
    x = np.random.default_rng(0).normal(size=60_000)
    heavy = np.arange(60_000) % 2 == 1
    rows = {"x": x, "w": np.where(heavy, 3.0, 1.0), "y": np.where(heavy, 4 * x, 0)}
    for fit in learned(rows, weight="w", learning_rate=learning_rate).fits.values():
        assert fit.coefficients == pytest.approx({"x": 3}, abs=0.25)


def test_a_rate_too_small_is_lagging_not_changed():
    x, y, _ = linear_stream(20_000)
    message = learned(columns(x, y), serve="sgd", learning_rate=1e-6)
    assert (message.drift.verdict, message.drift.changes) == ("lagging", 0)
    assert message.fits["sgd"].excess_cost > 10
    assert message.fits["sgd"].gap["x0"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("options", [{"serve": "sgd"}, {"learning_rate": 1e-6}], ids=str)
def test_a_served_fit_that_keeps_up_is_steady(options):
    x, y, _ = linear_stream(20_000)
    assert learned(columns(x, y), **options).drift.verdict == "steady"
