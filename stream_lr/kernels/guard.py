"""Tells an isolated wild row, which is set aside, from a change that lasts or recurs, which gets through."""

import math

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record
from stream_lr.kernels.scaler import ROUNDING, or_mean
from stream_lr.kernels.vectors import WIDTH, Mask, Vector, any_of, at_least, load, size_of, store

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
def _is_beyond(deviation: Vector, variance: Vector, reach: Vector, surge: float) -> Mask:
    return (deviation > reach * surge) & (deviation * deviation > DEVIATIONS**2 * surge * surge * variance)


@kernel(inline=True)
def _stretched(deviation: float, variance: float, reach: float) -> float:
    limit = max(reach, DEVIATIONS * math.sqrt(variance))
    return 2 * limit if limit < deviation <= NEAR * limit else reach


@kernel(inline=True)
def judge(progress: Record, terms: Floats, target: Record, row: Floats, error: float) -> int:
    """Judge a row by its terms and by the best fit's error on it, and move the limits."""
    if progress.samples >= FIRST_ROWS:
        noise = noise_variance(progress, target)
        expected = not (math.isnan(error) or _is_beyond(error, noise, progress.error_reach, progress.surge))
        explained, ruling = expected or target.variance == 0, ACCEPTED
        for j in range(row.size if _may_stray(terms, row, progress.surge) else 0):
            if terms[t.BINARY, j] or terms[t.MISSING, j]:
                continue
            deviation, variance = abs(row[j] - terms[t.MEAN, j]), terms[t.VARIANCE, j]
            if variance > 0:
                if _is_beyond(deviation, variance, terms[t.REACH, j], progress.surge):
                    terms[t.REACH, j], ruling = _stretched(deviation, variance, terms[t.REACH, j]), WILD
            elif deviation > ROUNDING * abs(row[j]):
                explained = True
                if expected:
                    ruling = max(ruling, _judge_a_constant(progress, terms[t.LAST_MOVE], j, deviation))
        if ruling == ACCEPTED and not explained:
            progress.error_reach = _stretched(error, noise, progress.error_reach)
            explained = _blames_a_level(terms, row, progress.accepted)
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
def _may_stray(terms: Floats, row: Floats, surge: float) -> bool:
    """Whether any number is beyond its limit, or has left its constant value. Few rows need a closer look."""
    strays = False
    for first in range(0, row.size, WIDTH):
        deviation = size_of(or_mean(terms, row, first) - load(terms, t.MEAN, first))
        variance = load(terms, t.VARIANCE, first)
        is_far = _is_beyond(deviation, variance, load(terms, t.REACH, first), surge)
        has_moved = ~(variance > 0) & (deviation > 0)
        strays |= any_of((is_far | has_moved) & (load(terms, t.BINARY, first) < 1))
    return strays


@kernel(inline=True)
def _judge_a_constant(progress: Record, last_moves: Floats, term: int, deviation: float) -> int:
    """A constant has no scale. If the target does not move with it, its next move says how far is usual."""
    if deviation > NEAR * last_moves[term]:
        last_moves[term] = deviation
        return DOUBTED
    if last_moves[term] > NEAR * deviation:
        progress.outliers += 1
    last_moves[term] = deviation
    return ACCEPTED


@kernel(inline=True)
def _blames_a_level(terms: Floats, row: Floats, accepted: float) -> bool:
    """Whether most rows of one of this row's levels have looked wild: then the level has a large effect."""
    blamed = False
    for j in range(row.size):
        if terms[t.BINARY, j] and row[j] != 0:
            misses = terms[t.MISSES, j] = terms[t.MISSES, j] + 1
            blamed |= misses >= 2 and misses > terms[t.MEAN, j] * accepted / 2
    return blamed


@kernel(inline=True)
def note_accepted(terms: Floats, row: Floats, first: int) -> None:
    deviation = size_of(or_mean(terms, row, first) - load(terms, t.MEAN, first))
    store(terms, t.REACH, first, at_least(HEADROOM * deviation, load(terms, t.REACH, first)))


@kernel(inline=True)
def tighten(progress: Record, terms: Floats) -> None:
    progress.error_reach *= REACH_DECAY
    for j in range(terms.shape[1]):
        terms[t.REACH, j] *= REACH_DECAY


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
        if _is_even(values):
            continue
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
def _is_even(values: Floats) -> bool:
    """If so none is wild, since each third has a value at least half its range from the median."""
    lowest, highest, narrowest = math.inf, -math.inf, math.inf
    for third in range(3):
        low, high = math.inf, -math.inf
        for row in range(third, len(values), 3):
            low, high = min(low, values[row]), max(high, values[row])
        lowest, highest, narrowest = min(lowest, low), max(highest, high), min(narrowest, high - low)
    return bool(highest - lowest <= 0.4 * DEVIATIONS * narrowest)


@kernel(inline=True)
def _sort(values: Floats, ranked: Floats) -> None:
    """By insertion, since numba's own sort takes seconds to compile."""
    for count in range(len(values)):
        place = count
        while place and ranked[place - 1] > values[count]:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = values[count]
