"""Compiled QR steps.

A factor stands for some rows of A = √weight · [1, x − shift, y − shift]. It is an array of n + 1 rows
of n = terms + 2 numbers: the transpose of R, where A = QR, and then the shift. The transpose is R in
LAPACK's column order. The shift is near the rows' mean, so that a large offset costs no digits.
"""

import math

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.lapack import LOWER, PLAIN, dtpqrt, dtrtri
from stream_lr.kernels.vectors import WIDTH, load, store, total
from stream_lr.kernels.window.ring import places_of

# The rows of a solved table. Its columns are the terms, and last the target, for which VALUE is the
# root mean square of the residuals, and ERROR is what the slopes add to the intercept's.
VALUE, ERROR, MEAN, SPREAD = range(4)
IDENTIFIED, REDUNDANT, CONSTANT = range(3)
Solved = tuple[Floats, Ints, Floats, int, float]  # See `solve_factor`.

ROUNDING = 16 * float(np.finfo(np.float64).eps)  # A spread below this share of the mean is no variation.
SMALLEST_SPREAD = 1e-150  # Keeps every slope finite.
COLLINEAR = 1e-10  # A term is redundant if earlier terms leave less than this share of its spread.
NARROW = 64
NO_SQUARES = 1e-300  # Smaller sums of squares have lost digits to underflow.
CHUNK_ROWS, NARROW_CHUNK_ROWS = 512, 256  # Rows that are taken at a time: they stay in the cache.


@kernel(inline=True)
def _reflect(factor: Floats, columns: Floats, rows: int) -> None:
    """Householder steps, for sizes at which a LAPACK call costs more than its arithmetic."""
    n = factor.shape[1]
    for k in range(n):
        squares = _dot(columns, k, k, rows)
        if squares > NO_SQUARES:
            pivot = factor[k, k]
            length = factor[k, k] = -math.copysign(math.sqrt(pivot * pivot + squares), pivot)
            head = pivot - length
            for j in range(k + 1, n):
                along = (head * factor[j, k] + _dot(columns, k, j, rows)) / (length * head)
                factor[j, k] += along * head
                for i in range(0, rows, WIDTH):
                    store(columns, j, i, load(columns, j, i) + along * load(columns, k, i))


@kernel(inline=True)
def _dot(columns: Floats, first: int, second: int, rows: int) -> float:
    products = load(columns, first, 0) * load(columns, second, 0)
    others = more = products - products
    for i in range(WIDTH, rows, WIDTH):  # Three sums take turns, so that none waits for the last.
        products, others, more = others, more, products + load(columns, first, i) * load(columns, second, i)
    return total(products + others + more)


@kernel(inline=True, allocates=True)
def _absorb(factor: Floats, columns: Floats, rows: int, triangular: int) -> None:
    """Update R by the first `rows` rows of a matrix, of which the last `triangular` are an R themselves.

    Each of `columns` has room for a vector beyond them.
    """
    n = factor.shape[1]
    if n <= NARROW:
        for j in range(n):
            for i in range(rows, rows + WIDTH):
                columns[j, i] = 0.0
        _reflect(factor, columns, rows)
        return
    panel = 8 if n < 256 else 32
    sizes = np.empty(6, np.int32)
    sizes[0], sizes[1], sizes[2], sizes[3], sizes[4] = rows, n, triangular, panel, columns.shape[1]
    reflectors, work = np.empty(panel * n), np.empty(panel * n)
    width, block = sizes[1:].ctypes, sizes[3:].ctypes
    dtpqrt(
        sizes.ctypes, width, sizes[2:].ctypes, block, factor.ctypes, width,
        columns.ctypes, sizes[4:].ctypes, reflectors.ctypes, block, work.ctypes, sizes[5:].ctypes,
    )  # fmt: skip


@kernel(allocates=True)
def factor_rows(
    x: Floats, y: Floats, weight: Floats, skip: Flags, skipping: bool, first: int, count: int
) -> tuple[Floats, int]:
    """The factor of `count` rows from `first` on, wrapping round the arrays' end, and how many it holds."""
    capacity, terms = x.shape
    n, places = terms + 2, places_of(skip, skipping, first, count, capacity)
    rows = len(places)
    factor = np.zeros((n + 1, n))
    if rows == 0:
        return factor, rows

    # The padding also keeps a column's stride off a power of two, where the cache would thrash.
    chunk = NARROW_CHUNK_ROWS if n <= NARROW else CHUNK_ROWS
    shift, columns = factor[n], np.empty((n, min(rows + -rows % WIDTH, chunk) + WIDTH))
    for start in range(0, rows, chunk):
        size = min(chunk, rows - start)
        for i in range(size + -size % WIDTH):
            place = places[start + min(i, size - 1)]
            columns[0, i], columns[n - 1, i] = math.sqrt(weight[place]) if i < size else 0.0, y[place]
            for j in range(terms):
                columns[j + 1, i] = x[place, j]
        mass = _dot(columns, 0, 0, size)
        for j in range(1, n):
            if not start:
                shift[j] = _mean(columns, j, size, mass)
            for i in range(0, size, WIDTH):
                store(columns, j, i, load(columns, 0, i) * (load(columns, j, i) - shift[j]))
        _absorb(factor, columns, size, 0)
    return factor, rows


@kernel(inline=True)
def _mean(columns: Floats, j: int, rows: int, mass: float) -> float:
    """Summing distances from one row makes a constant's mean exact."""
    base, sums = columns[j, 0], load(columns, 0, 0) * 0.0
    for i in range(0, rows, WIDTH):
        sums = sums + load(columns, 0, i) * load(columns, 0, i) * (load(columns, j, i) - base)
    return float(base + total(sums) / mass)


