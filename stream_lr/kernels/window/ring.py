"""The arrays that hold the newest rows. Sample i is at place i modulo their length."""

from typing import NamedTuple

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.declare import kernel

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


@kernel()
def write_rows(held: Samples, index: int, x: Floats, y: Floats, weight: Floats, outlier: Flags) -> None:
    place = index % len(held.y)
    for row in range(len(y)):
        for term in range(x.shape[1]):
            held.x[place, term] = x[row, term]
        held.y[place], held.weight[place], held.outlier[place] = y[row], weight[row], outlier[row]
        place = place + 1 if place + 1 < len(held.y) else 0
