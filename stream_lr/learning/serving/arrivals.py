"""The rows that a model gets in a span of time, by the records' timestamps.

Time is cut into spans, and a model's rows are counted in the last few that had any. The horizon is the count
that the middle row had about it. So a quiet spell counts for nothing, a burst for all its rows, and a wild
timestamp for its own. The counts are saved with the model, and depend on the rows and their order alone.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from stream_lr.arrays import Ints

SPANS = 16
OPENING_SPANS = 3  # Until a model is this old, its spans may all be partial.
LEAST_OPENING_MS = 10_000  # Anything shorter may be one burst, and tells no rate.


class Arrivals:
    def __init__(self, saved: Sequence[int] = ()) -> None:
        self.width, self._began, self._length, self._opening, *rest = saved or (0, 0, 0, 0)
        self._counts = dict(zip(accumulate(rest[::2]), rest[1::2], strict=True))  # By span, as first seen.

    def in_spans_of(self, width: int) -> "Arrivals":
        """With another width, the old pace stands in as one span, until real ones outweigh it."""
        if width == self.width:
            return self
        stand_in = (-1, max(1, round(self.rows() * width / self.width))) if self.width else ()
        return Arrivals((width, 0, 0, 0, *stand_in))

    def saved(self) -> list[int]:
        """Spans are given as differences, which are short."""
        steps = (
            number
            for before, span in pairwise([0, *self._counts])
            for number in (span - before, self._counts[span])
        )
        return [self.width, self._began, self._length, self._opening, *steps] if self.width else []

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
        if len(counts) == SPANS:
            self._began = self._length = self._opening = 0

    def rows(self) -> float:
        counts = sorted(self._counts.values()) or [1]
        totals = list(accumulate(counts))
        typical = counts[bisect_left(totals, totals[-1] / 2)]
        if self._length >= LEAST_OPENING_MS and self._opening > 0.9 * totals[-1]:
            return max(typical, (self._opening - 1) * self.width / self._length)
        return typical
