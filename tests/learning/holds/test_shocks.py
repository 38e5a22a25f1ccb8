"""--on-shock hold: no message carries an incident, and afterwards the model is as if it had not been."""

import itertools

import numpy as np
import pytest

from stream_lr import Model, StreamRegressor
from stream_lr.learning.serving.track import Track
from stream_lr.state.packing import pack
from tests.support.drifting import autocorrelated
from tests.support.driver import Driver
from tests.support.learning import all_records, feed, latest, new_models, reopened, rmse

ROWS, START, END = 4500, 2503, 3103
DURING, AFTER = slice(START, END), slice(END + 400, ROWS)


def stream(seed=0, streaks=0.0, rows=ROWS):
    random = np.random.default_rng(seed)
    a, b, zone = random.uniform(40, 160, rows), random.normal(size=rows), random.integers(3, size=rows)
    y = 50 + 0.5 * a + 4 * b + 3 * zone + autocorrelated(random, rows, streaks)
    return {"a": a, "b": b, "zone": np.array(["north", "south", "east"])[zone], "y": y}


def spoiled(table, field, factor=100.0, shift=0.0, share=1.0, rows=DURING):
    column, hit = table[field].copy(), np.zeros(len(table[field]), bool)
    hit[rows] = np.random.default_rng(1).random(len(hit))[rows] < share
    hit[rows.start] = True
    column[hit] = factor * column[hit] + shift
    return table | {field: column}


def part(table, start, end):
    return {name: column[start:end] for name, column in table.items()}


def as_rows(table):
    return [
        dict(zip(table, row, strict=True))
        for row in zip(*(it.tolist() for it in table.values()), strict=True)
    ]


def guarded(**options):
    return new_models(on_shock="hold", **options)


def reader_error(message, table, fit=None):
    model = Model.from_json(message.to_json())
    if fit:
        model.message.intercept, model.message.coefficients = fit.intercept, fit.coefficients
        model = Model(model.message)
    return rmse(model.predict_many(table) - table["y"])


INCIDENTS = {
    "target x100": ("y", 100),
    "target /100": ("y", 0.01),
    "target negated": ("y", -1),
    "target constant": ("y", 0, 7),
    "field x100": ("a", 100),
    "field /100": ("a", 0.01),
    "field negated": ("b", -1),
    "field zeroed": ("a", 0),
    "field constant": ("a", 0, 100),
    "field absent": ("a", np.nan),
    "target x100 in a fifth": ("y", 100, 0, 0.2),
    "field x100 in a fifth": ("b", 100, 0, 0.2),
    "field /100 in a twentieth": ("a", 0.01, 0, 0.05),
}


@pytest.mark.parametrize("incident", INCIDENTS)
def test_no_message_after_any_row_carries_an_incident(incident):
    clean, models, usual = stream(), guarded(), new_models()
    table, probe, messages = spoiled(clean, *INCIDENTS[incident]), part(clean, 0, 300), []
    cuts = [0, *range(START, START + 25), *range(START + 25, ROWS, 83), ROWS]
    for start, end in itertools.pairwise(cuts):
        feed(models, part(table, start, end))
        messages += models.publish(fresh=True)
    for message in messages:
        assert reader_error(message, probe) < 1.1
        assert all(reader_error(message, probe, fit) < 1.3 for fit in message.fits.values())
        assert message.interval.high[0] - message.interval.low[0] < 6
    assert [message.samples for message in messages] == cuts[1:]
    held = [message for message in messages if message.held]
    assert {(it.held.why, it.intercept) for it in held} == {("shock", held[0].intercept)}
    assert START <= held[0].held.samples < START + 60
    assert held[0].samples < START + 200 < END <= held[-1].samples + 83 < END + 400
    assert held[-1].cost > 4 * messages[0].cost

    feed(usual, clean)
    last, expected = messages[-1], latest(usual)
    assert (last.fields, last.terms, last.fits["exact"].samples) == (expected.fields, expected.terms, ROWS)
    assert last.coefficients == pytest.approx(expected.coefficients, abs=0.06)
    assert last.cost == pytest.approx(expected.cost, rel=0.1)
    for name in ("outliers", "filled"):
        assert np.all(np.diff([getattr(message, name) for message in messages]) >= 0)
    assert np.all(np.diff([message.drift.changes for message in messages]) >= 0)


@pytest.mark.parametrize(
    ("field", "factor"), [("y", -1), ("a", 0.01), ("a", -1), ("b", 0.01), ("b", 0), ("b", 100)]
)
def test_a_wrong_unit_or_sign_is_held_even_where_noise_hides_its_errors(field, factor):
    clean, random = stream(), np.random.default_rng(2)
    clean["y"] = (
        10 + clean["a"] / 100 + clean["b"] * (1 if factor < 100 else 0.01) + 3 * random.normal(size=ROWS)
    )
    clean["y"], whole, parts = np.abs(clean["y"]), guarded(), guarded()
    table = spoiled(clean, field, factor)
    table["a"] = np.where(np.arange(ROWS) == START + 3, 1e300, table["a"])  # Rejected, amid a run.
    feed(whole, table)
    for start, end in itertools.pairwise([0, *range(START, START + 30), END, ROWS]):
        feed(parts, part(table, start, end))
        assert parts.learners[None].shocked or end != END
    assert all_records(parts) == all_records(whole)
    ((first, count),) = whole.learners[None].undone.gaps
    assert START <= first < START + 16 < END < first + count < END + 100


