"""The product of a triangle and many rows, which takes half the work of a square's."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load_part, splat, store
from stream_lr.kernels.wide.tiles import PANEL, add_tile


@kernel(allocates=True)
def multiply_triangle(upper: Floats, transposed: bool, series: Floats) -> None:
    """Replace `series` by the triangle, or its transpose, times it."""
    terms, length = series.shape
    padded = terms + -terms % PANEL
    panels = np.empty((padded // PANEL, terms, PANEL))
    given = np.empty((terms, PANEL))
    found = np.empty((padded, PANEL))
    for p in range(len(panels)):
        first, last = _reach(p * PANEL, terms, transposed)
        for k in range(first, last):
            for j in range(p * PANEL, p * PANEL + PANEL):
                panels[p, k, j - p * PANEL] = (
                    0.0 if j >= terms else upper[k, j] if transposed else upper[j, k]
                )
    for start in range(0, length, PANEL):
        for k in range(terms):
            store(given, k, 0, load_part(series[k], start))
            store(given, k, WIDTH, load_part(series[k], start + WIDTH))
        for top in range(0, terms, WIDTH):
            for j in range(top, top + WIDTH):
                store(found, j, 0, splat(0))
                store(found, j, WIDTH, splat(0))
            first, last = _reach(top - top % PANEL, terms, transposed)
            add_tile(found, top, 0, panels[top // PANEL], top % PANEL, given, first, last)
            for j in range(top, min(top + WIDTH, terms)):
                for at in range(min(PANEL, length - start)):
                    series[j, start + at] = found[j, at]


@kernel(inline=True)
def _reach(start: int, terms: int, transposed: bool) -> tuple[int, int]:
    """The rows of a panel that are not all 0."""
    return (0, min(start + PANEL, terms)) if transposed else (start, terms)
