"""Turns a model's scores into predictions in the target's units, row by row, and measures their errors."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import costs
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records, record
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
    "correction",
    "mean",
    "last",
)
# Beside the blocks of costs.py: the squared errors of scores, of predictions and of two references.
SCORED, PREDICTED, MEAN, LAST, WEIGHT = range(5)
SQUARES_SHAPE = (costs.BLOCKS, WEIGHT + 1)

MEMORY, SPREAD_MEMORY, FORGETTING = 2000, 100, 4.0  # A young model soon forgets its first, poor scores.
DEVIATIONS, FIRST_SPREAD, LEAST_SPREAD = 4.0, 0.01, 1e-12
# A large prediction counts for more in the correction, so that totals come out right; but only so much more.
LEVERAGE = 2.0
LARGEST_ERROR = 12.0  # Of a logarithm.


@kernel()
def settle(
    state: Records, squares: Floats, link: int, floor: float, ceiling: float, index: Ints, rows: Floats
) -> None:
    """`rows` has scores, targets on their scale, targets and weights. Each score becomes a prediction.

    A row with no target changes nothing.
    """
    own = state[0]
    for row in index:
        score, learned, target, weight = rows[0, row], rows[1, row], rows[2, row], rows[3, row]
        prediction = rows[0, row] = min(max(_undone(link, score, own.correction), floor), ceiling)
        if np.isnan(learned + score):
            continue
        block = int(own.blocks) % costs.BLOCKS
        if own.samples:
            squares[block, SCORED] += costs.weighted_square(learned - score, weight)
            squares[block, PREDICTED] += costs.weighted_square(target - prediction, weight)
            squares[block, MEAN] += costs.weighted_square(target - own.mean, weight)
            squares[block, LAST] += costs.weighted_square(target - own.last, weight)
            squares[block, WEIGHT] += weight
        own.samples, own.block_rows, own.last = own.samples + 1, own.block_rows + 1, target
        if costs.block_is_full(own):
            own.block_rows, own.blocks = 0.0, own.blocks + 1
            for kind in range(WEIGHT + 1):
                squares[int(own.blocks) % costs.BLOCKS, kind] = 0.0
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
            if link != SQRT:
                weight *= math.exp(min(max(score - own.level, -LEVERAGE), LEVERAGE))
            own.excess += rate * (weight * (error * error if link == SQRT else math.exp(error)) - own.excess)
            own.weight += rate * (weight - own.weight)
            own.correction = own.excess / own.weight if link == SQRT else math.log(own.excess / own.weight)


@kernel(inline=True)
def _undone(link: int, score: float, correction: float) -> float:
    if link == PLAIN:
        return score
    if link == SQRT:
        return min(max(score, 0.0), 1e60) ** 2 + correction
    power = min(score + correction, LARGEST_LOG)
    return math.exp(power) if link == LOG else math.expm1(power)
