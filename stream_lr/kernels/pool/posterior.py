"""A key's fit, given its sums and the prior: the keys' mean, moved as far as its rows bear out.

Its coefficients are taken to be normal about the mean, each with the variance that the keys have shown. With
D their deviations and G its rows' sums of products, all follows from the factor of A = I + D G D / noise.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Record, Records
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.pool.sums import Sums, opened, product

ROUNDING = 1e-13  # Of a sum of squares, which residuals are a difference of.
ODD = 2 * math.log(100)  # How much likelier wide deviations must make a key's rows, for it to be given them.
NARROWER = 1 / 8
POOLED_ROWS = 4  # What a term's usual spread is worth, beside the key's own.
FARTHEST = 16.0  # In variances. A key that is farther from the mean counts as if it were so far.

# The rows of `Work.vectors`. Place 0 is the intercept's.
OFFSET, PULL, WIDE, ROOT, SCALED, MOVE, SCRATCH, VECTORS = range(8)
# The entries of `Work.figures`.
LEVEL, SCATTER, SQUARES, FITTED, MISFIT, NOISE, WIDE_SQUARES, WIDE_FREEDOM, FIGURES = range(9)


class Work(NamedTuple):
    places: Ints  # From 1 on, the places in the sums of the terms that matter.
    vectors: Floats
    figures: Floats
    products: Floats  # Centred, and whole.
    inverse: Floats  # Of A's lower factor.


@kernel(inline=True, allocates=True)
def new_work(active: int) -> Work:
    size = active + 1
    vectors, figures = np.zeros((VECTORS, size)), np.zeros(FIGURES)
    return Work(np.zeros(size, np.int64), vectors, figures, np.zeros((size, size)), np.zeros((size, size)))


@kernel(inline=True)
def column_of(sums: Sums, work: Work, place: int) -> int:
    return int(sums.terms[work.places[place]]) + 1 if place else 0


@kernel()
def _gather(sums: Sums, table: Floats, work: Work) -> int:
    """The sums of what the mean leaves unexplained. Returns how many places are in use."""
    places, vectors, figures, products, _ = work
    target, weight, size = len(sums.terms), sums.head[s.WEIGHT], 1
    for at in range(target if weight else 0):
        offset = sums.means[at] - table[s.CENTRE, int(sums.terms[at]) + 1]
        if offset or product(sums, at, at):
            places[size], vectors[OFFSET, size], size = at, offset, size + 1
    level = sums.means[target] - table[s.MEAN, 0] if weight else 0.0
    scatter = product(sums, target, target) if weight else 0.0
    for i in range(1, size):
        mean, pull = table[s.MEAN, column_of(sums, work, i)], product(sums, target, places[i])
        vectors[PULL, i] = pull
        for j in range(1, size):
            products[i, j] = product(sums, places[i], places[j])
            vectors[PULL, i] -= products[i, j] * table[s.MEAN, column_of(sums, work, j)]
        level -= mean * vectors[OFFSET, i]
        scatter -= mean * (pull + vectors[PULL, i])
    vectors[OFFSET, 0], figures[LEVEL], figures[SCATTER] = 1.0, level, max(scatter, 0.0)
    # Variances that would let each coefficient alone explain all of it.
    variance = figures[SCATTER] / weight if weight else 0.0
    vectors[WIDE, 0] = level * level + variance
    for i in range(1, size):
        is_binary = table[s.KIND, column_of(sums, work, i)] == s.BINARY
        scale = s.LEVEL_SCALE if is_binary else products[i, i] / weight
        vectors[WIDE, i] = variance / scale if products[i, i] > 0 and scale > 0 else 0.0
    return size


@kernel()
def _solve(sums: Sums, table: Floats, work: Work, size: int, noise: float, widening: float) -> float:
    """Returns twice the negative log likelihood of the rows, but for a constant."""
    _, vectors, figures, products, inverse = work
    offsets, roots, scaled, moves = vectors[OFFSET], vectors[ROOT], vectors[SCALED], vectors[MOVE]
    weight, half, logs = sums.head[s.WEIGHT], vectors[SCRATCH], 0.0
    for i in range(size):
        roots[i] = math.sqrt(table[s.VARIANCE, column_of(sums, work, i)] + widening * vectors[WIDE, i])
        half[i] = roots[i] * (vectors[PULL, i] + weight * offsets[i] * figures[LEVEL]) / noise
        for j in range(i + 1):
            left = (products[i, j] + weight * offsets[i] * offsets[j]) * roots[i] * roots[j] / noise
            least = 1 + ROUNDING * left
            for k in range(j):
                left -= inverse[i, k] * inverse[j, k]
            if j < i:
                inverse[i, j] = left / inverse[j, j]
                half[i] -= inverse[i, j] * half[j]
            else:
                inverse[i, i] = math.sqrt(max(left + least, least))
        half[i] /= inverse[i, i]
        logs += 2 * math.log(inverse[i, i])
    fitted = float(size)
    for i in range(size):
        pivot, scaled[i] = 1 / inverse[i, i], 0.0
        for k in range(i):  # Row i of the factor gives way to that of its inverse.
            factor, inverse[i, k] = -pivot * inverse[i, k], 0.0
            for j in range(k + 1):
                inverse[i, j] += factor * inverse[k, j]
        inverse[i, i] = pivot
        for j in range(i + 1):
            scaled[j] += inverse[i, j] * half[i]
            fitted -= inverse[i, j] ** 2
    level, squares, penalty = figures[LEVEL], figures[SCATTER], 0.0
    for i in range(size):
        moves[i] = roots[i] * scaled[i]
        level, penalty = level - moves[i] * offsets[i], penalty + scaled[i] ** 2
        squares += moves[i] * (moves[i] * products[i, i] - 2 * vectors[PULL, i])
        for j in range(i):
            squares += 2 * moves[i] * moves[j] * products[i, j]
    figures[SQUARES], figures[FITTED] = max(squares, 0.0) + weight * level * level, fitted
    figures[MISFIT] = figures[SQUARES] / noise + penalty
    return float(figures[MISFIT] + logs)


@kernel(inline=True)
def _solve_as_usual(sums: Sums, table: Floats, rule: Record, work: Work, size: int) -> float:
    """With the key's own noise, which a fit that is hardly held back shows."""
    figures, rows, target = work.figures, sums.head[s.ROWS], len(sums.terms)
    least = ROUNDING * (product(sums, target, target) + figures[SCATTER]) / max(rows, 1.0)
    _solve(sums, table, work, size, max(rule.noise, least), 1.0)
    squares, freedom = figures[SQUARES], max(rows - figures[FITTED], 0.0)
    figures[WIDE_SQUARES], figures[WIDE_FREEDOM] = squares, freedom
    figures[NOISE] = max((rule.noise_rows * rule.noise + squares) / (rule.noise_rows + freedom), least)
    return _solve(sums, table, work, size, figures[NOISE], 0.0)


