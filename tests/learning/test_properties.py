"""What holds for any rows, tried on seeded ones."""

import numpy as np
import pytest

from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from stream_lr.state.store import all_records
from tests.support.learning import (
    columns,
    feed,
    latest,
    learned,
    linear_stream,
    messy_rows,
    new_models,
    reopened,
    score,
)

OPTIONS = [
    {"window": 100},
    {"window": 8, "solve_every": 3, "serve": "exact"},
    {"window": 200, "degree": 2, "weight": "w", "l2": 0.01, "serve": "sgd"},
    {"window": 100, "learning_rate": 0.05, "scaling": "range", "batch_size": 7, "serve": "minibatch"},
    {"window": 64, "model_per": "store"},
]
pytestmark = pytest.mark.parametrize("seed", range(3))
each_setting = pytest.mark.parametrize("options", OPTIONS, ids=str)


def cut(rows, sizes):
    start = 0
    while start < len(rows):
        yield rows[start : (start := start + int(sizes()))]


@each_setting
def test_any_chunking_gives_identical_state(options, seed):
    rows, random = messy_rows(700, seed), np.random.default_rng(seed)
    whole = new_models(**options)
    predictions = feed(whole, rows).predictions.tolist()
    state = all_records(whole)
    for sizes in (lambda: 1, lambda: 7, lambda: 64, lambda: random.integers(1, 90)):
        models = new_models(**options)
        assert [p for chunk in cut(rows, sizes) for p in feed(models, chunk).predictions] == predictions
        assert all_records(models) == state


@each_setting
def test_restarts_and_publications_change_no_prediction(options, seed):
    rows, random = messy_rows(700, seed), np.random.default_rng(seed)
    whole = new_models(**options)
    expected = feed(whole, rows).predictions.tolist()
    models, predictions = new_models(**options), []
    for chunk in cut(rows, lambda: random.integers(1, 40)):
        predictions += feed(models, chunk).predictions.tolist()
        models.publish(fresh=random.random() < 0.5)
        models = reopened(models)
    assert predictions == expected
    for restarted, unbroken in zip(models.messages(fresh=True), whole.messages(fresh=True), strict=True):
        assert (restarted.fits, restarted.drift) == (unbroken.fits, unbroken.drift)


@each_setting
def test_a_message_scores_as_the_learner_is_about_to(options, seed):
    rows, models, compared = messy_rows(400, seed), new_models(**options), 0
    for row in rows:
        key = row["store"] if "model_per" in options else None
        message = next((message for message in models.messages(fresh=False) if message.key == key), None)
        foreseen = models.predict(batch_from_dicts([row]).rows)[0]
        outcome = feed(models, [row])
        # A row that admits a term is predicted with that term at 0, and is no different.
        if message and len(outcome.learned):
            assert score(message, row) == pytest.approx(foreseen, rel=1e-7)
            assert outcome.predictions[0] == pytest.approx(foreseen, rel=1e-7)
            compared += 1
    assert compared > 380


def test_the_exact_fit_is_the_least_squares_fit_of_the_stated_rows(seed):
    x, y, _ = linear_stream(1500, seed=seed)
    y[[40, 700]] = 1e4
    models, random = new_models(window=300), np.random.default_rng(seed)
    for rows in cut(np.arange(1500), lambda: random.integers(10, 200)):
        feed(models, columns(x[rows], y[rows]))
        for fresh in (False, True):
            exact = models.messages(fresh=fresh)[0].fits["exact"]
            stated = slice(exact.samples - exact.rows, exact.samples)
            expected = np.linalg.lstsq(np.column_stack([np.ones(exact.rows), x[stated]]), y[stated])[0]
            assert [exact.intercept, *exact.coefficients.values()] == pytest.approx(expected)
        assert (exact.samples, exact.rows) == (models.samples, min(models.samples, 300))


def test_a_keyed_model_equals_a_model_of_its_own_rows(seed):
    rows, models = messy_rows(900, seed), new_models(model_per="store")
    feed(models, rows)
    for message in models.messages(fresh=True):
        own = [row for row in rows if row["store"] == message.key]
        assert message.fits == learned(own, model_per="store").fits
        # A keyed model's blend is scored at fewer ages, and solved less often.
        assert message.fits | {"blend": None} == learned(own, ignore=("store",), window=256).fits | {
            "blend": None
        }


def test_field_order_changes_nothing(seed):
    rows = messy_rows(300, seed)
    assert learned([dict(reversed(row.items())) for row in rows]) == learned(rows)


def test_predicting_changes_nothing(seed):
    rows = messy_rows(300, seed)
    asked, untouched = new_models(), new_models()
    feed(asked, rows)
    feed(untouched, rows)
    strange = batch_from_dicts([{"a": 1e6, "new": 1, "zone": "west"}]).rows
    assert asked.predict(strange) == asked.predict(strange)
    assert all_records(asked) == all_records(untouched)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"learning_rate": 0.01}),
        ({"learning_rate": 0.01}, {}),
        ({"learning_rate": 0.01}, {"learning_rate": 0.02, "scaling": "range"}),
        ({}, {"window": 100, "batch_size": 4, "l2": 1e-4, "solve_every": 7}),
    ],
    ids=str,
)
def test_a_change_of_settings_goes_on_from_the_same_fit(before, after, seed):
    x, y, slopes = linear_stream(6000, seed=seed)
    x[::9, 0] = np.nan
    old = new_models(serve="sgd", **before)
    feed(old, columns(x[:3010], y[:3010]))
    new = reopened(old, ModelSettings(serve="sgd", **after))
    assert latest(new).coefficients == pytest.approx(latest(old).coefficients)
    assert latest(new).intercept == pytest.approx(latest(old).intercept)
    feed(new, columns(x[3010:], y[3010:]))
    assert latest(new).coefficients["x3"] == pytest.approx(slopes[3], abs=0.3)
