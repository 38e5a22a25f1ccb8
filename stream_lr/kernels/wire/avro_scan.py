"""Reads Avro records whose fields have fixed places."""

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.wire.record_scan import varint
from stream_lr.kernels.wire.words import word_at
from stream_lr.rows.columns import ABSENT

# How a value is written. What is NESTED is read by the steps that follow, and an ITEM precedes each of a
# list's places. OTHER is not read here.
NULL, BOOLEAN, LONG, FLOAT, DOUBLE, BYTES, FIXED, NESTED, ITEM, OTHER = range(10)
SIZE_BITS = 24


@kernel()
def scan_avro(
    data: NDArray[np.uint8],
    spans: Ints,
    steps: Ints,
    leaves: Ints,
    numbers: Floats,
    raws: Ints,
    chosen: NDArray[np.int32],
    origins: Ints,
) -> int:
    """Fill a row for each record that fits, and return their count. A word of padding follows the data.

    A step has its column, its first leaf, and a union's count of leaves; a leaf, its kind and a FIXED's size.
    The step's last number is where to go on if nothing is nested, or if the list has ended.
    `chosen` gets each cell's leaf or -1, and `raws` its integer, or where its bytes are and how many.
    """
    row = 0
    for record in range(spans.shape[1]):
        at, end = spans[0, record], spans[1, record]
        step = items = 0
        for column in range(numbers.shape[1]):
            numbers[row, column], chosen[row, column] = ABSENT, -1
        while step < len(steps):
            column, leaf, branches, after = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
            if branches:
                branch, at = varint(data, at, end)
                if not 0 <= branch < branches or at > end:
                    at = end + 1
                    break
                leaf += branch
            kind, raw, number = leaves[leaf, 0], 0, np.nan
            if kind == DOUBLE:
                number, at = np.uint64(word_at(data, at)).view(np.float64), at + 8
            elif kind == LONG:
                raw, at = varint(data, at, end)
                number = float(raw)
            elif kind == FLOAT:
                number, at = np.uint32(word_at(data, at)).view(np.float32), at + 4  # type: ignore[assignment]
            elif kind == BOOLEAN:
                raw = int(data[at])
                number, at = float(raw), at + 1 if raw < 2 else end + 1
            elif kind in (BYTES, FIXED):
                size = leaves[leaf, 1]
                if kind == BYTES:
                    size, at = varint(data, at, end)
                raw, at = at << SIZE_BITS | size, at + size if 0 <= size <= end - at else end + 1
            elif kind == ITEM:
                if not items:
                    items, at = varint(data, at, end)
                    if items < 0:  # The block's size follows.
                        items, at = -items, varint(data, at, end)[1]
                if items:
                    items, after = items - 1, step + 1
            elif kind == NESTED:
                column, after = -1, step + 1
            elif kind == OTHER:
                at = end + 1
            if at > end:
                break
            if column >= 0:
                numbers[row, column] = number if number - number == 0 else np.nan
                raws[row, column], chosen[row, column] = raw, leaf
            step = after
        if at == end:
            origins[row] = record
            row += 1
    return row