@kernel()
def solve(sums: Sums, table: Floats, rule: Record, work: Work, fit: Floats) -> tuple[int, float]:
    """Write the intercept and coefficients. Returns the places in use, and the expected squared error."""
    size, figures = _gather(sums, table, work), work.figures
    best = _solve_as_usual(sums, table, rule, work, size)
    noise, fitted = figures[NOISE], sums.head[s.ROWS] - figures[WIDE_FREEDOM]
    if figures[MISFIT] - figures[WIDE_SQUARES] / noise > fitted + ODD:  # It may be unlike the other keys.
        chosen = 0.0
        for widening in (NARROWER, 1.0):
            loss = _solve(sums, table, work, size, noise, widening) + ODD
            if loss < best:
                best, chosen = loss, widening
        _solve(sums, table, work, size, noise, chosen)
    for column in range(len(fit)):
        fit[column] = table[s.MEAN, column]
    for place in range(size):
        if math.isfinite(best):
            fit[column_of(sums, work, place)] += work.vectors[MOVE, place]
    for column in range(1, len(fit)):
        fit[0] -= fit[column] * table[s.CENTRE, column]
    return size, _expected_square(sums, table, rule, work, size)


@kernel(inline=True)
def _variance_along(work: Work, size: int, direction: Floats) -> float:
    total = 0.0
    for i in range(size):
        part = 0.0
        for j in range(i + 1):
            part += work.inverse[i, j] * work.vectors[ROOT, j] * direction[j]
        total += part * part
    return total


