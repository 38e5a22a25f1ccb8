"""The horizon of a topic's models: the rows that each gets in a span of time, by the records' timestamps.

Time is cut into spans, and a model's rows are counted in the last few that had any. The horizon is the count
that the middle row had about it. So a quiet spell counts for nothing, a burst for all its rows, and a wild
timestamp for its own. The counts are saved with the model, and depend on the rows and their order alone.
"""

from bisect import bisect_left
from itertools import accumulate, pairwise

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key

SPANS = 16
OPENING_SPANS = 3  # Until a model is this old, its spans may all be partial.
LEAST_OPENING_MS = 10_000  # Anything shorter may be one burst, and tells no rate.


class Arrivals:
    """One model's counts."""

    def __init__(self, width: int, saved: list[int]) -> None:
        self.width = width
        old_width, self._began, self._length, self._opening, *rest = saved or (width, 0, 0, 0)
        self._counts = dict(zip(accumulate(rest[::2]), rest[1::2], strict=True))  # By span, as first seen.
        if old_width != width:  # The old pace stands in as one span, until real ones outweigh it.
            self._counts = {-1: max(1, round(Arrivals(old_width, saved).rows() * width / old_width))}
            self._began = self._length = self._opening = 0

    def saved(self) -> list[int]:
        """Spans are given as differences, which are short."""
        opening = (self._began, self._length, self._opening) if len(self._counts) < SPANS else (0, 0, 0)
        steps = (
            number
            for before, span in pairwise([0, *self._counts])
            for number in (span - before, self._counts[span])
        )
        return [self.width, *opening, *steps]

    def add(self, times: Ints, spans: list[int], sizes: list[int]) -> None:
        """The rows' times, and the same as runs of rows in one span."""
        counts = self._counts
        if len(counts) < SPANS and OPENING_SPANS * self.width > LEAST_OPENING_MS:
            self._began = self._began or int(times[0])
            since = times - self._began
            since = since[(since >= 0) & (since < OPENING_SPANS * self.width)]
            self._length, self._opening = int(since.max(initial=self._length)), self._opening + len(since)
        # So many different spans push out all that came before them.
        first = -3 * SPANS if len(set(spans[-3 * SPANS :])) == 3 * SPANS else 0
        for span, size in zip(spans[first:], sizes[first:], strict=True):
            counts[span] = counts.get(span, 0) + size
            if len(counts) > SPANS:
                del counts[next(iter(counts))]

    def rows(self) -> float:
        counts = sorted(self._counts.values()) or [1]
        totals = list(accumulate(counts))
        typical = counts[bisect_left(totals, totals[-1] / 2)]
        if self._length >= LEAST_OPENING_MS and self._opening > 0.9 * totals[-1]:
            return max(typical, (self._opening - 1) * self.width / self._length)
        return typical


class Pace:
    def __init__(self, seconds: float) -> None:
        self._width = min(max(1, round(1000 * seconds)), 1 << 50)

    def count(self, models: Models, rows: Rows, learned: Ints, times: Ints) -> None:
        """`times` are those of all the rows, in milliseconds. Kafka gives -1 for a record that has none."""
        counted = np.zeros(len(rows), np.bool_)
        counted[learned] = times[learned] > 0
        if not counted.any():
            return
        groups = split_by_key(rows, models.settings.model_per)[0]
        keys, order = list(groups), np.concatenate(list(groups.values()))
        owners = np.repeat(np.arange(len(keys)), list(map(len, groups.values())))[counted[order]]
        times = times[order[counted[order]]]
        spans = times // self._width
        edges = np.flatnonzero(np.r_[True, (spans[1:] != spans[:-1]) | (owners[1:] != owners[:-1]), True])
        owners, spans, sizes = owners[edges[:-1]], spans[edges[:-1]].tolist(), np.diff(edges).tolist()
        for first, end in pairwise(np.flatnonzero(np.r_[True, owners[1:] != owners[:-1], True]).tolist()):
            learner = models.learners[keys[owners[first]]]
            arrivals = Arrivals(self._width, learner.arrivals)
            arrivals.add(times[edges[first] : edges[end]], spans[first:end], sizes[first:end])
            learner.arrivals = arrivals.saved()

    def __call__(self, learner: Learner) -> float:
        return Arrivals(self._width, learner.arrivals).rows()
