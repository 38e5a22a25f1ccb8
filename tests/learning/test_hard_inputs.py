"""Kinds of input that have hurt other online learners, through the whole learner."""

import logging

import numpy as np
import pytest

from stream_lr.rows.batch import Reason
from tests.support.learning import feed, latest, learned, new_models, pairs, score

LARGE = pairs(*[(x, 0.002 * x + 7) for x in (1e5, 2e5, 3e5, 4e5, 5e5)]) * 1000


@pytest.mark.parametrize("serve", ["auto", "sgd"])
def test_large_features_do_not_blow_up(serve):
    message = learned(LARGE, serve=serve)
    assert message.coefficients["x"] == pytest.approx(0.002, rel=0.01)
    assert message.fits["exact"].intercept == pytest.approx(7)


@pytest.mark.parametrize("scaling", ["standard", "range", "none"])
def test_a_rate_too_large_is_rolled_back_counted_and_logged(scaling, caplog):
    with caplog.at_level(logging.WARNING):
        message = learned(LARGE, learning_rate=50.0, scaling=scaling)
    assert message.coefficients["x"] == pytest.approx(0.002, rel=0.01)
    for fit in (message.fits["sgd"], message.fits["minibatch"]):
        assert fit.rollbacks > 0
        assert fit.learning_rate < 50
        assert np.isfinite([fit.intercept, fit.coefficients["x"], fit.cost]).all()
    assert "sgd fit diverged" in caplog.text


def test_sgd_converges_once_its_rate_is_cut():
    assert learned(LARGE, learning_rate=50.0, serve="sgd").coefficients["x"] == pytest.approx(0.002, rel=0.01)


@pytest.mark.parametrize("serve", ["auto", "sgd"])
def test_a_rare_feature_gets_no_huge_weight(serve):
    message = learned(pairs((0, 1)) * 9999 + pairs((1, 3)) + pairs((0, 1)) * 100, serve=serve)
    assert 1.1 < score(message, {"x": 1}) <= 3
    assert score(message, {"x": 0}) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("serve", ["auto", "sgd"])
def test_the_scaler_moves_without_moving_the_model(serve):
    x = np.random.default_rng(0).random(4000) + np.repeat([0, 1000], 2000)
    message = learned({"x": x, "y": 3 * x + 1}, serve=serve)
    assert message.coefficients["x"] == pytest.approx(3, rel=0.02)
    assert score(message, {"x": 1000}) == pytest.approx(3001, abs=0.05)
    assert message.drift.changes == 0


def test_sgd_learns_a_new_slope_after_a_feature_has_jumped():
    x = np.random.default_rng(0).random(16_000) + np.where(np.arange(16_000) < 2000, 0, 1000)
    y = np.where(np.arange(16_000) < 8000, 3 * x, -3 * x + 6003)
    assert learned({"x": x, "y": y}, serve="sgd").coefficients["x"] == pytest.approx(-3, rel=0.02)


@pytest.mark.parametrize("learning_rate", ["auto", 0.05])
def test_rounding_noise_in_a_constant_gets_no_weight(learning_rate):
    rows = [{"c": (0.3, 0.1 + 0.2)[n % 2], "x": n % 7, "y": 2 * (n % 7) + 1} for n in range(1000)]
    message = learned(rows, learning_rate=learning_rate)
    assert [fit.coefficients["c"] for fit in message.fits.values()] == [0, 0, 0, 0]
    assert message.fits["exact"].constant == ["c"]


def test_a_tiny_real_feature_is_learned():
    message = learned(pairs((1e-12, 2), (2e-12, 4), (3e-12, 6)) * 1000)
    for fit in message.fits.values():
        assert fit.coefficients["x"] == pytest.approx(2e12, rel=0.01)


def test_variance_survives_a_large_offset():
    exact = learned(pairs(*[(1_700_000_000 + k, 5 * k) for k in range(5)])).fits["exact"]
    assert (exact.coefficients["x"], exact.intercept) == pytest.approx((5, -8.5e9))


def test_an_outlier_does_not_outlive_its_window():
    exact = learned(pairs((1e12, 5), (1, 3), (2, 5), (3, 7), (4, 9)), window=4).fits["exact"]
    assert (exact.coefficients["x"], exact.intercept) == pytest.approx((2, 1))


