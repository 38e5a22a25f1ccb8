from collections import defaultdict

import numpy as np
import pytest

from benchmarks.accuracy_readers import our_errors, recorded_errors
from benchmarks.accuracy_streams import public_streams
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


def test_readers_get_no_more_error_than_from_the_best_peer_on_public_streams(reference_data):
    peers, ratios = recorded_errors(reference_data), defaultdict(list)
    for stream in public_streams(reference_data):
        for age, error in our_errors(stream).items():
            ratios[age].append(error / peers[stream.name][age])
    assert len(ratios["frozen"]) == 6
    for age, most in {1: 0.76, 10: 0.98, 100: 1, 1000: 1, "frozen": 1}.items():
        assert np.exp(np.mean(np.log(ratios[age]))) <= most
        assert max(ratios[age]) <= 1.05


@pytest.mark.parametrize("features", [1, 10, 50])
def test_on_pure_noise_nothing_is_learned_and_the_cost_does_not_peek(features):
    random = np.random.default_rng(features)
    y = random.normal(size=20_000)
    models = new_models()
    predictions = feed(models, columns(random.normal(size=(20_000, features)), y)).predictions
    assert rmse(predictions - y) <= 1.02 * y.std()
    assert abs(np.corrcoef(predictions, y)[0, 1]) < 0.03
    message = latest(models)
    assert min(fit.cost for fit in message.fits.values()) > 0.99 * message.references.mean


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (-1e9, 0), (1, 1e6), (3600, 1.7e9)])
def test_units_change_no_prediction(scale, shift, degree):
    x, y, _ = linear_stream(6000)
    y[3000:] += 2 * x[3000:, 0]
    x[17::17, 1] = np.nan  # Until a field's third value, its fill depends on where zero is.
    plain = predictions_on(columns(x, y), degree=degree)[1:]
    moved_x = predictions_on(columns(x * [scale, scale, 1, 1] + [shift, shift, 0, 0], y), degree=degree)[1:]
    moved_y = predictions_on(columns(x, y * scale + shift), degree=degree)[1:]
    assert moved_x == pytest.approx(plain, abs=1e-5)
    assert (moved_y - shift) / scale == pytest.approx(plain, abs=1e-5)


def test_the_cost_is_half_the_mean_squared_error_of_recent_predictions():
    x, y, _ = linear_stream(10_000, noise=3)
    models = new_models()
    squares = (feed(models, columns(x, y)).predictions - y) ** 2
    candidates = [squares[-rows:].mean() / 2 for rows in range(1024, 1153)]
    assert np.isclose(candidates, latest(models).cost, rtol=1e-12).any()


def test_reference_costs():
    x, y, _ = linear_stream(8000)
    references = learned(columns(x, y)).references
    assert references.mean == pytest.approx(y.var() / 2, rel=0.1)
    assert references.last == pytest.approx(y.var(), rel=0.1)
    assert references.published is None


def test_the_published_cost_is_what_a_reader_gets_on_the_rows_that_follow():
    x, y, _ = linear_stream(4000)
    models = new_models()
    feed(models, columns(x[:3500], y[:3500]))
    (published,) = models.publish(fresh=False)
    feed(models, columns(x[3500:], y[3500:] + 3))
    errors = published.intercept + x[3500:] @ list(published.coefficients.values()) - y[3500:] - 3
    assert latest(models).references.published == pytest.approx(rmse(errors) ** 2 / 2)


def test_a_rise_of_the_noise_is_placed_long_after_and_stays_put():
    x, y, _ = linear_stream(300_000, features=2)
    y[100_000:] += np.random.default_rng(1).normal(size=200_000)
    models, places = new_models(), []
    for rows in np.split(np.arange(300_000), 6):
        feed(models, columns(x[rows], y[rows]))
        rise = latest(models).drift.last_cost_rise
        places.append(rise and rise.samples)
    assert places[:2] == [None, None]
    assert len(set(places[2:])) == 1
    assert places[-1] == pytest.approx(100_000, abs=3000)
    assert rise.after / rise.before == pytest.approx(2, rel=0.15)


def test_rounding_is_no_rise_of_the_cost():
    x = np.arange(40_000) % 7 * np.where(np.arange(40_000) < 20_000, 1, 1.1)
    assert learned({"x": x, "y": 2 * x + 1}, serve="exact").drift.last_cost_rise is None