@kernel(inline=True, allocates=True)
def merge_factors(first: Floats, second: Floats) -> Floats:
    """The factor of the rows of both. Moving a shift changes only R's first row."""
    n = first.shape[1]
    merged, other = first.copy(), np.empty((n, n + WIDTH))
    for j in range(n):
        for i in range(n):
            other[j, i] = second[j, i]
    share = (second[0, 0] / math.hypot(first[0, 0], second[0, 0])) ** 2
    for j in range(1, n):
        shift = first[n, j] + share * (second[n, j] - first[n, j])
        merged[j, 0] += first[0, 0] * (first[n, j] - shift)
        other[j, 0] += second[0, 0] * (second[n, j] - shift)
        merged[n, j] = shift
    _absorb(merged, other, n, n)
    return merged


@kernel(allocates=True)
def penalize(factor: Floats, penalties: Floats) -> Floats:
    extra = np.zeros(factor.shape)
    for j in range(len(penalties)):
        extra[j + 1, j + 1] = penalties[j] * factor[0, 0]
    return merge_factors(factor, extra)


@kernel(inline=True)
def _fold_row(triangle: Floats, row: int) -> None:
    """Rotate a row into those below it, which takes its term out of the fit."""
    n = len(triangle)
    for k in range(row + 1, n):
        if triangle[row, k] != 0.0:
            length = math.hypot(triangle[k, k], triangle[row, k])
            cos, sin = triangle[k, k] / length, triangle[row, k] / length
            for j in range(k, n):
                kept, folded = triangle[k, j], triangle[row, j]
                triangle[k, j] = cos * kept + sin * folded
                triangle[row, j] = cos * folded - sin * kept
            triangle[row, k] = 0.0


@kernel(allocates=True)
def solve_factor(factor: Floats, most: int) -> Solved:
    """Least squares on at most `most` terms, the earliest that are independent.

    Returns the table, with errors for a residual deviation of √rows; each term's kind; the inverse of
    the standardized R; the number of identified terms; and the intercept. The inverse's column for a
    redundant term is the combination of standardized terms that is zero in every row.
    """
    n = factor.shape[1] - 1
    terms = n - 1
    table, triangle = np.zeros((4, n)), np.zeros((n, n))
    for j in range(n):
        column = factor[j + 1]
        table[MEAN, j] = factor[n + 1, j + 1] + column[0] / factor[0, 0]
        largest, squares = 0.0, 0.0
        for i in range(1, j + 2):
            largest = max(largest, abs(column[i]))
        if largest > SMALLEST_SPREAD * abs(factor[0, 0]):
            for i in range(1, j + 2):
                squares += (column[i] / largest) ** 2
            length = largest * math.sqrt(squares)
            table[SPREAD, j] = length / abs(factor[0, 0])
            for i in range(j + 1):
                triangle[i, j] = column[i + 1] / length

    kinds, identified = np.zeros(terms, np.int64), 0
    for j in range(terms):
        spread, rounding = table[SPREAD, j], ROUNDING * abs(table[MEAN, j])
        if identified < most and abs(triangle[j, j]) * spread > max(COLLINEAR * spread, rounding):
            identified += 1
            continue
        kinds[j] = REDUNDANT if spread > rounding else CONSTANT
        if identified < most:
            _fold_row(triangle, j)
        for k in range(j, n):
            triangle[j, k] = 0.0
        triangle[j, j] = 1.0

    slopes, inverse = np.zeros(terms), np.zeros((terms, terms))
    intercept = table[MEAN, terms]
    for i in range(terms - 1, -1, -1):
        rest = triangle[i, terms]
        for j in range(i + 1, terms):
            rest -= triangle[i, j] * slopes[j]
        slopes[i] = rest / triangle[i, i]
        for j in range(i, terms):
            inverse[i, j] = triangle[i, j]
        if kinds[i] == IDENTIFIED:
            table[VALUE, i] = slopes[i] * table[SPREAD, terms] / table[SPREAD, i]
            intercept -= table[VALUE, i] * table[MEAN, i]
    table[VALUE, terms] = abs(triangle[terms, terms]) * table[SPREAD, terms]

    if terms:
        options, sizes = np.empty(2, np.uint8), np.empty(2, np.int32)
        options[0], options[1], sizes[0] = LOWER, PLAIN, terms
        dtrtri(
            options.ctypes, options[1:].ctypes, sizes.ctypes, inverse.ctypes, sizes.ctypes, sizes[1:].ctypes
        )
    leverage = np.zeros(terms)
    for i in range(terms):
        if kinds[i] == IDENTIFIED:
            squares, offset = 0.0, table[MEAN, i] / table[SPREAD, i]
            for j in range(i, terms):
                if kinds[j] == IDENTIFIED:
                    squares += inverse[i, j] ** 2
                    leverage[j] += offset * inverse[i, j]
            table[ERROR, i] = math.sqrt(squares) / table[SPREAD, i]
            table[ERROR, terms] = math.hypot(table[ERROR, terms], leverage[i])
    return table, kinds, inverse, identified, intercept


@kernel(allocates=True)
def solve_ridge(factor: Floats, table: Floats, kinds: Ints, l2: float) -> Solved:
    """As `solve_factor`, with a penalty on standardized terms. `table` and `kinds` are those without one."""
    penalties = np.zeros(len(kinds))
    for j in range(len(kinds)):
        if kinds[j] != CONSTANT:
            penalties[j] = math.sqrt(l2) * table[SPREAD, j]
    return solve_factor(penalize(factor, penalties), len(kinds))