SETTINGS = [
    {},
    {"discover": True},
    {"formula": "log(y) ~ log(a) + b * zone"},
    {"model_per": "zone"},
    {"horizon": 40, "floor": 0.0},
    {"time": "at"},
]


def timed(table, options):
    return table | ({"at": 1.7e9 + 600 * np.arange(ROWS)} if "time" in options else {})


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_it_goes_on_as_if_the_rows_had_never_come_however_they_are_batched(options):
    clean = timed(stream(), options)
    table, whole, parts, found = spoiled(clean, "y"), guarded(**options), guarded(**options), []
    table["y"][[START - 9, START + 1, START + 70]] = np.nan
    table["b"] = np.where(np.isin(np.arange(ROWS), [900, START + 2]), 1e300, table["b"])
    whole.keeps_bounds = True
    outcome = feed(whole, table)
    for start, end in itertools.pairwise(
        [0, *range(START - 2, START + 9, 2), *range(END - 90, END + 300, 97), ROWS]
    ):
        found += feed(parts, part(table, start, end)).predictions.tolist()
        parts = reopened(parts)
    assert (found, all_records(parts)) == (outcome.predictions.tolist(), all_records(whole))
    later = outcome.learned >= START
    assert rmse((outcome.predictions - clean["y"][outcome.learned])[later]) < 3
    assert np.ptp(outcome.bounds[outcome.learned[later]], axis=1).max() < 20

    for key, learner in whole.learners.items():
        own = outcome.learned[table["zone"][outcome.learned] == key] if key else outcome.learned
        ((first, count),) = learner.undone.gaps
        without = new_models(**options)
        feed(without, {name: np.delete(it[own], np.s_[first : first + count]) for name, it in table.items()})
        message, expected = learner.message(fresh=True), latest(without)
        assert (own[first - 1] < START, own[first + count] >= END, message.samples) == (True, True, len(own))
        for name in ("coefficients", "fields", "interval", "cost", "link"):
            assert getattr(message, name) == getattr(expected, name)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 20])
def test_a_short_burst_is_not_served_either(length):
    clean, models = stream(), guarded()
    table = spoiled(clean, "y", rows=slice(START, START + length))
    for start, end in itertools.pairwise([0, *range(START, START + 300, 10)]):
        feed(models, part(table, start, end))
        message = latest(models)
        assert reader_error(message, part(clean, 0, 300)) < 1.1
        assert reader_error(message, part(clean, 0, 300), message.fits["sgd"]) < 1.2
    assert not message.held


@pytest.mark.parametrize("share", [1, 0.2])
def test_a_lasting_change_stays_held_until_released_and_is_then_followed(share):
    table, driver = spoiled(stream(), "a", 0.1, share=share, rows=slice(1000, ROWS)), Driver(on_shock="hold")
    follower = Driver()
    for start in range(0, ROWS, 500):
        for each in (driver, follower):
            each.send(as_rows(part(table, start, start + 500))).advance(2)
        if start == 2500:
            assert driver.latest()["coefficients"]["a"] == pytest.approx(0.5, abs=0.01)
            assert share < 1 or driver.published()[-4]["held"]["learning_cost"] < 1 < driver.latest()["cost"]
            assert driver.trainer.models.release() == [None]
            driver.stop()
        driver.start()
    states = [(it["samples"], "held" in it) for it in driver.published()]
    assert [held for held, _ in itertools.groupby(held for _, held in states)] == [False, True, False]
    assert {samples for samples, held in states if held} == {1500, 2000, 2500, 3000}
    assert driver.latest()["coefficients"] == pytest.approx(follower.latest()["coefficients"], rel=1e-3)


@pytest.mark.parametrize("join", [False, True])
def test_published_predictions_are_clean_through_kills(join):
    clean = stream()
    made = as_rows(spoiled(clean, "y"))
    records, options = made, {"join_on": "id"} if join else {"predicts": True}
    if join:
        labels = [None] * 200 + [{"id": n, "y": row["y"]} for n, row in enumerate(made)]
        pairs = zip((row | {"id": n, "y": None} for n, row in enumerate(made)), labels, strict=False)
        records = [record for pair in pairs for record in pair if record]
    whole, killed = (Driver(on_shock="hold", **options) for _ in range(2))
    whole.send(records).advance(6)
    first = 2 * START + 201 if join else START
    for start, end in itertools.pairwise(
        [0, first - 50, *range(first, first + 8), *range(first + 8, len(records), 450), None]
    ):
        killed.send(records[start:end]).advance(6).start()
    sent = [
        np.array([[it[end] for end in ("prediction", "low", "high")] for _, it in each.predictions()], float)
        for each in (whole, killed)
    ]
    np.testing.assert_array_equal(*sent)
    (predictions, lows, highs), targets = sent[0][START:].T, clean["y"][START:]
    assert rmse(predictions - targets) < 1.05
    assert (highs - lows).max() < 5
    assert any("held" in message for message in killed.published())
    assert killed.latest()["cost"] == pytest.approx(0.5, rel=0.15)
    if join:
        assert Track(whole.trainer.models.learners[None].track, 0.9).delay == pytest.approx(200, abs=2)


