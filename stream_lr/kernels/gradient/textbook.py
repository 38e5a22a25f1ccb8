"""Gradient fits at a fixed rate: w ← w − η (1/m) Xᵀ(Xw − y), on terms scaled by the running statistics.

`weights` has a row for the intercept and one for each term, and three columns for each fit.
"""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import NONE, Memory, Record, Records
from stream_lr.kernels.scaler import is_missing, precision

CURRENT, GATHERED, SAVED = 0, 2, 4  # Add the fit's number for its column.
COLUMNS = 6
DIVERGED = 100.0  # An error this many times the largest target.
RATE_CUT = 4.0
SAVE_EVERY = 16


@kernel(inline=True)
def centre(column: Record, scaling: float) -> float:
    return 0.0 if column.binary or scaling == NONE else float(column.mean)


@kernel(inline=True)
def scale_row(columns: Records, row: Floats, scaling: float, scaled: Floats) -> None:
    for j in range(row.size):
        column = columns[j]
        centred = 0.0 if is_missing(column, row) else row[j] - centre(column, scaling)
        scaled[j] = centred * math.sqrt(precision(column, scaling))


@kernel(inline=True)
def predict(weights: Floats, fit: int, scaled: Floats) -> float:
    total = weights[0, CURRENT + fit]
    for j in range(scaled.size):
        total += weights[j + 1, CURRENT + fit] * scaled[j]
    return float(total)


@kernel(inline=True)
def learn(memory: Memory, fit: int, row: Floats, y: float, weight: float, full_batch: float) -> None:
    """Add a row's gradient to the fit's batch, and step if that completes it with `full_batch` rows."""
    rules, weights, scaled = memory.rules[0], memory.weights, memory.scratch[0]
    scale_row(memory.columns[1:], row, rules.scaling, scaled)
    error = predict(weights, fit, scaled) - y
    if int(memory.progress[0].accepted) % SAVE_EVERY == 0 and error * error <= memory.columns[0].variance:
        _copy(weights, CURRENT + fit, SAVED + fit)
    weights[0, GATHERED + fit] += weight * error
    for j in range(1, len(weights)):
        column = memory.columns[j]
        penalty = rules.l2 * column.variance * precision(column, rules.scaling) * weights[j, CURRENT + fit]
        weights[j, GATHERED + fit] += weight * (error * scaled[j - 1] + penalty)
    if full_batch:
        _step(memory, fit, full_batch, y)


@kernel(inline=True)
def _step(memory: Memory, fit: int, rows: float, y: float) -> None:
    """If the step overshoots wildly, go back to the saved weights and cut the rate."""
    weights, record, target = memory.weights, memory.fits[fit], memory.columns[0]
    for j in range(len(weights)):
        weights[j, CURRENT + fit] -= record.rate * weights[j, GATHERED + fit] / rows
        weights[j, GATHERED + fit] = 0.0
    error = abs(predict(weights, fit, memory.scratch[0]) - y)
    if not error <= DIVERGED * max(abs(target.low), abs(target.high)):
        record.rate /= RATE_CUT
        record.rollbacks += 1
        _copy(weights, SAVED + fit, CURRENT + fit)


@kernel(inline=True)
def _copy(weights: Floats, source: int, destination: int) -> None:
    for j in range(len(weights)):
        weights[j, destination] = weights[j, source]
