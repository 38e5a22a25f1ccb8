"""From a linear score to a prediction: a function of the target is undone, and the bounds are applied."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from stream_lr.rows.cells import LARGEST
from stream_lr.settings import derived

LARGEST_LOG = math.log(LARGEST)


class Link(Struct, frozen=True):
    """The coefficients are of this function of the target. Its inverse alone would fall short of the mean."""

    function: derived.Link
    correction: float

    def inverse(self, scores: Any, correction: Any = 0.0) -> Any:
        if self.function == "sqrt":
            return np.clip(scores, 0.0, LARGEST) ** 2 + correction
        return (np.exp if self.function == "log" else np.expm1)(np.minimum(scores + correction, LARGEST_LOG))


class Output(NamedTuple):
    """Its methods take numbers or arrays."""

    link: Link | None = None
    floor: float | None = None
    ceiling: float | None = None

    def prediction(self, scores: Any) -> Any:
        return self.bounded(self.link.inverse(scores, self.link.correction) if self.link else scores)

    def interval(self, lows: Any, highs: Any, predictions: Any) -> tuple[Any, Any]:
        """From the bounds of the scores. They are quantiles, and so need no correction."""
        lows, highs = (self.bounded(self.link.inverse(it) if self.link else it) for it in (lows, highs))
        return np.minimum(lows, predictions), np.maximum(highs, predictions)

    def bounded(self, values: Any) -> Any:
        if self.floor is not None:
            values = np.maximum(values, self.floor)
        return values if self.ceiling is None else np.minimum(values, self.ceiling)
