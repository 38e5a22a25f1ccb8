"""Tells a change that makes the past useless from one more swing of a stream that never rests."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.window.solution import QuickSolution

STANDS_OUT = 16.0  # Times the squared distance that a fit moves within a stretch. A steady creep gives 9.
OUTDOES = 4.0  # Times the largest earlier swing.
CHANCE, STREAKY_CHANCE = 3.0, 1.0  # Standard errors. Streaks show a stream that moves: it gets less benefit.
STREAKY = 0.3  # The correlation of an error with the next.


def staleness(earlier: Samples, later: Samples, long_fit: Floats) -> tuple[float, bool]:
    """The squared error that the long fit adds now; and whether its slopes or its level stand out in that."""
    x, y, weight = _accepted(later)
    if not len(y):
        return 0.0, False
    errors = y - long_fit[0] - x @ long_fit[1:]
    level = np.average(errors, weights=weight)
    slopes = np.average((errors - level) ** 2, weights=weight) - QuickSolution(x, y, weight).noise ** 2
    usual = (_restlessness(earlier) + _restlessness(later)) / 2
    return float(slopes + level**2), bool(np.any([slopes, level**2] > STANDS_OUT * usual.clip(0)))


def _accepted(rows: Samples) -> tuple[Floats, Floats, Floats]:
    return rows.x[~rows.outlier], rows.y[~rows.outlier], rows.weight[~rows.outlier]


def _restlessness(rows: Samples) -> Floats:
    """How far the slopes and the level move from one half to the other, as mean squares beyond chance."""
    x, y, weight = _accepted(rows)
    if len(y) < 4:
        return np.zeros(2)
    half = len(y) // 2
    whole = QuickSolution(np.column_stack([x, np.arange(len(y)) >= half]), y, weight)
    halves = [QuickSolution(x[part], y[part], weight[part]) for part in (slice(half), slice(half, None))]
    left, freedom = sum(fit.residual**2 * fit.rows for fit in halves), sum(fit.freedom for fit in halves)
    gained = np.array([whole.residual**2 * whole.rows - left, whole.coefficients[-1] ** 2 * len(y) / 4])
    chance = np.array([max(whole.freedom - freedom, 0), 1])
    errors = (
        y
        - x @ whole.coefficients[:-1]
        - whole.coefficients[-1] * (np.arange(len(y)) >= half)
        - whole.intercept
    )
    is_streaky = errors[1:] @ errors[:-1] > STREAKY * (errors @ errors)
    chance = chance + (STREAKY_CHANCE if is_streaky else CHANCE) * np.sqrt(2 * chance)
    return np.asarray(4 * (gained - chance * left / max(freedom, 1)) / len(y))
