"""Running statistics of a column, by West's weighted form of Welford's update."""

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import NONE, RANGE, STANDARD, Record
from stream_lr.kernels.vectors import (
    WIDTH,
    Vector,
    any_of,
    at_least,
    at_most,
    load,
    load_part,
    size_of,
    splat,
    store,
    where,
)

# Values that differ by less than this part of their size differ by rounding alone.
ROUNDING = 1e-14
# Below this a variance has no finite reciprocal to work with.
SMALLEST_VARIANCE = 1e-280


@kernel(inline=True)
def mark_missing(terms: Floats, row: Floats) -> None:
    for first in range(0, row.size, WIDTH):
        if any_of(load(terms, t.INDICATOR, first) > -1):
            for j in range(first, min(first + WIDTH, row.size)):
                indicator = int(terms[t.INDICATOR, j])
                terms[t.MISSING, j] = indicator >= 0 and row[indicator] != 0


@kernel(inline=True)
def or_mean(terms: Floats, row: Floats, first: int) -> Vector:
    """Eight of the row's values, with the mean for those that are missing."""
    return where(load(terms, t.MISSING, first) > 0, load(terms, t.MEAN, first), load_part(row, first))


@kernel(inline=True)
def _moved(mean: Vector, variance: Vector, part: Vector, deviation: Vector) -> tuple[Vector, Vector]:
    return mean + part * deviation, (1 - part) * (variance + part * deviation * deviation)


@kernel(inline=True)
def observe_target(target: Record, y: float, weight: float) -> None:
    if target.weight <= 0:
        target.mean = target.low = target.high = y
    target.weight += weight
    if target.variance > 0 or abs(y - target.mean) > ROUNDING * abs(y):
        target.mean, variance = _moved(target.mean, target.variance, weight / target.weight, y - target.mean)
        target.variance = variance if variance > SMALLEST_VARIANCE else 0.0
        target.low, target.high = min(target.low, y), max(target.high, y)


@kernel(inline=True)
def observe_terms(terms: Floats, row: Floats, first: int, weight: float) -> None:
    """Eight of them, but for those that are missing."""
    values, is_there = load_part(row, first), load(terms, t.MISSING, first) < 1
    weights, variance = load(terms, t.WEIGHT, first), load(terms, t.VARIANCE, first)
    is_first = is_there & ~(weights > 0)
    mean = where(is_first, values, load(terms, t.MEAN, first))
    weights, deviation = where(is_there, weights + weight, weights), values - mean
    moves = is_there & ((variance > 0) | (size_of(deviation) > ROUNDING * size_of(values)))
    new_mean, new_variance = _moved(mean, variance, weight / weights, deviation)
    low, high = load(terms, t.LOW, first), load(terms, t.HIGH, first)
    store(terms, t.WEIGHT, first, weights)
    store(terms, t.MEAN, first, where(moves, new_mean, mean))
    store(
        terms,
        t.VARIANCE,
        first,
        where(moves, where(new_variance > SMALLEST_VARIANCE, new_variance, 0), variance),
    )
    store(terms, t.LOW, first, where(is_first, values, where(moves, at_most(values, low), low)))
    store(terms, t.HIGH, first, where(is_first, values, where(moves, at_least(values, high), high)))


@kernel(inline=True)
def precisions(terms: Floats, first: int, scaling: float) -> Vector:
    """One over the square of eight terms' scales; 0 for a constant, which cannot be scaled."""
    squares = variance = load(terms, t.VARIANCE, first)
    if scaling == RANGE:
        span = load(terms, t.HIGH, first) - load(terms, t.LOW, first)
        squares = span * span
    elif scaling != STANDARD:
        return splat(1)
    return where(load(terms, t.BINARY, first) > 0, 1, where(variance > 0, 1 / squares, 0))


@kernel(inline=True)
def precision(terms: Floats, term: int, scaling: float) -> float:
    """As `precisions`, for one."""
    if scaling == NONE or terms[t.BINARY, term]:
        return 1.0
    span, variance = terms[t.HIGH, term] - terms[t.LOW, term], terms[t.VARIANCE, term]
    return float(1 / (span * span if scaling == RANGE else variance)) if variance > 0 else 0.0
