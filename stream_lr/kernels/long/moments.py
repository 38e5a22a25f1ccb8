"""Weighted moments of all rows so far, and of rows that fade with age.

A memory's moments have a column for each term and, last, the target. Their rows are the lower triangle of
the weighted sums of centred products, and then the means.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.lapack import PLAIN, UPPER, dsyrk
from stream_lr.kernels.layout import Records, record
from stream_lr.kernels.vectors import WIDTH, at_least, at_most, load, store
from stream_lr.kernels.window.qr import NARROW
from stream_lr.kernels.window.ring import copy_row

HALF_LIVES = np.array([math.inf, 16_000, 4000, 1000, 250, 60])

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
    padded = -(-n // WIDTH) * WIDTH
    mean, low, high = padded, padded + 1, padded + 2  # The rows of `new` after the sums of products.
    rows, new, roots, mass = np.empty((count, padded)), np.zeros((padded + 3, padded)), np.empty(count), 0.0
    for i in range(count):
        store(rows, i, padded - WIDTH, load(new, 0, 0))
        copy_row(x, places[i], rows, i)
        rows[i, n - 1], roots[i], mass = y[places[i]], math.sqrt(weight[places[i]]), mass + weight[places[i]]
    for first in range(0, padded, WIDTH):
        # Distances from one row make a constant's mean exact.
        origins = lows = highs = load(rows, 0, first)
        means = origins - origins
        for i in range(count):
            values = load(rows, i, first)
            lows, highs = at_most(values, lows), at_least(values, highs)
            means = means + weight[places[i]] * (values - origins)
        means = means / mass
        for i in range(count):
            store(rows, i, first, roots[i] * (load(rows, i, first) - origins - means))
        store(new, mean, first, means)
        store(new, low, first, lows)
        store(new, high, first, highs)
    for j in range(n - 1):
        memories.ranges[0, j] = min(memories.ranges[0, j], new[low, j])
        memories.ranges[1, j] = max(memories.ranges[1, j], new[high, j])
    if n <= NARROW:
        _sum_products(rows, n, new)
    else:
        options, sizes, one = np.empty(2, np.uint8), np.empty(3, np.int32), np.empty(1)
        options[0], options[1], one[0] = UPPER, PLAIN, 1.0
        sizes[0], sizes[1], sizes[2] = n, count, padded
        dsyrk(
            options.ctypes, options[1:].ctypes, sizes.ctypes, sizes[1:].ctypes, one.ctypes,
            rows.ctypes, sizes[2:].ctypes, one.ctypes, new.ctypes, sizes[2:].ctypes,
        )  # fmt: skip

    step, base = rows[0], places[0]
    for k in range(len(memories.totals)):
        moments, totals, fade = memories.moments[k], memories.totals[k], math.exp2(-count / HALF_LIVES[k])
        old = fade * totals.weight
        totals.rows, totals.weight, totals.unsolved = (
            fade * totals.rows + count,
            old + mass,
            totals.unsolved + count,
        )
        for i in range(n):
            origin = x[base, i] if i < n - 1 else y[base]
            step[i] = origin - moments[n, i] + new[mean, i]
            moments[n, i] = moments[n, i] + mass / (old + mass) * step[i] if old else origin + new[mean, i]
            between = old / (old + mass) * mass * step[i]
            for j in range(i + 1):
                moments[i, j] = fade * moments[i, j] + new[i, j] + between * step[j]


@kernel(inline=True)
def _sum_products(rows: Floats, n: int, sums: Floats) -> None:
    """Of each column with those up to it, four columns at a time. BLAS is slower at such sizes."""
    for j in range(0, n, 4):
        for first in range(0, j + 1, WIDTH):
            a = b = c = d = load(sums, j, first)
            for i in range(len(rows)):
                values = load(rows, i, first)
                a, b = a + rows[i, j] * values, b + rows[i, j + 1] * values
                c, d = c + rows[i, j + 2] * values, d + rows[i, j + 3] * values
            store(sums, j, first, a)
            store(sums, j + 1, first, b)
            store(sums, j + 2, first, c)
            store(sums, j + 3, first, d)
