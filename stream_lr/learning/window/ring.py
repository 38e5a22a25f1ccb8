"""The newest rows of a stream, addressed by sample index."""

import math
from collections.abc import Callable

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.window.ring import END, FIRST, Samples, oldest_held, write_rows
from stream_lr.learning.saving import State, fill

LEAST_SIZE, GROWTH = 16, 16  # Growing takes as long as learning a hundred rows.


def _room(rows: int, terms: int) -> Samples:
    return Samples(np.zeros((rows, terms)), np.zeros(rows), np.zeros(rows), np.zeros(rows, np.bool_))


class Ring:
    """Keeps at least `keep` rows. Sample i is at place i modulo the arrays' length, which grows lazily."""

    def __init__(self, keep: int) -> None:
        self.arrays = _room(0, 0)
        slot_rows = min(max(keep // 128, 64 if keep >= 512 else 32), 512)
        self._full_size = (-(-keep // slot_rows) + 1) * slot_rows
        self.marks = np.array([0, 0, slot_rows, self._full_size])

    @property
    def start(self) -> int:
        return oldest_held(self.marks)

    @property
    def end(self) -> int:
        return int(self.marks.item(END))

    @property
    def room(self) -> float:
        size = len(self.arrays.y)
        return math.inf if size == self._full_size else size - self.end + self.marks.item(FIRST)

    def make_room(self, count: int, terms: int) -> bool:
        """Whether the arrays had to be replaced, to take `count` more rows."""
        if count <= self.room:
            return False
        size, start, needed = len(self.arrays.y), self.start, self.end + count - self.marks.item(FIRST)
        held = self.held() if size else None
        self.arrays = _room(min(max(needed, GROWTH * size, LEAST_SIZE), self._full_size), terms)
        if held:
            write_rows(self.arrays, start, *held)
        return True

    def read(self, index: Ints) -> Samples:
        """A copy of these rows."""
        places = index % max(1, len(self.arrays.y))
        x, y, weight, outlier = self.arrays
        return Samples(x.take(places, axis=0), y[places], weight[places], outlier[places])

    def held(self) -> Samples:
        """A copy of all the rows that are held, oldest first."""
        size = max(1, len(self.arrays.y))
        first, count = (start := self.start) % size, self.end - start
        ends = slice(first, first + count), slice(max(0, first + count - size))
        return Samples._make([np.concatenate((array[ends[0]], array[ends[1]])) for array in self.arrays])

    def widen(self, extend: Callable[[Floats], Floats]) -> None:
        if not self.end:
            return
        x = self.arrays.x
        places = np.arange(self.start, self.end) % len(x)
        extended = extend(x.take(places, axis=0))
        wider = np.zeros((len(x), extended.shape[1]))
        wider[places] = extended
        self.arrays = self.arrays._replace(x=wider)

    def flag(self, outlier: Flags) -> None:
        start = max(self.start, self.end - len(outlier))
        if start < self.end:
            self.arrays.outlier[np.arange(start, self.end) % len(self.arrays.y)] = outlier[start - self.end :]

    def retarget(self, y: Floats, weight: Floats, outlier: Flags) -> None:
        places = np.arange(self.start, self.end) % max(1, len(self.arrays.y))
        self.arrays.y[places], self.arrays.weight[places], self.arrays.outlier[places] = y, weight, outlier

    def state(self) -> State:
        return {"start": self.start} | self.held()._asdict()

    def restore(self, state: State) -> None:
        rows = _room(*state["x"].shape)
        fill(rows._asdict(), state)
        self.marks[END] = self.marks[FIRST] = state["start"]
        if len(rows.y):
            self.make_room(*rows.x.shape)
            write_rows(self.arrays, self.end, *rows)
            self.marks[END] += len(rows.y)
