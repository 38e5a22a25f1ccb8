"""What --pool gives readers, against the Bayes fit and against keys on their own."""

from functools import partial

import numpy as np
import pytest

from stream_lr.errors import SettingsError
from stream_lr.settings.model import ModelSettings
from tests.support.learning import feed, new_models, rmse
from tests.support.shops import Shops, reader_of

heavy = partial(pytest.param, marks=pytest.mark.heavy)


def pooled(columns, **options):
    models = new_models(**{"model_per": "k", "pool": True} | options)
    feed(models, columns)
    return reader_of(message.to_json() for message in models.messages(fresh=True))


def coverage(reader, columns):
    low, high = reader.predict_interval_many(columns)
    return np.mean((low <= columns["y"]) & (columns["y"] <= high))


@pytest.mark.parametrize(
    "world",
    [
        {"noise": 0.3},
        heavy({"noise": 0.1}),
        heavy({"noise": 1.0}),
        heavy({"intercepts": 50}),
        heavy({"slopes": 0}),
        heavy({"slopes": 5, "intercepts": 20}),
        heavy({"scales": (1e-4, 1, 1e6, 10, 1), "shifts": (0, 1e4, 0, -300, 0)}),
        heavy({"levels": 30}),
        heavy({"in_turn": True}),
        heavy({"keys": 1000, "rows": 3}),
    ],
    ids=str,
)
def test_small_keys_do_as_well_as_the_bayes_fit_and_say_how_well(world):
    shops = Shops(**world)
    reader, (fresh, best) = pooled(shops.columns), shops.fresh()
    error = rmse(reader.predict_many(fresh) - fresh["y"])
    assert error < 1.02 * rmse(best)
    assert error < 1.15 * shops.noise or rmse(best) > 1.14 * shops.noise
    assert 0.87 < coverage(reader, fresh) < 0.93
    costs = [reader.model(key).message.cost for key in set(fresh["k"])]
    assert np.mean(costs) == pytest.approx(error**2 / 2, rel=0.2)

    strangers = shops.draw(shops.owners, shops.new_keys())[0]
    strangers["k"] = np.char.add("new ", strangers["k"])
    error = rmse(reader.predict_many(strangers) - strangers["y"])
    assert error < 1.06 * np.hypot(shops.noise, np.linalg.norm(shops.spread))
    assert 0.86 < coverage(reader, strangers) < 0.94
    assert reader.model().message.cost == pytest.approx(error**2 / 2, rel=0.2)


@pytest.mark.parametrize("drawn", [0, 7])  # With 7, one's first row happens to be like the others'.
def test_a_few_keys_that_are_unlike_the_rest_are_not_pulled_to_them(drawn):
    shops = Shops(keys=200, slopes=0)
    shops.random.normal(size=drawn)
    shops.truth[:3] += 3 * shops.random.normal(size=(3, 6))
    reader = pooled(shops.draw(shops.owners, shops.truth)[0])
    for keys, bound in ((np.arange(3), 1.5), (np.arange(3, 200), 1.06)):
        fresh = shops.draw(np.resize(keys, 3000), shops.truth)[0]
        assert rmse(reader.predict_many(fresh) - fresh["y"]) < bound * shops.noise


@pytest.mark.parametrize("keys", [20, heavy(200)])
def test_wild_rows_spoil_neither_their_keys_nor_the_pool(keys):
    shops = Shops(keys=keys)
    shops.columns["y"][::150], shops.columns["x0"][7::150] = 1e9, -1e7
    reader, (fresh, best) = pooled(shops.columns), shops.fresh()
    assert rmse(reader.predict_many(fresh) - fresh["y"]) < 1.05 * rmse(best)


