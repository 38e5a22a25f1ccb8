"""Tells a change that makes the past useless from one more swing of a stream that never rests."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.window.factors import Factor
from stream_lr.learning.window.solution import Solution

STANDS_OUT = 20.0  # Times the squared distance that the fit moves within a stretch. A steady creep gives 9.
OUTDOES = 4.0  # Times the largest earlier swing.
CHANCE = 3.0  # Standard errors.
STREAKY = 0.3  # The correlation of an error with the next.


def staleness(earlier: Samples, later: Samples, long_fit: Floats) -> tuple[float, float]:
    """The squared error that the long fit adds now, and how far fits move on either side of the change."""
    x, y, weight = (array[~later.outlier] for array in later[:3])
    if not len(y):
        return 0.0, 0.0
    missed = np.average((y - long_fit[0] - x @ long_fit[1:]) ** 2, weights=weight)
    excess = missed - Solution(Factor.of(x, y, weight), 0).noise ** 2
    return float(excess), max(_restlessness(earlier), _restlessness(later))


def _restlessness(rows: Samples) -> float:
    """The mean squared distance between the fits of two halves, beyond what chance gives, by Chow's test."""
    x, y, weight = (array[~rows.outlier] for array in rows[:3])
    if len(y) < 4:
        return 0.0
    parts = (slice(None), slice(len(y) // 2), slice(len(y) // 2, None))
    whole, *halves = (Solution(Factor.of(x[part], y[part], weight[part]), 0) for part in parts)
    left, freedom = sum(half.residual**2 * half.rows for half in halves), sum(half.freedom for half in halves)
    added = whole.freedom - freedom
    errors = y - whole.intercept - x @ whole.coefficients
    # Errors that run in streaks show a stream that moves, so there the doubt is in favour of the past.
    doubt = -CHANCE if errors[1:] @ errors[:-1] > STREAKY * (errors @ errors) else CHANCE
    chance = (added + doubt * math.sqrt(2 * max(added, 0))) * left / max(freedom, 1)
    return max(0.0, 4 * (whole.residual**2 * whole.rows - left - chance) / len(y))
