import gc
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from prometheus_client import generate_latest

from stream_lr import StreamRegressor
from stream_lr.errors import SettingsError
from stream_lr.monitoring.monitor import Monitor
from stream_lr.settings.model import ModelSettings
from stream_lr.state.restoring import read_saved
from tests.support.driver import START, Driver
from tests.support.ordering import Operated
from tests.support.saving import compacted

HOUR, YEAR = 3600, 365 * 86_400
TURN = 30  # Enough records to bear out a leap.


def rows_of(keys):
    return [{"k": key, "x": n % 7, "y": n % 7 + n % 3} for n, key in enumerate(keys)]


def send(driver, keys, times):
    return driver.send(rows_of(keys), times=np.broadcast_to(times, len(keys))).advance(2)


def held(driver):
    """What a reader has."""
    return {
        key.decode().partition("/")[2]: json.loads(it)
        for key, it in compacted(driver, "coefficients").items()
    }


def new_driver(**options):
    return Driver(**{"model_per": "k", "key_ttl": "1h"} | options)


def test_a_quiet_key_gets_a_tombstone_and_comes_back_as_a_newer_model():
    driver = new_driver()
    for _ in range(3):
        send(driver, "abababab", 0)
    version = held(driver)["b"]["version"]
    assert set(held(send(driver, "a" * TURN, HOUR))) == {"a", "b"}
    driver.advance(10 * HOUR)  # The wall clock plays no part.
    assert set(held(driver)) == {"a", "b"}
    assert set(held(send(driver, "aaaaa", HOUR + 1))) == {"a"}
    assert (b"model/b", None, ()) in driver.read("coefficients")
    assert not any(key.startswith(b"model/b") for key in compacted(driver, "state"))
    assert read_saved(compacted(driver, "state")).head.first_version > version  # For --reset.
    back = held(send(driver.start(), "bb", HOUR + 2))["b"]
    assert back["samples"] == 2
    assert back["version"] > version


@pytest.mark.parametrize("wrong", [2 * HOUR, 50 * YEAR, -2 * HOUR, -50 * YEAR])
@pytest.mark.parametrize("place", [0, 9])
def test_one_misdated_record_retires_nothing_and_saves_nothing(wrong, place):
    driver, keys, times = new_driver(), list("abcabcabcabcabcabc"), np.arange(19.0)
    values, times[place] = rows_of(keys), wrong
    values.insert(place, json.dumps(rows_of("z" * 2000)).encode())  # However many rows it has.
    assert set(held(driver.send(values, times=times).advance(2))) == set("abcz")
    for half in range(1, 9):
        send(driver, "ababab", half * HOUR / 2)
    assert {key: it["samples"] for key, it in held(driver).items()} == {"a": 30, "b": 30}


def test_a_run_of_records_from_years_ahead_is_not_believed():
    driver = send(send(new_driver(), "abcabc", 0), "z" * 500, 20 * YEAR)
    assert set(held(send(driver, "aaaaa", 10))) == set("abcz")


def fleet_of_stores():
    """Forty, each with a row every 160 s, for two hours."""
    stores = [f"s{n}" for n in range(40)]
    return send(new_driver(), stores * 45, 4.0 * np.arange(-1800, 0)), stores


@pytest.mark.parametrize("ahead", [0.99 * HOUR, 2 * HOUR, 300 * 24 * HOUR, "random"])
@pytest.mark.parametrize(("wrong", "right"), [(3, 2), (1, 1), (250, 1550)])
def test_a_producer_with_a_wrong_clock_retires_only_the_key_that_has_closed(ahead, wrong, right):
    (driver, stores), rows = fleet_of_stores(), np.arange(3600)
    is_wrong = rows % (wrong + right) < wrong
    if ahead == "random":
        ahead = np.random.default_rng(0).uniform(-YEAR / 2, YEAR / 2, len(rows))
    keys = np.where(is_wrong, "wrong", np.array(stores[1:])[(~is_wrong).cumsum() % 39])
    models = send(driver, keys.tolist(), 2.0 * rows + ahead * is_wrong).trainer.models
    assert all(models.learners[store].samples > 45 for store in stores[1:])
    assert "s0" not in models.learners or np.ndim(ahead)  # Random times only leap, and so never count.


