"""Merging partitions by record timestamp.

A backlog arrives a partition at a time. Learned that way, it would fill the window with one
partition after another, and any difference between them would look like drift. Labels must also meet
their rows as they would have live. A partition that has nothing more holds up no other.
"""

from collections import deque
from collections.abc import Mapping

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.kafka.service.input.records import NO_RECORDS, concatenate
from stream_lr.pipeline.records import Records, Step

REACHES = (1, 4, 16, 64, 256, 1024, 4096)  # The last is the longest run of wild times that is seen through.
_RANK_BITS = 20
_LAST_TIME = (1 << 42) - 1  # Milliseconds: the year 2109.


class Backlog:
    """What has been fetched from one partition and not yet taken."""

    def __init__(self, offset: int) -> None:
        self.records = NO_RECORDS
        self.next_offset = offset  # To fetch.
        self.more = True  # The broker may have records that are not fetched.
        self.past = NO_RECORDS.timestamps  # Of the last records taken.
        # While there is more, so many must follow a record to tell whether its time is wild.
        self.reserve = 1
        self._sizes: deque[tuple[int, int]] = deque()  # Of each fetch, where it ends and its bytes.

    @property
    def position(self) -> int:
        return int(self.records.offsets[0]) if len(self.records.offsets) else self.next_offset

    @property
    def starved(self) -> bool:
        """Its next record cannot be placed."""
        return self.more and len(self.records.offsets) <= self.reserve

    @property
    def size(self) -> int:
        return sum(size for _, size in self._sizes)

    def add(self, records: Records, next_offset: int, size: int, *, more: bool) -> None:
        if len(records.offsets):
            self.records = concatenate([self.records, records])
            self._sizes.append((next_offset, size))
            self.reserve = min(max(1, len(records.offsets) // 2), REACHES[-1])
        self.next_offset, self.more = next_offset, more

    def take(self, count: int) -> Records:
        taken, rest = self.records.select(slice(count)), self.records.select(slice(count, None))
        self.records = rest if len(rest.offsets) else NO_RECORDS  # An empty view would keep the values.
        self.past = np.concatenate([self.past, taken.timestamps[-REACHES[-1] :]])[-REACHES[-1] :]
        while self._sizes and self._sizes[0][0] <= self.position:
            self._sizes.popleft()
        return taken


def take_step(backlogs: Mapping[int, Backlog], limit: int) -> Step:
    """Up to `limit` records that nothing still to be fetched should precede."""
    filled = {partition: backlog for partition, backlog in backlogs.items() if len(backlog.records.offsets)}
    order: Ints | slice = slice(None)
    if not filled or (len(backlogs) > 1 and any(backlog.starved for backlog in backlogs.values())):
        counts = []
        filled = {}
    elif len(filled) == 1:
        counts = [limit]
    else:
        counts, order = _merge(list(filled.values()), limit)
    taken = {
        partition: backlog.take(count)
        for (partition, backlog), count in zip(filled.items(), counts, strict=True)
        if count
    }
    sizes = [len(records.offsets) for records in taken.values()]
    return Step(
        concatenate(list(taken.values()) or [NO_RECORDS]).select(order),
        np.repeat(np.array(list(taken), np.int64), sizes)[order],
        {partition: backlog.position for partition, backlog in backlogs.items()},
        {part: (int(records.offsets[-1]), int(records.timestamps[-1])) for part, records in taken.items()},
    )


def _merge(backlogs: list[Backlog], limit: int) -> tuple[list[int], Ints]:
    """How many records to take from each, and the order of those once concatenated."""
    keys = [_sort_keys(backlog, limit) for backlog in backlogs]
    # The next record of a partition with more to fetch can belong anywhere after its last one.
    horizon = min(
        ((key[-1], index) for index, key in enumerate(keys) if backlogs[index].more),
        default=(np.iinfo(np.int64).max, 0),
    )
    keys = [
        key[: key.searchsorted(horizon[0], "right" if index <= horizon[1] else "left")]
        for index, key in enumerate(keys)
    ]
    order = np.concatenate(keys).argsort(kind="stable")[:limit]
    sources = np.repeat(np.arange(len(keys)), [len(key) for key in keys])[order]
    counts = np.bincount(sources, minlength=len(keys))
    left_out = np.array([len(key) for key in keys]) - counts
    return counts.tolist(), order - (left_out.cumsum() - left_out)[sources]


def _sort_keys(backlog: Backlog, limit: int) -> Ints:
    """Rising numbers, so that a partition's own order is kept, which take equal timestamps in turn."""
    count = min(limit, len(backlog.records.offsets) - backlog.reserve * backlog.more)
    times = backlog.records.timestamps[: count + REACHES[-1]].clip(0, _LAST_TIME)
    times = (_tamed(times, backlog.past) if (times[1:] < times[:-1]).any() else times)[:count]
    np.maximum.accumulate(times, out=times)
    index = np.arange(len(times))
    first_equal = np.maximum.accumulate(np.where(np.diff(times, prepend=-1) > 0, index, 0))
    keys: Ints = (times << _RANK_BITS) + np.minimum(index - first_equal, (1 << _RANK_BITS) - 1)
    return keys


def _tamed(times: Ints, past: Ints) -> Ints:
    """Records from the future would hold up the rest, so they get the next sane time.

    They show in that their partition goes on from where it was before them. After a record from the past,
    which holds up nothing, it does not.
    """
    known = np.concatenate([np.zeros(REACHES[-1] - len(past), np.int64), past, times])
    wild = np.zeros(len(times), np.bool_)
    for reach in REACHES:
        after = times[reach:]
        before = known[REACHES[-1] - reach :][: len(after)]
        wild[: len(after)] |= (before <= after) & (after < times[: len(after)])
    next_sane = np.minimum.accumulate(np.where(wild, len(times), np.arange(len(times)))[::-1])[::-1]
    return np.minimum(times, times[next_sane])
