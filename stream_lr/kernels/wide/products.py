"""The sums of centred products of many terms, as sums.py has them. Rows that are mostly 0 cost less."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.sums import HIGHS, LOWS, MASS, MEANS, ORIGINS
from stream_lr.kernels.vectors import (
    WIDTH,
    Vector,
    any_of,
    at_least,
    at_most,
    lane,
    load,
    load_part,
    size_of,
    splat,
    store,
    total,
    where,
)
from stream_lr.kernels.wide.tiles import PANEL, add_tile

CHUNK_ROWS = 256  # Rows that are multiplied at a time: they stay in the cache.
LONE_PRODUCT = 100  # What a product costs by itself, in those of a tile.
RARE = 0.25  # A term that is 0 in all but this share of the rows loses no digits if it is centred afterwards.

# The rows of `notes`: 1 for the target; the weight of the rows in which a term is not 0; the mean of a term
# that is centred afterwards, and else 0; and what is taken from the others.
IS_TARGET, FILLED, LATE_MEANS, EARLY_ORIGINS, EARLY_MEANS = range(5)


@kernel(inline=True)
def _values(row: Floats, y: float, notes: Floats, first: int) -> Vector:
    return load_part(row, first) + y * load(notes, IS_TARGET, first)


@kernel(inline=True)
def _centred(row: Floats, y: float, notes: Floats, first: int) -> Vector:
    return _values(row, y, notes, first) - load(notes, EARLY_ORIGINS, first) - load(notes, EARLY_MEANS, first)


@kernel(allocates=True)
def sum_products(x: Floats, y: Floats, weight: Floats, places: Ints, sums: Floats) -> None:
    """Fill `sums`, padded to whole panels, from the rows at one or more places."""
    n, padded = x.shape[1] + 1, sums.shape[1]
    notes = np.zeros((EARLY_MEANS + 1, padded))
    notes[IS_TARGET, n - 1] = 1.0
    mass, products = _survey(x, y, weight, places, notes, sums)
    is_sparse = LONE_PRODUCT * products < len(places) * n * n
    for j in range(n):
        origin, mean = sums[padded + ORIGINS, j], sums[padded + MEANS, j] / mass
        sums[padded + MEANS, j] = mean
        if is_sparse and notes[FILLED, j] < RARE * mass:
            notes[LATE_MEANS, j] = origin + mean
        else:
            notes[EARLY_ORIGINS, j], notes[EARLY_MEANS, j] = origin, mean
    for i in range(n + -n % WIDTH):
        for first in range(0, i // PANEL * PANEL + PANEL, WIDTH):
            store(sums, i, first, 0.0 - mass * notes[LATE_MEANS, i] * load(notes, LATE_MEANS, first))
    if is_sparse:
        _add_sparse(x, y, weight, places, notes, sums, np.empty(padded, np.int64), np.empty(padded))
    else:
        chunks = -(-len(places) // CHUNK_ROWS)
        size = -(-len(places) // chunks)
        panels = np.empty((padded // PANEL, size | 1, PANEL))  # An even count would crowd parts of the cache.
        for start in range(0, len(places), size):
            _add_dense(x, y, weight, places[start : start + size], notes, sums, panels)
    sums[padded + MASS, 0] = mass


@kernel(inline=True)
def _survey(
    x: Floats, y: Floats, weight: Floats, places: Ints, notes: Floats, sums: Floats
) -> tuple[float, float]:
    """Leaves the means undivided. Returns the rows' weight, and how many of their products are not 0."""
    padded, mass, products = sums.shape[1], 0.0, 0.0
    for first in range(0, padded, WIDTH):
        for kind in range(HIGHS + 1):
            values = splat(0) if kind == MEANS else _values(x[places[0]], y[places[0]], notes, first)
            store(sums, padded + kind, first, values)
    for place in places:
        row, target, own, cells = x[place], y[place], weight[place], splat(0)
        for first in range(0, padded, WIDTH):
            values = _values(row, target, notes, first)
            distances, filled = values - load(sums, padded + ORIGINS, first), where(size_of(values) > 0, 1, 0)
            store(sums, padded + MEANS, first, load(sums, padded + MEANS, first) + own * distances)
            store(sums, padded + LOWS, first, at_most(values, load(sums, padded + LOWS, first)))
            store(sums, padded + HIGHS, first, at_least(values, load(sums, padded + HIGHS, first)))
            store(notes, FILLED, first, load(notes, FILLED, first) + own * filled)
            cells = cells + filled
        mass, products = mass + own, products + total(cells) ** 2
    return mass, products


@kernel(inline=True)
def _add_dense(
    x: Floats, y: Floats, weight: Floats, places: Ints, notes: Floats, sums: Floats, panels: Floats
) -> None:
    for k in range(len(places)):
        row, target, root = x[places[k]], y[places[k]], math.sqrt(weight[places[k]])
        for p in range(len(panels)):
            store(panels[p], k, 0, root * _centred(row, target, notes, p * PANEL))
            store(panels[p], k, WIDTH, root * _centred(row, target, notes, p * PANEL + WIDTH))
    for p in range(len(panels)):
        for i in range(p * PANEL, x.shape[1] + 1, WIDTH):
            add_tile(sums, i, p * PANEL, panels[i // PANEL], i % PANEL, panels[p], 0, len(places))


@kernel(inline=True)
def _add_sparse(
    x: Floats,
    y: Floats,
    weight: Floats,
    places: Ints,
    notes: Floats,
    sums: Floats,
    columns: Ints,
    cells: Floats,
) -> None:
    for place in places:
        row, target, count = x[place], y[place], 0
        for first in range(0, row.size + 1, WIDTH):
            values = _centred(row, target, notes, first)
            for at in range(WIDTH if any_of(size_of(values) > 0) else 0):
                columns[count], cells[count] = first + at, lane(values, at)
                count += lane(values, at) != 0
        for i in range(count):
            products, weighted = sums[columns[i]], weight[place] * cells[i]
            for j in range(i + 1):
                products[columns[j]] += weighted * cells[j]
