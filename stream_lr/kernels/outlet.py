"""Turns a model's scores into predictions in the target's units, row by row, and measures their errors."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records, record
from stream_lr.kernels.waiting.matching import SCORE
from stream_lr.scoring.output import LARGEST_LOG

PLAIN, LOG, LOG1P, SQRT = range(4)
OUTLET = record(
    "samples",
    "block_rows",
    "blocks",
    "spread",  # The recent square of the score's error, bounded.
    "level",  # The recent score.
    "excess",  # Over `weight`: how much a target exceeds its score undone, as a factor or for SQRT a sum.
    "weight",
    "bias",  # The recent error. The fits mend that themselves.
    "correction",
    "mean",
    "last",
)
# Beside the blocks of costs.py: the squared errors of scores, of predictions and of two references;
# and the square of how far a prediction moves with its score.
SCORED, PREDICTED, MEAN, LAST, SLOPE, WEIGHT = range(6)
SQUARES_SHAPE = (costs.BLOCKS, WEIGHT + 1)

MEMORY, SPREAD_MEMORY, FORGETTING = 2000, 100, 4.0  # A young model soon forgets its first, poor scores.
DEVIATIONS, FIRST_SPREAD, LEAST_SPREAD = 4.0, 0.01, 1e-12
# A large prediction counts for more in the correction, so that totals come out right; but only so much more.
LEVERAGE = 2.0
LARGEST_ERROR = 12.0  # Of a logarithm.


class Turn(NamedTuple):
    """Each array has an item for each row of a batch, as in forecasting.py."""

    link: int
    floor: float
    ceiling: float
    table: Floats  # Rows of scores, targets on their scale, targets and weights. NaN where none was learned.
    does: Ints  # Empty unless rows were scored too.
    tickets: Ints
    entries: Records


@kernel()
def settle(state: Records, squares: Floats, published: Floats, index: Ints, turn: Turn) -> None:
    """Turn the scores of a model's rows into predictions. `published` gets the squares of a join's."""
    own, (link, floor, ceiling, table, does, tickets, entries) = state[0], turn
    for row in index:
        score, learned, target, weight = table[0, row], table[1, row], table[2, row], table[3, row]
        if len(does) and does[row] & SCORE:
            entries[tickets[row]].correction = own.correction
        if np.isnan(learned + score):
            continue
        prediction = table[0, row] = min(max(_undone(link, score, own.correction), floor), ceiling)
        block = int(own.blocks) % costs.BLOCKS
        if len(does) and not np.isnan(entries[tickets[row]].prediction):
            entry = entries[tickets[row]]
            sent = min(max(_undone(link, entry.prediction, float(entry.correction)), floor), ceiling)
            published[block, 0] += costs.weighted_square(target - sent, weight)
            published[block, 1] += weight
        if own.samples:
            squares[block, SCORED] += costs.weighted_square(learned - score, weight)
            squares[block, PREDICTED] += costs.weighted_square(target - prediction, weight)
            squares[block, MEAN] += costs.weighted_square(target - own.mean, weight)
            squares[block, LAST] += costs.weighted_square(target - own.last, weight)
            slope = 1.0 if link == PLAIN else 2 * learned if link == SQRT else prediction
            squares[block, SLOPE] += costs.weighted_square(slope, weight)
            squares[block, WEIGHT] += weight
        own.samples, own.block_rows, own.last = own.samples + 1, own.block_rows + 1, target
        if costs.block_is_full(own):
            own.block_rows, own.blocks = 0.0, own.blocks + 1
            block = int(own.blocks) % costs.BLOCKS
            published[block, 0] = published[block, 1] = 0.0
            for kind in range(WEIGHT + 1):
                squares[block, kind] = 0.0
        if own.samples == 1:
            own.level, own.mean = learned, target
            own.spread = FIRST_SPREAD * (target if link == SQRT else 1.0)
        elif link != PLAIN:
            young = FORGETTING / (own.samples + FORGETTING - 1)
            rate, limit = max(young, 1 / MEMORY), DEVIATIONS * math.sqrt(own.spread + LEAST_SPREAD)
            limit = limit if link == SQRT else min(limit, LARGEST_ERROR)
            error = min(max(learned - score, -limit), limit)
            own.spread += max(young, 1 / SPREAD_MEMORY) * (error * error - own.spread)
            own.level += rate * (learned - own.level)
            own.mean += rate * (min(target, _undone(link, score + limit, 0.0)) - own.mean)
            own.bias += rate * (error - own.bias)
            if link != SQRT:
                weight *= math.exp(min(max(score - own.level, -LEVERAGE), LEVERAGE))
            own.excess += rate * (weight * (error * error if link == SQRT else math.exp(error)) - own.excess)
            own.weight += rate * (weight - own.weight)
            own.correction = (
                own.excess / own.weight if link == SQRT else math.log(own.excess / own.weight) - own.bias
            )


@kernel(inline=True)
def _undone(link: int, score: float, correction: float) -> float:
    if link == PLAIN:
        return score
    if link == SQRT:
        return min(max(score, 0.0), 1e60) ** 2 + correction
    power = min(score + correction, LARGEST_LOG)
    return math.exp(power) if link == LOG else math.expm1(power)
