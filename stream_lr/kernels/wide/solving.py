"""Least squares from moments, which takes a fraction of QR's time but has half its digits.

So each fit is checked, and where too few digits are left, there is none.
"""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.linear import dot
from stream_lr.kernels.sums import EXTRA_ROWS, add_sums
from stream_lr.kernels.vectors import WIDTH, lane, load, load_part, splat, total
from stream_lr.kernels.wide.cholesky import factorize, in_panels, invert_panel, substitute
from stream_lr.kernels.wide.products import sum_products
from stream_lr.kernels.wide.tiles import PANEL
from stream_lr.kernels.window.qr import (
    COLLINEAR,
    CONSTANT,
    ERROR,
    IDENTIFIED,
    MEAN,
    REDUNDANT,
    ROUNDING,
    SMALLEST_SPREAD,
    SPREAD,
    VALUE,
    Solved,
)

UNSURE = -1  # In place of the count of identified terms.
SUSPECT = 1e-8  # A term may be redundant if earlier terms leave less than this share of its variance.
# Rounding grows with the sum of the slopes' variance inflation factors; the residual's, with their squares.
MOST_INFLATION, LEAST_RESIDUAL = 1e10, 1e-11
LEAST_MASS = 1e-10  # With less weight, the squares of a small term could underflow.


@kernel(allocates=True)
def solve_moments(moments: Floats, mass: float, most: int) -> Solved:
    """As `solve_factor`. If that leaves rows over, its redundant terms need `is_redundancy_exact`."""
    terms = moments.shape[1] - 1
    table, kinds, room = np.zeros((4, terms + 1)), np.empty(terms, np.int64), np.zeros((4, terms))
    scales, diagonal, slopes, reciprocals = room[0], room[1], room[2], room[3]
    is_sure, target_scale = mass > LEAST_MASS, 0.0
    for j in range(terms, -1, -1):
        spread, mean = math.sqrt(moments[j, j] / mass), moments[-1, j]
        is_sure &= spread < math.inf
        table[MEAN, j], table[SPREAD, j] = mean, spread if spread > SMALLEST_SPREAD else 0.0
        if j == terms:
            target_scale = 1 / math.sqrt(moments[j, j]) if table[SPREAD, j] else 0.0
        elif table[SPREAD, j] > ROUNDING * abs(mean):
            is_sure &= spread * math.sqrt(SUSPECT) > ROUNDING * abs(mean)
            scales[j], diagonal[j] = 1 / math.sqrt(moments[j, j]), 1.0
            slopes[j] = moments[terms, j] * scales[j] * target_scale
    panels = in_panels(moments, scales, diagonal, slopes)
    identified = factorize(panels, reciprocals, SUSPECT, most)
    residual = 1 - substitute(panels, reciprocals, slopes)
    intercept, squares = table[MEAN, terms], 1.0
    for j in range(terms):
        kinds[j] = IDENTIFIED if reciprocals[j] else REDUNDANT if scales[j] else CONSTANT
        if reciprocals[j]:
            table[VALUE, j] = slopes[j] * table[SPREAD, terms] / table[SPREAD, j]
            intercept, squares = intercept - table[VALUE, j] * table[MEAN, j], squares + slopes[j] ** 2
    if identified < most and target_scale:
        is_sure &= residual > LEAST_RESIDUAL * squares
        table[VALUE, terms] = math.sqrt(residual) * table[SPREAD, terms]
    inverse = np.zeros((terms, terms) if is_sure else (0, 0))
    is_sure = is_sure and _invert(panels, reciprocals, table, inverse) < MOST_INFLATION
    return table, kinds, inverse, identified if is_sure else UNSURE, intercept


@kernel(allocates=True)
def _invert(panels: Floats, reciprocals: Floats, table: Floats, inverse: Floats) -> float:
    """Fill `inverse` and the table's errors. Returns the sum of the variance inflation factors."""
    terms, inflation, reach = len(reciprocals), 0.0, 0
    out, offsets, leverage = np.empty((panels.shape[1], PANEL)), np.zeros(terms), np.zeros(terms)
    for j in range(terms):
        if reciprocals[j]:
            offsets[j], reach = table[MEAN, j] / table[SPREAD, j], j + 1
    for start in range(0, terms, PANEL):
        invert_panel(panels, reciprocals, start, reach, out)
        for first in range(start, min(start + PANEL, terms), WIDTH):
            squares = splat(0)
            for j in range(first, terms):
                column = load(out, j, first - start)
                if reciprocals[j]:
                    squares = squares + column * column
                    leverage[j] += total(column * load_part(offsets, first))
            for i in range(first, min(first + WIDTH, terms)):
                row, source = inverse[i], out.reshape(-1)[i - start :]
                for j in range(i, terms):
                    row[np.uint64(j)] = source[np.uint64(j * PANEL)]
                if reciprocals[i]:
                    table[ERROR, i] = math.sqrt(lane(squares, i - first)) / table[SPREAD, i]
                    table[ERROR, terms] = math.hypot(table[ERROR, terms], leverage[i])
            inflation += total(squares)
    return inflation


@kernel(inline=True)
def needs_rows(solved: Solved, most: int) -> bool:
    suspects = 0
    for kind in solved[1]:
        suspects += kind == REDUNDANT
    return bool(suspects > 0 and UNSURE < solved[3] < most)


@kernel(allocates=True)
def is_redundancy_exact(solved: Solved, x: Floats, weight: Floats, places: Ints) -> bool:
    """Whether the rows bear out the redundant terms, as QR would. One uneven mixture tests them all."""
    table, kinds, inverse, _, _ = solved
    terms = len(kinds)
    parts, mixture, squares, mass = np.zeros(terms), np.zeros(terms), 0.0, 0.0
    for i in range(terms - 1, -1, -1):
        parts[i] = 1 + math.sin(i) / 2 if kinds[i] == REDUNDANT else 0.0
        if kinds[i] != CONSTANT:
            mixture[i] = dot(inverse[i, i:], parts[i:]) / table[SPREAD, i]
    for place in places:
        sums = splat(0)
        for first in range(0, terms, WIDTH):
            centred = load_part(x[place], first) - load_part(table[MEAN], first)
            sums = sums + centred * load_part(mixture, first)
        squares, mass = squares + weight[place] * total(sums) ** 2, mass + weight[place]
    return squares < COLLINEAR**2 * mass


@kernel(allocates=True)
def solve_rows(x: Floats, y: Floats, weight: Floats, places: Ints) -> Solved:
    n = x.shape[1] + 1
    padded = n + -n % PANEL
    sums, moments = np.empty((padded + EXTRA_ROWS, padded)), np.zeros((n + 1, n))
    sum_products(x, y, weight, places, sums)
    mass = add_sums(moments, 1.0, 0.0, sums)
    solved = table, kinds, inverse, _, intercept = solve_moments(moments, mass, len(places) - 1)
    if needs_rows(solved, len(places) - 1) and not is_redundancy_exact(solved, x, weight, places):
        return table, kinds, inverse, UNSURE, intercept
    return solved
