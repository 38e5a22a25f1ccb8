import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.kafka.service.input.merging import Backlog, take_step
from stream_lr.kafka.service.input.records import NO_RECORDS
from stream_lr.pipeline.records import Records
from stream_lr.slices import Slices


def fetch(backlog, timestamps, *, more):
    offsets = backlog.next_offset + np.arange(len(timestamps))
    nothing = Slices.nothing(len(offsets))
    records = Records(offsets, np.array(timestamps, np.int64), nothing, nothing)
    backlog.add(records, backlog.next_offset + len(offsets), len(offsets), more=more)


def merge(partitions, fetch_size, limit):
    """Every (partition, offset) in the order taken, fetching only when nothing can be taken."""
    backlogs = {number: Backlog(0) for number in range(len(partitions))}
    order = []
    while True:
        step = take_step(backlogs, limit)
        assert len(step.partitions) <= limit
        order += zip(step.partitions.tolist(), step.records.offsets.tolist(), strict=True)
        assert step.offsets == {number: sum(part == number for part, _ in order) for number in backlogs}
        if not len(step.partitions):
            starved = [number for number, backlog in backlogs.items() if backlog.starved]
            if not starved:
                return order
            times, backlog = partitions[starved[0]], backlogs[starved[0]]
            end = backlog.next_offset + fetch_size
            fetch(backlog, times[backlog.next_offset : end], more=end < len(times))


SIZES = st.integers(1, 12)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), max_size=60), SIZES, SIZES)
def test_restores_the_order_of_sending_however_fetches_are_cut(targets, fetch_size, limit):
    partitions = [[time for time, target in enumerate(targets) if target == number] for number in range(4)]
    order = merge(partitions, fetch_size, limit)
    assert [partitions[part][offset] for part, offset in order] == list(range(len(targets)))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.integers(-1, 5) | st.just(2**62), max_size=20), min_size=1, max_size=4), SIZES, SIZES
)
def test_any_timestamps_give_each_record_once_in_its_partitions_order(partitions, fetch_size, limit):
    order = merge(partitions, fetch_size, limit)
    for number, times in enumerate(partitions):
        assert [offset for part, offset in order if part == number] == list(range(len(times)))


def longest_run(order):
    changes = np.flatnonzero(np.diff([part for part, _ in order], prepend=-1, append=-1))
    return np.diff(changes).max()


def test_equal_timestamps_are_taken_in_turn():
    assert longest_run(merge([[5] * 300, [5] * 300], fetch_size=70, limit=50)) < 20


@pytest.mark.parametrize("wild", [2**41, 10**9 + 3000, 5, -1])
@pytest.mark.parametrize(("start", "run"), [(0, 1), (10, 1), (699, 1), (500, 7), (690, 30), (900, 200)])
def test_wild_timestamps_change_the_order_of_no_other_record(wild, start, run):
    partitions = [list(range(10**9 + first, 10**9 + 6000, 2)) for first in (0, 1)]
    partitions[0][start : start + run] = [wild] * run
    order = [2 * at + part for part, at in merge(partitions, fetch_size=700, limit=50)]
    sane = [place for place in order if place % 2 or not start <= place // 2 < start + run]
    assert sane == sorted(sane)


def test_a_partition_with_nothing_more_holds_up_no_other_and_one_that_is_behind_does():
    rows, labels = Backlog(0), Backlog(0)
    fetch(rows, [10, 20, 30], more=False)
    assert len(take_step({0: rows, -1: labels}, 10).partitions) == 0
    fetch(labels, [15, 16], more=True)
    assert take_step({0: rows, -1: labels}, 10).partitions.tolist() == [0, -1]
    fetch(labels, [], more=False)
    assert take_step({0: rows, -1: labels}, 10).partitions.tolist() == [-1, 0, 0]


def test_markers_move_the_offset_without_a_record():
    backlog = Backlog(4)
    backlog.add(NO_RECORDS, 6, 0, more=False)
    assert take_step({0: backlog}, 10).offsets == {0: 6}
