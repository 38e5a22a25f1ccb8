"""A prediction interval, as a message gives it."""

import math

import numpy as np
from msgspec import Struct

from stream_lr.arrays import Floats
from stream_lr.scoring.output import Output

Line = tuple[float, float]


class Interval(Struct, omit_defaults=True):
    """Each bound is a + b × prediction, and never crosses the prediction."""

    level: float
    low: Line
    high: Line
    coverage: float | None = None  # The share of recent rows that fell inside the interval that readers had.


def bounds(interval: Interval | None, scores: Floats | float, output: Output) -> Floats:
    """The low and the high for a linear score, or a row of each. With no interval, nothing is ruled out."""
    if not interval:
        return np.array([np.full_like(scores, output.bounded(end)) for end in (-math.inf, math.inf)])
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (a + b * scores for a, b in (interval.low, interval.high))
    return np.array(output.interval(low, high, output.prediction(scores)))


def bound_line(distance: float, slope: float, centre: float, spread: float, scale: float) -> Line:
    """The bound at prediction + distance + slope × prediction, in few digits.

    Within some `spread`s of the `centre`, rounding moves it by about a thousandth of `scale`.
    """
    if not (scale > 0 and spread > 0):
        return distance + 0.0, 1 + slope
    places = 3 - math.floor(math.log10(scale))
    b = round(1 + slope, max(2, places + math.ceil(math.log10(spread))))
    return round(distance + (slope - (b - 1)) * centre, places) + 0.0, b
