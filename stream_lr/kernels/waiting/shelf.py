"""A queue of entries, oldest first, that can also be found by their ids' digests.

An entry that leaves stays in place, marked GONE, until `compact` moves the others up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records

Bytes = NDArray[np.uint8]

ENTRY = np.dtype(
    [
        ("number", np.int64),  # Rises from each entry to the next, and names it in the saved state.
        ("digest", np.int64),
        ("time", np.float64),  # Milliseconds, or NaN.
        ("offset", np.int64),  # Where it came from, with `source`.
        ("end", np.int64),  # Of its parcel in `data`, which starts at the end of the one before.
        ("prediction", np.float64),  # Like the next two, before any link or bound; NaN for null.
        ("low", np.float64),
        ("high", np.float64),
        ("correction", np.float32),  # Of the link, when it was predicted.
        ("samples", np.uint32),  # Its model's then. Only differences count, so it may wrap.
        ("source", np.int32),
        ("state", np.uint8),
    ]
)
GONE, HELD = 0, 1  # Any state but GONE is held.

# The places of the oldest entry that may be held, the first whose time is unchecked, and the next new one.
# FALLEN counts the numbers in `fallen`; AMENDED is the least number whose time has been corrected.
MARKS = np.dtype([(name, np.int64) for name in ("head", "unchecked", "end", "held", "fallen", "amended")])
UNAMENDED = 1 << 62


class Shelf(NamedTuple):
    entries: Records
    data: Bytes
    table: NDArray[np.int32]  # Open addressing, at most half full: 0, or an entry's place plus 1.
    marks: Records
    fallen: Ints  # The numbers of the entries that have left, for whoever saves them.


@kernel(inline=True)
def _slot(shelf: Shelf, digest: int) -> int:
    table, mask = shelf.table, len(shelf.table) - 1
    slot = digest & mask
    while table[slot] and shelf.entries[table[slot] - 1].digest != digest:
        slot = (slot + 1) & mask
    return slot


@kernel(inline=True)
def find(shelf: Shelf, digest: int) -> int:
    """The place of the entry that is held under a digest, or -1."""
    if not shelf.marks[0].held:
        return -1
    place = int(shelf.table[_slot(shelf, digest)]) - 1
    return place if place >= 0 and shelf.entries[place].state != GONE else -1


@kernel(inline=True)
def hold(shelf: Shelf, place: int, state: int) -> None:
    """The entry must lie after all that are held, and none of those may have its digest."""
    marks = shelf.marks[0]
    shelf.table[_slot(shelf, shelf.entries[place].digest)] = place + 1
    shelf.entries[place].state = state
    marks.head = marks.head if marks.held else place
    marks.held += 1


@kernel(inline=True)
def release(shelf: Shelf, place: int) -> None:
    marks = shelf.marks[0]
    shelf.entries[place].state, shelf.fallen[marks.fallen] = GONE, shelf.entries[place].number
    marks.held, marks.fallen = marks.held - 1, marks.fallen + 1
    while marks.held and shelf.entries[marks.head].state == GONE:
        marks.head += 1


@kernel(inline=True)
def start_of(entries: Records, place: int) -> int:
    return int(entries[place - 1].end) if place else 0


@kernel()
def compact(entries: Records, data: Bytes, into: Records, room: Bytes, first: int, last: int) -> int:
    """Copy the held ones of `entries[first:last]` to the start of `into`, which may be the same array."""
    count, filled, start = 0, 0, start_of(entries, first)
    for place in range(first, last):
        end = entries[place].end
        if entries[place].state != GONE:
            for at in range(end - start):  # Unsigned, which spares a test for each byte.
                room[np.uint64(filled + at)] = data[np.uint64(start + at)]
            filled += end - start
            into[count] = entries[place]
            into[count].end = filled
            count += 1
        start = end
    return count


@kernel()
def fill_table(shelf: Shelf) -> None:
    for place in range(shelf.marks[0].end):
        if shelf.entries[place].state != GONE:
            shelf.table[_slot(shelf, shelf.entries[place].digest)] = place + 1
