"""The time, for the metric of solves. Nothing that is learned depends on it."""

import numpy as np
from numba import types

from stream_lr.kernels.declare import kernel

_timespec_get = types.ExternalFunction("timespec_get", types.intc(types.voidptr, types.intc))
_TIME_UTC = 1


@kernel(inline=True, allocates=True)
def nanoseconds() -> int:
    """The time of day, by the one clock that standard C has."""
    time = np.zeros(2, np.int64)
    _timespec_get(time.ctypes, _TIME_UTC)
    return int(time[0] * 1_000_000_000 + time[1])
