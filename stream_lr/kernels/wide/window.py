"""A wide window's scheduled solve, from its moments."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.wide.leaves import moments_of
from stream_lr.kernels.wide.penalized import solve_penalized
from stream_lr.kernels.wide.solving import UNSURE, is_redundancy_exact, needs_rows, solve_moments
from stream_lr.kernels.window.blocks import Blocks
from stream_lr.kernels.window.qr import CONSTANT, IDENTIFIED, MEAN, VALUE, Solved
from stream_lr.kernels.window.ring import places_of
from stream_lr.kernels.window.serving import carry_over, needed_penalty

LEAST_PENALTY = 1e-7  # A smaller one, among redundant terms, would be lost in the rounding.
CHECKED_BLOCKS = 16  # To read more rows than these, and the terms squared, at each solve costs more than QR.


@kernel(allocates=True)
def solve_by_sums(blocks: Blocks, start: int, stop: int, l2: float, served: Floats) -> tuple[Solved, int]:
    """As `solve_window`, but it gives 0 rows where QR is needed."""
    moments, mass, rows = moments_of(blocks, start, stop)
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
        if l2 < LEAST_PENALTY or not solve_penalized(moments, varies, diagonal, values, float(rows)):
            return solved, 0
        intercept = table[MEAN, terms]
        for j in range(terms):
            intercept -= values[j] * table[MEAN, j]
    intercept -= carry_over(table, kinds, inverse, values, fitted, served)
    return (table, kinds, inverse, identified, intercept), rows