def test_huge_values_are_rejected_and_leave_no_trace():
    good = pairs(*[(n % 9, 2 * (n % 9) + n % 2) for n in range(200)])
    models = new_models()
    outcome = feed(models, good[:50] + pairs((1e200, 1), (1, 1e200), (10**400, 1)) + good[50:])
    assert [rejection.reason for rejection in outcome.rejections] == [Reason.VALUE_TOO_LARGE] * 3
    assert latest(models).fits == learned(good).fits


@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 0.1, "scaling": "none"}, {"l2": 1.0, "weight": "w"}]
)
@pytest.mark.parametrize("seed", range(8))
def test_nothing_non_finite_is_published_whatever_the_sizes(options, seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1e-300, 1e-160, 1e-130, 1e-20, 1, 1e20, 1e59], (30, 4)).repeat(20, axis=0)
    values = sizes * random.uniform(0.1, 1, (600, 4))
    models = new_models(window=64, features=("a", "b"), **options)
    for chunk in np.split(values, 60):
        feed(models, dict(zip("abyw", chunk.T, strict=True)))
        for message in models.publish(fresh=True):
            numbers = [message.intercept, message.cost, *message.coefficients.values()]
            for fit in filter(None, message.fits.values()):
                numbers += [fit.intercept, fit.cost or 0, fit.r2 or 0, *fit.coefficients.values()]
                numbers += (fit.gap or {}).values()
            assert np.isfinite(numbers).all()


def test_a_singular_window_predicts_exactly_and_raises_no_alarm():
    a = np.random.default_rng(0).normal(size=10_000)
    message = learned({"a": a, "b": 2 * a, "y": 5 * a})
    assert score(message, {"a": 3, "b": 6}) == pytest.approx(15)
    assert (message.fits["exact"].rank, message.fits["exact"].redundant) == (2, ["b"])
    assert (message.drift.verdict, message.drift.changes) == ("steady", 0)


def test_information_after_none_for_a_long_time():
    message = learned(
        {"x": np.append(np.zeros(100_000), [1, 2, 3]), "y": np.append(np.zeros(100_000), [4, 8, 12])}
    )
    assert message.fits["exact"].coefficients["x"] == pytest.approx(4)
    assert 0 < message.coefficients["x"] <= 4.001


def test_a_field_that_comes_late_is_admitted_and_one_that_goes_is_filled():
    message = learned([{"a": 1, "y": 1}, {"a": 2, "y": 2}, {"a": 3, "b": 1, "y": 3}, {"b": 2, "y": 4}])
    assert {"a", "b"} <= set(message.coefficients)
    assert (message.samples, message.filled) == (4, 1)


def test_a_level_that_comes_late():
    x = np.random.default_rng(0).random(2000)
    south = (np.arange(2000) >= 1000) & (np.arange(2000) % 2 == 1)
    message = learned({"x": x, "zone": np.where(south, "south", "north"), "y": 2 * x + 10 * south})
    for fit, tolerance in ((message.fits["exact"], 1e-9), (message, 0.02)):
        assert fit.coefficients["zone=south"] == pytest.approx(10, rel=tolerance)
        assert fit.coefficients["x"] == pytest.approx(2, rel=tolerance)


@pytest.mark.parametrize("gone", ["first", "second"])
def test_serving_the_exact_fit_keeps_a_level_that_left_the_window(gone):
    effect = {"first": 0, "second": 10, "third": 20}
    zones = list(effect) * 100 + [zone for zone in effect if zone != gone] * 400
    rows = [{"x": n % 7, "zone": zone, "y": n % 7 + effect[zone]} for n, zone in enumerate(zones)]
    message = learned(rows, serve="exact", window=200)
    assert score(message, {"x": 1, "zone": gone}) == pytest.approx(1 + effect[gone])


def test_keys_past_the_cap_are_rejected_and_counted():
    models = new_models(model_per="store", max_keys=50)
    outcome = feed(models, [{"store": f"s{n}", "x": n, "y": n} for n in range(5000)] + [{"x": 1, "y": 1}])
    assert len(models.learners) == models.samples == len(outcome.learned) == 50
    assert models.rejected == {Reason.TOO_MANY_KEYS: 4950, Reason.NO_KEY: 1}


@pytest.mark.parametrize("factor", [2, 1000])
def test_a_feature_that_changes_its_unit_is_one_change(factor):
    random = np.random.default_rng(0)
    a = random.normal(5, 1, 16_000)
    y = 3 * a + random.normal(size=16_000)
    a[10_000:] *= factor
    drift = learned({"a": a, "y": y}).drift
    assert (drift.verdict, drift.changes, drift.last_change.terms) == ("steady", 1, ["a"])