@kernel(inline=True)
def _expected_square(sums: Sums, table: Floats, rule: Record, work: Work, size: int) -> float:
    """On a new row: the noise, and the doubt about the key's level, its slopes and terms that it lacks."""
    rows, weight, figures = sums.head[s.ROWS], sums.head[s.WEIGHT], work.figures
    noise = figures[NOISE] / (weight / rows if rows else rule.weight)
    usual, slopes, lacking, place = work.vectors[SCRATCH], 0.0, 0.0, 1
    usual[0] = 1.0  # Where its rows are expected: its own mean is partly chance.
    for column in range(1, table.shape[1]):
        if place < size and column_of(sums, work, place) == column:
            within = work.products[place, place] * rows / weight + POOLED_ROWS * table[s.WITHIN, column]
            within /= rows - 1 + POOLED_ROWS
            between = max(table[s.SCALE, column] - table[s.WITHIN, column], 0.0)
            trust = between / (between + within / rows) if within else 1.0
            usual[place] = trust * work.vectors[OFFSET, place]
            for i in range(place, size):
                doubt = (work.inverse[i, place] * work.vectors[ROOT, place]) ** 2
                slopes += doubt * within * (1 + trust / rows)
            place += 1
        else:
            lacking += table[s.VARIANCE, column] * table[s.WITHIN, column]
    spare = rows - figures[FITTED] - 1
    if spare > 1:  # The sum above is too large for terms that go together.
        seen = noise * figures[FITTED] - rows * _variance_along(work, size, work.vectors[OFFSET])
        slopes = min(slopes, max(seen, 0.0) / spare)
    return float(noise + _variance_along(work, size, usual) + slopes + lacking)


@kernel(inline=True)
def doubt_at(sums: Sums, table: Floats, work: Work, size: int, row: Floats) -> float:
    """The variance of the fit that was last solved, at this row."""
    direction, lacking, place = work.vectors[SCRATCH], 0.0, 1
    direction[0] = 1.0
    for column in range(1, table.shape[1]):
        offset = row[column - 1] - table[s.CENTRE, column]
        if place < size and column_of(sums, work, place) == column:
            direction[place], place = offset, place + 1
        else:
            lacking += table[s.VARIANCE, column] * offset * offset
    return lacking + _variance_along(work, size, direction)


@kernel(allocates=True)
def read_fit(state: Floats, table: Floats, rules: Records, fit: Floats) -> float:
    return solve(opened(state), table, rules[0], new_work(int(state[s.ACTIVE])), fit)[1]


@kernel(allocates=True)
def survey(
    states: Floats, ends: Ints, table: Floats, rules: Records, squares: Floats, lines: Floats, figures: Floats
) -> None:
    """Sum the keys' gradients and information, for the mean and the variances, and write each key's figures.

    `squares` gets the mean's information and the variances'. `lines` gets the mean's gradient, the squared
    gradients, their expectations, and in its first place the sum of the keys' shares.
    """
    for key in range(len(ends)):
        sums = opened(states[ends[key - 1] if key else 0 : ends[key]])
        work = new_work(len(sums.terms))
        size, roots, scaled = _gather(sums, table, work), work.vectors[ROOT], work.vectors[SCALED]
        if not math.isfinite(_solve_as_usual(sums, table, rules[0], work, size)):
            continue
        for entry in range(FIGURES):
            figures[key, entry] = work.figures[entry]
        known, farthest = work.products, FARTHEST  # I − A⁻¹ takes the products' place.
        for i in range(size):
            for j in range(i + 1):
                total = 1.0 if i == j else 0.0
                for k in range(i, size):
                    total -= work.inverse[k, i] * work.inverse[k, j]
                known[i, j] = known[j, i] = total
            if known[i, i] > ROUNDING:
                farthest = max(farthest, scaled[i] ** 2 / known[i, i])
        share = FARTHEST / farthest
        lines[3, 0] += share
        for i in range(size):
            one, gradient = column_of(sums, work, i), scaled[i] / roots[i]
            lines[0, one] += share * gradient
            lines[1, one] += share * gradient * gradient
            lines[2, one] += known[i, i] / roots[i] ** 2
            for j in range(size):
                other, information = column_of(sums, work, j), known[i, j] / (roots[i] * roots[j])
                squares[0, one, other] += share * information
                squares[1, one, other] += known[i, j] ** 2
