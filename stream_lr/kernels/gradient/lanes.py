"""Gradient fits that need no rate: each has eight lanes, which take the same step at different rates.

`weights` has a row for the intercept and one for each term. Its columns are the SGD lanes, the mini-batch
lanes, and the steps that those have gathered.
"""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import MINIBATCH, SGD, Memory
from stream_lr.kernels.scaler import or_mean, precisions
from stream_lr.kernels.vectors import (
    WIDTH,
    Vector,
    any_of,
    at_least,
    at_most,
    lane,
    load,
    splat,
    store,
    total,
    where,
)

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

ANNEALED, SCALED = t.FIRST_SCRATCH, t.SECOND_SCRATCH  # The two directions of a step.


@kernel(inline=True)
def predict(weights: Floats, terms: Floats, row: Floats, lanes: Floats) -> None:
    for first in range(0, row.size, WIDTH):
        store(terms, t.FIRST_SCRATCH, first, or_mean(terms, row, first) - load(terms, t.ORIGIN, first))
    by_sgd, by_batch = load(weights, 0, 0), load(weights, 0, WIDTH)
    for j in range(row.size):
        by_sgd = by_sgd + load(weights, j + 1, 0) * terms[t.FIRST_SCRATCH, j]
        by_batch = by_batch + load(weights, j + 1, WIDTH) * terms[t.FIRST_SCRATCH, j]
    store(lanes, PREDICTION, 0, by_sgd)
    store(lanes, PREDICTION, WIDTH, by_batch)


@kernel(inline=True)
def step(memory: Memory, row: Floats, y: float, weight: float) -> None:
    """Take the implicit step η·e / (1 + η‖z‖²), which cannot overshoot, in every lane."""
    rules, weights, terms = memory.rules[0], memory.weights, memory.terms
    part = weight / memory.target[0].weight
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
    # A batch's step is the mean of its rows' steps, so their rates are that much larger.
    damping, batch_damping = 1.0 / (1.0 + reach), rules.batch_size / (1.0 + rules.batch_size * reach)
    gain = damping * (y - load(memory.lanes, PREDICTION, 0))
    batch_gain = batch_damping * (y - load(memory.lanes, PREDICTION, WIDTH))
    _move(weights, 0, gain, batch_gain, intercept_rate)
    for j in range(row.size):
        _move(weights, j + 1, gain, batch_gain, annealing * terms[ANNEALED, j] + steady * terms[SCALED, j])
    if rules.l2:
        _penalize(memory, SGD, 0, damping, relative_weight, usual_weight)
        _penalize(memory, MINIBATCH, GATHERED, batch_damping, relative_weight, usual_weight)


@kernel(inline=True)
def _move(weights: Floats, j: int, gain: Vector, batch_gain: Vector, direction: Vector) -> None:
    store(weights, j, 0, load(weights, j, 0) + gain * direction)
    store(weights, j, GATHERED, load(weights, j, GATHERED) + batch_gain * direction)


@kernel(inline=True)
def _term_rates(
    terms: Floats, first: int, scaling: float, relative_weight: float, usual_weight: float
) -> tuple[Vector, Vector]:
    """Of eight terms; 0 for a constant."""
    variance = load(terms, t.VARIANCE, first)
    prior = usual_weight * where(load(terms, t.BINARY, first) > 0, LEVEL_PRIOR, NUMBER_PRIOR * variance)
    annealed = relative_weight * usual_weight / (load(terms, t.WEIGHT, first) * variance + prior)
    scaled = relative_weight * precisions(terms, first, scaling)
    return where(variance > 0, annealed, 0), where(variance > 0, scaled, 0)


@kernel(inline=True)
def _aim(
    memory: Memory, row: Floats, relative_weight: float, usual_weight: float
) -> tuple[float, float, float, float]:
    """Store the two directions of a step; return their products with the row, and with the means."""
    annealed_norm = scaled_norm = annealed_shift = scaled_shift = splat(0)
    terms, scaling = memory.terms, memory.rules[0].scaling
    for first in range(0, row.size, WIDTH):
        mean = load(terms, t.MEAN, first)
        centred, moved = or_mean(terms, row, first) - mean, mean - load(terms, t.ORIGIN, first)
        annealed_rate, scaled_rate = _term_rates(terms, first, scaling, relative_weight, usual_weight)
        annealed, scaled = centred * annealed_rate, centred * scaled_rate
        store(terms, ANNEALED, first, annealed)
        store(terms, SCALED, first, scaled)
        annealed_norm, scaled_norm = annealed_norm + annealed * centred, scaled_norm + scaled * centred
        annealed_shift, scaled_shift = annealed_shift + annealed * moved, scaled_shift + scaled * moved
        has_grown = load(terms, t.VARIANCE, first) > SPREAD_GROWTH * load(terms, t.SETTLED_VARIANCE, first)
        has_grown = has_grown & (load(terms, t.BINARY, first) + load(terms, t.MISSING, first) < 1)
        for place in range(WIDTH if any_of(has_grown) else 0):
            if lane(where(has_grown, 1, 0), place):
                _shrink(memory.weights, memory.lanes, terms, first + place, lane(centred, place))
    return total(annealed_norm), total(scaled_norm), total(annealed_shift), total(scaled_shift)


@kernel(inline=True)
def _shrink(weights: Floats, lanes: Floats, terms: Floats, term: int, centred: float) -> None:
    """What a fast lane learned over a narrow spread is mostly noise over a wide one."""
    lost = (1 - math.sqrt(terms[t.SETTLED_VARIANCE, term] / terms[t.VARIANCE, term])) * load(
        RATES, SHRINKS, 0
    )
    terms[t.SETTLED_VARIANCE, term] = terms[t.VARIANCE, term]
    for first in range(0, GATHERED, WIDTH):
        change = lost * load(weights, term + 1, first)
        _take_from(weights, terms, term, first, change)
        store(lanes, PREDICTION, first, load(lanes, PREDICTION, first) - change * centred)


@kernel(inline=True)
def _take_from(weights: Floats, terms: Floats, term: int, first: int, change: Vector) -> None:
    """Lessen a term's weights, and keep the predictions at its mean."""
    store(weights, term + 1, first, load(weights, term + 1, first) - change)
    store(weights, 0, first, load(weights, 0, first) + change * (terms[t.MEAN, term] - terms[t.ORIGIN, term]))


@kernel(inline=True)
def _penalize(
    memory: Memory, fit: int, into: int, damping: Vector, relative_weight: float, usual_weight: float
) -> None:
    """The ridge penalty's part of the step, damped as the rest was."""
    rules, weights, terms = memory.rules[0], memory.weights, memory.terms
    for first in range(0, len(weights) - 1, WIDTH):
        annealed, scaled = _term_rates(terms, first, rules.scaling, relative_weight, usual_weight)
        for term in range(first, min(first + WIDTH, len(weights) - 1)):
            rate = load(RATES, ANNEALING, 0) * lane(annealed, term - first)
            rate = damping * (rate + load(RATES, STEADY, 0) * lane(scaled, term - first))
            decay = at_most(rate * (rules.l2 * terms[t.VARIANCE, term]), 1.0)
            _take_from(weights, terms, term, into, decay * load(weights, term + 1, fit * WIDTH))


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
