import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy_readers import models_for
from benchmarks.accuracy_streams import noisy_streams
from benchmarks.intervals import against_rolling, long_public_streams, measured
from stream_lr import Model, StreamRegressor
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.rows.batch import batch_from_columns
from stream_lr.scoring.interval import bounds
from stream_lr.scoring.keyed import NoModelError, Scorer
from stream_lr.scoring.output import Output
from tests.support.joining import Joiner, late_stream
from tests.support.learning import columns, feed, latest, linear_stream, messy_rows, new_models, reopened

NORMAL_WIDTH = 3.29  # Of a 90% interval, in deviations.


def message_for(models, horizon):
    return models.messages(fresh=False, horizon=horizon)[0]


def held(message, x, y):
    """The share of these rows that a reader's interval holds, and its usual width."""
    low, high = Model.from_json(message.to_json()).predict_interval_many(columns(x, y))
    return np.mean((low <= y) & (y <= high)), np.median(high - low)


@pytest.mark.parametrize("age", [1, 100])
def test_on_public_streams_they_cover_and_beat_rolling_quantiles(reference_data, age):
    figures = [measured(stream, 0.9, age) for stream in long_public_streams(reference_data)]
    coverages, ratios = np.transpose(figures)
    assert coverages == pytest.approx([0.9] * 4, abs=0.02)
    assert np.exp(np.log(ratios).mean()) <= 0.98


def test_so_do_those_of_messages_that_are_100_rows_old(reference_data):
    ratios = []
    for stream in long_public_streams(reference_data):
        models, batch, made = models_for(stream), batch_from_columns(stream.frame), []
        for start in range(0, len(stream.frame), 50):  # Each scores the rows 76 to 125 after it.
            models.learn(batch_from_columns(stream.frame[start : start + 50]))
            model, later = Model(message_for(models, 100)), stream.frame[start + 125 : start + 175]
            predictions = model.score(batch_from_columns(later).rows)
            made.append([predictions, *bounds(model.message.interval, predictions, Output())])
        targets = batch.rows.numbers[125:, batch.rows.position[stream.target]]
        coverage, ratio = against_rolling(*np.hstack(made), targets, 0.9, 100)
        assert coverage == pytest.approx(0.9, abs=0.02)
        ratios.append(ratio)
    assert np.exp(np.log(ratios).mean()) <= 0.98


@pytest.mark.parametrize(
    ("level", "age", "within"), [(0.5, 1, 0.02), (0.8, 100, 0.02), (0.9, 1, 0.01), (0.99, 10, 0.004)]
)
def test_each_level_holds_under_any_noise(level, age, within):
    for stream in noisy_streams(seed=1, rows=10_000):
        coverage, ratio = measured(stream, level, age)
        assert coverage == pytest.approx(level, abs=within), stream.name
        assert ratio < 1.15, stream.name


def test_a_long_steady_stream_is_tracked_without_bias_and_a_change_is_still_seen():
    x, y, _ = linear_stream(203_000, features=2, noise=0)
    noise = np.random.default_rng(1).lognormal(size=len(y)) * np.where(np.arange(len(y)) < 200_000, 1, 0.2)
    y, models = y + noise, new_models()
    models.keeps_bounds = True
    low, high = feed(models, columns(x, y)).bounds.T
    inside = (low <= y) & (y <= high)
    assert inside[50_000:200_000].mean() == pytest.approx(0.9, abs=0.006)
    assert (high - low)[-1000:].mean() == pytest.approx(0.2 * (high - low)[50_000:200_000].mean(), rel=0.25)


@pytest.mark.parametrize("serve", ["auto", "sgd", "minibatch", "exact"])
def test_a_saved_models_interval_holds_on_new_rows(serve):
    x, y, _ = linear_stream(12_000)
    models = new_models(serve=serve)
    feed(models, columns(x[:6000], y[:6000]))
    message = message_for(models, FROZEN)
    assert held(message, x[6000:], y[6000:])[0] == pytest.approx(0.9, abs=0.025)
    assert latest(models).interval.coverage == pytest.approx(0.9, abs=0.02)


