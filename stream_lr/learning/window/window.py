"""The window of recent rows and its exact fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.window.blocks import FEW_ROWS, Blocks, blank_blocks, count_sums, factor_range
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.saving import State
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.ring import Ring
from stream_lr.learning.window.solution import Solution, solve
from stream_lr.settings.model import ModelSettings

SMALLEST_BLOCK = 32
MOST_BLOCKS = 256
LEAST_ROWS = 192  # The long memory takes its rows from the window, a block at a time.
EXCERPT_ROWS, EXCERPT_CELLS = 16_384, 2**22  # The ceiling on a drift test's cost is the larger of these.
ROWS_TO_SEE_A_DEVIATION = 500  # A change of one deviation is then 16 standard errors.
GOLDEN_RATIO = (1 + 5**0.5) / 2
RUN_ROWS = 2048
ERROR_WORK, LEAST_ERROR_ROWS = 2**28, 512  # Standard errors take rows × terms² of work.


class Runs(NamedTuple):
    """Rows in their order, where they lie: `places` are their places in the arrays."""

    x: Floats
    y: Floats
    weight: Floats
    places: Ints


def drift_stride(settings: ModelSettings) -> int:
    """The rows between drift tests."""
    return max(1, settings.window_rows // 4)


def drift_lag(settings: ModelSettings) -> int:
    """How far back the window before ends. With a stride between the two, a change falls in the gap once."""
    stride = drift_stride(settings)
    return (-(-settings.window_rows // stride) + 1) * stride


def rows_kept(settings: ModelSettings) -> int:
    """Enough for the window before, and for the last scheduled solve's window until the next solve."""
    return max(settings.window_rows + max(drift_lag(settings), settings.solve_rows), LEAST_ROWS)


def _caches_only_clean(settings: ModelSettings) -> bool:
    """Only a message needs the factors with outliers, and each of many keys would hold its own."""
    return settings.window_rows <= FEW_ROWS


