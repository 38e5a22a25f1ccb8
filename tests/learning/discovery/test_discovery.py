"""--discover: what it finds, what it leaves alone, and what a new term does to the rest of the model."""

import json
import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy_readers import frozen_error, recorded_errors
from benchmarks.accuracy_streams import made_up_streams, public_streams
from stream_lr import Model, StreamRegressor
from stream_lr.kernels.layout import LONG
from stream_lr.learning.discovery import discovery
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import MOST_DISCOVERED, ModelSettings
from tests.support.joining import Joiner, Sent, label
from tests.support.learning import columns, feed, latest, learned, new_models, reopened, rmse
from tests.support.saving import Topic
from tests.support.schema import validate

PLANTED = [{"b"}, {"c", "d"}, {"a", "day"}]
DAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])


def planted(rows, seed=0, strength=1.0):
    """A bend, a product, and a slope that differs at weekends; the noise's deviation is 1."""
    random = np.random.default_rng(seed)
    a, b, c, d, idle, noise = random.normal(size=(6, rows))
    day = random.integers(7, size=rows)
    y = a + strength * (3 * np.maximum(0, b - 0.5) + c * d + 2 * a * (day > 4)) + noise
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "idle": idle, "day": DAYS[day], "y": y})


def found_fields(message):
    terms = {term.name: term for term in message.terms}
    return [{factor.field for factor in terms[each.name].factors} for each in message.discovered]


def error_on(message, frame):
    return rmse(Model.from_json(message.to_json()).predict_many(frame) - frame["y"])


def test_it_finds_what_was_planted_and_names_it():
    message = learned(planted(6000), discover=True)
    assert {*map(frozenset, found_fields(message))} == {*map(frozenset, PLANTED)}
    assert {"c*d", "a*day={Sat,Sun}"} <= message.coefficients.keys()
    assert len(message.discovered) <= 4
    assert any(name.startswith("max(0, b-0.") for name in message.coefficients)
    assert all(64 <= each.row <= 6000 and 0 < each.gain < 1 for each in message.discovered)
    assert error_on(message, planted(5000, seed=1)) < 1.03
    assert message.format == 2
    validate(json.loads(message.to_json()))


def test_readers_get_the_learners_own_predictions():
    models, later = new_models(discover=True), planted(200, seed=1)
    feed(models, planted(3000))
    later.loc[::7, "c"], later.loc[::5, "day"], later.loc[3, "d"] = np.nan, "Someday", 1e6
    ours = models.predict(batch_from_columns(later).rows)
    assert Model.from_json(latest(models).to_json()).predict_many(later) == pytest.approx(ours, rel=1e-9)


def test_a_product_of_wild_values_is_bounded():
    model = Model(learned(planted(3000), discover=True))
    row = {"a": 0, "b": 0, "idle": 0, "day": "Mon"}
    assert abs(model.predict(row | {"c": 300, "d": 300})) < 100  # Unclipped, 90,000.


def linear_streams():
    yield from ((stream.name, stream.frame) for stream in made_up_streams(seed=3, rows=6000))
    for seed in range(12):
        random = np.random.default_rng(seed)
        x, noise = random.lognormal(0, seed % 3 / 2 + 0.2, (3000, 6)), random.standard_t(3, 3000)
        levels = {name: DAYS[random.integers(7, size=3000)] for name in "pq"}
        y = (noise, x.sum(1) + noise * x[:, 0], x @ np.arange(6.0), x[:, 1] + np.exp(noise / 3))[seed % 4]
        yield f"seed {seed}", columns(x, y) | levels


def streaky_lines():
    """Slow fields and slow noise line up by chance far more often than their count of rows suggests."""
    for seed in range(6):
        values = pd.DataFrame(np.random.default_rng(seed).normal(size=(2500, 9))).ewm(alpha=0.04).mean()[500:]
        yield f"streaks {seed}", columns(values.to_numpy()[:, 1:], values.sum(axis=1).to_numpy())


def clustered_lines():
    """Runs of 40 rows share their fields and their noise. A fit of a few runs leaves no streak to see."""
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = random.normal(size=(15, 9)).repeat(40, axis=0) + 0.3 * random.normal(size=(600, 9))
        yield f"clusters {seed}", columns(values[:, 1:], values.sum(axis=1))


def test_noise_and_lines_get_no_term_and_the_same_predictions():
    for name, rows in [*linear_streams(), *streaky_lines(), *clustered_lines()]:
        models = new_models(discover=True)
        assert np.array_equal(feed(models, rows).predictions, feed(new_models(), rows).predictions), name
        assert (latest(models).discovered, latest(models).format) == ([], 1), name


