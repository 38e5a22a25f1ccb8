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
    for i in range(count):
        place = places[i]
        for j in range(n - 1):
            rows[i, j] = x[place, j] - x[base, j]
        rows[i, n - 1], mass = y[place] - y[base], mass + weight[place]
        for j in range(n):
            new[n, j] += weight[place] * rows[i, j]
    for j in range(n):
        new[n, j] /= mass
    for i in range(count):
        root = math.sqrt(weight[places[i]])
        for j in range(n):
            rows[i, j] = root * (rows[i, j] - new[n, j])
    options, sizes, one = np.empty(2, np.uint8), np.empty(2, np.int32), np.empty(1)
    options[0], options[1], sizes[0], sizes[1], one[0] = ord("U"), ord("N"), n, count, 1.0
    width = sizes.ctypes
    dsyrk(
        options.ctypes, options[1:].ctypes, width, sizes[1:].ctypes, one.ctypes,
        rows.ctypes, width, one.ctypes, new.ctypes, width,
    )  # fmt: skip

    ranges, step = memories.ranges, rows[0]
    for i in range(count):
        for j in range(n - 1):
            ranges[0, j], ranges[1, j] = (
                min(ranges[0, j], x[places[i], j]),
                max(ranges[1, j], x[places[i], j]),
            )
    for k in range(len(memories.totals)):
        moments, totals, fade = memories.moments[k], memories.totals[k], math.exp2(-count / HALF_LIVES[k])
        old = fade * totals.weight
        totals.rows, totals.weight, totals.unsolved = (
            fade * totals.rows + count,
            old + mass,
            totals.unsolved + count,
        )
        for i in range(n):
            first = x[base, i] if i < n - 1 else y[base]
            step[i] = first - moments[n, i] + new[n, i]
            moments[n, i] = moments[n, i] + mass / (old + mass) * step[i] if old else first + new[n, i]
            between = old / (old + mass) * mass * step[i]
            for j in range(i + 1):
                moments[i, j] = fade * moments[i, j] + new[i, j] + between * step[j]
