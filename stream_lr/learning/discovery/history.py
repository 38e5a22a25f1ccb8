"""A bounded, even sample of the rows that a long memory holds. Which it keeps depends on their count."""

from typing import Any

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.discovery.sample import offer
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.saving import State
from stream_lr.learning.window.window import Window

ROWS, KEYED_ROWS, CELLS = 8192, 1024, 2**21


def history_rows(terms: int, *, keyed: bool) -> int:
    return min(KEYED_ROWS if keyed else ROWS, CELLS // max(terms, 1))


def _resized(array: Any, size: int, blank: int) -> Any:
    resized = np.empty((size, *array.shape[1:]), array.dtype)
    resized[: len(array)], resized[len(array) :] = array[:size], blank
    return resized


class History:
    """A slot of weight 0 holds no row, or one that was set aside."""

    def __init__(self, first: int, start: int, terms: int, *, keyed: bool) -> None:
        self.first = first  # The long memory's.
        self.start = self.end = start  # The samples that it has been offered.
        self._keyed = keyed
        self._index = np.zeros(0, np.int64)
        self._x, self._y, self._weight = np.zeros((0, terms)), np.zeros(0), np.zeros(0)

    @property
    def is_thinned(self) -> bool:
        return self.end - self.start > len(self._y)

    def is_fit_for(self, earlier: int) -> bool:
        """Whether it has rows enough to overrule what a search of so many has found."""
        return self.end - self.start >= min(earlier, KEYED_ROWS // (4 if self._keyed else 1))

    def take(self, window: Window, end: int) -> None:
        """Call before the window lets go of rows that have not been offered."""
        first, size = max(self.end, window.oldest), history_rows(self._x.shape[1], keyed=self._keyed)
        self.end = max(self.end, end)
        self._resize(min(size, self.end - self.start))
        earlier = self._index.copy()
        offer(self._index, self.start, first, end, size)
        self._read(window, (self._index != earlier).nonzero()[0])

    def _resize(self, size: int) -> None:
        if size != len(self._y):
            self._index = _resized(self._index, size, -1)
            self._x, self._y, self._weight = (
                _resized(it, size, 0) for it in (self._x, self._y, self._weight)
            )

    def _read(self, window: Window, slots: Ints) -> None:
        rows = window.read(self._index[slots])
        self._x[slots], self._y[slots], self._weight[slots] = rows.x, rows.y, rows.weight * ~rows.outlier

    def rewrite(self, x: Floats) -> None:
        """Give the slots other terms."""
        self._x = x
        self._resize(min(len(self._y), history_rows(self._x.shape[1], keyed=self._keyed)))

    def follow(self, window: Window, kept: int) -> None:
        """After new fields or levels, which were as in the window's oldest row before that."""
        self._x[:, kept:] = window.read(np.array([window.oldest])).x[:, kept:]
        self._read(window, np.flatnonzero((self._index >= window.oldest) & (self._weight > 0)))

    @property
    def slots(self) -> Samples:
        """Not a copy."""
        return Samples(self._x, self._y, self._weight, self._weight == 0)

    def order(self, before: float = np.inf) -> tuple[Ints, Ints]:
        """The slots of its rows, oldest first, and their sample indices."""
        slots = ((self._weight > 0) & (self._index < before)).nonzero()[0]
        slots = slots[self._index[slots].argsort()]
        return slots, self._index[slots]

    def rows(self) -> Samples:
        """Oldest first."""
        slots = self.order()[0]
        return Samples._make(array.take(slots, axis=0) for array in self.slots)

    def state(self) -> State:
        counts = {"first": self.first, "start": self.start, "end": self.end}
        return counts | {"index": self._index, "x": self._x, "y": self._y, "weight": self._weight}

    @classmethod
    def restore(cls, state: State, *, keyed: bool) -> "History":
        history = cls(state["first"], state["start"], 0, keyed=keyed)
        history.end = state["end"]
        history._index, history._x, history._y, history._weight = (
            np.array(state[name]) for name in ("index", "x", "y", "weight")
        )
        return history
