"""A wide window's scheduled solve, from the cached sums of its blocks.

Blocks are aligned to the sample count and added in order, so the fit is a function of the rows alone.
"""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.sums import EXTRA_ROWS, add_sums
from stream_lr.kernels.wide.cholesky import solve_positive
from stream_lr.kernels.wide.products import sum_products
from stream_lr.kernels.wide.solving import UNSURE, is_redundancy_exact, needs_rows, solve_moments
from stream_lr.kernels.wide.tiles import PANEL
from stream_lr.kernels.window.blocks import ROWS, START, STOP, Blocks
from stream_lr.kernels.window.qr import CONSTANT, IDENTIFIED, MEAN, VALUE, Solved
from stream_lr.kernels.window.ring import places_of
from stream_lr.kernels.window.serving import carry_over, needed_penalty

LEAST_PENALTY = 1e-7  # A smaller one, among redundant terms, would be lost in the rounding.
CHECKED_BLOCKS = 16  # To read more rows than these, and the terms squared, at each solve costs more than QR.


@kernel(allocates=True)
def _moments_of(blocks: Blocks, start: int, stop: int) -> tuple[Floats, float, int]:
    """Of these rows without their outliers; then their weight, and their count."""
    (x, y, weight, outlier), block, cache, tags = blocks.held, blocks.block, blocks.sums, blocks.tags
    n = x.shape[1] + 1
    padded = n + -n % PANEL
    moments, mass, rows = np.zeros((n + 1, n)), 0.0, 0
    while start < stop:
        end = min(start - start % block + block, stop) if len(cache) else stop
        is_kept, slot = len(cache) > 0 and end - start == block, start // block % max(len(cache), 1)
        sums = cache[slot] if is_kept else np.empty((padded + EXTRA_ROWS, padded))
        tag = tags[len(tags) - 1 - slot] if is_kept else np.zeros(3, np.int64)
        if tag[START] != start or tag[STOP] != end:
            places = places_of(outlier, True, start, end - start, len(y))
            if len(places):
                sum_products(x, y, weight, places, sums)
            tag[START], tag[STOP], tag[ROWS] = start, end, len(places)
        if tag[ROWS]:
            mass, rows = add_sums(moments, 1.0, mass, sums), rows + tag[ROWS]
        start = end
    return moments, mass, rows


@kernel(allocates=True)
def solve_by_sums(blocks: Blocks, start: int, stop: int, l2: float, served: Floats) -> tuple[Solved, int]:
    """As `solve_window`, but it gives 0 rows where QR is needed."""
    moments, mass, rows = _moments_of(blocks, start, stop)
    solved = table, kinds, inverse, identified, intercept = solve_moments(moments, mass, rows - 1)
    (x, y, weight, outlier), terms = blocks.held, len(kinds)
    if identified == UNSURE:
        return solved, 0
    if needs_rows(solved, rows - 1) and not (
        rows < CHECKED_BLOCKS * blocks.block + terms * terms
        and is_redundancy_exact(solved, x, weight, places_of(outlier, True, start, stop - start, len(y)))
    ):
        return solved, 0
    if not len(served):
        return solved, rows
    l2, values, fitted = max(l2, needed_penalty(rows, table, kinds)), table[VALUE], kinds
    if l2:
        values, fitted, varies, diagonal = np.empty(terms), kinds.copy(), np.empty(terms), np.empty(terms)
        for j in range(terms):
            varies[j] = kinds[j] != CONSTANT
            fitted[j], diagonal[j] = (IDENTIFIED, (1 + l2) * moments[j, j]) if varies[j] else (CONSTANT, 1.0)
            values[j] = varies[j] * moments[terms, j]
        if l2 < LEAST_PENALTY or not solve_positive(moments, varies, diagonal, values):
            return solved, 0
        intercept = table[MEAN, terms]
        for j in range(terms):
            intercept -= values[j] * table[MEAN, j]
    intercept -= carry_over(table, kinds, inverse, values, fitted, served)
    return (table, kinds, inverse, identified, intercept), rows
