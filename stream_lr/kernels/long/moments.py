"""Weighted moments of all rows so far, and of rows that fade with age. sums.py has their form."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.deferring import deferred
from stream_lr.kernels.layout import Records, record
from stream_lr.kernels.sums import EXTRA_ROWS, HIGHS, LOWS, MASS, MEANS, ORIGINS, add_sums
from stream_lr.kernels.vectors import WIDTH, at_least, at_most, load, splat, store
from stream_lr.kernels.wide.products import sum_products
from stream_lr.kernels.wide.tiles import PANEL
from stream_lr.kernels.window.qr import NARROW
from stream_lr.kernels.window.ring import copy_row

HALF_LIVES = np.array([math.inf, 16_000, 4000, 1000, 250, 60])
_sum_wide = deferred(sum_products, types.none)

TOTALS = record(
    "rows",  # Like the next, faded.
    "weight",
    "unsolved",  # Rows since its last solve.
    "noise",  # The variance of its residuals.
    "penalty",  # In rows.
)


class Memories(NamedTuple):
    """Wide models have only the first few."""

    moments: Floats
    totals: Records
    ranges: Floats  # The least and the largest value of each term.
    prior: Floats  # The slopes that the longest is shrunk towards: those from before a change, or 0.
    # They are brought up to date when this share of the rows is new, or this many.
    share: float
    block: int
    resting_block: int  # While no fit beats the long one.


@kernel(allocates=True)
def take_in(memories: Memories, x: Floats, y: Floats, weight: Floats, places: Ints) -> None:
    """Add the rows at these places to each memory."""
    count, n = len(places), x.shape[1] + 1
    if not count:
        return
    padded = n + -n % (PANEL if n > NARROW else WIDTH)
    new = np.empty((padded + EXTRA_ROWS, padded))
    if n > NARROW:
        _sum_wide(x, y, weight, places, new)
    else:
        _sum_narrow(x, y, weight, places, new, np.empty((count, padded)), np.empty(count))
    take_sums(memories, new, count)


@kernel(inline=True)
def take_sums(memories: Memories, new: Floats, count: int) -> None:
    padded = new.shape[1]
    for j in range(len(memories.prior)):
        memories.ranges[0, j] = min(memories.ranges[0, j], new[padded + LOWS, j])
        memories.ranges[1, j] = max(memories.ranges[1, j], new[padded + HIGHS, j])
    for k in range(len(memories.totals)):
        totals, fade = memories.totals[k], math.exp2(-count / HALF_LIVES[k])
        totals.rows, totals.unsolved = fade * totals.rows + count, totals.unsolved + count
        totals.weight = add_sums(memories.moments[k], fade, fade * totals.weight, new)


@kernel(inline=True)
def _sum_narrow(
    x: Floats, y: Floats, weight: Floats, places: Ints, new: Floats, rows: Floats, roots: Floats
) -> None:
    (count, padded), n, mass = rows.shape, x.shape[1] + 1, 0.0
    for i in range(count):
        store(rows, i, padded - WIDTH, splat(0))
        copy_row(x, places[i], rows, i)
        rows[i, n - 1], roots[i], mass = y[places[i]], math.sqrt(weight[places[i]]), mass + weight[places[i]]
    for first in range(0, padded, WIDTH):
        origins = lows = highs = load(rows, 0, first)
        means = origins - origins
        for i in range(count):
            values = load(rows, i, first)
            lows, highs = at_most(values, lows), at_least(values, highs)
            means = means + weight[places[i]] * (values - origins)
        means = means / mass
        for i in range(count):
            store(rows, i, first, roots[i] * (load(rows, i, first) - origins - means))
        store(new, padded + ORIGINS, first, origins)
        store(new, padded + MEANS, first, means)
        store(new, padded + LOWS, first, lows)
        store(new, padded + HIGHS, first, highs)
    new[padded + MASS, 0] = mass
    _sum_products(rows, n, new)


@kernel(inline=True)
def _sum_products(rows: Floats, n: int, sums: Floats) -> None:
    """Of each column with those up to it, four columns at a time."""
    for j in range(0, n, 4):
        for first in range(0, j + 1, WIDTH):
            a = b = c = d = splat(0)
            for i in range(len(rows)):
                values = load(rows, i, first)
                a, b = a + rows[i, j] * values, b + rows[i, j + 1] * values
                c, d = c + rows[i, j + 2] * values, d + rows[i, j + 3] * values
            store(sums, j, first, a)
            store(sums, j + 1, first, b)
            store(sums, j + 2, first, c)
            store(sums, j + 3, first, d)
