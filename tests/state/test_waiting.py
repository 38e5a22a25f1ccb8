"""Waiting rows as saved state: how much is written, and how much stays."""

import numpy as np

from stream_lr.kernels.waiting import matching
from stream_lr.state import waiting
from tests.support.joining import Joiner, Sent, label

ROW_BYTES = 80  # Its numbers, which do not compress.


def rows(first, end):
    numbers = np.random.default_rng(first).normal(size=(end - first, 10)).tolist()
    return [{"id": at} | dict(zip("abcdefghij", own, strict=True)) for at, own in enumerate(numbers, first)]


def labels(ids):
    return [label({"id": int(at), "y": int(at) % 7}) for at in ids]


def test_a_waiting_row_is_written_once():
    joiner = Joiner()
    for first in range(0, 10_000, 100):
        joiner.send(rows(first, first + 100)).commit()
    assert 10_000 * ROW_BYTES < joiner.stored()[0] < joiner.written < 1.7 * 10_000 * ROW_BYTES
    assert joiner.restart().send(labels(range(10_000))).counts().joined == 10_000


def test_a_few_rows_that_stay_do_not_keep_their_pages():
    joiner = Joiner()
    for first in range(0, 40_000, 2000):
        ids = np.arange(first, first + 2000)
        joiner.send(rows(first, first + 2000)).commit().send(labels(ids[ids % 100 > 0])).commit()
    assert joiner.stored()[0] < 40_000 * 10 + 1.5 * ROW_BYTES * (waiting.FREE_ENTRIES + 2000)
    assert joiner.restart().send(labels(range(0, 40_000, 100))).counts().joined == 40_000


def test_commits_of_single_rows_leave_few_records(monkeypatch):
    monkeypatch.setattr(waiting, "FREE_PAGES", 20)
    joiner = Joiner()
    for at in range(400):
        joiner.send(rows(at, at + 1) + labels([at - 9] * (at % 3 == 0))).commit()
    counts = joiner.counts()
    assert joiner.stored()[1] < 150
    assert joiner.restart().counts() == counts
    assert joiner.send(labels(range(400))).counts().joined == 400


def test_a_lower_limit_pushes_the_oldest_out_by_and_by():
    joiner = Joiner().send([{"id": at, "a": 1} for at in range(matching.BURST + 110)]).commit()
    joiner.restart(max_waiting=10).send([{"id": -1, "a": 1}])
    assert [each.offset for each in joiner.dropped] == list(range(matching.BURST))
    counts = joiner.send([{"id": -at, "a": 1} for at in range(2, 110)]).commit().restart().counts()
    assert (counts.waiting, counts.evicted) == (10, matching.BURST + 209)


def test_names_that_never_recur_are_forgotten():
    joiner = Joiner(max_waiting=50, features=())
    for first in range(0, 6000, 200):
        joiner.send([Sent({"id": at, f"f{at}": at}) for at in range(first, first + 200)]).commit()
    assert len(joiner.restart().models.waiting.parcels.names) < 2000
    joiner.send([{"id": -at, "a": 1} for at in range(1, 51)])
    assert [each.value for each in joiner.dropped] == [b'{"f%d":%d,"id":%d}' % (n, n, n) for n in range(6000)]
