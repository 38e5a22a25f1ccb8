"""Weighted moments of all rows so far, and of rows that fade with age.

A memory's moments have a column for each term and, last, the target. Their rows are the lower triangle of
the weighted sums of centred products, and then the means.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.lapack import dsyrk
from stream_lr.kernels.layout import Records, record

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
    # Distances from one row make a constant's mean exact.
    rows, new, base, mass = np.empty((count, n)), np.zeros((n + 1, n)), places[0], 0.0
    lows, highs, means = memories.ranges[0], memories.ranges[1], new[n]
    for i in range(count):
        source, first, row, own = x[places[i]], x[base], rows[i], weight[places[i]]
        for j in range(n - 1):
            lows[j] = source[j] if source[j] < lows[j] else lows[j]
            highs[j] = source[j] if source[j] > highs[j] else highs[j]
            row[j] = source[j] - first[j]
        row[n - 1], mass = y[places[i]] - y[base], mass + own
        for j in range(n):
            means[j] += own * row[j]
    for j in range(n):
        means[j] /= mass
    for i in range(count):
        root, row = math.sqrt(weight[places[i]]), rows[i]
        for j in range(n):
            row[j] = root * (row[j] - means[j])
    options, sizes, one = np.empty(2, np.uint8), np.empty(2, np.int32), np.empty(1)
    options[0], options[1], sizes[0], sizes[1], one[0] = ord("U"), ord("N"), n, count, 1.0
    width = sizes.ctypes
    dsyrk(
        options.ctypes, options[1:].ctypes, width, sizes[1:].ctypes, one.ctypes,
        rows.ctypes, width, one.ctypes, new.ctypes, width,
    )  # fmt: skip

    step = rows[0]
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
            step[i] = origin - moments[n, i] + new[n, i]
            moments[n, i] = moments[n, i] + mass / (old + mass) * step[i] if old else origin + new[n, i]
            between = old / (old + mass) * mass * step[i]
            for j in range(i + 1):
                moments[i, j] = fade * moments[i, j] + new[i, j] + between * step[j]