def test_an_older_reader_of_a_wandering_level_gets_a_wider_interval():
    x, y, _ = linear_stream(9000, noise=0)
    models = new_models()
    feed(models, columns(x, y + np.random.default_rng(1).normal(size=9000).cumsum()))
    widths = [held(message_for(models, age), x[-1:], y[-1:])[1] for age in (1, 20, 200)]
    assert widths == pytest.approx(NORMAL_WIDTH * np.sqrt([1, 20, 200]), rel=0.35)


@pytest.mark.parametrize("features", [2, 10, 30])
def test_the_first_rows_get_no_interval_or_a_wide_one(features):
    coverages = []
    for seed in range(8):
        x, y, _ = linear_stream(500, features, seed)
        models = new_models()
        feed(models, columns(x[:15], y[:15]))
        assert latest(models).interval is None
        assert held(latest(models), x, y) == (1, np.inf)
        for start in range(15, 75, 10):
            feed(models, columns(x[start : start + 10], y[start : start + 10]))
            coverages.append([held(message_for(models, age), x[75:], y[75:])[0] for age in (1, FROZEN)])
    assert np.reshape(coverages, (8, -1)).mean(axis=0).min() > 0.87


@pytest.mark.parametrize(("age", "given"), [(1, "auto"), (100, "auto"), (100, 100), (FROZEN, "auto")])
@pytest.mark.parametrize("event", ["unit error", "larger unit", "smaller unit", "slope", "wild row"])
def test_they_recover(event, age, given):
    x, y, _ = linear_stream(8000)
    scale = {"larger unit": 1000, "smaller unit": 0.001}.get(event, 1)
    y[4000:] = scale * y[4000:] + 4 * (event == "slope") * x[4000:, 0]
    y[4000:4300] *= 1000 if event == "unit error" else 1
    y[4000] *= 1e30 if event == "wild row" else 1
    models = new_models(horizon=given)
    feed(models, columns(x[:5500], y[:5500]))
    coverage, width = held(message_for(models, age), x[5500:], y[5500:])
    assert coverage > 0.85
    assert width == pytest.approx(NORMAL_WIDTH * scale, rel=0.15)


@pytest.mark.parametrize(("delay", "wander"), [(1000, 0), (300, 0.1)])
def test_they_hold_under_late_labels(delay, wander):
    coverages = []
    for seed in range(3):
        records, y = late_stream(12_000, delay, seed, wander)
        lows, highs = np.array(Joiner().send(records).predictions, float).T[3:]
        coverages.append(np.mean(((lows <= y) & (y <= highs))[3000:]))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)


def test_a_saved_model_widens_soon_after_the_noise_has_risen():
    x, y, _ = linear_stream(14_000)
    y[10_000:] += 3 * np.random.default_rng(1).normal(size=4000)
    models = new_models()
    feed(models, columns(x[:11_000], y[:11_000]))
    assert held(message_for(models, FROZEN), x[11_000:], y[11_000:])[0] > 0.8


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e40, 0), (1, 1e12)])
def test_rounding_keeps_an_interval_at_any_scale(scale, shift):
    x, y, _ = linear_stream(3000)
    models, plain = new_models(), new_models()
    feed(models, columns(x, y * scale + shift))
    feed(plain, columns(x, y))
    coverage, width = held(latest(models), x, y * scale + shift)
    assert (coverage, width / scale) == pytest.approx(held(latest(plain), x, y), rel=0.02)


@pytest.mark.parametrize("slope", [0, 1.1])
def test_with_no_noise_they_are_as_narrow_as_rounding_and_open_when_it_comes(slope):
    x, noise = np.random.default_rng(0).normal(size=(2, 4000, 1))
    y, models = slope * x[:, 0], new_models()
    feed(models, columns(x[:2000], y[:2000]))
    coverage, width = held(latest(models), x[2000:], y[2000:])
    assert coverage > 0.88
    assert width < 1e-6
    y = y + noise[:, 0]
    feed(models, columns(x[2000:2500], y[2000:2500]))
    assert held(latest(models), x[2500:], y[2500:]) == pytest.approx((0.9, NORMAL_WIDTH), rel=0.15)


