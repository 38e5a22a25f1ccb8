"""The test of whether two stretches of rows have the same coefficients.

An estimate is a solved table (see window/qr.py) with standard errors in its ERROR row, 0 for a term
that has none, and one more row, ALIAS. Its last column holds the noise's deviation as its VALUE, and
the standard error of the target's mean as its ERROR.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.linear import add_times, dot
from stream_lr.kernels.window.qr import ERROR, IDENTIFIED, MEAN, REDUNDANT, ROUNDING, SPREAD, VALUE

ALIAS = 4
INTERCEPT = -1
NEGLIGIBLE = 1e-6  # A share that may be rounding, in the relations among redundant terms.
LEAST_FREEDOM = 16  # With fewer residual degrees of freedom, the size of the noise is anyone's guess.


class Threshold(NamedTuple):
    errors: float  # How sure a shift must be, in standard errors.
    deviations: float  # How large, in noise deviations per deviation of its term.


def keep_slopes(estimate: Floats, older: Floats) -> None:
    """Put an older estimate's slopes in place of those that mean the same.

    A slope that creeps on a term far from zero moves the level first. If each such move renewed the
    slopes as well, the creep would never add up enough to be named.
    """
    terms = older.shape[1] - 1
    new, old = estimate[:, :terms], older[:, :terms]
    same = np.isclose(new[ALIAS], old[ALIAS], rtol=NEGLIGIBLE, atol=0.0)
    kept = same & (new[ERROR] > 0) & (old[ERROR] > 0) & (old[ERROR] < 2 * new[ERROR])
    new[VALUE, kept], new[ERROR, kept] = old[VALUE, kept], old[ERROR, kept]


@kernel(inline=True)
def _alias(table: Floats, kinds: Ints, inverse: Floats, term: int) -> float:
    """A fingerprint of the redundant terms whose effect a coefficient carries besides its own.

    Two coefficients mean the same thing only if their fingerprints agree.
    """
    alias = 0.0
    for j in range(term, len(kinds)):
        if kinds[j] == REDUNDANT and abs(inverse[term, j]) >= NEGLIGIBLE:
            alias += inverse[term, j] * (math.sqrt(j + math.pi) * table[SPREAD, j])
    return float(alias / table[SPREAD, term])


@kernel(allocates=True)
def plain_estimate(table: Floats, kinds: Ints, inverse: Floats, rows: int, rank: int) -> Floats:
    """With the textbook standard errors, which assume independent noise of one size."""
    terms = table.shape[1] - 1
    estimate = np.zeros((ALIAS + 1, terms + 1))
    size = abs(table[MEAN, terms])
    for j in range(terms + 1):
        for row in range(ALIAS):
            estimate[row, j] = table[row, j]
        if j < terms:
            size += abs(table[VALUE, j] * table[MEAN, j])
            if rank <= terms and kinds[j] == IDENTIFIED:
                estimate[ALIAS, j] = _alias(table, kinds, inverse, j)
    noise = table[VALUE, terms] * math.sqrt(rows / (rows - rank))
    # Where the fit is perfect, the residuals are rounding, which does not average out as noise does.
    noise = max(noise, 1e-8 * table[SPREAD, terms] + 100 * ROUNDING * size, 1e-150)
    estimate[VALUE, terms], estimate[ERROR, terms] = noise, 1.0
    for j in range(terms + 1):
        estimate[ERROR, j] *= noise / math.sqrt(rows)
    return estimate


@kernel(inline=True)
def _comparable(before: Floats, now: Floats, term: int) -> bool:
    same = abs(now[ALIAS, term] - before[ALIAS, term]) <= NEGLIGIBLE * abs(now[ALIAS, term])
    return bool(same and before[ERROR, term] > 0.0 and now[ERROR, term] > 0.0)


@kernel(inline=True, allocates=True)
def _level_shift(
    before: Floats, now: Floats, kinds: Ints, inverse: Floats, slope_error: float
) -> tuple[float, float]:
    """How the prediction at the earlier rows' mean has moved, and the standard error of that.

    The error is infinite if the rows of neither stretch tell what lies between the two means.
    """
    terms = len(kinds)
    shift, borrowed, distance = now[MEAN, terms] - before[MEAN, terms], 0.0, 0.0
    direction = np.zeros(terms)
    for i in range(terms):
        step = before[MEAN, i] - now[MEAN, i]
        if now[ERROR, i] > 0.0 or kinds[i] == REDUNDANT:
            shift += now[VALUE, i] * step
            step /= now[SPREAD, i]
            add_times(direction[i:], step, inverse[i, i:])
            if kinds[i] != REDUNDANT:
                distance += direction[i] ** 2
            elif abs(direction[i]) > NEGLIGIBLE:
                return 0.0, math.inf
        elif before[ERROR, i] > 0.0:
            shift += before[VALUE, i] * step
            borrowed += before[ERROR, i] * abs(step)
        elif abs(step) > 2 * ROUNDING * abs(now[MEAN, i]):
            return 0.0, math.inf
    error = math.hypot(before[ERROR, terms] + borrowed, now[ERROR, terms])
    return shift, math.hypot(error, slope_error * math.sqrt(distance))


@kernel(allocates=True)
def count_moved(
    before: Floats,
    now: Floats,
    kinds: Ints,
    inverse: Floats,
    slope_error: float,
    threshold: Threshold,
    moved: Ints,
) -> int:
    """Count, and list in `moved`, the terms that moved by so many standard errors and noise deviations.

    `kinds` and `inverse` are those of the solution behind `now`, and `slope_error` is the standard error
    there of a standardized slope that is independent of the others. The intercept is listed only if no
    slope moved, since a slope that moves takes the intercept along.
    """
    terms, count, (errors, deviations) = before.shape[1] - 1, 0, threshold
    least = deviations * math.hypot(before[VALUE, terms], now[VALUE, len(kinds)]) / math.sqrt(2.0)
    for j in range(terms):
        shift = abs(now[VALUE, j] - before[VALUE, j])
        if (
            shift * min(before[SPREAD, j], now[SPREAD, j]) > least
            and shift > errors * math.hypot(before[ERROR, j], now[ERROR, j])
            and _comparable(before, now, j)
        ):
            moved[count] = j
            count += 1
    if count == 0 and terms == len(kinds):
        shift, error = _level_shift(before, now, kinds, inverse, slope_error)
        if abs(shift) > max(least, errors * error):
            moved[0], count = INTERCEPT, 1
    return count


@kernel(allocates=True)
def lone_shifts(
    before: Floats, now: Floats, table: Floats, inverse: Floats, rows: int, threshold: Threshold
) -> tuple[Floats, bool]:
    """How far each slope would have moved, had it alone changed the predictions; and if any passes.

    The unit is the target's, per deviation of the term. This is RᵀR times the standardized slopes'
    shifts, found by substitution in the inverse of R.
    """
    terms = len(inverse)
    shifts, comparable = np.zeros(terms), np.zeros(terms, np.bool_)
    for i in range(min(terms, before.shape[1] - 1)):
        comparable[i] = _comparable(before, now, i)
        if comparable[i]:
            shifts[i] = (now[VALUE, i] - before[VALUE, i]) * now[SPREAD, i]
    for i in range(terms - 1, -1, -1):
        shifts[i] = (shifts[i] - dot(inverse[i, i + 1 :], shifts[i + 1 :])) / inverse[i, i]
    largest, best = 0.0, 0
    for i in range(terms):
        shift = shifts[i] / inverse[i, i]
        add_times(shifts[i + 1 :], -shift, inverse[i, i + 1 :])
        shifts[i] = abs(shift) if comparable[i] else 0.0
        if shifts[i] > largest:
            largest, best = shifts[i], i
    if largest <= threshold.deviations * now[VALUE, -1]:
        return shifts, False
    error = math.hypot(before[VALUE, -1] / math.sqrt(rows), now[ERROR, best] / table[ERROR, best])
    return shifts, largest > threshold.errors * error
