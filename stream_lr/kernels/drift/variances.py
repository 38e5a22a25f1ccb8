"""Variances that allow for noise that is uneven, or runs in streaks."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel

CLUSTERS = 20


@kernel()
def sum_variances(series: Floats, variances: Floats, clusters: int) -> None:
    """The variance of each series' sum: as an AR(1) process's, or from its clusters if that is more."""
    length = series.shape[1]
    clusters = min(clusters, length)
    for row in range(len(series)):
        squares = lagged = clustered = previous = 0.0
        for cluster in range(clusters):
            total = 0.0
            for place in range(cluster * length // clusters, (cluster + 1) * length // clusters):
                value = series[row, place]
                squares, lagged, total = squares + value * value, lagged + value * previous, total + value
                previous = value
            clustered += total * total
        correlation = min(max(lagged / max(squares, 1e-300), 0.0), 1.0)
        # A short series hides much of its memory: add the estimate's bias, and up to two standard errors.
        correlation += correlation * (4 / length + 2 * math.sqrt((1 - correlation * correlation) / length))
        correlation = min(correlation, 1 - 1 / length)
        variances[row] = max(
            squares * (1 + correlation) / (1 - correlation), clustered * clusters / (clusters - 1)
        )