def eventful(rows):
    """With weights, gaps, a late field and level, a code, wild rows, bad targets and a passing shock."""
    frame, random = planted(rows, seed=2), np.random.default_rng(3)
    frame["w"], frame["shop"] = random.uniform(0.5, 2, rows), random.choice(["p", "q", "r"], rows)
    frame["late"] = np.where(frame.index > rows // 4, random.normal(size=rows), np.nan)
    frame.loc[rows // 3 :: 50, "day"], frame.loc[rows // 5 :: 31, "c"] = "Holiday", np.nan
    frame.loc[100::401, "y"], frame.loc[150::503, "y"], frame.loc[rows // 8 :: 97, "d"] = 1e4, np.nan, -999
    frame.loc[frame.index[100::401], "y"] += random.normal(size=len(frame[100::401]))
    frame.loc[rows // 2 : rows * 3 // 4, "y"] += 60 + 5 * frame["b"] * frame["idle"]
    return frame


@pytest.mark.parametrize("options", [{"window": 200}, {"model_per": "shop"}, {"horizon": 50, "degree": 2}])
def test_neither_batches_nor_restarts_change_anything(options):
    frame, whole = eventful(7000), new_models(discover=True, weight="w", **options)
    expected, topic = feed(whole, frame).predictions, Topic()
    models, got = topic.open(whole.settings), []
    edges = sorted({0, 64, 89, 7000, *np.random.default_rng(0).integers(7000, size=24)})
    for number, (start, end) in enumerate(pairwise(edges)):
        got.append(feed(models, frame[start:end]).predictions)
        topic.commit()
        models = topic.open(whole.settings) if number % 2 else models
    assert np.array_equal(np.concatenate(got), expected)
    ours, theirs = ([message.to_json() for message in it.messages(fresh=True)] for it in (models, whole))
    assert ours == theirs
    assert all(message.discovered for message in whole.messages(fresh=True))


@pytest.mark.parametrize(("rows", "tolerance"), [(4000, 1e-5), (60_000, 0.02)])
def test_a_new_term_is_no_drift_and_the_long_memory_keeps_all_rows(rows, tolerance):
    """The term is too faint to be found early, so most rows have gone by then."""
    frame = planted(rows, strength=0)
    frame["y"] += (0.15 if rows < 8000 else 0.06) * frame["c"] * frame["d"]
    models = new_models(discover=True, window=200)
    feed(models, frame)
    learner, message = models.learners[None], latest(models)
    assert message.discovered[0].row > 1000
    assert message.drift.changes == 0
    memories, taken = learner.regression.long.memories, int(learner.regression.long.status["taken"][0])
    assert memories.totals["rows"][0] == taken > rows - 200
    x = learner.encoder.peek(batch_from_columns(frame).rows, np.arange(taken))
    truth = np.cov(np.column_stack([x, frame["y"][:taken]]).T, bias=True)
    assert np.tril(memories.moments[0, :-1]) / taken == pytest.approx(np.tril(truth), abs=tolerance)


def test_strong_new_terms_raise_no_alarm():
    for seed in range(4):
        message = learned(planted(9000, seed, strength=3), discover=True, window=300)
        assert message.discovered
        assert message.drift.changes == 0


def test_a_new_term_does_not_hide_a_creep():
    def first_alarm(**options):
        models = new_models(**options)
        for start in range(0, len(frame), 250):
            feed(models, frame[start : start + 250])
            if latest(models).drift.changes:
                return latest(models)

    frame = planted(12_000, strength=0)
    frame["y"] += frame["a"] * frame.index / 6000 + 0.09 * frame["c"] * frame["d"]
    plain, ours = first_alarm(), first_alarm(discover=True)
    assert 2000 < ours.discovered[0].row < ours.samples <= plain.samples


def test_the_memory_from_before_a_shock_takes_in_terms_that_are_found_during_it():
    frame, models = planted(9000), new_models(discover=True)
    frame.loc[3000:6499, "y"] += 80 + 4 * frame["b"] * frame["idle"]
    feed(models, frame[:6500])
    assert {"b", "idle"} in found_fields(latest(models))
    feed(models, frame[6500:6700])
    regression = models.learners[None].regression
    fit = dict(zip(latest(models).coefficients, regression.online.memory.bank[1:, LONG], strict=True))
    assert regression.long.first == 0
    assert abs(fit["b*idle"]) < 0.1
    assert fit["c*d"] == pytest.approx(1, abs=0.1)


def test_terms_that_stop_helping_retire():
    models = new_models(discover=True)
    feed(models, planted(6000))
    assert latest(models).discovered
    feed(models, planted(8000, seed=1, strength=0))
    message = latest(models)
    assert (message.discovered, message.format, len(message.terms)) == ([], 1, 11)
    assert error_on(message, planted(3000, seed=2, strength=0)) < 1.03


@pytest.mark.parametrize(("max_terms", "most"), [(2000, MOST_DISCOVERED), (15, 3)])
def test_the_caps_hold(max_terms, most):
    x = np.random.default_rng(0).normal(size=(5000, 12))
    assert len(learned(columns(x, x.sum(1) ** 2), discover=True, max_terms=max_terms).discovered) == most


def test_a_product_is_found_among_many_fields():
    x = np.random.default_rng(0).normal(size=(2000, 61))
    message = learned(columns(x[:, :60], x[:, :5].sum(1) + x[:, 17] * x[:, 43] + x[:, 60]), discover=True)
    assert [each.name for each in message.discovered] == ["x17*x43"]


def test_a_short_steep_bend_is_bounded():
    x, noise = np.random.default_rng(0).random((2, 3000))
    model = Model(learned({"x": x, "y": 100 * np.maximum(0, x - 0.9) + noise}, discover=True))
    assert model.predict({"x": 1.0}) == pytest.approx(10.5, abs=0.5)
    assert model.predict({"x": 3.0}) < 30  # Unclipped, 210.


def test_a_time_gets_no_bend_that_would_throw_a_forecast_off(caplog):
    random = np.random.default_rng(0)
    rows = {"day": np.arange(5000) / 24, "y": random.normal(size=5000).cumsum()}
    assert learned(rows, discover=True, features=("day",)).discovered == []
    settings = ModelSettings(discover=True, features=("day",))
    assert fit_batch([batch_from_columns(rows)], settings).message.discovered == []
    assert "'day' keeps leaving its earlier values" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_a_seasonal_field_gets_its_bends_in_the_first_year_and_keeps_them_in_winter(seed):
    random, hours = np.random.default_rng(seed), np.arange(14_000)
    weather = 25 * pd.Series(random.normal(size=len(hours))).ewm(alpha=0.02, adjust=False).mean()
    celsius = 9 - 13 * np.cos(hours * 2 * np.pi / 8760) - 3 * np.cos(hours * np.pi / 12) + weather
    load = 9 * (14 - celsius).clip(0) + 14 * (celsius - 20).clip(0) + 12 * random.normal(size=len(hours))
    frame, models = pd.DataFrame({"celsius": celsius, "y": load}), new_models(discover=True)
    for learned_rows in (frame[:8760], frame[8760:11_000]):
        feed(models, learned_rows)
        knots = [factor.above or factor.below for term in latest(models).terms[1:] for factor in term.factors]
        assert all(min(abs(knot - true) for knot in knots) < 1.5 for true in (14, 20))
    assert error_on(latest(models), frame[11_000:]) < error_on(learned(frame[:11_000]), frame[11_000:]) / 2


def test_it_finds_the_rush_hours_of_working_days():
    times = pd.date_range("2024-01-01", periods=3000, freq="h")
    rush = times.hour.isin([7, 8, 9, 16]) & (times.day_of_week < 5)
    frame = pd.DataFrame(
        {"at": times.astype(str), "y": 10 * rush + np.random.default_rng(0).normal(size=3000)}
    )
    message = learned(frame[:2500], discover=True, time="at")
    assert "at.hour={7..9,16}*at.weekday={Sat,Sun}" in message.coefficients
    assert error_on(message, frame[2500:]) < 1.15


def test_it_discovers_from_late_labels_whatever_the_batches():
    rows, records = planted(700).to_dict("records"), []
    for number, row in enumerate(rows):
        records.append(Sent({"id": number} | row | {"y": None}))
        records += [label({"id": number - 9, "y": rows[number - 9]["y"]})] * (number >= 9)
    whole, parts = Joiner(discover=True).send(records), Joiner(discover=True)
    for start in range(0, len(records), 173):
        parts.send(records[start : start + 173]).commit()
        parts.restart()
    assert parts.predictions == whole.predictions
    assert (
        rmse([sent[2] - row["y"] for sent, row in zip(whole.predictions[400:], rows[400:], strict=True)])
        < 1.2
    )


def test_each_key_has_its_own_terms():
    frame = pd.concat(
        [planted(2000).assign(shop="bent"), planted(2000, 1, 0).assign(shop="flat")]
    ).sort_index()
    models = new_models(discover=True, model_per="shop")
    feed(models, frame)
    found = {message.key: found_fields(message) for message in models.messages(fresh=True)}
    assert found["flat"] == []
    assert all(fields in found["bent"] for fields in PLANTED)


def test_it_can_be_turned_on_and_off_for_a_saved_model():
    models = new_models()
    feed(models, planted(6000))
    models = reopened(models, ModelSettings(discover=True))
    feed(models, planted(3000, seed=1))
    found = latest(models).discovered
    assert error_on(latest(models), planted(3000, seed=2)) < 1.05
    models = reopened(reopened(models, ModelSettings()))
    feed(models, planted(9000, seed=3, strength=0))
    assert latest(models).discovered == found


def test_equal_terms_do_not_keep_swapping_at_the_cap():
    x = np.random.default_rng(0).normal(size=(60_000, 10))
    message = learned(columns(x, x.sum(1) ** 2), discover=True)
    assert sum(each.row > 10_000 for each in message.discovered) <= 3


def test_the_warm_up_leaves_nothing_to_compile():
    script = """
from stream_lr.learning.warming import warm_up_discovery
from tests.learning.discovery.test_discovery import eventful, feed, new_models
warm_up_discovery()
from stream_lr.kernels.discovery import axes, columns, proposals, sample, trial
kernels = [it for module in (axes, columns, proposals, sample, trial) for it in vars(module).values()]
loaded = lambda: [len(it.overloads) for it in kernels if hasattr(it, "overloads")]
before = loaded()
feed(new_models(discover=True, weight="w"), eventful(7000))
assert any(before) and loaded() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_searches_thin_out(monkeypatch):
    sizes, search = [], discovery.search
    monkeypatch.setattr(discovery, "search", lambda *given: sizes.append(len(given[1].y)) or search(*given))
    feed(new_models(discover=True), planted(200_000))
    assert len(sizes) <= 20
    assert max(sizes) == 8192


@pytest.mark.parametrize("solver", ["normal", "gd"])
def test_fit_discovers(solver):
    settings, test = ModelSettings(discover=True), planted(3000, seed=1)
    result = fit_batch([batch_from_columns(planted(3000))], settings, solver=solver)
    result.score([batch_from_columns(test)])
    assert all(fields in found_fields(result.message) for fields in PLANTED)
    assert error_on(result.message, test) == pytest.approx(result.message.test.rmse)
    assert result.message.test.rmse < 1.04
    assert fit_batch([batch_from_columns(planted(3000, strength=0))], settings).message.discovered == []


def test_curves_and_surfaces_are_the_true_ones_within_their_intervals():
    found = fit_batch([batch_from_columns(planted(8000))], ModelSettings(discover=True)).effects()
    curves = {curve.scale.field: curve for curve in found.curves}
    scale, effects, errors = curves["b"]
    truth = 3 * (np.maximum(0, scale.points - 0.5) - 0.1978)  # Less its mean.
    assert np.abs(effects - truth).max() < 0.25
    assert 0.003 < errors.min() < errors.max() < 0.1
    scale, effects, errors = curves["idle"]
    assert np.all(np.abs(effects) < 3 * errors)
    assert errors[0] == pytest.approx(-scale.points[0] / 8000**0.5, rel=0.4)
    across, up, effects = next(each for each in found.surfaces if each.across.field == "c")
    assert np.nanmax(np.abs(effects - across.points * up.points[:, None])) < 0.4
    assert np.isnan(effects).any()


def test_the_estimator_discovers_row_by_row_as_in_bulk():
    frame, one, many = planted(400), StreamRegressor(discover=True), StreamRegressor(discover=True).clone()
    many.learn_many(frame.drop(columns="y"), frame["y"])
    for number, row in enumerate(frame.to_dict("records")):
        one.learn_one(row, row.pop("y"))
        one = pickle.loads(pickle.dumps(one)) if number == 250 else one
    assert one.messages()[0].coefficients == many.messages()[0].coefficients
    assert one.messages()[0].discovered


def test_it_is_as_accurate_as_refitted_trees_on_the_public_streams(reference_data):
    peers, ratios = recorded_errors(reference_data), []
    for stream in public_streams(reference_data):
        error = frozen_error(stream, discover=True)
        assert error <= 1.03 * frozen_error(stream), stream.name
        ratios.append(error / peers[stream.name]["trees"])
    assert max(ratios) <= 1.45
    assert np.exp(np.mean(np.log(ratios))) <= 1.08
