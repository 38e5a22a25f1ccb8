"""A hold freezes all that a reader scores with, while learning goes on."""

import json

import numpy as np
import pytest

from stream_lr import Model
from stream_lr.rows.batch import batch_from_dicts
from tests.support.driver import Driver
from tests.support.learning import all_records, feed, latest, new_models, reopened

SERVED = ("format", "intercept", "coefficients", "terms", "fields", "about_origin", "link", "interval")
SETTINGS = [
    {},
    {"degree": 2},
    {"discover": True},
    {"formula": "log(y) ~ log(a) * zone + b", "floor": 1.0},
    {"time": "at", "timezone": "Europe/Oslo"},
    {"model_per": "store"},
    {"horizon": 50, "weight": "w"},
]


def rows(first, count, *, changed=False):
    """Once `changed`, they have another slope, a new level, a new field and a bend."""
    random, made = np.random.default_rng(first), []
    for n in range(first, first + count):
        a, b, c = random.uniform(1, 5, 3).tolist()
        zone = ["north", "south", "east"][random.integers(2 + changed)]
        y = 30 + 2 * a + b + len(zone) + changed * (3 * a + c + 9 * max(0, b - 3)) + random.normal() / 2
        row = {"a": a, "b": b if n % 9 else None, "zone": zone, "store": "s", "w": 1 + n % 2, "y": y}
        made.append(row | {"at": 1_700_000_000 + 600 * n} | ({"c": c} if changed else {}))
    return made


def served(message):
    return {name: message.get(name) for name in SERVED}


def options_for(settings):
    return settings | {"ignore": tuple({"at", "w", "store"} - set(settings.values()))}


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_what_is_served_stays_through_new_terms_and_restarts_while_learning_goes_on(settings):
    held, free = (Driver(predicts=True, **options_for(settings)) for _ in range(2))
    for driver in (held, free):
        driver.send(rows(0, 600)).advance(2)
    before = held.latest()
    held.trainer.models.hold("order")
    count, later = len(held.published()), rows(600, 1500, changed=True)
    for start in range(0, len(later), 100):
        for driver in (held, free):
            driver.send(later[start : start + 100]).advance(2)
        if start % 400 == 100:
            held.start()

    during = held.published()[count:]
    assert "held" not in before
    assert all(served(message) == served(before) for message in during)
    assert {(it["held"]["why"], it["held"]["samples"], it["held"]["timestamp"]) for it in during} == {
        ("order", 600, during[0]["timestamp"])
    }
    assert np.all(np.diff([message["version"] for message in [before, *during]]) > 0)
    assert during[-1]["samples"] == 2100

    reader, sent = Model.from_json(before), [value for _, value in held.predictions()[600:]]
    expected = reader.predict_many(later)
    assert [it["prediction"] for it in sent] == pytest.approx(expected, rel=1e-6)
    ends = np.array([[it["low"], it["high"]] for it in sent]).T
    assert ends == pytest.approx(np.array(reader.predict_interval_many(later)), rel=1e-6)
    squares = (expected - [row["y"] for row in later]) ** 2
    weights = [row["w"] if "weight" in settings else 1 for row in later]
    assert during[-1]["cost"] == pytest.approx(np.average(squares[-1116:], weights=weights[-1116:]) / 2)
    assert during[-1]["held"]["learning_cost"] < during[-1]["cost"] / 10

    held.trainer.models.release()
    for driver in (held, free):
        driver.send(rows(2100, 100, changed=True)).advance(2)
    assert "held" not in held.start().latest()
    assert served(held.latest()) == served(free.latest()) != served(before)


def test_it_freezes_what_was_last_published_and_not_what_was_learned_since():
    driver = Driver(publish_interval=3600, ignore=("at",)).send(rows(0, 600))
    before = driver.latest()
    driver.send(rows(600, 500, changed=True)).advance(10).trainer.models.hold("order")
    assert driver.stop()["samples"] == 1100
    assert served(driver.latest()) == served(before)


def test_with_a_join_the_cost_is_that_of_the_frozen_predictions():
    driver, made = Driver(join_on="id", ignore=("at",)), rows(0, 600) + rows(600, 2000, changed=True)
    records = []
    for n, row in enumerate(made):
        records += [row | {"id": n, "y": None}] + [{"id": n - 5, "y": made[n - 5]["y"]}] * (n >= 5)
    before = driver.send(records[:1195]).advance(2).latest()
    driver.trainer.models.hold("order")
    driver.send(records[1195:2000]).advance(2).start().send(records[2000:]).advance(2)
    expected = Model.from_json(before).predict_many(made[600:])
    assert [value["prediction"] for _, value in driver.predictions()[600:]] == pytest.approx(expected)
    errors = expected - [row["y"] for row in made[600:]]
    assert driver.latest()["cost"] == pytest.approx(np.mean(errors[-1100:] ** 2) / 2, rel=0.05)
    assert served(driver.latest()) == served(before)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_predictions_are_the_frozen_ones_however_rows_are_batched(settings):
    whole, later = new_models(**options_for(settings)), rows(600, 700, changed=True)
    feed(whole, rows(0, 600))
    whole.hold("order")
    parts, reader = reopened(whole), Model.from_json(latest(whole).to_json())
    whole.keeps_bounds = True
    outcome, found = feed(whole, later), []
    for start in range(0, len(later), 77):
        found += feed(parts, later[start : start + 77]).predictions.tolist()
        parts = reopened(parts)
    assert (found, all_records(parts)) == (outcome.predictions.tolist(), all_records(whole))
    ends, asked = np.array(reader.predict_interval_many(later)), batch_from_dicts(later).rows
    assert found == pytest.approx(reader.predict_many(later)) == whole.predict(asked)
    assert outcome.bounds.T == pytest.approx(ends) == whole.predict_interval(asked)


def keyed(driver, first, keys):
    made = [row | {"store": key} for row in rows(first, 100) for key in keys]
    count = len(driver.published())
    return {it["key"]: it for it in driver.send(made).advance(2).published()[count:]}


def test_one_key_can_be_held_and_released():
    driver = Driver(model_per="store", ignore=("at",))
    before = keyed(driver, 0, "ab")
    assert (driver.trainer.models.hold("order", "a"), driver.trainer.models.hold("order", "z")) == (["a"], [])
    during = keyed(driver, 100, "abc")
    assert {key: "held" in it for key, it in during.items()} == {"a": True, "b": False, "c": False}
    assert served(during["a"]) == served(before["a"])
    assert served(during["b"]) != served(before["b"])
    assert driver.start().trainer.models.release("a") == ["a"]
    assert "held" not in keyed(driver, 200, "a")["a"]


def test_a_key_that_appears_while_all_are_held_is_learned_but_not_served_until_the_release():
    driver = Driver(predicts=True, model_per="store", ignore=("at",))
    keyed(driver, 0, "a")
    driver.trainer.models.hold("order")
    assert keyed(driver, 100, "ab").keys() == {"a"}
    assert keyed(driver.start(), 200, "abc").keys() == {"a"}
    assert {value["prediction"] for _, value in driver.predictions() if value["key"] != "a"} == {None}
    assert driver.trainer.models.release() == ["a", "b", "c"]
    after = keyed(driver, 300, "d")
    assert {key: it["samples"] for key, it in after.items()} == {"a": 300, "b": 200, "c": 100, "d": 100}
    assert "held" not in json.dumps(after)
