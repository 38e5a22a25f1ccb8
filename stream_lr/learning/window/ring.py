"""The newest rows of a stream, addressed by sample index, and saved as a ring of small slots."""

from collections.abc import Callable, Mapping

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.window.ring import END, FIRST, Samples, oldest_held, write_rows
from stream_lr.learning.packing import pack, unpack

LEAST_SIZE, GROWTH = 16, 8


def _room(rows: int, terms: int) -> Samples:
    return Samples(np.zeros((rows, terms)), np.zeros(rows), np.zeros(rows), np.zeros(rows, np.bool_))


class Ring:
    """Keeps at least `keep` rows. Sample i is at place i modulo the arrays' length, which grows lazily."""

    def __init__(self, keep: int) -> None:
        self.arrays = _room(0, 0)
        self._slot_rows = min(max(keep // 128, 64 if keep >= 512 else 32), 512)
        self._slots = -(-keep // self._slot_rows) + 1
        self._full_size = self._slots * self._slot_rows
        self.marks = np.array([0, 0, self._slot_rows, self._full_size])
        self._saved_end = 0
        self._stale_parts: tuple[str, ...] = ()

    @property
    def start(self) -> int:
        return oldest_held(self.marks)

    @property
    def end(self) -> int:
        return int(self.marks[END])

    def make_room(self, count: int, terms: int) -> bool:
        """Whether the arrays had to be replaced, to take `count` more rows."""
        size = len(self.arrays.y)
        if size == self._full_size or (needed := self.end + count - self.marks.item(FIRST)) <= size:
            return False
        start = self.start
        held = self.read(np.arange(start, self.end))
        self.arrays = _room(min(max(needed, GROWTH * size, LEAST_SIZE), self._full_size), terms)
        write_rows(self.arrays, start, *held)
        return True

    def read(self, index: Ints) -> Samples:
        """A copy of these rows."""
        places = index % max(1, len(self.arrays.y))
        x, y, weight, outlier = self.arrays
        return Samples(x.take(places, axis=0), y[places], weight[places], outlier[places])

    def widen(self, extend: Callable[[Floats], Floats]) -> None:
        if not self.end:
            return
        x = self.arrays.x
        places = np.arange(self.start, self.end) % len(x)
        extended = extend(x.take(places, axis=0))
        wider = np.zeros((len(x), extended.shape[1]))
        wider[places] = extended
        self.arrays = self.arrays._replace(x=wider)
        self._saved_end = 0

    def flag(self, outlier: Flags) -> None:
        start = max(self.start, self.end - len(outlier))
        if start < self.end:
            self.arrays.outlier[np.arange(start, self.end) % len(self.arrays.y)] = outlier[start - self.end :]
            self._saved_end = min(self._saved_end, start)

    def changed_parts(self) -> dict[str, bytes | None]:
        parts: dict[str, bytes | None] = dict.fromkeys(self._stale_parts)
        end = self.end
        if self._saved_end < end:
            oldest, rows = self.start, self._slot_rows
            for slot in range(max(self._saved_end, oldest) // rows, -(-end // rows)):
                parts[str(slot % self._slots)] = self._pack(
                    max(slot * rows, oldest), min((slot + 1) * rows, end)
                )
        self._saved_end, self._stale_parts = end, ()
        return parts

    @classmethod
    def restore(cls, keep: int, parts: Mapping[str, bytes]) -> "Ring":
        ring = cls(keep)
        slots = sorted((unpack(part) for part in parts.values()), key=lambda slot: slot[1])
        if not slots:
            return ring
        ring.marks[END] = ring.marks[FIRST] = slots[0][1]
        for _, _, x, y, weight, outlier in slots:
            # Read-only arrays would have the kernel compiled once more.
            flags = np.frombuffer(bytearray(outlier), np.bool_)
            terms = len(x) // len(y)
            x, y, weight = (np.frombuffer(bytearray(content)) for content in (x, y, weight))
            ring.make_room(len(y), terms)
            write_rows(ring.arrays, ring.end, x.reshape(len(y), terms), y, weight, flags)
            ring.marks[END] += len(y)
        if slots[0][0] == [ring._slots, ring._slot_rows]:
            ring._saved_end = ring.end
        else:  # Another window size lays its slots out otherwise.
            ring._stale_parts = tuple(parts)
        return ring

    def _pack(self, start: int, end: int) -> bytes:
        """The layout, the first row's index, and the bytes of x (row by row), y, weights and flags."""
        place = start % len(self.arrays.y)
        stop = place + end - start
        if stop <= len(self.arrays.y):
            content = [array[place:stop].data for array in self.arrays]
        else:
            content = [array.data for array in self.read(np.arange(start, end))]
        return pack([[self._slots, self._slot_rows], start, *content])
