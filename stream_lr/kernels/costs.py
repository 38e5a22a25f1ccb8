"""Costs on rows that had not been seen yet: the recent ones of each predictor, and a history of one."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import EXACT, LONG, Record
from stream_lr.kernels.vectors import WIDTH, Vector, at_most, load, store

# The predictors are the candidates before LONG, and then the served fit: as it stands, as readers last
# got it, and as it was a --horizon ago.
SERVED, PUBLISHED, DELAYED, PREDICTORS = range(LONG, LONG + 4)

# `recent` is a ring of blocks; for each predictor it holds a sum of squared errors and their weight.
BLOCKS = 9
SQUARES, WEIGHTS = range(2)
RECENT_SHAPE = (BLOCKS, 2, PREDICTORS)
LONGEST_BLOCK = 128
# Which of the first eight candidates are predictors: before the first solve, and after it.
COUNTED = np.array(
    [[fit < LONG and (solved or fit != EXACT) for fit in range(WIDTH)] for solved in (0, 1)], float
)
LARGEST_SQUARE = 1e300

# `history` holds the served fit's cost, outliers apart, for blocks of rows that lengthen with age.
HISTORY = 256
SHORTEST_REMEMBERED = 32
END, COST = range(2)


@kernel(inline=True)
def weighted_square(error: float, weight: float) -> float:
    square = weight * error * error
    return square if square < LARGEST_SQUARE else LARGEST_SQUARE


@kernel(inline=True)
def add(recent: Floats, block: int, predictor: int, error: float, weight: float) -> None:
    recent[block, SQUARES, predictor] += weighted_square(error, weight)
    recent[block, WEIGHTS, predictor] += weight


@kernel(inline=True)
def add_each(sums: Floats, at: int, errors: Vector, weight: float, counted: Vector) -> None:
    """Add to the squares in one row of `sums` and to the weights in the next, where `counted` is 1."""
    store(sums, at, 0, load(sums, at, 0) + counted * at_most(weight * errors * errors, LARGEST_SQUARE))
    store(sums, at + 1, 0, load(sums, at + 1, 0) + counted * weight)


@kernel(inline=True)
def block_is_full(progress: Record) -> bool:
    # Early blocks are short, so that the first poor guesses soon leave the recent cost.
    return bool(progress.block_rows >= min(LONGEST_BLOCK, progress.samples / 16))


@kernel(inline=True)
def close_block(progress: Record, recent: Floats, history: Floats) -> int:
    """Returns the place of the next block."""
    if progress.block_rows >= SHORTEST_REMEMBERED and progress.block_weight:
        _remember(progress, history, progress.block_cost / progress.block_weight / 2)
    progress.block_rows = progress.block_cost = progress.block_weight = 0.0
    progress.blocks += 1
    block = int(progress.blocks) % BLOCKS
    for predictor in range(PREDICTORS):
        recent[block, SQUARES, predictor] = recent[block, WEIGHTS, predictor] = 0.0
    return block


@kernel(inline=True)
def _remember(progress: Record, history: Floats, cost: float) -> None:
    length = int(progress.history_length)
    if length == HISTORY:
        _merge_a_pair(history, progress.samples)
        length -= 1
    history[length, END], history[length, COST] = progress.samples, cost
    progress.history_length = length + 1


@kernel(inline=True)
def _merge_a_pair(history: Floats, now: float) -> None:
    """Make room by merging the two neighbours that are shortest for their age."""
    merged, shortest = 1, 1e300
    for index in range(1, HISTORY - 1):
        span = (history[index + 1, END] - history[index - 1, END]) / (now - history[index + 1, END])
        if span < shortest:
            merged, shortest = index, span
    start, middle, end = history[merged - 1, END], history[merged, END], history[merged + 1, END]
    older_part = (middle - start) / (end - start)
    history[merged + 1, COST] += older_part * (history[merged, COST] - history[merged + 1, COST])
    for index in range(merged, HISTORY - 1):
        history[index, END], history[index, COST] = history[index + 1, END], history[index + 1, COST]


@kernel(inline=True)
def recent_cost(recent: Floats, predictor: int) -> float:
    """S = Σ w·e² / (2 Σ w), or NaN before the predictor's first prediction."""
    squares = weight = 0.0
    for block in range(BLOCKS):
        squares += recent[block, SQUARES, predictor]
        weight += recent[block, WEIGHTS, predictor]
    return min(squares / weight / 2, LARGEST_SQUARE) if weight else math.nan
