"""Gradient fits that need no rate: each has eight lanes, which take the same step at different rates.

`weights` has a row for the intercept and one for each term. Its columns are the SGD lanes, the mini-batch
lanes, and the steps that those have gathered.
"""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import MINIBATCH, SGD, Memory, Record, Records
from stream_lr.kernels.scaler import is_missing, precision
from stream_lr.kernels.vectors import WIDTH, Vector, at_least, at_most, load, store, total

# A lane's rate for a term is annealing / (its sum of squares) + steady / (its variance), and for the
# intercept, annealing / rows + tracking. The first lane is the running mean. The last two follow a
# wandering level, and keep their slopes calm.
ANNEALING, STEADY, TRACKING, SHRINKS, HELPED = range(5)
RATES = np.array(
    [
        [0.0, 1.0, 4.0, 16.0, 1.0, 1.0, 4.0, 4.0],
        [0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e-3, 1e-2],
        [0.0, 1e-4, 1e-3, 1e-3, 1e-2, 1e-1, 1e-1, 10.0],
        [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0],
        [0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    ]
)
GATHERED, COLUMNS = 2 * WIDTH, 3 * WIDTH

# The rows of `memory.lanes`, which has a column for each lane of each fit.
LOSS, SHARE, CREDIT, SQUARES, PREDICTION = range(5)
LANES_SHAPE = (5, 2 * WIDTH)

# Imagined earlier rows, which temper a term's first annealed steps.
NUMBER_PRIOR, LEVEL_PRIOR = 8.0, 0.25
SPREAD_GROWTH = 1.2

ANNEALED, SCALED = range(2)  # The rows of `memory.scratch`.


@kernel(inline=True)
def predict(weights: Floats, columns: Records, row: Floats, lanes: Floats) -> None:
    by_sgd, by_batch = load(weights, 0, 0), load(weights, 0, WIDTH)
    for j in range(row.size):
        column = columns[j]
        offset = (column.mean if is_missing(column, row) else row[j]) - column.origin
        by_sgd = by_sgd + load(weights, j + 1, 0) * offset
        by_batch = by_batch + load(weights, j + 1, WIDTH) * offset
    store(lanes, PREDICTION, 0, by_sgd)
    store(lanes, PREDICTION, WIDTH, by_batch)


@kernel(inline=True)
def step(memory: Memory, row: Floats, y: float, weight: float) -> None:
    """Take the implicit step η·e / (1 + η‖z‖²), which cannot overshoot, in every lane."""
    rules, weights, scratch = memory.rules[0], memory.weights, memory.scratch
    part = weight / memory.columns[0].weight
    relative_weight = part * memory.progress[0].accepted
    usual_weight = weight / relative_weight
    annealed_norm, scaled_norm, annealed_shift, scaled_shift = _aim(
        memory, row, relative_weight, usual_weight
    )
    annealing, steady = load(RATES, ANNEALING, 0), load(RATES, STEADY, 0)
    tracking = at_least(annealing, 1.0) * part + load(RATES, TRACKING, 0) * relative_weight
    reach = tracking + annealing * annealed_norm + steady * scaled_norm
    # The step is on centred terms, so the intercept at the origins makes up the difference.
    intercept_rate = tracking - annealing * annealed_shift - steady * scaled_shift
    for fit in range(2):
        # A batch's step is the mean of its rows' steps, so their rates are that much larger.
        size, into = (1.0, 0) if fit == SGD else (rules.batch_size, GATHERED)
        damping = size / (1.0 + size * reach)
        gain = damping * (y - load(memory.lanes, PREDICTION, fit * WIDTH))
        store(weights, 0, into, load(weights, 0, into) + gain * intercept_rate)
        annealed_gain, scaled_gain = gain * annealing, gain * steady
        for j in range(row.size):
            change = annealed_gain * scratch[ANNEALED, j] + scaled_gain * scratch[SCALED, j]
            store(weights, j + 1, into, load(weights, j + 1, into) + change)
        if rules.l2:
            _penalize(memory, fit, into, damping, relative_weight, usual_weight)


@kernel(inline=True)
def _term_rates(
    column: Record, scaling: float, relative_weight: float, usual_weight: float
) -> tuple[float, float]:
    prior = usual_weight * (LEVEL_PRIOR if column.binary > 0 else NUMBER_PRIOR * column.variance)
    annealed = relative_weight * usual_weight / (column.weight * column.variance + prior)
    return annealed, relative_weight * precision(column, scaling)


@kernel(inline=True)
def _aim(
    memory: Memory, row: Floats, relative_weight: float, usual_weight: float
) -> tuple[float, float, float, float]:
    """Store the two directions of a step; return their products with the row, and with the means."""
    annealed_norm = scaled_norm = annealed_shift = scaled_shift = 0.0
    scaling = int(memory.rules[0].scaling)
    for j in range(row.size):
        column = memory.columns[j + 1]
        centred = annealed = scaled = 0.0
        moved = column.mean - column.origin
        if column.variance > 0 and not is_missing(column, row):
            centred = row[j] - column.mean
            annealed_rate, scaled_rate = _term_rates(column, scaling, relative_weight, usual_weight)
            annealed, scaled = centred * annealed_rate, centred * scaled_rate
            if column.variance > SPREAD_GROWTH * column.settled_variance and not column.binary:
                _shrink(memory.weights, memory.lanes, j + 1, column, centred)
        memory.scratch[ANNEALED, j], memory.scratch[SCALED, j] = annealed, scaled
        annealed_norm += annealed * centred
        scaled_norm += scaled * centred
        annealed_shift += annealed * moved
        scaled_shift += scaled * moved
    return annealed_norm, scaled_norm, annealed_shift, scaled_shift


@kernel(inline=True)
def _shrink(weights: Floats, lanes: Floats, term: int, column: Record, centred: float) -> None:
    """What a fast lane learned over a narrow spread is mostly noise over a wide one."""
    lost = (1 - math.sqrt(column.settled_variance / column.variance)) * load(RATES, SHRINKS, 0)
    column.settled_variance = column.variance
    for first in range(0, GATHERED, WIDTH):
        change = lost * load(weights, term, first)
        _take_from(weights, term, first, column, change)
        store(lanes, PREDICTION, first, load(lanes, PREDICTION, first) - change * centred)


@kernel(inline=True)
def _take_from(weights: Floats, term: int, first: int, column: Record, change: Vector) -> None:
    """Lessen a term's weights, and keep the predictions at its mean."""
    store(weights, term, first, load(weights, term, first) - change)
    store(weights, 0, first, load(weights, 0, first) + change * (column.mean - column.origin))


@kernel(inline=True)
def _penalize(
    memory: Memory, fit: int, into: int, damping: Vector, relative_weight: float, usual_weight: float
) -> None:
    """The ridge penalty's part of the step, damped as the rest was."""
    rules, weights = memory.rules[0], memory.weights
    for term in range(1, len(weights)):
        column = memory.columns[term]
        if column.variance:
            annealed, scaled = _term_rates(column, rules.scaling, relative_weight, usual_weight)
            rate = damping * (load(RATES, ANNEALING, 0) * annealed + load(RATES, STEADY, 0) * scaled)
            decay = at_most(rate * (rules.l2 * column.variance), 1.0)
            _take_from(weights, term, into, column, decay * load(weights, term, fit * WIDTH))


@kernel(inline=True)
def apply_batch(weights: Floats, rows: float) -> None:
    for j in range(len(weights)):
        gathered = load(weights, j, GATHERED)
        store(weights, j, MINIBATCH * WIDTH, load(weights, j, MINIBATCH * WIDTH) + gathered / rows)
        store(weights, j, GATHERED, gathered - gathered)


@kernel(inline=True)
def is_finite(weights: Floats) -> bool:
    """A step cannot overshoot, but sizes that are absurdly far apart can overflow. The intercepts tell."""
    return math.isfinite(total(load(weights, 0, 0) + load(weights, 0, WIDTH) + load(weights, 0, GATHERED)))
