"""Tells an isolated wild row, which is set aside, from a change that lasts or recurs, which gets through."""

import math

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record, Records
from stream_lr.kernels.scaler import ROUNDING, is_missing

ACCEPTED, DOUBTED, WILD = range(3)  # A doubted row is set aside, but is not yet counted as an outlier.

FIRST_ROWS = 32  # These have no scale to be judged by, so they are judged together afterwards.
DEVIATIONS = 10.0
HEADROOM = 3.0  # A limit is at least this many times the largest recent accepted deviation.
NEAR = 30.0  # An outlier within this factor of its limit doubles the limit: a heavy tail is real.
SURGE_UP, SURGE_DOWN = 4.0, 0.7
REACH_DECAY = 0.96  # For each block of rows.
LEAST_NOISE = 1e-4  # As a part of the target's variance, so that noise-free data has a usable limit.


@kernel(inline=True)
def noise_variance(progress: Record, target: Record) -> float:
    return float(max(progress.noise, LEAST_NOISE * target.variance))


@kernel(inline=True)
def _within(deviation: float, variance: float, reach: float, surge: float) -> bool:
    return deviation <= reach * surge or deviation * deviation <= DEVIATIONS**2 * variance * surge * surge


@kernel(inline=True)
def _stretched(deviation: float, variance: float, reach: float) -> float:
    limit = max(reach, DEVIATIONS * math.sqrt(variance))
    return 2 * limit if limit < deviation <= NEAR * limit else reach


@kernel(inline=True)
def judge(progress: Record, columns: Records, target: Record, row: Floats, error: float) -> int:
    """Judge a row by its terms and by the best fit's error on it, and move the limits."""
    if progress.samples >= FIRST_ROWS:
        noise = noise_variance(progress, target)
        expected = _within(error, noise, progress.error_reach, progress.surge)
        explained, ruling = expected or target.variance == 0, ACCEPTED
        for j in range(row.size):
            column = columns[j]
            if column.binary > 0 or is_missing(column, row):
                continue
            deviation = abs(row[j] - column.mean)
            if column.variance > 0:
                if not _within(deviation, column.variance, column.reach, progress.surge):
                    column.reach = _stretched(deviation, column.variance, column.reach)
                    ruling = WILD
            elif deviation > ROUNDING * abs(row[j]):
                explained = True
                if expected:
                    ruling = max(ruling, _judge_a_constant(progress, column, deviation))
        if ruling == ACCEPTED and not explained:
            progress.error_reach = _stretched(error, noise, progress.error_reach)
            explained = _blames_a_level(columns, row, progress.accepted)
        if ruling == WILD or not (explained and math.isfinite(error)):
            progress.surge *= SURGE_UP
            return WILD
        if ruling == DOUBTED:
            return DOUBTED
    progress.surge = max(1.0, progress.surge * SURGE_DOWN)
    if progress.accepted:
        progress.error_reach = max(progress.error_reach, HEADROOM * error)
    return ACCEPTED


@kernel(inline=True)
def _judge_a_constant(progress: Record, column: Record, deviation: float) -> int:
    """A constant has no scale. If the target does not move with it, its next move says how far is usual."""
    if deviation > NEAR * column.last_move:
        column.last_move = deviation
        return DOUBTED
    if column.last_move > NEAR * deviation:
        progress.outliers += 1
    column.last_move = deviation
    return ACCEPTED


@kernel(inline=True)
def _blames_a_level(columns: Records, row: Floats, accepted: float) -> bool:
    """Whether most rows of one of this row's levels have looked wild: then the level has a large effect."""
    blamed = False
    for j in range(row.size):
        column = columns[j]
        if column.binary and row[j] != 0:
            column.misses += 1
            blamed |= column.misses >= 2 and column.misses > column.mean * accepted / 2
    return blamed


@kernel(inline=True)
def note_accepted(column: Record, value: float) -> None:
    column.reach = max(column.reach, HEADROOM * abs(value - column.mean))


@kernel(inline=True)
def tighten(progress: Record, columns: Records) -> None:
    progress.error_reach *= REACH_DECAY
    for j in range(columns.size):
        columns[j].reach *= REACH_DECAY


@kernel(allocates=True)
def wild_first_rows(x: Floats, y: Floats, wild: Flags) -> bool:
    """Flag the first rows with a value that is ten times as far from its median as the third farthest.

    Returns whether some are wild, and some are not.
    """
    values, deviations, ranked = np.empty(FIRST_ROWS), np.empty(FIRST_ROWS), np.empty(FIRST_ROWS)
    flagged = 0
    for term in range(-1, x.shape[1]):
        for row in range(FIRST_ROWS):
            values[row] = y[row] if term < 0 else x[row, term]
        _sort(values, ranked)
        median = (ranked[FIRST_ROWS // 2 - 1] + ranked[FIRST_ROWS // 2]) / 2
        for row in range(FIRST_ROWS):
            deviation = abs(values[row] - median)
            deviations[row] = deviation if deviation > ROUNDING * abs(values[row]) else 0.0
        _sort(deviations, ranked)
        usual = ranked[-3] or ranked[-2]
        for row in range(FIRST_ROWS):
            if deviations[row] > DEVIATIONS * usual > 0 and not wild[row]:
                wild[row] = True
                flagged += 1
    return 0 < flagged < FIRST_ROWS


@kernel(inline=True)
def _sort(values: Floats, ranked: Floats) -> None:
    """By insertion, since numba's own sort takes seconds to compile."""
    for count in range(len(values)):
        place = count
        while place and ranked[place - 1] > values[count]:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = values[count]
