"""How far a trend is followed beyond the times that it was learned from."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Flags, Floats
from stream_lr.features.encoder import Encoder
from stream_lr.kernels.serving.trend import REACH
from stream_lr.learning.regression import Regression
from stream_lr.scoring.terms import Field

WILD = 3.0  # Spans.


def learned_times(regression: Regression, column: int) -> Floats:
    """The first and the last in the long memory, and those that wait for it. Outliers are in neither."""
    ends = regression.long.memories.ranges[:, column]
    is_known, taken = bool(np.isfinite(ends).all()), int(regression.long.status["taken"][0])
    rows = regression.window.recent(regression.samples - taken * is_known)
    return np.append(ends if is_known else [], rows.x[~rows.outlier, column])


def wild_times(days: Floats) -> Flags:
    """For a fit that has no guard: the times that lie far beyond nearly all the others."""
    if len(days) < 20:
        return np.zeros(len(days), np.bool_)
    spare = 1 + len(days) // 50
    first, last = np.partition(days, [spare, -1 - spare])[[spare, -1 - spare]]
    far = max(WILD * (last - first), 366.0)
    return np.asarray((days < first - far) | (days > last + far))


def reach(encoder: Encoder, times_in: Callable[[int], Floats]) -> tuple[float, float] | None:
    """In days since 1970, if there is a trend. The function gives the learned values of a column."""
    if not (trend := encoder.trend):
        return None
    times = times_in(trend.column)
    first, last = (float(times.min()), float(times.max())) if len(times) else (trend.origin, trend.origin)
    return first - REACH * (last - first), last + REACH * (last - first)


def with_reach(encoder: Encoder, times_in: Callable[[int], Floats]) -> list[Field]:
    if not (encoder.trend and (ends := reach(encoder, times_in))):
        return encoder.fields
    low, high = (end - encoder.trend.origin for end in ends)
    return [replace(it, low=low, high=high) if it.function == "trend" else it for it in encoder.fields]
