import random

import numpy as np
import pytest

from stream_lr import Model, StreamRegressor
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.learning import feed, latest, learned, new_models


def flats(count=1500):
    rng = random.Random(1)
    cells = [(round(rng.uniform(30, 150), 1), rng.randint(0, 5), rng.gauss(0, 1)) for _ in range(count)]
    return [{"area": a, "rooms": r, "y": 50 + 3 * a + 10 * r + noise} for a, r, noise in cells]


def coded(field, code, where):
    return [row | {field: code} if where(n) else row for n, row in enumerate(flats())]


PLACES = {
    "now and then": lambda n: n % 20 == 7,
    "first": lambda n: n < 2 or n % 20 == 0,
    "dead at the start": lambda n: n < 100,
    "late": lambda n: n > 1000 and n % 10 == 0,
}


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize(
    ("field", "code"),
    [
        *(("area", code) for code in (-999, -99.9, 9999, 999, 65535, -32768, -2000, 888, 5000, 1e30)),
        *(("rooms", code) for code in (99, -999, 255)),
        *(("y", code) for code in (-999, 9999, 99999, -5000)),
    ],
)
def test_a_code_is_missing_in_every_fit(field, code, where, caplog):
    rows = coded(field, code, PLACES[where])
    gaps = [row | {field: None} if row[field] == code else row for row in rows]
    message, expected = learned(rows), learned(gaps)
    assert "keeps holding" in caplog.text
    slopes = [pytest.approx(expected.fits["exact"].coefficients[name]) for name in ("area", "rooms")]
    batch = fit_batch([batch_from_dicts(rows)], ModelSettings()).message
    assert batch.samples == expected.samples
    for fit in (batch, message.fits["exact"]):
        assert [fit.coefficients["area"], fit.coefficients["rooms"]] == slopes
    for name in ("area", "rooms"):
        assert message.coefficients[name] == pytest.approx(expected.coefficients[name], rel=0.1)
    assert message.drift.changes == 0


def test_two_codes_and_a_wild_value():
    rows = [
        row | {"area": {3: -999, 9: 9999, 14: -9999}.get(n % 50, row["area"])}
        for n, row in enumerate(flats())
    ]
    rows[1]["area"] = -1e7
    [area, _] = learned(rows).fields
    assert sorted(area.missing) == [-9999, -999, 9999]


