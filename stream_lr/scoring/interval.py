"""A prediction interval, as a message gives it."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

Line = tuple[float, float]


class Interval(Struct, omit_defaults=True):
    """Each bound is a + b × prediction, and never crosses the prediction."""

    level: float
    low: Line
    high: Line
    coverage: float | None = None  # The share of recent rows that fell inside the interval that readers had.

    def bounds(self, predictions: Any) -> tuple[Any, Any]:
        """Of a prediction, or of an array of them."""
        low, high = (a + b * predictions for a, b in (self.low, self.high))
        return np.minimum(low, predictions), np.maximum(high, predictions)


def bound_line(distance: float, slope: float, centre: float, spread: float, scale: float) -> Line:
    """The bound at prediction + distance + slope × prediction, in few digits.

    Within some `spread`s of the `centre`, rounding moves it by about a thousandth of `scale`.
    """
    if not (scale > 0 and spread > 0):
        return distance, 1 + slope
    places = 3 - math.floor(math.log10(scale))
    b = round(1 + slope, max(2, places + math.ceil(math.log10(spread))))
    return round(distance + (slope - (b - 1)) * centre, places) + 0.0, b