def window_bytes(settings: ModelSettings, terms: int, models: int) -> int:
    """An upper estimate of the memory of full windows, and of what one of them needs in passing."""
    size, row, factor = settings.window_rows, 8 * (terms + 3), 8 * (terms + 3) ** 2 + 300
    rows = rows_kept(settings) * 101 // 100 + 64
    block = _block_rows(size, settings.solve_rows, terms)
    passing = (3 * rows + 16 * min(size, _excerpt_rows(settings.least_change, terms))) * row + 8 * factor
    sums = count_sums(size, block, terms) * 8 * (terms + 24) ** 2
    half = 2 * (size // block) * factor  # Of the cache: the factors with outliers, or those without.
    halves = models + 2 if _caches_only_clean(settings) else 2 * models
    return models * (rows * row + factor + sums) + halves * half + passing


def _excerpt_rows(least_change: float, terms: int) -> int:
    needed = ROWS_TO_SEE_A_DEVIATION / min(max(least_change, 1e-6), 1.0) ** 2
    return max(EXCERPT_ROWS, int(min(needed, EXCERPT_CELLS / (terms + 3))))


def in_runs(start: int, end: int, most: int) -> Ints:
    """These rows, or about `most` of them in runs that are spread evenly and long enough to show streaks."""
    if end - start <= most:
        return np.arange(start, end)
    runs = max(2, most // RUN_ROWS)
    length = most // runs
    starts = start + np.arange(runs) * (end - start - length) // (runs - 1)
    return (starts[:, None] + np.arange(length)).ravel()


def _block_rows(size: int, solve_rows: int, terms: int) -> int:
    """A whole number of solves, and enough rows that the factors take little more room than the rows."""
    least = max(SMALLEST_BLOCK, size // MOST_BLOCKS, terms // 2)
    return -(-least // solve_rows) * solve_rows


class Window:
    """Owns the rows and the cache of their factors. The kernels add to both, through `blocks`."""

    def __init__(self, settings: ModelSettings) -> None:
        self._size = settings.window_rows
        self._solve_rows = settings.solve_rows
        self._l2 = settings.l2
        self._least_change = settings.least_change
        self._only_clean = _caches_only_clean(settings)
        self._ring = Ring(rows_kept(settings))
        self.blocks = self._blank_blocks()  # Replaced whenever rows that are already held move or change.

    @property
    def samples(self) -> int:
        return self._ring.end

    @property
    def oldest(self) -> int:
        """The index of the oldest sample that is still held."""
        return self._ring.start

    @property
    def room(self) -> float:
        """The rows that it can take before `make_room` has to replace `blocks`."""
        return self._ring.room

    def make_room(self, count: int, terms: int) -> bool:
        """Whether `blocks` had to be replaced, to take `count` more rows."""
        if grown := self._ring.make_room(count, terms):
            self.blocks = self._blank_blocks()
        return grown

    def widen(self, extend: Callable[[Floats], Floats]) -> None:
        """Add terms; `extend` gives the rows so far in the new terms."""
        self._ring.widen(extend)
        self.blocks = self._blank_blocks()

    def flag(self, outlier: Flags) -> None:
        """Set the outlier flags of the newest rows anew."""
        self._ring.flag(outlier)
        self.blocks = self._blank_blocks()

    def retarget(self, y: Floats, weight: Floats, outlier: Flags) -> None:
        """Set these anew for all the rows that are held."""
        self._ring.retarget(y, weight, outlier)
        self.blocks = self._blank_blocks()

    def recent(self, count: int) -> Samples:
        """A copy of the newest rows, oldest first; fewer than `count` if no more are held."""
        return self._ring.read(np.arange(max(self.samples - count, self.oldest), self.samples))

    def read(self, index: Ints) -> Samples:
        """A copy of these rows, which must be held."""
        return self._ring.read(index)

    def values_from(self, term: int) -> Floats:
        """Of this term and the later ones, in the rows that are held, oldest first."""
        x = self._ring.arrays.x
        return x[np.arange(self.oldest, self.samples) % len(x), term:]

    def excerpt(self, start: int, end: int) -> Samples:
        """A copy of those of these rows that are held, or of enough spread evenly over them."""
        start, most = max(start, self.oldest), _excerpt_rows(self._least_change, self._ring.arrays.x.shape[1])
        if end - start <= most:
            return self._ring.read(np.arange(start, end))
        bounds = start + np.arange(most + 1) * (end - start) // most
        # A fixed step could fall in with a cycle in the data, and see only one hour of each day.
        jitter = np.arange(most) ** 2 * GOLDEN_RATIO % 1
        return self._ring.read(bounds[:-1] + (jitter * np.diff(bounds)).astype(np.int64))

    def runs(self, solution: Solution) -> Runs:
        """A solution's rows, or as many as a message can afford."""
        most = min(EXCERPT_ROWS, max(LEAST_ERROR_ROWS, ERROR_WORK // (1 + len(solution.kinds)) ** 2))
        x, y, weight, _ = self._ring.arrays
        return Runs(x, y, weight, in_runs(solution.samples - solution.rows, solution.samples, most) % len(y))

    def solve_all(self, end: int) -> Solution | None:
        """The fit of every row, outliers too, of the window that ends there."""
        blocks, clean = self.blocks, self._only_clean and not np.count_nonzero(self.blocks.held.outlier)
        if self._only_clean and not clean:
            blocks = blank_blocks(blocks.held, blocks.marks, blocks.block, self._size, only_clean=False)
        factor = Factor(*factor_range(blocks, end - self._size, end, clean))
        return solve(factor, end, self._l2) if factor.rows else None

    def state(self) -> State:
        return self._ring.state()

    def restore(self, state: State) -> None:
        self._ring.restore(state)
        self.blocks = self._blank_blocks()

    def _blank_blocks(self) -> Blocks:
        held = self._ring.arrays
        block = _block_rows(self._size, self._solve_rows, held.x.shape[1])
        return blank_blocks(held, self._ring.marks, block, self._size, only_clean=self._only_clean)
