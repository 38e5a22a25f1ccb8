"""The waiting room as parts of the state: pages of entries, and a log of those that have left since.

A page is written once, and deleted when its last entry has left. Only when pages grow many or mostly empty
are they merged. The log's first entry lists all that were held then, and it starts afresh once it is long.
"""

import ctypes
from collections.abc import Iterator, Mapping

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.shelf import ENTRY, GONE, UNAMENDED, Bytes
from stream_lr.learning.saving import State
from stream_lr.learning.waiting.parcels import Parcels
from stream_lr.learning.waiting.room import WaitingRoom
from stream_lr.learning.waiting.shelves import Shelving
from stream_lr.state.format import read_part

WAITING = "waiting/"  # The start of these parts' names.
_LOG, _FIELDS = f"{WAITING}log/", f"{WAITING}fields"

PAGE_ENTRIES = 2048
FREE_PAGES, ENTRIES_PER_PAGE, SMALL_PAGE = 256, 16, 64  # With more pages than these allow, the small merge.
FREE_ENTRIES, SPARSE = 10_000, 4  # With so many times more entries stored than held, the sparse ones do.
MOST_MERGED = 50_000  # Entries in one commit.
LOG_ENTRY_COST, FREE_LOG = 100, 5000  # In entries that have left.
TRIM_ENTRIES = 50_000
_RISING = ("number", "offset", "end")  # Stored as differences, which compress well.
_FIRST, _STORED, _HELD = range(3)

# glibc would keep the memory of the pages that have been read, which is half as much again.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", int)

Parts = Iterator[tuple[str, object]]  # None deletes.


class _Pages:
    """A shelf's. A page has the entries from its first number up to the next page's."""

    def __init__(self, shelf: Shelving, name: str) -> None:
        self.shelf, self._prefix = shelf, f"{WAITING}{name}/"
        self._pages = np.zeros((0, 3), np.int64)
        self.next = 0  # Entries from this number on are in no page.

    def fallen(self) -> Ints:
        """The stored entries that have left since the last call."""
        numbers, self.shelf.fallen = np.concatenate([np.arange(0), *(self.shelf.fallen or ())]), []
        numbers = np.sort(numbers[numbers < self.next])
        np.subtract.at(self._pages[:, _HELD], self._pages[:, _FIRST].searchsorted(numbers, "right") - 1, 1)
        return numbers

    def changes(self) -> Parts:
        shelf, firsts = self.shelf, self._pages[:, _FIRST]
        ends = np.append(firsts[1:], self.next)
        stale = (self._pages[:, _HELD] == 0) | (ends > shelf.marks["amended"])
        stale |= self._worth_merging()
        runs = np.flatnonzero(np.diff(stale, prepend=False, append=False)).reshape(-1, 2).tolist()
        spans = [(shelf.place_of(firsts[first]), shelf.place_of(ends[last - 1])) for first, last in runs]
        pages = [
            page for span in (*spans, (shelf.place_of(self.next), shelf.end)) for page in self._cut(*span)
        ]
        new = [(int(entries["number"][0]), len(entries), len(entries)) for entries, _ in pages]
        for first in sorted(set(firsts[stale].tolist()) - {page[_FIRST] for page in new}):
            yield f"{self._prefix}{first}", None
        for page, contents in zip(new, pages, strict=True):
            yield f"{self._prefix}{page[_FIRST]}", _page_state(*contents)
        if new or runs:
            every = np.concatenate([self._pages[~stale], np.array(new, np.int64).reshape(-1, 3)])
            self._pages = every[every[:, _FIRST].argsort(kind="stable")] if runs else every
        if shelf.end:
            self.next = max(self.next, int(shelf.entries["number"][shelf.end - 1]) + 1)
        shelf.marks["amended"] = UNAMENDED

    def _worth_merging(self) -> np.ndarray:
        stored, held, total = self._pages[:, _STORED], self._pages[:, _HELD], len(self.shelf)
        chosen = np.zeros(len(held), np.bool_)
        if len(held) > FREE_PAGES + total / ENTRIES_PER_PAGE:
            small = np.r_[False, held < SMALL_PAGE, False]
            chosen |= small[1:-1] & (small[:-2] | small[2:])
        if stored.sum() > FREE_ENTRIES + SPARSE * total:
            chosen |= SPARSE * held <= stored
        return chosen & (np.cumsum(held * chosen) <= MOST_MERGED) if chosen.any() else chosen

    def _cut(self, first: int, last: int) -> Iterator[tuple[Records, Bytes]]:
        starts = (first + np.flatnonzero(self.shelf.entries["state"][first:last])[::PAGE_ENTRIES]).tolist()
        return map(self.shelf.copy, starts, [*starts[1:], last])

    def restore(self, parts: Mapping[str, list[bytes]], held: Ints, listed_to: int, fallen: Ints) -> None:
        """Below the number `listed_to`, only those in `held` were held. The `fallen` have left since."""
        pages = []
        for first in sorted(
            int(part[len(self._prefix) :]) for part in parts if part.startswith(self._prefix)
        ):
            entries, data = _page_of(read_part(chunks := parts[f"{self._prefix}{first}"]))
            chunks.clear()
            numbers, before = entries["number"], len(self.shelf)
            entries["state"][_among(numbers, fallen) | ((numbers < listed_to) & ~_among(numbers, held))] = (
                GONE
            )
            self.shelf.extend(entries, data)
            pages.append((first, len(entries), len(self.shelf) - before))
            self.next = int(numbers[-1]) + 1
            if len(self.shelf) // TRIM_ENTRIES > before // TRIM_ENTRIES:
                _trim_heap(0)
        self._pages, self.shelf.fallen = np.array(pages, np.int64).reshape(-1, 3), []


