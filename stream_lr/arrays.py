"""The array types that cross package borders."""

import math
from ctypes import addressof, c_char

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_LINE = 64  # Bytes of a cache line, and of a kernel's vector.


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """They start on a cache line. A vector that lies across two is slow to store and load again."""
    room = np.zeros(math.prod(shape) + _LINE // 8 - 1)
    return np.ndarray(shape, np.float64, room, -addressof(c_char.from_buffer(room.data)) % _LINE)


def aligned(array: Floats) -> Floats:
    copy = aligned_zeros(array.shape)
    copy[...] = array
    return copy