def test_only_the_key_with_the_incident_is_held_with_its_fits_from_before():
    clean, models, usual = stream(), guarded(model_per="zone"), new_models(model_per="zone")
    is_hit = (clean["zone"] == "east") & (np.arange(ROWS) >= START)
    feed(models, clean | {"y": np.where(is_hit, 100, 1) * clean["y"]})
    assert [it.key for it in models.messages(fresh=True) if it.held] == ["east"]
    feed(usual, part(clean, 0, START))
    before = models.learners["east"].sentry.before
    assert before.message(fresh=True).fits == usual.learners["east"].message(fresh=True).fits


def test_an_order_keeps_it_held_after_a_shock_has_passed():
    table, models = spoiled(stream(), "y"), guarded()
    feed(models, part(table, 0, START + 100))
    (held,) = models.publish(fresh=True)
    models.hold("order")
    feed(models, part(table, START + 100, ROWS))
    assert (latest(models).held.why, latest(models).coefficients) == ("order", held.coefficients)
    models.release()
    assert reader_error(latest(models), part(table, 0, 300)) < 1.1


def test_a_start_with_follow_lets_go():
    driver = Driver(on_shock="hold").send(as_rows(part(spoiled(stream(), "y"), 0, END))).advance(2)
    assert "held" in driver.latest()
    assert "held" not in driver.start(on_shock="follow").advance(2).latest()
    assert driver.latest()["coefficients"]["a"] == pytest.approx(50, rel=0.01)


def test_the_estimator_holds_too():
    clean, model = stream(), StreamRegressor(on_shock="hold")
    table = part(spoiled(clean, "y"), 0, START + 50)
    targets, row = table.pop("y"), {"a": 100, "b": 0, "zone": "north"}
    model.learn_many(part(table, 0, START), targets[:START])
    for x, y in zip(as_rows(part(table, START, None)), targets[START:], strict=True):
        model.learn_one(x, y)
        assert model.predict_one(row) == pytest.approx(100, abs=0.3)
        assert model.predict_interval(row) == pytest.approx((98.35, 101.65), abs=0.6)
    assert model.messages()[0].held.samples == START
    model.release()
    assert model.predict_one(row) == pytest.approx(10_000, rel=0.02)


def harmless(kind, seed):
    table, random, place = (
        stream(seed, 0.95 * (kind == "streaks")),
        np.random.default_rng(seed),
        np.arange(ROWS),
    )
    added = {
        "outliers": 1e4 * (random.random(ROWS) < 0.004) * random.normal(size=ROWS),
        "many outliers": 1e4 * (random.random(ROWS) < 0.03),
        "heavy tails": 3 * random.standard_t(1.5, ROWS),
        "drift": 10 * place / ROWS * table["b"] + 20 * place / ROWS,
        "small step": 1.5 * (place > START) * table["b"],
        "new level": 500.0 * (place > START),
    }.get(kind, 0)
    if kind == "seasons":
        table["celsius"] = 10 + 15 * np.sin(place / 900) + random.normal(size=ROWS) / 3
        table["minute"] = place // 50 % 60
        added = table["celsius"] / 2
    if kind == "new level":
        table["zone"] = np.where(place > START, "west", table["zone"])
    return table | {"y": table["y"] + added}


@pytest.mark.parametrize(
    "kind",
    ["outliers", "many outliers", "heavy tails", "drift", "small step", "streaks", "seasons", "new level"],
)
def test_what_is_no_shock_is_learned_just_as_with_follow(kind, caplog):
    for seed in range(3):
        models, usual = guarded(), new_models()
        for each in (models, usual):
            feed(each, harmless(kind, seed))
        assert "is held" not in caplog.text
        assert pack(models.learners[None].fits_state()) == pack(usual.learners[None].fits_state())


def test_young_models_do_not_hold(caplog):
    table = stream(rows=30_000)
    table |= {"store": np.arange(30_000) % 100, "y": table["y"] + table["a"] ** 2 / 50}
    feed(guarded(model_per="store"), table)
    assert "is held" not in caplog.text
    feed(guarded(), part(spoiled(stream(), "y", rows=slice(40, 200)), 0, 200))
    assert "test is held: its rows have been far from the usual since sample 41." in caplog.text