class Archive:
    """Knows what is stored of a room, and gives the parts that bring that up to date."""

    def __init__(self, room: WaitingRoom, parts: Mapping[str, list[bytes]]) -> None:
        """If there are parts, it fills the room from them, and uses up their pages."""
        self._room = room
        self._shelves = {name: _Pages(shelf, name) for name, shelf in room.shelves.items()}
        log = [read_part(parts[f"{_LOG}{at}"]) for at in range(sum(part.startswith(_LOG) for part in parts))]
        self._logged, self._cost = len(log), sum(_cost(entry["fallen"]) for entry in log[1:])
        self._fields: State = read_part(parts[_FIELDS]) if log else {}
        self._arrivals = -1
        if log:
            for name, pages in self._shelves.items():
                held, listed_to = log[0]["held"][name]
                fallen = [_numbers(entry["fallen"].get(name, b"")) for entry in log]
                pages.restore(parts, _numbers(held), listed_to, np.sort(np.concatenate(fallen)))
            room.parcels, room.usual = Parcels(self._fields["names"]), self._fields["usual"]
            room.restore(log[-1]["room"])
            self._arrivals = room.arrivals

    def changes(self) -> Parts:
        room = self._room
        if room.arrivals == self._arrivals:
            return
        self._arrivals = room.arrivals
        fallen = {name: _packed(gone) for name, pages in self._shelves.items() if len(gone := pages.fallen())}
        for pages in self._shelves.values():
            yield from pages.changes()
        entry: State = {"room": room.state(), "fallen": fallen}
        self._cost += _cost(fallen)
        if not self._logged or self._cost > FREE_LOG + sum(map(len, room.shelves.values())) / 2:
            yield from ((f"{_LOG}{at}", None) for at in range(1, self._logged))
            self._logged = self._cost = 0
            entry["fallen"] = {}
            entry["held"] = {
                name: (_packed(pages.shelf.entries["number"][pages.shelf.held()]), pages.next)
                for name, pages in self._shelves.items()
            }
        yield f"{_LOG}{self._logged}", entry
        self._logged += 1
        if (fields := {"names": room.parcels.names[:], "usual": room.usual}) != self._fields:
            self._fields = fields
            yield _FIELDS, fields


def whole_room(room: WaitingRoom) -> Parts:
    """All of it as parts, and without a trace for the archive that saves it bit by bit."""
    notes = [(shelf, shelf.fallen, int(shelf.marks["amended"])) for shelf in room.shelves.values()]
    try:
        yield from Archive(room, {}).changes()
    finally:
        for shelf, fallen, amended in notes:
            shelf.fallen, shelf.marks["amended"] = fallen, amended


def _cost(fallen: Mapping[str, bytes]) -> int:
    return LOG_ENTRY_COST + sum(map(len, fallen.values())) // 8


def _packed(numbers: Ints) -> bytes:
    return np.diff(numbers, prepend=0).astype("<i8").tobytes()


def _numbers(packed: bytes) -> Ints:
    return np.frombuffer(packed, "<i8").cumsum()


def _among(numbers: Ints, ordered: Ints) -> np.ndarray:
    return ordered.searchsorted(numbers, "right") > ordered.searchsorted(numbers)


def _page_state(entries: Records, data: Bytes) -> State:
    columns = {name: entries[name] for name in ENTRY.names or () if entries[name].any()}
    packed = {name: _packed(own) if name in _RISING else own.tobytes() for name, own in columns.items()}
    return packed | {"data": data.tobytes()}


def _page_of(state: State) -> tuple[Records, Bytes]:
    entries = np.zeros(len(state["state"]), ENTRY)
    for name in state.keys() & set(ENTRY.names or ()):
        entries[name] = _numbers(state[name]) if name in _RISING else np.frombuffer(state[name], ENTRY[name])
    return entries, np.frombuffer(bytearray(state["data"]), np.uint8)