@pytest.mark.parametrize("burst", [1, 7])
def test_after_an_outage_the_keys_that_come_back_have_their_models(burst):
    driver, stores = fleet_of_stores()
    for _ in range(2):
        send(driver, np.repeat(stores[1:], burst).tolist() * (7 // burst), 9 * HOUR).start()
    assert {key: it["samples"] for key, it in held(driver).items()} == dict.fromkeys(stores[1:], 59)


def test_a_stream_that_only_leaps_retires_keys_one_step_late():
    driver = send(new_driver(), "ababab", 0)
    assert set(held(send(driver, "aaaaaaaaa", np.repeat([1, 2, 3], 3) * HOUR / 2))) == {"a", "b"}
    assert set(held(send(driver, "aaa", 2 * HOUR))) == {"a"}


def test_a_key_that_was_last_heard_under_a_wrong_clock_goes_once_that_is_put_right():
    driver = send(send(new_driver(), "ababab", 0), "zzzzz", YEAR / 2)
    assert set(held(send(driver, "ab" * 1000, 4.0 * np.arange(2000)))) == {"a", "b"}


def test_retired_keys_make_room():
    driver = send(new_driver(max_keys=2), "ababc", 0)
    assert driver.rejected("reason") == [b"too_many_keys"]
    send(driver, "a" * TURN + "cc", 2 * HOUR)
    assert {key: it["samples"] for key, it in held(driver).items()} == {"a": TURN + 2, "c": 2}


def test_a_key_that_is_held_by_order_stays_until_it_is_released():
    driver = send(new_driver(), "abababab", 0)
    driver.trainer.models.hold("order")
    assert set(held(send(driver, "a" * TURN, 2 * HOUR))) == {"a", "b"}
    driver.trainer.models.release()
    assert set(held(send(driver, "a", 2 * HOUR))) == {"a"}


def test_keys_from_before_the_setting_have_the_whole_time():
    driver = send(new_driver(), "abababab", 0)
    send(driver.start(key_ttl=None), "abababab", 5 * HOUR)
    assert set(held(send(driver.start(key_ttl="1h"), "a" * TURN, 5.5 * HOUR))) == {"a", "b"}
    assert set(held(send(driver, "a" * TURN, 7 * HOUR))) == {"a"}


@pytest.mark.parametrize(
    "options",
    [
        {"max_keys": 8},
        *(pytest.param(it, marks=pytest.mark.heavy) for it in ({}, {"predicts": True}, {"join_on": "id"})),
    ],
)
def test_neither_batches_nor_restarts_change_the_result(options):
    random = np.random.default_rng(1)
    keys = [f"k{n // 25 % 9 + random.integers(6)}" for n in range(500)]
    values = [row | {"id": n} for n, row in enumerate(rows_of(keys))]
    times = 100.0 * np.arange(500) + random.choice(
        [0, -500, YEAR * 9, -HOUR * 9], 500, p=[0.8, 0.16, 0.02, 0.02]
    )
    results = []
    for size in (500, 37, 3):
        driver = new_driver(**options)
        for start in range(0, 500, size):
            driver.send(values[start : start + size], times=times[start : start + size]).advance(2)
            if start % 37 == 0:
                driver.start()
        models = driver.trainer.models
        served = {key: (it["samples"], it["coefficients"], it["horizon"]) for key, it in held(driver).items()}
        stamps = {key: (it.number, it.heard) for key, it in models.learners.items()}
        results.append((served, stamps, models.retired, driver.rejected("offset")))
    assert results[0] == results[1] == results[2]
    assert results[0][2] > 10


@pytest.mark.heavy
@pytest.mark.parametrize("options", [{}, {"pool": True, "predicts": True}])
def test_under_endless_churn_memory_state_and_series_stay_flat(options):
    driver, monitor, sizes = new_driver(max_keys=60, **options), Monitor("model"), []
    state, read = {}, {}
    tracemalloc.start()
    for day in range(16):
        keys = [f"k{1000 + 20 * day + n // 12}" for n in range(240)]
        send(driver, keys, (day + np.arange(240) / 240) * HOUR)
        for commit in driver.commits:
            monitor.update_shard(0, commit.report)
        state, read = compacted(driver, "state", state), compacted(driver, "coefficients", read)
        assert not driver.read("rejected")
        driver.commits.clear()
        gc.collect()
        series = generate_latest(monitor.registry).count(b"\nstream_lr")
        sizes.append((tracemalloc.get_traced_memory()[0], sum(map(len, state.values())), len(read), series))
    tracemalloc.stop()
    assert (np.max(sizes[12:], axis=0) < 1.05 * np.max(sizes[8:11], axis=0)).all(), sizes


def test_the_estimator_goes_by_the_rows_own_times_and_keeps_nothing_of_a_retired_key():
    model, sizes = StreamRegressor(model_per="k", time="at", ignore="at", key_ttl="1h"), []
    for n in range(600):
        model.learn_one({"k": f"k{n // 4}", "x": n % 7, "at": START + 300 * n}, n % 7)
        sizes += [len(pickle.dumps(model))] if n % 200 == 199 else []
    assert [message.key for message in model.messages()] == ["k146", "k147", "k148", "k149"]
    assert sizes[2] < 1.005 * sizes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key_ttl": "30d"}, "needs --model-per"),
        ({"key_ttl": "30", "model_per": "k"}, "must be a time"),
        ({"key_ttl": "0s", "model_per": "k"}, "must be a time"),
        ({"key_ttl": "30d", "model_per": "k"}, "name their time with --time"),
    ],
)
def test_a_ttl_that_cannot_work_is_refused(options, cause):
    with pytest.raises(SettingsError, match=cause):
        ModelSettings(**options).check_untimed("a file")


@pytest.mark.parametrize("pool", [False, True])
def test_a_rollback_brings_back_the_keys_that_a_gap_retired_and_gives_them_the_whole_time(pool):
    driver = send(Operated(model_per="k", key_ttl="1h", pool=pool), "abc" * 10, 0).advance(HOUR)
    assert set(held(send(driver, "a" * TURN, 5 * HOUR))) - {""} == {"a"}
    driver.order("rollback", to=next(it.version for it in driver.checkpoints() if it.samples == 30))
    assert set(held(send(driver, "a" * TURN, 5.5 * HOUR))) - {""} == set("abc")
    assert set(held(send(driver, "a" * TURN, 7 * HOUR))) - {""} == {"a"}
