"""A search's rows: which are sampled, and their layout, with a row of a matrix for each column of theirs."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load_part, size_of, splat, total, where
from stream_lr.kernels.window.ring import Samples


@kernel()
def offer(index: Ints, start: int, first: int, end: int, size: int) -> None:
    """Reservoir sampling of the rows since `start`, with SplitMix64's hash of their count for chance."""
    for row in range(first, end):
        slot = row - start
        if slot >= size:
            mixed = np.uint64(slot + 1) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            slot = int(np.int64(mixed >> np.uint64(11)) * 2.0**-53 * (slot + 1))
        if slot < size:
            index[slot] = row


@kernel(allocates=True)
def new_columns(count: int, rows: int) -> Floats:
    """Each is an odd number of vectors long, so that they fall in different sets of the cache."""
    columns = np.empty((count, -(-rows // WIDTH) * WIDTH | WIDTH))
    for column in range(count):
        for row in range(rows, columns.shape[1]):
            columns[column, row] = 0.0
    return columns


@kernel()
def transpose(x: Floats, columns: Floats) -> None:
    for first in range(0, len(x), 8 * WIDTH):
        for column in range(x.shape[1]):
            for row in range(first, min(first + 8 * WIDTH, len(x))):
                columns[column, row] = x[row, column]


@kernel()
def clipped_share(term: Floats, values: Floats, low: float, high: float) -> float:
    """Of the rows in which the term is not 0, those whose value is out of bounds."""
    rows = clipped = splat(0.0)
    for first in range(0, len(values), WIDTH):
        counts, value = where(size_of(load_part(term, first)) > 0.0, 1.0, 0.0), load_part(values, first)
        rows, clipped = rows + counts, clipped + where((value < low) | (value > high), counts, 0.0)
    return total(clipped) / max(total(rows), 1.0)


@kernel()
def line_up(rows: Samples, added: Floats, places: Ints, origins: Floats, scale: float, lines: Floats) -> None:
    """For each of these rows: 1, its terms, its target and the last `added` terms, less `origins`.

    All are times the root of its weight, by `scale`.
    """
    old, shift = rows.x.shape[1], added.shape[1] - lines.shape[1]
    for line in range(len(places)):
        row = places[line]
        root = lines[line, 0] = math.sqrt(scale * rows.weight[row])
        for term in range(old):
            lines[line, 1 + term] = root * (rows.x[row, term] - origins[term])
        lines[line, 1 + old] = root * (rows.y[row] - origins[old])
        for at in range(2 + old, lines.shape[1]):
            lines[line, at] = root * (added[row, at + shift] - origins[at - 1])
