"""Finds the records in Kafka's record batches."""

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.wire.words import copy_bytes


@kernel(inline=True)
def varint(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the position after it, which is past `end` if it is cut short."""
    bits = np.uint64(0)
    for shift in range(0, 70, 7):
        if at >= end:
            break
        byte = data[at]
        at += 1
        bits |= np.uint64(byte & 0x7F) << np.uint64(shift)
        if byte < 0x80:
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at  # type: ignore[return-value]
    return 0, end + 1


@kernel()
def scan_records(data: NDArray[np.uint8], batches: Ints, found: Ints) -> bool:
    """Fill in each record's offset and timestamp, and the start and size of its key and of its value."""
    at = row = 0
    for batch in range(len(batches)):
        end, count, base, time, own_times = batches[batch]
        for _ in range(count):
            length, at = varint(data, at, end)
            if not 0 <= length <= end - at:
                return False
            record_end = at + length
            delay, at = varint(data, at + 1, record_end)  # After a byte of attributes.
            step, at = varint(data, at, record_end)
            found[0, row], found[1, row] = base + step, time + delay * own_times
            for column in (2, 4):
                size, at = varint(data, at, record_end)
                if max(size, 0) > record_end - at:
                    return False
                found[column, row], found[column + 1, row] = at, size
                at += max(size, 0)
            at, row = record_end, row + 1
        at = end
    return True


@kernel()
def copy_slices(
    data: NDArray[np.uint8], spans: Ints, which: Ints, out: NDArray[np.uint8], places: Ints
) -> None:
    """`spans` has a row of starts and one of sizes. Each copy ends in a zero byte."""
    for row in which:
        size = max(spans[1, row], 0)
        copy_bytes(out, places[row], data, spans[0, row], size)
        out[places[row] + size] = 0


@kernel()
def find_headers(data: NDArray[np.uint8], starts: Ints, name: NDArray[np.uint8], found: Ints) -> None:
    """From where each record's headers start, the start and size of its last one with this name."""
    end = len(data)
    for row in range(len(starts)):
        count, at = varint(data, starts[row], end)
        for _ in range(count):
            length, key = varint(data, at, end)
            if not 0 <= length <= end - key:
                break
            size, at = varint(data, key + length, end)
            if max(size, 0) > end - at:
                break
            same = 0
            while length == len(name) and same < length and data[key + same] == name[same]:
                same += 1
            if same == len(name):
                found[0, row], found[1, row] = at, size
            at += max(size, 0)
