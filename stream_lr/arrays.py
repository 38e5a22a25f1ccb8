"""The array types that cross package borders."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_LINE = 64  # Bytes of a cache line, and of a kernel's vector.


def aligned(array: Floats) -> Floats:
    """A copy that starts on a cache line. A vector that lies across two is slow to store and load again."""
    room = np.empty(array.size + _LINE // 8 - 1)
    copy = np.ndarray(array.shape, np.float64, room, -room.ctypes.data % _LINE)
    copy[...] = array
    return copy
