"""A parcel is one row's cells as bytes, so that a waiting row costs no Python object and no absent cell.

Each cell is a varint of its field's number and two flags; then, as flagged, the eight bytes of its number,
which is otherwise TEXT; then, as flagged, the varint length and the UTF-8 of its label.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from stream_lr.arrays import Flags, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.shelf import Bytes, start_of
from stream_lr.kernels.wire.words import copy_bytes, put_varint, word_at
from stream_lr.rows.cells import TEXT
from stream_lr.rows.columns import ABSENT

HAS_NUMBER, HAS_LABEL, FLAG_BITS = 1, 2, 2
MOST_CELL_BYTES = 16  # Without the label's own.
EXACT = 2.0**53  # Whole numbers below it have their labels in their floats.
ABSENT_BITS, TEXT_BITS, EXACT_BITS = np.array([ABSENT, TEXT, EXACT]).view(np.int64).tolist()
MAGNITUDE = (1 << 63) - 1
DIGITS, ZERO, MINUS = 17, ord("0"), ord("-")
LENGTH_BITS = 16  # A span is a label's start in the data, shifted by these, plus its length plus 1.


@kernel(inline=True)
def _get(data: Bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 127:
        value, shift, at = value | (np.int64(data[at]) & 127) << shift, shift + 7, at + 1  # type: ignore[assignment]
    return value | np.int64(data[at]) << shift, at + 1  # type: ignore[return-value]


@kernel(inline=True)
def _word(data: Bytes, start: int, end: int) -> int:
    word = 0
    for at in range(end - start):
        word |= np.int64(data[start + at]) << 8 * at  # type: ignore[assignment]
    return word


class Cells(NamedTuple):
    """Rows to pack: those at `rows` in `bits`, with a column for each row of `more` after `columns`."""

    bits: Ints  # Of the numbers, like the last.
    rows: Ints
    columns: Ints
    more: Ints


class Texts(NamedTuple):
    """A cell has a label if its column has a plane of `codes`, and its code there is not -1."""

    planes: Ints
    codes: Ints
    text: Bytes
    bounds: Ints  # Of each code's label.


@kernel()
def survey(cells: Cells, inexact: Flags) -> int:
    """Mark the columns with a number that may not tell its label, and count the cells that are there."""
    count = 0
    for row in cells.rows:
        for at in range(len(cells.columns)):
            value = cells.bits[row, cells.columns[at]]
            inexact[at] |= EXACT_BITS <= value & MAGNITUDE <= TEXT_BITS & MAGNITUDE
            count += value != ABSENT_BITS
    return count


@kernel()
def pack(cells: Cells, texts: Texts, fields: Ints, data: Bytes, ends: Ints) -> None:
    """Write from `data[ends[0]]` on, and fill the rest of `ends`."""
    (bits, rows, columns, more), (planes, codes, text, bounds), at = cells, texts, ends[0]
    for row in range(len(rows)):
        for column in range(len(fields)):
            value = (
                bits[rows[row], columns[column]]
                if column < len(columns)
                else more[column - len(columns), row]
            )
            if value == ABSENT_BITS:
                continue
            code = codes[planes[column], row] if planes[column] >= 0 else -1
            flags = HAS_NUMBER * (value != TEXT_BITS) + HAS_LABEL * (code >= 0)
            at = put_varint(data, at, fields[column] << FLAG_BITS | flags)
            if flags & HAS_NUMBER:
                for byte in range(8):
                    data[at + byte] = value >> 8 * byte & 255
                at += 8
            if flags & HAS_LABEL:
                at = put_varint(data, at, bounds[code + 1] - bounds[code])
                copy_bytes(data, at, text, bounds[code], bounds[code + 1] - bounds[code])
                at += bounds[code + 1] - bounds[code]
        ends[row + 1] = at


@kernel(inline=True)
def _cell(data: Bytes, at: int) -> tuple[int, int, int, int]:
    """Its field, its number's bits, its label's span or 0, and where the next cell starts."""
    (tag, at), value, span = _get(data, at), TEXT_BITS, 0
    if tag & HAS_NUMBER:
        value, at = np.int64(word_at(data, at)), at + 8
    if tag & HAS_LABEL:
        length, at = _get(data, at)
        span, at = (at << LENGTH_BITS) + length + 1, at + length
    return tag >> FLAG_BITS, value, span, at


@kernel()
def mark_fields(entries: Records, data: Bytes, places: Ints, used: Flags) -> None:
    for place in places:
        at = start_of(entries, place)
        while at < entries[place].end:
            field, _, _, at = _cell(data, at)
            used[field] = True


@kernel()
def unpack(entries: Records, data: Bytes, places: Ints, columns: Ints, bits: Ints, spans: Ints) -> None:
    """Fill a row of `bits` and of `spans` for each place. `columns` has each field's column, or -1."""
    for row in range(len(places)):
        at = start_of(entries, places[row])
        while at < entries[places[row]].end:
            field, value, span, at = _cell(data, at)
            if columns[field] >= 0:
                bits[row, columns[field]] = value
                if span:  # Zeros that are never written take no memory.
                    spans[row, columns[field]] = span


@kernel()
def digest(text: Bytes, starts: Ints, ends: Ints, digests: Ints) -> None:
    """64 bits for each text, the same in every process. Each word is mixed in by SplitMix64's finalizer."""
    for number in range(len(starts)):
        mixed = uint64(ends[number] - starts[number]) * uint64(0x9E3779B97F4A7C15)
        for at in range(starts[number], ends[number], 8):
            mixed ^= uint64(_word(text, at, min(at + 8, ends[number])))
            mixed = (mixed ^ mixed >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ mixed >> uint64(27)) * uint64(0x94D049BB133111EB)
            mixed ^= mixed >> uint64(31)
        digests[number] = mixed


@kernel()
def spell(wholes: Ints, text: Bytes, starts: Ints) -> None:
    """Write each number in decimal, up to the end of its own DIGITS bytes."""
    for number in range(len(wholes)):
        at, rest = DIGITS * (number + 1), abs(wholes[number])
        while rest or at == DIGITS * (number + 1):
            text[at - 1], at, rest = ZERO + rest % 10, at - 1, rest // 10
        text[at - 1], starts[number] = MINUS, at - (wholes[number] < 0)
