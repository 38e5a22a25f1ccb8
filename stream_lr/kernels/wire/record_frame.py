"""Lays out records for a Kafka record batch."""

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.wire.words import copy_bytes, put_varint

MOST_FRAMING_BYTES = 23  # Of one record, beside its key and value.


@kernel(inline=True)
def _width(number: int) -> int:
    """Of a zigzag number from -1 up."""
    return 1 + (number >= 1 << 6) + (number >= 1 << 13) + (number >= 1 << 20) + (number >= 1 << 27)


@kernel(inline=True)
def _put_zigzag(out: NDArray[np.uint8], at: int, number: int) -> int:
    return put_varint(out, at, (number << 1) ^ (number >> 63))


@kernel(inline=True)
def _put_bytes(out: NDArray[np.uint8], at: int, data: NDArray[np.uint8], start: int, size: int) -> int:
    at = _put_zigzag(out, at, size)
    copy_bytes(out, at, data, start, max(size, 0))
    return at + max(size, 0)


@kernel()
def frame_records(
    keys: NDArray[np.uint8], values: NDArray[np.uint8], spans: Ints, out: NDArray[np.uint8]
) -> int:
    """`spans` has each record's key's start and size, then its value's. Returns the bytes written."""
    at = 0
    for row in range(len(spans)):
        key_size, value_size = spans[row, 1], spans[row, 3]
        size = 3 + _width(row) + _width(key_size) + max(key_size, 0) + _width(value_size) + value_size
        at = _put_zigzag(out, at, size)
        out[at] = out[at + 1] = 0  # No attributes, and the batch's own time.
        at = _put_zigzag(out, at + 2, row)
        at = _put_bytes(out, at, keys, spans[row, 0], key_size)
        at = _put_bytes(out, at, values, spans[row, 2], value_size)
        out[at] = 0  # No headers.
        at += 1
    return at
