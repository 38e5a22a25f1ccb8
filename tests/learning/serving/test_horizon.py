"""What a reader gets, and is told, when its coefficients are some rows old."""

import numpy as np
import pytest
import statsmodels.api as sm

from stream_lr.learning.serving.reading import FROZEN
from tests.support.drifting import autocorrelated
from tests.support.learning import (
    all_records,
    columns,
    feed,
    latest,
    linear_stream,
    messy_rows,
    new_models,
    predictions_on,
    reopened,
    rmse,
)


def streaky(rows=12_000):
    """Noise of variance 1, of which the last row tells nearly all, and one 100 rows back nothing."""
    x, y, _ = linear_stream(rows, noise=0)
    return x, y + autocorrelated(np.random.default_rng(1), rows, 0.95)


def test_the_next_row_gets_the_streak_and_a_late_reader_the_long_fit():
    x, y = streaky()
    errors = {age: rmse((predictions_on(columns(x, y), horizon=age) - y)[2000:]) for age in (1, 100, 1000)}
    assert errors[1] < 1.1 * np.sqrt(1 - 0.95**2)
    assert max(errors[100], errors[1000]) < 1.03 * (y - 5 - x @ np.linspace(1, 2, 4))[2000:].std()


def test_one_change_long_ago_is_no_trend_in_the_cost_by_age():
    x, y, _ = linear_stream(14_000)
    models = new_models()
    feed(models, columns(x, y + 3 * x[:, 0] * (np.arange(len(y)) >= 10_500)))
    (message,) = models.messages(fresh=True, horizon=8000)
    assert max(message.cost_by_age, key=int) == "3000"
    assert message.cost_by_age["3000"] > 2 * message.cost_by_age["1000"]
    assert message.cost == pytest.approx(message.cost_by_age["3000"], rel=0.2)


@pytest.mark.parametrize("horizon", [2, 10, 17, 100, 333])
def test_a_prediction_owes_nothing_to_the_rows_within_its_horizon(horizon):
    x, y = streaky(1500)
    moved = y + 2 * (np.arange(1500) >= 1000)
    plain, other = (predictions_on(columns(x, target), horizon=horizon) for target in (y, moved))
    first = np.flatnonzero(plain != other)[0]
    assert 1000 + horizon <= first <= 1100 + 1.07 * horizon


@pytest.mark.parametrize("serve", ["auto", "sgd"])
@pytest.mark.parametrize("horizon", [10, 50, 300])
def test_the_cost_is_the_readers(horizon, serve):
    x, y = streaky()
    told, guessing = new_models(horizon=horizon, serve=serve), new_models(serve=serve)
    squares = (feed(told, columns(x, y)).predictions - y) ** 2
    paid = [squares[-rows:].mean() / 2 for rows in range(1024, 1153)]
    message = latest(told)
    assert (message.horizon, np.isclose(paid, message.cost, rtol=1e-9).any()) == (horizon, True)
    feed(guessing, columns(x, y))
    (other,) = guessing.messages(fresh=True, horizon=horizon)
    assert other.coefficients == message.coefficients
    assert other.cost == pytest.approx(message.cost, rel=0.2 if serve == "auto" else 0.4)
    assert other.cost > 4 * other.cost_by_age["1"]


def test_the_horizon_changes_nothing_that_is_learned():
    rows, near, far = messy_rows(3000, 0), new_models(), new_models(horizon=100)
    feed(near, rows)
    feed(far, rows)
    assert near.messages(fresh=True, horizon=100)[0].coefficients == latest(far).coefficients
    assert near.messages(fresh=True)[0].cost_by_age == latest(far).cost_by_age


def test_delayed_predictions_survive_chunks_and_restarts():
    rows, whole, parts = messy_rows(1200, 1), new_models(horizon=40), new_models(horizon=40)
    expected, found = feed(whole, rows).predictions.tolist(), []
    for start in range(0, 1200, 37):
        found += feed(parts, rows[start : start + 37]).predictions.tolist()
        parts = reopened(parts)
    assert (found, all_records(parts)) == (expected, all_records(whole))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("streaks", [0, 0.9])
def test_on_a_steady_stream_saved_coefficients_are_those_of_all_rows(streaks, seed):
    random = np.random.default_rng(seed)
    x = autocorrelated(random, (60_000, 3), streaks)
    y = x @ [-1.2, 0.5, 0] + 3 * autocorrelated(random, len(x), streaks)
    models = new_models()
    for end in range(6000, 60_001, 6000):
        feed(models, columns(x[end - 6000 : end], y[end - 6000 : end]))
        (message,) = models.messages(fresh=True, horizon=FROZEN)
        best = sm.OLS(y[:end], sm.add_constant(x[:end])).fit(cov_type="HAC", cov_kwds={"maxlags": 50})
        assert np.abs((list(message.coefficients.values()) - best.params[1:]) / best.bse[1:]).max() < 3


@pytest.mark.parametrize("rows", [60, 100, 150, 200, 300, 450, 700, 2000, 5000, 20_000])
def test_a_file_sorted_by_its_target_is_not_said_to_be_predicted_well(rows):
    x, y, _ = linear_stream(rows, noise=1)
    y = np.exp(y / 5)
    order, models = np.argsort(y), new_models()
    feed(models, columns(x[order], y[order]))
    (message,) = models.messages(fresh=True, horizon=FROZEN)
    scored = rmse(message.intercept + x @ list(message.coefficients.values()) - y)
    assert message.horizon == 0.4 * rows
    assert scored < y.std()
    assert scored < 1.2 * np.sqrt(2 * message.cost)


@pytest.mark.parametrize("seed", range(4))
def test_far_values_of_a_steady_stream_do_not_shrink_the_saved_slopes(seed):
    random = np.random.default_rng(seed)
    x = random.lognormal(0, 1.5, (4000, 4))
    y = x @ [1, -2, 0.5, 3] + random.normal(size=len(x))
    models = new_models()
    feed(models, columns(x, y))
    (message,) = models.messages(fresh=True, horizon=FROZEN)
    assert list(message.coefficients.values()) == pytest.approx([1, -2, 0.5, 3], abs=0.02)