@pytest.mark.parametrize("options", [{}, {"horizon": 40}, {"model_per": "store"}])
def test_batching_and_restarts_change_no_bound(options):
    rows, whole, parts, found = messy_rows(1500, 3), new_models(**options), new_models(**options), []
    whole.keeps_bounds = True
    expected = feed(whole, rows).bounds
    for start in range(0, 1500, 70):
        parts = reopened(parts) if start % 3 == 0 else parts
        parts.keeps_bounds = True
        found.append(feed(parts, rows[start : start + 70]).bounds)
    assert np.array_equal(np.vstack(found), expected, equal_nan=True)
    assert np.isfinite(expected).mean() > 0.9


@pytest.mark.parametrize("age", [1, 17])
def test_a_rows_bounds_are_those_of_the_message_from_a_horizon_before(age):
    x, y, _ = linear_stream(1000)
    models = new_models(horizon=age)
    models.keeps_bounds = True
    feed(models, columns(x[:900], y[:900]))
    lows, highs = Model(latest(models)).predict_interval_many(columns(x[900:], y[900:]))
    found = feed(models, columns(x[900:], y[900:])).bounds
    assert found[age - 1] == pytest.approx([lows[age - 1], highs[age - 1]], abs=0.003)


@pytest.mark.parametrize("changed", [{"interval": 0.5}, {"interval": 0.99}, {"horizon": 50}])
def test_the_level_and_the_horizon_may_change_between_runs(changed):
    x, y, _ = linear_stream(8000)
    models, level = new_models(), changed.get("interval", 0.9)
    feed(models, columns(x[:3000], y[:3000]))
    models = reopened(models, new_models(**changed).settings)
    assert latest(models).interval.level == level
    assert held(latest(models), x[5000:], y[5000:])[0] == pytest.approx(level, abs=0.05)
    feed(models, columns(x[3000:5000], y[3000:5000]))
    assert latest(models).interval.coverage == pytest.approx(level, abs=0.03)


def test_a_state_without_intervals_starts_them_afresh():
    x, y, _ = linear_stream(4000)
    models = new_models()
    feed(models, columns(x[:2000], y[:2000]))
    state = models.learners[None].state()
    del state["regression"]["blending"]["intervals"]
    models.restore_learners([state])
    assert latest(models).interval is None
    feed(models, columns(x[2000:2300], y[2000:2300]))
    assert held(message_for(models, FROZEN), x[2300:], y[2300:])[0] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("options", [{"formula": "log(y) ~ x0"}, {"floor": 0.5, "ceiling": 30}])
def test_a_link_is_undone_and_the_bounds_are_kept(options):
    x, y, _ = linear_stream(6000, features=1)
    y, models = np.exp(y - 4).clip(options.get("floor"), options.get("ceiling")), new_models(**options)
    models.keeps_bounds = True
    own = feed(models, columns(x[:3000], y[:3000])).bounds[1000:].T
    rows = batch_from_columns({"x0": x[3000:, 0]}).rows
    read = Model(latest(models)).score_interval(rows)
    assert models.predict_interval(rows) == pytest.approx(read)
    for (low, high), targets in ((own, y[1000:3000]), (read, y[3000:])):
        assert 0.87 < np.mean((low <= targets) & (targets <= high)) < 0.96
        assert options.get("floor", 0) <= low.min() < high.max() <= options.get("ceiling", np.inf)


def test_each_key_has_its_own_from_the_estimator_and_from_its_messages():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    frame = pd.DataFrame({"x": x, "shop": ["calm", "wild"] * 2000})
    estimator, scorer = StreamRegressor(model_per="shop", interval=0.8), Scorer("shops")
    estimator.learn_many(frame, x + noise * np.tile([1, 100], 2000))
    for message in estimator.messages():
        scorer.replace(None, Model.from_json(message.to_json()))
    low, high = expected = np.array(estimator.predict_interval_many(frame[:2]))
    assert high - low == pytest.approx([2.56, 256], rel=0.15)
    rows = frame[:2].to_dict("records")
    assert scorer.predict_interval_many(frame[:2]) == pytest.approx(expected)
    assert scorer.predict_interval_many(rows) == pytest.approx(expected)
    for reader in (estimator, scorer):
        assert reader.predict_interval(rows[1]) == pytest.approx(expected[:, 1])
    assert estimator.predict_interval({"x": 1, "shop": "new"}) == (-np.inf, np.inf)
    with pytest.raises(NoModelError):
        scorer.predict_interval_many({"x": [1], "shop": ["new"]})
