"""The weighted sums of some rows' centred products, and how they join those of other rows.

Both have a column for each term and then the target, and hold the lower triangle. The *sums* of new rows
are padded, and end in the rows named below. *Moments* have just one more row, the means.
"""

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, load, store

# Counted from the padded width. The means are distances from one row, which makes a constant's exact.
# MASS starts with the rows' weight.
EXTRA_ROWS = 6
ORIGINS, MEANS, LOWS, HIGHS, SCRATCH, MASS = range(EXTRA_ROWS)


@kernel(inline=True)
def add_sums(moments: Floats, fade: float, old: float, sums: Floats) -> float:
    """`old` is the weight of the moments' rows once they have faded. Returns that of all."""
    n, padded = moments.shape[1], sums.shape[1]
    step, mass = padded + SCRATCH, sums[padded + MASS, 0]
    for i in range(n):
        origin, mean = sums[padded + ORIGINS, i], sums[padded + MEANS, i]
        sums[step, i] = origin - moments[n, i] + mean
        moments[n, i] = moments[n, i] + mass / (old + mass) * sums[step, i] if old else origin + mean
    for i in range(n):
        between, whole = old / (old + mass) * mass * sums[step, i], (i + 1) // WIDTH * WIDTH
        for j in range(0, whole, WIDTH):
            store(
                moments, i, j, fade * load(moments, i, j) + load(sums, i, j) + between * load(sums, step, j)
            )
        for j in range(whole, i + 1):
            moments[i, j] = fade * moments[i, j] + sums[i, j] + between * sums[step, j]
    return float(old + mass)
