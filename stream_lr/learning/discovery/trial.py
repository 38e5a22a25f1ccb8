"""Tries terms on a sample: each stretch of its rows is predicted by a fit that has not learned it."""

from collections.abc import Container

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Flags, Floats
from stream_lr.features.products import Factors
from stream_lr.kernels.discovery import trial as k
from stream_lr.kernels.discovery.columns import CONSTANT, TARGET, Columns, compute, copy_in, sum_up
from stream_lr.kernels.discovery.sample import new_columns
from stream_lr.kernels.vectors import WIDTH
from stream_lr.learning.discovery.axes import Fields
from stream_lr.learning.discovery.proposals import Proposals

SURE, SURE_SHARE = 10.0, 0.6  # With robust errors a later term needs this square of t, and this of its bar.
MOST_FAILURES = 4
# Slow numbers leave few rows that count, and a fit soaks up the streaks that would show it in the residuals.
SLOW_TOLL, AMPLE = 4.0, 0.15
LONG_STREAK = 4  # Rows.


def unclipped(term: Factors) -> Factors:
    """What stays of a term when its bounds are renewed, or its numbers centred elsewhere."""
    return tuple(replace(factor, low=None, high=None, minus=None) for factor in term)


class Trial:
    """Its columns are the target, a constant, the model's own terms, and then those on trial."""

    def __init__(
        self, table: Floats, own: list[int], old: list[int], weight: Floats, room: int, numbers: Flags
    ) -> None:
        """`table` has the rows' terms, and last their target. The `old` are on trial from the start.

        `numbers` tells which of the `own` are such.
        """
        self._own, self._old, self._rows = 2 + len(own), len(old), len(weight)
        self._width, size = self._own + len(old), self._own + room
        sums, learned, held = (new_columns(size, size * WIDTH) for _ in range(3))
        columns = Columns(new_columns(size, self._rows), sums, np.arange(size), self._rows)
        self._fits = k.Fits(
            columns, learned, held, np.arange(size), new_columns(3, self._rows), np.zeros(k.LAGS)
        )
        self._roots = np.sqrt(weight, out=columns.values[CONSTANT, : self._rows])
        copy_in(columns, table, np.array([len(table) - 1]), TARGET)
        copy_in(columns, table, np.array(own + old, np.int64), CONSTANT + 1)
        sum_up(columns, 0, self._width)
        k.fit(self._fits, self._width, self._width)
        self._slowness = k.slowness(columns, CONSTANT + 1 + numbers.nonzero()[0])
        self.noise = self._variance(k.leave(self._fits, TARGET, self._width - 1, k.RESIDUALS))

    def _variance(self, squares: float) -> float:
        return max(squares / (self._rows - self._width), k.ROUNDING)

    @property
    def is_streaky(self) -> bool:
        """In its residuals or in its numbers."""
        k.find_streaks(self._fits, k.RESIDUALS)
        return bool(self._fits.streaks[0]) or self._slowness * self._rows > LONG_STREAK

    @property
    def target(self) -> Floats:
        """Times the weights."""
        return np.asarray(self._fits.columns.values[TARGET, : self._rows] * self._roots)

    def pulls(self) -> Floats:
        """The weighted residuals of the fit of all the rows, in deviations of the noise."""
        scaled = self._fits.left[k.RESIDUALS, : self._rows]
        return np.asarray(scaled * self._roots * self._variance(float(scaled @ scaled)) ** -0.5)

    def admit(
        self, fields: Fields, proposals: Proposals, most: int, known: Container[Factors]
    ) -> dict[Factors, float]:
        """Keep those that help, best first. Returns each one's gain on held-out rows.

        A model's first term must clear its higher bar, and with robust errors.
        """
        fits, first, (table, first_bars, bars) = self._fits, self._width, proposals
        width, sure, is_first = first + len(table), np.maximum(SURE, SURE_SHARE * bars), first == self._own
        first_bars = first_bars * (1 + SLOW_TOLL * self._slowness**2)
        # A missing bend in a slow field is itself a streak, so look at what it leaves, if rows are many.
        streaky = k.REST if self._slowness < AMPLE else k.RESIDUALS
        closed = np.zeros(len(table))
        compute(fits.columns, fields.axes, table, first, closed)
        sum_up(fits.columns, first, width)
        k.fit(fits, first, width)
        taken, places, failures = dict[Factors, float](), list[int](), 0
        while len(taken) < most and failures < MOST_FAILURES:
            plain, robust = (first_bars, first_bars) if is_first and not taken else (bars, sure)
            best, gain = k.best_candidate(fits, first, self._width - 1, plain + closed)
            if best < 0:
                break
            closed[best], term = np.inf, fields.factors(table[best])
            if unclipped(term) in known:
                continue
            if not k.robust_score(fits, first + best, self._width - 1, streaky) >= robust[best]:
                failures += 1
                continue
            k.take(fits, first + best, self._width - 1, width)
            taken[term], self._width = gain, self._width + 1
            places.append(best)
        tried = fits.columns.places[first:width]
        tried[:] = tried[places + [at for at in range(len(table)) if at not in places]]
        return taken

    def prune(self, most: int) -> list[int]:
        """Drop terms on trial, worst first, until all help and they are few. Returns the places kept."""
        kept, squares, _ = self._pruned(most)
        self._width = self._own + len(kept)
        self.noise = self._variance(squares)
        return kept

    def price_of_a_place(self) -> float:
        """In noise variances, what a new term must be worth to displace one; 0 if one would go anyway."""
        kept, _, worth = self._pruned(self._old)
        return worth / self.noise if 0 < len(kept) == self._old else 0.0

    def _pruned(self, most: int) -> tuple[list[int], float, float]:
        kept = np.arange(self._width - self._own)
        k.fit(self._fits, self._own, self._width)
        k.find_streaks(self._fits, k.RESIDUALS)
        count, squares, worth = k.prune(self._fits, self._own, self._old, most, kept)
        return kept[:count].tolist(), squares, worth
