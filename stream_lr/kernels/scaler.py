"""Running statistics of a column, by West's weighted form of Welford's update."""

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import RANGE, STANDARD, Record

# Values that differ by less than this part of their size differ by rounding alone.
ROUNDING = 1e-14
# Below this a variance has no finite reciprocal to work with.
SMALLEST_VARIANCE = 1e-280


@kernel(inline=True)
def is_missing(column: Record, row: Floats) -> bool:
    return bool(column.indicator >= 0 and row[int(column.indicator)] != 0)


@kernel(inline=True)
def observe(column: Record, value: float, weight: float) -> None:
    if column.weight <= 0:
        column.mean = column.low = column.high = value
    column.weight += weight
    deviation = value - column.mean
    if column.variance <= 0 and abs(deviation) <= ROUNDING * abs(value):
        return
    part = weight / column.weight
    column.mean += part * deviation
    variance = (1 - part) * (column.variance + part * deviation * deviation)
    column.variance = variance if variance > SMALLEST_VARIANCE else 0.0
    column.low = min(column.low, value)
    column.high = max(column.high, value)


@kernel(inline=True)
def precision(column: Record, scaling: float) -> float:
    """One over the square of the column's scale; 0 for a constant, which cannot be scaled."""
    if scaling == STANDARD and column.binary <= 0 < column.variance:
        return float(1 / column.variance)
    if column.binary or (scaling != STANDARD and scaling != RANGE):
        return 1.0
    return float(1 / (column.high - column.low) ** 2) if column.variance else 0.0
