"""--pool in the service and the estimator: what is published, and that only the rows decide it."""

import json
import pickle

import numpy as np
import pytest

from stream_lr import StreamRegressor
from stream_lr.kernels.costs import BLOCKS
from tests.support.driver import Driver
from tests.support.learning import messy_rows, rmse
from tests.support.saving import compacted
from tests.support.schema import validate
from tests.support.shops import Shops, as_rows, reader_of

POOLED = {"model_per": "k", "pool": True}


def reader(driver):
    return reader_of(compacted(driver, "coefficients").values())


def test_early_keys_are_published_again_as_later_ones_teach_the_pool_and_then_left_alone():
    shops, driver = Shops(keys=200, in_turn=True), Driver(**POOLED)
    rows = as_rows(shops.columns)
    for start in range(0, len(rows), 200):
        driver.send(rows[start : start + 200]).advance(2)
    fresh, best = shops.fresh()
    errors, is_early = reader(driver).predict_many(fresh) - fresh["y"], np.arange(8000) % 200 < 10
    assert rmse(errors) < 1.015 * rmse(best)
    assert rmse(errors[is_early]) < 1.02 * rmse(best[is_early])
    assert len(driver.published()) < 6 * shops.keys
    pool = json.loads(compacted(driver, "coefficients")[b"model"])
    assert (pool["key"], pool["model_per"], pool["samples"], pool["format"]) == (None, "k", 4000, 2)
    for message in (pool, driver.latest()):
        validate(message)
    assert driver.latest()["format"] == 1
    count = len(driver.published())
    assert len(driver.start().advance(5).published()) == count


def test_predictions_are_the_published_models_and_the_pools_for_an_unknown_key():
    shops = Shops(keys=50, levels=4)
    driver = Driver(predicts=True, **POOLED).send(as_rows(shops.columns)).advance(2)
    known = {name: cell for name, cell in as_rows(shops.fresh()[0])[0].items() if name != "y"}
    rows, before = (
        [known, known | {"k": "new"}, known | {"k": None}, known | {"k": "newer", "y": 1}],
        reader(driver),
    )
    for row, (_, told) in zip(rows, driver.send(rows).advance(2).predictions()[-4:], strict=True):
        assert told["key"] == (row["k"] if row is known else None)
        assert told["version"] == before.model(told["key"]).message.version
        assert told["prediction"] == pytest.approx(before.predict(row), abs=0.06)
        assert (told["low"], told["high"]) == pytest.approx(before.predict_interval(row), abs=0.15)
    made = [told for _, told in driver.predictions()[500:1000]]
    inside = [it["low"] <= y <= it["high"] for it, y in zip(made, shops.columns["y"][500:], strict=True)]
    assert 0.86 < np.mean(inside) < 0.95


def late_labels(rows):
    for number, row in enumerate(rows):
        yield {name: cell for name, cell in row.items() if name != "y"} | {"id": number}
        if number >= 5:
            yield {"id": number - 5, "y": rows[number - 5]["y"]}


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"weight": "w", "degree": 2, "horizon": 3}, marks=pytest.mark.heavy),
        {"predicts": True, "key_ttl": "40s", "max_keys": 9},
        pytest.param({"join_on": "id", "floor": 90}, marks=pytest.mark.heavy),
        pytest.param({"predicts": True, "on_shock": "hold"}, marks=pytest.mark.heavy),
    ],
    ids=str,
)
def test_neither_batches_nor_restarts_change_the_result(options):
    random, rows = np.random.default_rng(2), messy_rows(800, seed=1)
    for number, row in enumerate(rows):
        row["k"] = row.pop("store") if number % 3 else f"k{number // 40 + random.integers(8)}"
        row["y"] = None if np.isnan(row["y"]) or number % 50 == 0 else float(row["y"])
    values, results = list(late_labels(rows)) if "join_on" in options else rows, []
    for size in (2000, 97, 11):
        driver = Driver(**POOLED | options)
        for start in range(0, len(values), size):
            part = values[start : start + size]
            driver.send(part, times=start + np.arange(len(part))).advance(2)
            if start % 97 == 0:
                driver.start()
        models = driver.trainer.models
        served = [(it.key, it.coefficients, it.interval, it.cost) for it in models.messages(fresh=True)]
        told = [(it["prediction"], it["low"], it["high"], it["key"]) for _, it in driver.predictions()]
        results.append((served, told, {key: it.pooled for key, it in models.learners.items()}))
    for other in results[1:]:
        for part, same in zip(results[0], other, strict=True):
            assert part == same


