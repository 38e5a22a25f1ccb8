"""Reads Avro records whose fields have fixed places."""

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.record_scan import varint
from stream_lr.kernels.words import word_at

# How a value is written. The fields of a RECORD are the steps that follow it; OTHER is not read here.
NULL, BOOLEAN, LONG, FLOAT, DOUBLE, BYTES, FIXED, RECORD, OTHER = range(9)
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
    `chosen` gets each cell's leaf, and `raws` its integer, or where its bytes are and how many.
    """
    row = 0
    for record in range(spans.shape[1]):
        at, end = spans[0, record], spans[1, record]
        for step in range(len(steps)):
            column, leaf, branches = steps[step, 0], steps[step, 1], steps[step, 2]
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
            elif kind == OTHER:
                at = end + 1
            if at > end:
                break
            if column >= 0:
                numbers[row, column] = number if number - number == 0 else np.nan
                raws[row, column], chosen[row, column] = raw, leaf
        if at == end:
            origins[row] = record
            row += 1
    return row
