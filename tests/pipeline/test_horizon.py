"""The horizon of a topic's models, by the records' timestamps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.driver import START, Driver
from tests.support.streams import fitted, make_rows

ROWS = make_rows(3000)
STEADY = np.arange(3000) / 50  # 50 rows a second, for a minute.
ABSENT = -START - 0.001  # Kafka's timestamp of -1.


def horizon(times, values=ROWS, **options):
    return Driver(**options).send(values[: len(times)], times=times).stop()["horizon"]


def but(times, index, value):
    times = np.array(times, float)
    times[index] = value
    return times


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 50),
        ({"publish_interval": 0.2}, 10),
        ({"publish_interval": 1e-6}, 1),
        ({"horizon": "500ms"}, 25),
        ({"horizon": "10s"}, 500),
        ({"horizon": "10m"}, 30_000),  # Longer than the stream so far.
        ({"horizon": 7}, 7),
    ],
)
def test_it_is_the_rows_that_arrive_in_its_time(options, expected):
    assert horizon(STEADY, **options) == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (np.arange(100) * 60, 1),
        (np.arange(3000) // 200 * 3600 + np.arange(3000) % 200 / 1000, 200),
        (np.r_[STEADY[:2995], 86_400 + STEADY[:5]], 50),
        (np.r_[np.zeros(2000), 1 + np.arange(1000) / 10], 10),
        (np.r_[np.arange(1000) / 10, 100 + np.arange(2000) / 500], 500),
        (STEADY - 3e8, 50),
        (STEADY + np.arange(3000) % 2 * 3, 50),
        (np.full(100, ABSENT), 1),
    ],
    ids=["slow", "bursts", "after quiet", "after a bulk load", "faster", "old", "two clocks", "no times"],
)
def test_it_follows_the_pace_that_most_recent_rows_had(times, expected):
    assert horizon(times) == expected


@pytest.mark.parametrize("wild", [ABSENT, 1 - START, 4e9])
@pytest.mark.parametrize("index", [0, 2900, 2999])
def test_one_wild_or_absent_timestamp_changes_nothing(wild, index):
    assert horizon(but(STEADY, index, wild)) == 50


def test_a_nightly_batch_counts_for_its_own_rows():
    nights = np.arange(3000) // 1000 * 86_400 + STEADY % 20
    assert horizon(nights, horizon="1h") == 1000


def test_rows_count_and_not_records_or_rejections():
    records = [[*ROWS[start : start + 10], {"a": 1}] for start in range(0, 3000, 10)]
    assert horizon(STEADY[::10], records) == 50


def test_each_key_has_its_own():
    rows = [row | {"store": "quiet" if index % 10 == 0 else "busy"} for index, row in enumerate(ROWS)]
    model = Driver(model_per="store").send([{"y": 1}, *rows], times=[0, *STEADY])
    assert {message["key"]: message["horizon"] for message in model.published()} == {"quiet": 5, "busy": 45}


@pytest.mark.parametrize(("interval", "expected"), [(1, 50), (4, 200)])
def test_it_survives_a_restart(interval, expected):
    model = Driver().send(ROWS[:2000], times=STEADY[:2000]).start(interval)
    assert model.send(ROWS[:1], times=[86_400]).stop()["horizon"] == expected


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([0.01, 1, 100]),
    st.lists(st.integers(1, 399), max_size=4, unique=True),
    st.sampled_from([{}, {"horizon": "1m"}, {"model_per": "store"}]),
)
def test_neither_batching_nor_kills_change_what_is_published(seed, gap, cuts, options):
    random, rows = np.random.default_rng(seed), make_rows(400, keys=2)
    times = random.exponential(gap, 400).cumsum() + random.normal(0, 10, 400) * (random.random(400) < 0.2)
    whole, pieces = Driver(**options).send(rows, times=times), Driver(**options)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 400], strict=True):
        pieces.start().send(rows[start:stop], times=times[start:stop]).advance(10)

    def outcome(model):
        model.start().stop()
        paces = [learner.arrivals.saved() for learner in model.trainer.models.learners.values()]
        return paces, {each["key"]: (each["horizon"], fitted(each)) for each in model.published()}

    assert outcome(pieces) == outcome(whole)


def test_it_only_chooses_what_is_published():
    walk = np.random.default_rng(0).normal(size=3000).cumsum()
    rows = [row | {"y": row["y"] + level} for row, level in zip(ROWS, walk, strict=True)]
    near = Driver().send(rows, times=np.arange(3000)).stop()
    far = Driver().send(rows, times=STEADY / 2).stop()
    assert (near["horizon"], far["horizon"]) == (1, 100)
    assert far["cost"] == far["cost_by_age"]["100"] > 10 * near["cost"]
    assert near["intercept"] != far["intercept"]
    assert (near["cost_by_age"], near["fits"]["exact"]) == (far["cost_by_age"], far["fits"]["exact"])

    switched = (
        Driver().send(rows[:2000], times=np.arange(2000)).start().send(rows[2000:], times=STEADY[:1000] / 2)
    )
    assert fitted(switched.stop()) == fitted(far)
