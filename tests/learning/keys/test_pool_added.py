"""Adding --pool to a running model, and dropping it."""

import numpy as np
import pytest

from stream_lr import NoModelError
from stream_lr.settings.model import Ordinal
from tests.support.driver import START, Driver
from tests.support.learning import rmse
from tests.support.ordering import Operated
from tests.support.saving import compacted
from tests.support.shops import Shops, as_rows, reader_of

STRANGER = {f"x{j}": 1.0 for j in range(5)} | {"k": "new"}


def reader(driver):
    return reader_of(compacted(driver, "coefficients").values())


def test_the_flag_is_added_and_dropped_with_no_new_row():
    shops = Shops(keys=100, levels=3, intercepts=5)
    driver, (fresh, best) = Driver(model_per="k").send(as_rows(shops.columns)).advance(2), shops.fresh()
    alone, versions = reader(driver).predict_many(fresh), []
    for _ in range(2):
        pooled = reader(driver.start(pool=True).advance(2))
        assert rmse(pooled.predict_many(fresh) - fresh["y"]) < 1.02 * rmse(best) < rmse(alone - fresh["y"])
        assert pooled.model().message.samples == 2000
        versions.append(pooled.model().message.version)
        count = len(driver.read("coefficients"))
        assert len(driver.start(pool=True).advance(2).read("coefficients")) == count

        dropped = reader(driver.start(pool=False).advance(2))
        assert dropped.predict_many(fresh) == pytest.approx(alone)
        assert not any(key.startswith(b"pool") for key in compacted(driver, "state"))
        with pytest.raises(NoModelError):
            dropped.predict(STRANGER)
    assert versions[1] > versions[0]


@pytest.mark.parametrize(
    "options",
    [
        {"time": "at", "ordinal": (Ordinal("size", ("S", "M", "L")),), "weight": "w"},
        {"formula": "log(y) ~ log(kg) + x0*size + x1 + sale"},
        {"degree": 2, "features": ("x0", "x1", "kg")},
    ],
    ids=str,
)
def test_the_pool_is_close_to_what_it_would_have_been_from_the_start(options):
    shops = Shops(keys=12, rows=30, in_turn=True)
    rows = as_rows(shops.columns)
    for n, row in enumerate(rows):
        row |= {"y": row["y"] + 50, "kg": f"{1 + n % 7} kg", "size": "SML"[n % 3], "w": 1 + n % 2}
        row |= {"at": START + 86_400 * (n % 30), "x1": None if n % 10 == 9 else row["x1"]}
        row |= {"sale": True} if n % 4 == 0 else {}
    always = reader(Driver(model_per="k", pool=True, **options).send(rows).advance(2))
    added = reader(Driver(model_per="k", **options).send(rows).advance(2).start(pool=True).advance(2))
    assert set(added.model().message.coefficients) == set(always.model().message.coefficients)
    assert added.model().message.samples == always.model().message.samples
    rows += [row | {"k": "new"} for row in rows]
    assert rmse(added.predict_many(rows) - always.predict_many(rows)) < shops.noise / 2


@pytest.mark.parametrize(("rows", "options"), [(400, {}), (40, {"formula": "y ~ x0:x1 + x2"})])
def test_a_key_keeps_its_own_model_if_that_knows_more_than_its_rows_can_tell_the_pool(rows, options):
    shops = Shops(keys=4, rows=rows, slopes=3)
    values, served = as_rows(shops.columns), []
    for pool in (False, True):
        driver = Driver(model_per="k", **options).send(values[:-4]).advance(2).start(pool=pool)
        served.append(reader(driver.send(values[-4:]).advance(2)).predict_many(shops.columns))
    assert np.array_equal(*served)


def test_under_a_hold_readers_get_nothing_new_until_the_release():
    shops = Shops(keys=10)
    driver = Operated(model_per="k").send(as_rows(shops.columns)).advance(2)
    driver.order("hold")
    before = reader(driver).predict_many(shops.columns)
    assert np.array_equal(reader(driver.start(pool=True).advance(2)).predict_many(shops.columns), before)
    assert b"model" not in compacted(driver, "coefficients")
    driver.order("release")
    assert reader(driver.send(as_rows(shops.columns)).advance(2)).predict(STRANGER)


def test_a_rollback_to_before_the_pool_keeps_one():
    rows = as_rows(Shops(keys=10).columns)
    driver = Operated(model_per="k").send(rows[:150]).advance(2)
    driver.order("hold")
    driver.order("release")
    driver.start(pool=True).send(rows[150:]).advance(2)
    driver.order("rollback", to=next(it.version for it in driver.checkpoints() if it.samples == 150))
    assert reader(driver.advance(2)).model().message.samples == 150
