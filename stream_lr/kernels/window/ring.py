"""The arrays that hold the newest rows. Sample i is at place i modulo their length."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load, store

# The entries of `marks`. END is the index of the next row; those before FIRST were gone at the last restore.
END, FIRST, SLOT_ROWS, FULL_SIZE = range(4)


class Samples(NamedTuple):
    x: Floats
    y: Floats
    weight: Floats
    outlier: Flags


@kernel()
def oldest_held(marks: Ints) -> int:
    """Rows leave a slot at a time, as they do from the saved state."""
    return int(max(marks[FIRST], -(-marks[END] // marks[SLOT_ROWS]) * marks[SLOT_ROWS] - marks[FULL_SIZE]))


@kernel(inline=True, allocates=True)
def places_of(skip: Flags, skipping: bool, first: int, count: int, capacity: int) -> Ints:
    """Of `count` samples from `first` on."""
    places = np.empty(count, np.int64)
    rows, place = 0, first % capacity
    for _ in range(count):
        if not (skipping and skip[place]):
            places[rows] = place
            rows += 1
        place = place + 1 if place + 1 < capacity else 0
    return places[:rows]


@kernel(inline=True)
def copy_row(source: Floats, row: int, destination: Floats, place: int) -> None:
    terms = source.shape[1]
    if terms < WIDTH:
        for term in range(terms):
            destination[place, term] = source[row, term]
    else:
        for first in range(0, terms, WIDTH):  # The last vector may overlap the one before.
            at = min(first, terms - WIDTH)
            store(destination, place, at, load(source, row, at))


@kernel()
def write_rows(held: Samples, index: int, x: Floats, y: Floats, weight: Floats, outlier: Flags) -> None:
    place = index % len(held.y)
    for row in range(len(y)):
        copy_row(x, row, held.x, place)
        held.y[place], held.weight[place], held.outlier[place] = y[row], weight[row], outlier[row]
        place = place + 1 if place + 1 < len(held.y) else 0
