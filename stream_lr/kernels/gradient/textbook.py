"""Gradient fits at a fixed rate: w ← w − η (1/m) Xᵀ(Xw − y), on terms scaled by the running statistics.

`weights` has a row for the intercept and one for each term, and three columns for each fit.
"""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import NONE, Memory
from stream_lr.kernels.linear import copy_column
from stream_lr.kernels.scaler import precision

CURRENT, GATHERED, SAVED = 0, 2, 4  # Add the fit's number for its column.
COLUMNS = 6
DIVERGED = 100.0  # An error this many times the largest target.
RATE_CUT = 4.0
SAVE_EVERY = 16
SCALED = t.FIRST_SCRATCH


@kernel(inline=True)
def centre(terms: Floats, term: int, scaling: float) -> float:
    return 0.0 if terms[t.BINARY, term] or scaling == NONE else float(terms[t.MEAN, term])


@kernel(inline=True)
def scale_row(terms: Floats, row: Floats, scaling: float) -> None:
    for j in range(row.size):
        centred = 0.0 if terms[t.MISSING, j] else row[j] - centre(terms, j, scaling)
        terms[SCALED, j] = centred * math.sqrt(precision(terms, j, scaling))


@kernel(inline=True)
def predict(weights: Floats, fit: int, terms: Floats) -> float:
    """For the row that was last scaled."""
    total = weights[0, CURRENT + fit]
    for j in range(len(weights) - 1):
        total += weights[j + 1, CURRENT + fit] * terms[SCALED, j]
    return float(total)


@kernel(inline=True)
def learn(memory: Memory, fit: int, row: Floats, y: float, weight: float, full_batch: float) -> None:
    """Add a row's gradient to the fit's batch, and step if that completes it with `full_batch` rows."""
    rules, weights, terms = memory.rules[0], memory.weights, memory.terms
    scale_row(terms, row, rules.scaling)
    error = predict(weights, fit, terms) - y
    if int(memory.progress[0].accepted) % SAVE_EVERY == 0 and error * error <= memory.target[0].variance:
        copy_column(weights, CURRENT + fit, SAVED + fit)
    weights[0, GATHERED + fit] += weight * error
    for j in range(row.size):
        penalty = rules.l2 * terms[t.VARIANCE, j] * precision(terms, j, rules.scaling)
        weights[j + 1, GATHERED + fit] += weight * (
            error * terms[SCALED, j] + penalty * weights[j + 1, CURRENT + fit]
        )
    if full_batch:
        _step(memory, fit, full_batch, y)


@kernel(inline=True)
def _step(memory: Memory, fit: int, rows: float, y: float) -> None:
    """If the step overshoots wildly, go back to the saved weights and cut the rate."""
    weights, record, target = memory.weights, memory.fits[fit], memory.target[0]
    for j in range(len(weights)):
        weights[j, CURRENT + fit] -= record.rate * weights[j, GATHERED + fit] / rows
        weights[j, GATHERED + fit] = 0.0
    error = abs(predict(weights, fit, memory.terms) - y)
    if not error <= DIVERGED * max(abs(target.low), abs(target.high)):
        record.rate /= RATE_CUT
        record.rollbacks += 1
        copy_column(weights, SAVED + fit, CURRENT + fit)