@pytest.mark.parametrize("miss", [10, 1000])
@pytest.mark.parametrize("keys", [20, heavy(200)])
def test_wild_rows_do_not_pass_for_their_keys_noise(keys, miss):
    shops = Shops(keys=keys)
    for key in range(keys // 4):  # Among them a key's first row, which nothing of its own can judge.
        shops.columns["y"][np.flatnonzero(shops.owners == key)[5 * key % 20]] += miss
    reader, (fresh, best) = pooled(shops.columns), shops.fresh()
    ratios = [2 * reader.model(key).message.cost / rmse(best) ** 2 for key in set(fresh["k"])]
    assert np.quantile(ratios, 0.99) < 2 * np.median(ratios)
    assert np.median(ratios) < (3 if miss == 10 else 1.4)  # Up to 50 deviations, an error counts as one of 8.


def test_a_field_that_only_names_the_key_does_not_tilt_the_pool():
    shops = Shops(keys=60, intercepts=10, in_turn=True)
    reader = pooled(shops.columns | {"name": np.char.add("the ", shops.columns["k"])})
    row = {f"x{j}": 0 for j in range(5)} | {"k": "new", "name": "the new"}
    assert reader.predict(row) == pytest.approx(shops.truth[:, 0].mean() + shops.effects[0], abs=1)


@pytest.mark.parametrize("drift", ["none", "unlike", "flip", "walk", "level"])
def test_a_key_with_many_rows_is_no_worse_for_it(drift):
    shops = Shops(keys=50)
    owners = shops.random.permutation(np.r_[shops.owners, np.zeros(1500, int)])
    columns, x, _ = shops.draw(owners, shops.truth)
    is_big, steps = owners == 0, shops.random.normal(size=len(owners))
    walk, is_late = np.cumsum(is_big * steps), is_big.cumsum() > 150
    change = {
        "unlike": 4 * x[:, 1],
        "flip": -3 * x[:, 1] * is_late,
        "walk": 0.05 * walk * x[:, 1],
        "level": walk / 5,
    }
    columns["y"] += is_big * change.get(drift, 0)
    errors, served = [], []
    for pool in (True, False):
        models = new_models(model_per="k", pool=pool)
        errors.append((feed(models, columns).predictions - columns["y"])[is_big])
        served.append(models.learners["shop 0"].message(fresh=True))
    assert rmse(errors[0][20:300]) < 1.04 * rmse(errors[1][20:300])
    assert errors[0][300:].tolist() == errors[1][300:].tolist()
    assert served[0] == served[1]


def test_the_pool_follows_a_change_that_all_keys_share():
    shops = Shops(keys=30, rows=200)
    shops.columns["y"][3000:] -= 4 * shops.columns["x0"][3000:]
    slope = pooled(shops.columns).model().message.coefficients["x0"]
    assert slope == pytest.approx(shops.truth[:, 1].mean() - 4, abs=0.3)


def test_a_key_with_hundreds_of_rows_still_gets_a_level_that_it_has_never_had():
    shops = Shops(keys=10, rows=400)
    is_sale = (shops.owners > 0) & (shops.random.random(4000) < 0.2)
    reader = pooled(
        shops.columns | {"day": np.where(is_sale, "sale", "plain"), "y": shops.columns["y"] + 5 * is_sale}
    )
    row = {f"x{j}": 0 for j in range(5)} | {"k": "shop 0"}
    assert reader.predict(row | {"day": "sale"}) - reader.predict(row | {"day": "plain"}) == pytest.approx(
        5, abs=0.2
    )


def test_a_log_target_with_a_calendar_is_predicted_as_a_mean_in_raw_units():
    shops = Shops(keys=200, slopes=0.05, noise=0.6)

    def sales(columns):
        hours = np.arange(len(columns["y"])) % 4000
        logs = (columns["y"] - sum(columns[f"x{j}"] * shops.mean[j + 1] for j in range(5))) + 0.3 * columns[
            "x0"
        ]
        return columns | {"at": 1_700_000_000 + 600 * hours, "y": np.exp(logs + (hours // 6 % 24 < 8))}

    reader = pooled(
        sales(shops.columns), time="at", formula="log(y) ~ x0 + x1 + x2 + x3 + x4 + at.hour + at.trend"
    )
    fresh, best = shops.fresh()
    fresh = sales(fresh)
    predictions = reader.predict_many(fresh)
    assert predictions.mean() == pytest.approx(fresh["y"].mean(), rel=0.04)
    assert np.std(np.log(predictions / fresh["y"])) < 1.03 * rmse(best)
    assert 0.87 < coverage(reader, fresh) < 0.93
    costs = [reader.model(key).message.cost for key in set(fresh["k"])]
    assert np.mean(costs) == pytest.approx(rmse(predictions - fresh["y"]) ** 2 / 2, rel=0.25)


def test_a_key_serves_the_terms_that_it_has_discovered_and_a_small_one_the_pool():
    shops = Shops(keys=20)
    owners = shops.random.permutation(np.r_[shops.owners, np.zeros(2500, int)])
    columns = shops.draw(owners, shops.truth)[0]
    columns["y"] += 4 * np.maximum(columns["x0"], 0) * (owners == 0)
    reader = pooled(columns, discover=True)
    assert reader.model("shop 0").message.discovered
    assert reader.model("shop 1").message.fits["blend"].shares == {"pool": 1}


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "needs --model-per"), ({"model_per": "k", "serve": "exact"}, "own fit")]
)
def test_a_pool_that_cannot_work_is_refused(options, cause):
    with pytest.raises(SettingsError, match=cause):
        ModelSettings(pool=True, **options)


@pytest.mark.parametrize(("x_unit", "y_unit", "noise"), [(1, 1e-60, 0.5), (1e-70, 1e40, 0.5), (1, 1, 0)])
def test_extreme_units_and_exact_data_keep_their_intervals(x_unit, y_unit, noise):
    shops = Shops(keys=40, noise=noise, slopes=0, scales=(x_unit,) * 5)
    fresh = shops.draw(shops.owners, shops.truth)[0]
    fresh["y"] *= y_unit
    reader = pooled(shops.columns | {"y": y_unit * shops.columns["y"]})
    assert rmse((reader.predict_many(fresh) - fresh["y"]) / y_unit) < 1.1 * noise + 1e-9
    assert coverage(reader, fresh) > 0.85