def test_with_a_join_the_cost_is_that_of_the_predictions_that_were_published():
    rows = as_rows(Shops(keys=10, rows=12).columns)
    driver = Driver(join_on="id", **POOLED).send(list(late_labels(rows))).advance(2)
    pairs = zip(driver.predictions(), rows[:-5], strict=False)
    errors = [
        told["prediction"] - row["y"]
        for (_, told), row in pairs
        if row["k"] == "shop 3" and told["prediction"]
    ]
    assert reader(driver).model("shop 3").message.cost == pytest.approx(
        rmse(errors[-BLOCKS:]) ** 2 / 2, rel=1e-9
    )


def test_a_hold_freezes_the_pool_and_its_keys_through_a_restart():
    shops = Shops(keys=30)
    driver = Driver(predicts=True, **POOLED).send(as_rows(shops.columns)).advance(2)
    fresh = shops.fresh()[0]
    fresh = {name: column[:600] for name, column in fresh.items()} | {
        "k": np.resize(["shop 1", "shop 2", "new"], 600)
    }
    before = reader(driver).predict_many(fresh)
    driver.trainer.models.hold("order")
    driver.send(as_rows(fresh | {"y": -fresh["y"]})[:300]).advance(2).start()
    driver.send(as_rows(fresh | {"y": -fresh["y"]})[300:]).advance(2)
    assert reader(driver).predict_many(fresh).tolist() == before.tolist()
    assert [told["prediction"] for _, told in driver.predictions()[-600:]] == pytest.approx(before)
    assert reader(driver).model().message.held.timestamp
    driver.trainer.models.release()
    assert reader(driver.send(as_rows(fresh)[:1]).advance(2)).model().message.held is None


@pytest.mark.parametrize("rows", [20, 150])
def test_under_on_shock_hold_an_incident_reaches_neither_the_pool_nor_its_keys(rows):
    shops, driver = Shops(keys=20, rows=rows), Driver(on_shock="hold", **POOLED)
    driver.send(as_rows(shops.columns)).advance(2)
    fresh = shops.fresh()[0]
    broken = as_rows(fresh | {"y": 100 * fresh["y"]})
    for start in range(0, 600, 100):
        driver.send(broken[start : start + 100]).advance(2)
        for keys in (fresh["k"], np.full(8000, "new")):
            assert rmse(reader(driver).predict_many(fresh | {"k": keys}) - fresh["y"]) < 2 * shops.noise


def test_the_pool_remembers_keys_that_were_retired():
    shops, driver = Shops(keys=100, in_turn=True), Driver(key_ttl="30s", **POOLED)
    driver.send(as_rows(shops.columns), times=np.arange(2000)).advance(2)
    assert len(compacted(driver, "coefficients")) == 3
    slopes = list(reader(driver).model().message.coefficients.values())
    assert slopes == pytest.approx(shops.truth[:, 1:].mean(axis=0), abs=0.05)


def test_the_estimator_predicts_as_its_messages_do_and_learns_alike_by_rows_and_by_frames():
    shops = Shops(keys=15, levels=3)
    one, many, y = StreamRegressor(**POOLED), StreamRegressor(**POOLED), shops.columns.pop("y")
    for row, target in zip(as_rows(shops.columns), y, strict=True):
        one.learn_one(row, target)
    many.learn_many(shops.columns, y)
    assert one.messages() == pickle.loads(pickle.dumps(many)).messages()
    fresh = {name: column[:30] for name, column in shops.fresh()[0].items() if name != "y"}
    fresh["k"][::2] = "new"
    saved = reader_of(message.to_json() for message in one.messages())
    assert one.predict_many(fresh) == pytest.approx(saved.predict_many(fresh), rel=1e-9)
    assert one.predict_one(as_rows(fresh)[0]) == pytest.approx(saved.model().predict(as_rows(fresh)[0]))
    assert np.allclose(one.predict_interval_many(fresh), saved.predict_interval_many(fresh))
