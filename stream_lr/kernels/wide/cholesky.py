"""U such that UᵀU is a given matrix, held in panels. Unlike LAPACK's, it passes over a dependent column.

Such a column's row of U is 0. The column after the last holds a right side b, and ends up as U⁻ᵀb.
"""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load, load_part, splat, store, total
from stream_lr.kernels.wide.tiles import PANEL, subtract_tile


@kernel(allocates=True)
def in_panels(lower: Floats, scales: Floats, diagonal: Floats, right: Floats) -> Floats:
    """The upper triangle of a symmetric matrix, with rows and columns scaled and this diagonal."""
    terms = len(scales)
    count = terms // PANEL + 1
    panels = np.empty((count, count * PANEL + 1, PANEL))
    for p in range(count):
        panel, start = panels[p], p * PANEL
        near = load_part(scales, start)
        far = load_part(scales, start + WIDTH)
        columns = min(PANEL, terms - start)
        for k in range(start if columns == PANEL else 0, start + PANEL):
            store(panel, k, 0, splat(0))
            store(panel, k, WIDTH, splat(0))
        for top in range(0, start + PANEL, 4 * PANEL):  # A part at a time, which stays in the cache.
            bottom = min(top + 4 * PANEL, start + PANEL)
            for j in range(columns):
                source, target = lower[start + j], panel.reshape(-1)[j:]
                for k in range(top, min(bottom, start + j)):
                    target[np.uint64(k * PANEL)] = source[np.uint64(k)]
            for k in range(top, min(bottom, terms)):
                store(panel, k, 0, load(panel, k, 0) * scales[k] * near)
                store(panel, k, WIDTH, load(panel, k, WIDTH) * scales[k] * far)
        for j in range(columns):
            panel[start + j, j] = diagonal[start + j]
    for k in range(terms):
        panels[count - 1, k, terms % PANEL] = right[k]
    return panels


@kernel(inline=True)
def _eliminate(left: Floats, panel: Floats, top: int, i: int, scale: float) -> None:
    """Take from row i what the rows from `top` on account for, and scale it."""
    near, far = load(panel, i, 0), load(panel, i, WIDTH)
    for k in range(top, i):
        near = near - left[k, i % PANEL] * load(panel, k, 0)
        far = far - left[k, i % PANEL] * load(panel, k, WIDTH)
    store(panel, i, 0, near * scale)
    store(panel, i, WIDTH, far * scale)


@kernel()
def factorize(panels: Floats, reciprocals: Floats, least: float, most: int) -> int:
    """Keeps the first `most` columns of whose diagonal entry more than `least` is left, and counts them.

    Fills `reciprocals` with one over the diagonal of U, or 0.
    """
    terms, kept, reach = len(reciprocals), 0, 0  # No row from `reach` on is in use.
    for p in range(len(panels)):
        panel, start = panels[p], p * PANEL
        for top in range(0, min(start + PANEL, terms), WIDTH):
            left = panels[top // PANEL]
            if top < reach or top >= start:
                subtract_tile(panel, top, 0, left, top % PANEL, panel, 0, min(top, reach))
            for i in range(top, min(top + WIDTH, terms)):
                if top < start:
                    _eliminate(left, panel, top, i, reciprocals[i])
                    continue
                _eliminate(left, panel, top, i, 1.0)
                pivot, reciprocals[i] = panel[i, i - start], 0.0
                if pivot > least and kept < most:
                    reciprocals[i], kept, reach = 1 / math.sqrt(pivot), kept + 1, i + 1
                _eliminate(left, panel, i, i, reciprocals[i])
    return kept


@kernel()
def substitute(panels: Floats, reciprocals: Floats, solution: Floats) -> float:
    """Solve for the right side, with 0 for the dependent columns. Returns the solution's product with it."""
    terms, explained = len(reciprocals), 0.0
    for i in range(terms):
        solution[i] = panels[-1, i, terms % PANEL]
        explained += solution[i] ** 2
    for p in range(len(panels) - 1, -1, -1):
        panel, start = panels[p], p * PANEL
        for j in range(min(start + PANEL, terms) - 1, start - 1, -1):
            solution[j] *= reciprocals[j]
            for i in range(start, j):
                solution[i] -= panel[i, j - start] * solution[j]
        near, far = load_part(solution, start), load_part(solution, start + WIDTH)
        for i in range(start):
            solution[i] -= total(load(panel, i, 0) * near + load(panel, i, WIDTH) * far)
    return explained


@kernel()
def invert_panel(panels: Floats, reciprocals: Floats, start: int, reach: int, out: Floats) -> None:
    """Rows of U⁻¹ from `start` on, as the columns of `out`. A 0 on U's diagonal counts as 1."""
    terms = len(reciprocals)
    for top in range(start, terms, WIDTH):
        for i in range(top, top + WIDTH):
            store(out, i, 0, splat(0))
            store(out, i, WIDTH, splat(0))
            if i < start + PANEL:
                out[i, i - start] = 1.0
        if start < reach:
            left = panels[top // PANEL]
            subtract_tile(out, top, 0, left, top % PANEL, out, start, min(top, reach))
            for i in range(top, min(top + WIDTH, terms)):
                _eliminate(left, out, top, i, reciprocals[i] or 1.0)


@kernel(allocates=True)
def solve_positive(lower: Floats, scales: Floats, diagonal: Floats, right: Floats) -> bool:
    """Put the solution in place of `right`, unless the matrix proves not to be positive definite."""
    panels, reciprocals = in_panels(lower, scales, diagonal, right), np.empty(len(right))
    if factorize(panels, reciprocals, 0.0, len(right)) < len(right):
        return False
    substitute(panels, reciprocals, right)
    return True
