import numpy as np
import pytest

from tests.support.learning import (
    columns,
    feed,
    latest,
    learned,
    linear_stream,
    new_models,
    predictions_on,
    rmse,
)

ROWS = 6000


@pytest.mark.parametrize(
    "options", [{}, {"serve": "sgd"}, {"degree": 2}, {"learning_rate": 0.01, "serve": "sgd"}], ids=str
)
@pytest.mark.parametrize("row", [0, 1, 2, 9, 31, 32, 33, 100, 499, 4100])
@pytest.mark.parametrize("place", ["feature", "target"])
def test_one_wild_value_does_no_lasting_harm(place, row, options):
    x, y, _ = linear_stream(ROWS + row, seed=row)
    clean = predictions_on(columns(x, y), **options) - y
    unharmed = learned(columns(x, y), **options)
    for size in (100, -1e4, 1e12):
        wild_x, wild_y = x.copy(), y.copy()
        if place == "feature":
            wild_x[row, 1] = size
        else:
            wild_y[row] = size * y.std()
        models = new_models(**options)
        errors = feed(models, columns(wild_x, wild_y)).predictions - y
        for later in (slice(row + 100, row + 400), slice(row + 100, None)):
            assert rmse(errors[later]) <= 1.1 * rmse(clean[later])
        message = latest(models)
        assert (message.outliers, message.drift.changes) == (unharmed.outliers + 1, 0)
        assert message.fits["exact"].coefficients == pytest.approx(
            unharmed.fits["exact"].coefficients, abs=1e-9
        )


def test_a_glitch_that_recurs_stays_out():
    x, y, slopes = linear_stream(ROWS)
    x[100::100, 0] = -9999 - np.arange(59)  # One exact value would be a code, and so missing.
    message = learned(columns(x, y))
    assert message.outliers == 59
    assert list(message.coefficients.values()) == pytest.approx(slopes, abs=0.1)


def test_a_lasting_jump_of_the_target_gets_through():
    x, y, _ = linear_stream(ROWS)
    y[3000:] += 1e6
    models = new_models()
    errors = feed(models, columns(x, y)).predictions - y
    assert latest(models).outliers < 15
    assert rmse(errors[-500:]) < 1.1


def test_rare_large_targets_are_part_of_the_mean():
    random = np.random.default_rng(0)
    y = 100.0 * (random.random(50_000) < 0.005) + random.normal(size=50_000)
    assert learned({"x": random.normal(size=50_000), "y": y}).intercept == pytest.approx(0.5, abs=0.2)


def test_a_rare_level_with_a_huge_effect_is_learned():
    x, y, _ = linear_stream(20_000)
    holiday = np.arange(20_000) % 500 == 499
    rows = columns(x, y + 5000 * holiday) | {"day": np.where(holiday, "holiday", "plain")}
    message = learned(rows, categorical=("day",))
    assert message.coefficients["day=holiday"] == pytest.approx(5000, rel=0.01)


@pytest.mark.parametrize("size", [100, 1e12])
@pytest.mark.parametrize("nth", range(5))
@pytest.mark.parametrize(("start", "before"), [(1000, np.nan), (1000, 0.0), (0, 0.0)])
def test_a_wild_value_among_the_first_of_a_late_constant_or_gappy_field(start, before, nth, size):
    x, y, slopes = linear_stream(4000)
    idle = (np.arange(4000) < start) | (np.arange(4000) % 5 == 1)
    y -= slopes[3] * x[:, 3] * idle
    x[idle, 3] = np.nan
    x[:start, 3] = before
    clean = predictions_on(columns(x, y)) - y
    row = np.flatnonzero(~idle)[nth]
    x[row, 3] = size
    errors = predictions_on(columns(x, y)) - y
    for later in (slice(row + 100, row + 400), slice(row + 100, None)):
        assert rmse(errors[later]) <= 1.1 * rmse(clean[later])


def test_a_window_of_nothing_but_outliers_leaves_the_served_fit_as_it_was():
    x, y, _ = linear_stream(402, features=1)
    models = new_models(window=2, solve_every=2, serve="exact")
    feed(models, columns(x[:400], y[:400]))
    before = latest(models)
    feed(models, columns(x[400:], [1e9, -1e9]))
    after = latest(models)
    assert after.outliers == before.outliers + 2
    assert (after.intercept, after.coefficients) == (before.intercept, before.coefficients)
