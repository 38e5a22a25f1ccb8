"""The solve of a window without its outliers, for the blend and the drift test."""

from numba import types

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.deferring import deferred
from stream_lr.kernels.wide.window import solve_by_sums
from stream_lr.kernels.window.blocks import LAST_SOLVE, Blocks, factor_range, remember
from stream_lr.kernels.window.qr import NARROW, VALUE, Solved, solve_factor, solve_ridge
from stream_lr.kernels.window.serving import carry_over, needed_penalty

_MATRIX = types.float64[:, ::1]
_SOLVED = types.Tuple((_MATRIX, types.int64[::1], _MATRIX, types.int64, types.float64))
_solve_by_sums = deferred(solve_by_sums, types.Tuple((_SOLVED, types.int64)))


@kernel(allocates=True)
def solve_window(blocks: Blocks, start: int, stop: int, l2: float, served: Floats) -> tuple[Solved, int]:
    """The fit of these rows without a penalty, which means nothing if their count, given second, is 0.

    Unless `served` is empty, its coefficients are brought up to date, and the intercept is theirs.
    """
    if blocks.held.x.shape[1] + 2 > NARROW:
        solved, rows = _solve_by_sums(blocks, start, stop, l2, served)
        if rows:
            return solved, rows
    factor, rows = factor_range(blocks, start, stop, True)
    table, kinds, inverse, identified, intercept = solve_factor(factor, rows - 1)
    if rows and len(served):
        remember(blocks, LAST_SOLVE, start, stop, factor, rows)
        l2, values, fitted = max(l2, needed_penalty(rows, table, kinds)), table[VALUE], kinds
        if l2:
            ridge, fitted, _, _, intercept = solve_ridge(factor, table, kinds, l2)
            values = ridge[VALUE]
        intercept -= carry_over(table, kinds, inverse, values, fitted, served)
    return (table, kinds, inverse, identified, intercept), rows
