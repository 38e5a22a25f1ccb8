"""Owns a shelf's arrays, and keeps them little larger than what they hold."""

import mmap
from bisect import bisect_left

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.shelf import ENTRY, GONE, MARKS, UNAMENDED, Bytes, Shelf, compact, fill_table

SPARE, LEAST_SPARE = 1 / 8, 4096  # The entries that may be gone: a share of those held, and so many more.
_COPIED_BYTES = 4 << 20


class Shelving:
    def __init__(self) -> None:
        self.entries, self.data = np.zeros(0, ENTRY), np.zeros(0, np.uint8)
        self._table, self._marks = np.zeros(1, np.int32), np.zeros(1, MARKS)
        self.marks = self._marks[0]
        self.marks["amended"] = UNAMENDED
        self.fallen: list[Ints] | None = None  # Kept only once someone saves the shelf bit by bit.

    def __len__(self) -> int:
        return int(self.marks["held"])

    @property
    def end(self) -> int:
        return int(self.marks["end"])

    @property
    def filled(self) -> int:
        return self._start(self.end)

    def _start(self, place: int) -> int:
        return int(self.entries["end"][place - 1]) if place else 0

    def lend(self, leaving: int = 0) -> Shelf:
        """For a kernel that releases at most so many entries."""
        return Shelf(self.entries, self.data, self._table, self._marks, np.empty(leaving, np.int64))

    def take_back(self, shelf: Shelf) -> None:
        if self.fallen is not None and self.marks["fallen"]:
            self.fallen.append(shelf.fallen[: self.marks["fallen"]].copy())
        self.marks["fallen"] = 0

    def make_room(self, count: int, size: int) -> None:
        """For so many more entries and bytes. Entries may move."""
        if moves := self.end - len(self) > SPARE * len(self) + LEAST_SPARE:
            self.marks["unchecked"] = np.count_nonzero(self.entries["state"][: self.marks["unchecked"]])
            self.marks["end"] = compact(self.entries, self.data, self.entries, self.data, 0, self.end)
            self.marks["head"] = 0
        self.data = _resized(self.data, self.filled, size + 64 * LEAST_SPARE)
        self.entries = _resized(self.entries, self.end, count + LEAST_SPARE)
        if moves or len(self._table) < 2 * (self.end + count):
            self.reindex(count)

    def reindex(self, count: int = 0) -> None:
        self._table = np.zeros(1 << (2 * (self.end + count + LEAST_SPARE)).bit_length(), np.int32)
        fill_table(self.lend())

    def place_of(self, number: float) -> int:
        """Of the first entry whose number is not lower."""
        return bisect_left(self.entries["number"], number, 0, self.end)

    def held(self) -> Ints:
        return np.flatnonzero(self.entries["state"][: self.end] != GONE)

    def copy(self, first: int, last: int) -> tuple[Records, Bytes]:
        """The held entries among those at these places, and their parcels."""
        entries = np.empty(last - first, ENTRY)
        data = np.empty(self._start(last) - self._start(first), np.uint8)
        entries = entries[: compact(self.entries, self.data, entries, data, first, last)]
        return entries, data[: entries["end"][-1] if len(entries) else 0]

    def extend(self, entries: Records, data: Bytes) -> None:
        """Put back what `copy` gave, less what has been marked GONE in it. Then `reindex`."""
        self.make_room(len(entries), len(data))
        end, filled = self.end, self.filled
        count = compact(entries, data, self.entries[end:], self.data[filled:], 0, len(entries))
        self.entries["end"][end : end + count] += filled
        self.marks["end"] += count
        self.marks["held"] += count


def _resized(array: Records, used: int, more: int) -> Records:
    """Its own mapping takes memory only where it is written, and the old one's goes as it is copied."""
    if used + more <= len(array) <= 8 * (used + more):
        return array
    new = np.frombuffer(mmap.mmap(-1, 2 * (used + more) * array.itemsize, mmap.MAP_PRIVATE), array.dtype)
    source, target = array[:used].view(np.uint8), new[:used].view(np.uint8)
    for start in range(0, len(source), _COPIED_BYTES):
        target[start : start + _COPIED_BYTES] = source[start : start + _COPIED_BYTES]
        array.base.obj.madvise(mmap.MADV_DONTNEED, start, _COPIED_BYTES)  # type: ignore[union-attr]
    return new
