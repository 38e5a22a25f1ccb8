"""The prediction interval of a batch fit, whose rows have no order to judge it by."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.serving.intervals import FIRST_ROWS, ROUNDING
from stream_lr.learning.serving.intervals import first_guess
from stream_lr.scoring.interval import Interval, bound_line


def residual_interval(level: float, predictions: Floats, targets: Floats, rank: int) -> Interval | None:
    """Quantiles of the residuals, grown to what they would be if each row had been left out of the fit."""
    rows = len(targets)
    if rows - rank < FIRST_ROWS:
        return None
    errors = (targets - predictions) * (rows / (rows - rank))
    scale, tail = float(np.abs(errors).mean()), (1 - level) / 2
    if not math.isfinite(scale):
        return None
    # Weibull's positions are the shares of new rows that lie beyond each error.
    low, high = np.quantile(errors, [tail, 1 - tail], method="weibull").tolist()
    least = scale * first_guess(level) if tail * (rows + 1) < 1 else 0.0
    least += ROUNDING * float(np.abs(predictions).max())
    scale = max(scale, least)
    lines = [bound_line(distance, 0, 0, scale, scale) for distance in (min(low, -least), max(high, least))]
    return Interval(level, lines[0], lines[1])