def test_a_field_has_few_codes():
    rows = [
        row | {"area": -(10.0**6) * (1 + n // 100)} if n % 10 == 5 else row for n, row in enumerate(flats())
    ]
    assert len(learned(rows).fields[0].missing) == 8


def heavy_tail(rng):
    return min(round(rng.lognormvariate(4, 1.5)), 1000)


REAL = {
    "common zero": lambda rng: rng.choice([0, rng.gauss(1000, 5)]),
    "cap": lambda rng: min(rng.gauss(900, 100), 999),
    "capped tail": heavy_tail,
    "floor": lambda rng: max(rng.gauss(0, 30), -20),
    "idle level": lambda rng: rng.choice([5, rng.gauss(100, 1)]),
    "few values": lambda rng: rng.choice([1, 2, 3, 500]),
    "prices": lambda rng: rng.choice([29, 49, 99, 999]),
    "basement": lambda rng: rng.randint(-1, 30),
    "pixels": lambda rng: min(255, rng.randint(0, 400)),
    "top price": lambda rng: 99.99 if rng.random() < 0.1 else rng.randint(4, 12) + 0.99,
    "round sum": lambda rng: 500 if rng.random() < 0.1 else round(rng.uniform(5, 60), 2),
    "debit": lambda rng: -500 if rng.random() < 0.1 else -round(rng.uniform(5, 60), 2),
    "full share": lambda rng: 1 if rng.random() < 0.2 else round(rng.uniform(0, 0.1), 3),
    "nights": lambda rng: 365 if rng.random() < 0.03 else rng.randint(1, 30),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_values_are_no_codes(kind):
    models = new_models(model_per="k")
    rng = random.Random(0)
    feed(models, [{"k": n % 20, "x": REAL[kind](rng), "y": REAL[kind](rng)} for n in range(6000)])
    assert not models.rejected
    assert not [message for message in models.messages(fresh=True) if message.fields[0].missing]


def test_a_code_is_found_beyond_a_real_value_that_repeats():
    rng = random.Random(0)
    prices = [800 if n % 10 == 9 else 999_999 if n % 50 == 44 else rng.randint(20, 90) for n in range(1000)]
    assert learned([{"price": price, "y": 0} for price in prices]).fields[0].missing == (999_999,)


def test_a_level_with_a_large_exact_effect_keeps_its_rows():
    rows = [
        row | {"gold": n % 9 == 0} | ({"y": 20_000} if n % 9 == 0 else {}) for n, row in enumerate(flats())
    ]
    assert learned(rows).rejected == 0


def test_powers_are_made_again_about_a_real_value():
    message = learned(coded("area", -999, lambda n: n < 3), degree=2)
    assert 30 <= message.fields[0].origin <= 150
    assert Model(message).predict({"area": 100, "rooms": 2}) == pytest.approx(370, abs=1)


@pytest.mark.parametrize("field", ["area", "y"])
def test_keyed_models_find_codes_however_rows_are_batched(field):
    rows = [row | {"k": n % 3} for n, row in enumerate(coded(field, -999, lambda n: n % 40 == 7))]
    results = []
    for size in (1, 37, 1500):
        models = new_models(model_per="k")
        for start in range(0, len(rows), size):
            feed(models, rows[start : start + size])
        results.append([message.to_json() for message in models.messages(fresh=True)])
    assert results[0] == results[1] == results[2]
    for message in models.messages(fresh=True):
        assert message.fits["exact"].coefficients["area"] == pytest.approx(3, abs=0.02)
        assert message.coefficients["area"] == pytest.approx(3, abs=0.2)


def test_a_target_that_is_a_code_is_rejected_as_missing():
    models = new_models()
    rejections = feed(models, coded("y", -999, PLACES["now and then"])).rejections
    assert len(rejections) == 75 - 3
    assert rejections[0][1:] == ("no_target", "the target 'y' is -999, a code for no reading")


def test_users_name_their_own_codes():
    rng = random.Random(0)
    rows = [row | {"city": rng.choice(["Oslo", "Rome", "?"])} for row in coded("area", 0, PLACES["first"])]
    rows[5]["y"] = "-1.0"
    models = new_models(missing=("-1", "area=0", "?"))
    feed(models, rows)
    message = latest(models)
    assert message.coefficients["area"] == pytest.approx(3, abs=0.1)
    assert (message.rejected, "rooms=(missing)" in message.coefficients) == (1, False)
    assert sorted(level for field in message.fields for level in field.levels) == ["Oslo", "Rome"]
    asked = [{"area": 0, "rooms": 0, "city": "?"}, {"area": None, "rooms": 0}, {"area": 50, "rooms": "-1"}]
    own = models.predict(batch_from_dicts(asked).rows)
    assert own[0] == own[1]
    assert [Model(message).predict(row) for row in asked] == pytest.approx(own)
    assert Model(message).predict_many(asked) == pytest.approx(own)


@pytest.mark.parametrize(
    ("code", "options"), [(-999, {}), (-1, {"missing": -1}), (0, {"missing": ["area=0"]})]
)
def test_the_estimator_knows_codes(code, options):
    model = StreamRegressor(**options).clone()
    for row in coded("area", code, PLACES["first"])[:600]:
        model.learn_one({"area": row["area"], "rooms": row["rooms"]}, row["y"])
    assert model.messages()[0].coefficients["area"] == pytest.approx(3, abs=0.1)
    assert np.isclose(model.predict_one({"area": code, "rooms": 1}), model.predict_one({"rooms": 1}))
