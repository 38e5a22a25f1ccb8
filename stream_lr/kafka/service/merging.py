"""Merging partitions by record timestamp.

A backlog arrives a partition at a time. Learned that way, it would fill the window with one
partition after another, and any difference between them would look like drift.
"""

from collections import deque
from collections.abc import Mapping

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.kafka.service.records import NO_RECORDS, concatenate
from stream_lr.pipeline.records import Records, Step

_RANK_BITS = 20
_LAST_TIME = (1 << 42) - 1  # Milliseconds: the year 2109.


class Backlog:
    """What has been fetched from one partition and not yet taken."""

    def __init__(self, offset: int) -> None:
        self.records = NO_RECORDS
        self.next_offset = offset  # To fetch.
        self.more = True  # The broker may have records that are not fetched.
        self._sizes: deque[tuple[int, int]] = deque()  # Of each fetch, where it ends and its bytes.

    @property
    def position(self) -> int:
        return int(self.records.offsets[0]) if len(self.records.offsets) else self.next_offset

    @property
    def starved(self) -> bool:
        """Its next record cannot be placed, which takes a look at the one after."""
        return self.more and len(self.records.offsets) < 2

    @property
    def size(self) -> int:
        return sum(size for _, size in self._sizes)

    def add(self, records: Records, next_offset: int, size: int, *, more: bool) -> None:
        if len(records.offsets):
            self.records = concatenate([self.records, records])
            self._sizes.append((next_offset, size))
        self.next_offset, self.more = next_offset, more

    def take(self, count: int) -> Records:
        taken, rest = self.records.select(slice(count)), self.records.select(slice(count, None))
        self.records = rest if len(rest.offsets) else NO_RECORDS  # An empty view would keep the values.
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
    keys = [_sort_keys(backlog.records.timestamps[: limit + 1]) for backlog in backlogs]
    keys = [key[:-1] if backlog.more else key for key, backlog in zip(keys, backlogs, strict=True)]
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


def _sort_keys(timestamps: Ints) -> Ints:
    """Rising numbers, so that a partition's own order is kept, which take equal timestamps in turn."""
    times = timestamps.clip(0, _LAST_TIME)
    times[:-1] = np.minimum(times[:-1], times[1:])  # One record from the future must not hold up the rest.
    np.maximum.accumulate(times, out=times)
    index = np.arange(len(times))
    first_equal = np.maximum.accumulate(np.where(np.diff(times, prepend=-1) > 0, index, 0))
    keys: Ints = (times << _RANK_BITS) + np.minimum(index - first_equal, (1 << _RANK_BITS) - 1)
    return keys
