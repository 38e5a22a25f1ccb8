"""Small steps on plain arrays."""

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load_part, splat, store_at, total


@kernel(inline=True)
def dot(values: Floats, others: Floats) -> float:
    """As far as the shorter goes."""
    sums = splat(0)
    for first in range(0, len(values), WIDTH):
        sums = sums + load_part(values, first) * load_part(others, first)
    return total(sums)


@kernel(inline=True)
def add_times(sums: Floats, factor: float, values: Floats) -> None:
    """`sums` may be the longer."""
    # A vector is slow to load while single numbers in it are still being stored.
    whole = len(values) // WIDTH * WIDTH if len(values) > 3 * WIDTH else 0
    for first in range(0, whole, WIDTH):
        store_at(sums, first, load_part(sums, first) + factor * load_part(values, first))
    for j in range(whole, len(values)):
        sums[j] += factor * values[j]


@kernel(inline=True)
def copy_column(matrix: Floats, source: int, destination: int) -> None:
    for j in range(len(matrix)):
        matrix[j, destination] = matrix[j, source]
