"""Takes the streaks out of a fit's residuals, so that variances.py has little left to allow for.

The noise is taken as ARMA(1, 1): a fresh shock, plus `echo` times the earlier shocks, which fade by `memory`
a row. A fit's error is then a weighted sum of shocks. Arrays have a column for each row of data, after
a first one that stands for all earlier shocks.
"""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.vectors import WIDTH, lane, load
from stream_lr.kernels.window.qr import MEAN, VALUE

# The values of memory − echo that are tried. 0 is AR(1); the large ones are a slow level under fast noise.
DECAYS = np.array([[0.0, -0.6, 0.3, 0.55, 0.75, 0.87, 0.94, 0.98]])
CLEAR = 4.0  # Twice the log of the likelihood ratio that another decay needs over 0.


@kernel()
def centre_rows(
    x: Floats, y: Floats, weight: Floats, places: Ints, table: Floats, root_weight: float, centred: Floats
) -> None:
    """Fill `centred` with residual, 1 and x − mean, each times the root of its row's share of the weight."""
    terms, per_weight, per_noise = x.shape[1], 1 / root_weight, 1 / table[VALUE, x.shape[1]]
    for i in range(len(places)):
        place = places[i]
        root, residual = math.sqrt(weight[place]) * per_weight, y[place] - table[MEAN, terms]
        for j in range(terms):
            value = x[place, j] - table[MEAN, j]
            centred[j + 2, i + 1], residual = value * root, residual - value * table[VALUE, j]
        centred[0, i + 1], centred[1, i + 1] = residual * per_noise * root, root


@kernel()
def fit_streaks(shocks: Floats) -> tuple[float, float, float, float]:
    """Replace residuals by their shocks, in deviations of the residuals.

    Returns the decay, the echo, the echo's variance, and the shocks' mean square.
    """
    rows, decays, total = len(shocks) - 1, load(DECAYS, 0, 0), 0.0
    past = products = squares = decays * 0.0
    for value in shocks:
        products, squares, total = products + past * value, squares + past * past, total + value * value
        past = past * decays + value
    echoes = products / squares
    best, lefts = 0, total - echoes * products
    least = lane(lefts, 0) / (1 + CLEAR / rows)
    for k in range(WIDTH):
        if lane(lefts, k) < least and lane(echoes, k) > 0:
            best, least = k, lane(lefts, k)
    decay, echo, left = lane(decays, best), lane(echoes, best), lane(lefts, best)
    unit, level = math.sqrt(rows / total), 0.0
    for i in range(len(shocks)):
        shocks[i], level = (shocks[i] - echo * level) * unit, level * decay + shocks[i]
    return decay, echo, left / rows / lane(squares, best), left / total


@kernel()
def trace_to_shocks(basis: Floats, leverage: Floats, echo: float, memory: float) -> float:
    """Turn orthonormal weights on the rows' noise into weights on the shocks, and fill the zeroed `leverage`.

    Returns the sum of squares that the residuals would have if the shocks' variance were 1.
    """
    rows, lasting = basis.shape[1] - 1, 1 / (1 - memory * memory)
    left = rows * (1 + echo * echo * lasting)
    for k in range(basis.shape[0]):
        later = 0.0
        for step in range(rows):
            value = basis[k, rows - step]
            leverage[rows - step] += value * value
            basis[k, rows - step] = traced = value + echo * later
            left, later = left - traced * traced, value + memory * later
        basis[k, 0] = traced = echo * later * math.sqrt(lasting)
        left -= traced * traced
    leverage[0] = 1.0
    return float(left)


@kernel()
def weigh_shocks(weights: Floats, shocks: Floats, leverage: Floats, usual: float, sums: Floats) -> None:
    """Turn each series of weights into the shocks' influences.

    `sums` gets the squared weights that fall on what the fit has used up, and the influences' fourth powers.
    """
    for i in range(len(shocks)):
        # A row far from the others draws the fit, and so hides most of its noise; one all alone shows none.
        far = (leverage[i] - usual) / (1 - usual)
        if far > 0:
            shocks[i] *= (1 + 2 * far) * (1 - far * far * far * far)
    for k in range(weights.shape[0]):
        hidden = fourths = 0.0
        for i in range(weights.shape[1]):
            weight = weights[k, i]
            weights[k, i] = influence = weight * shocks[i]
            hidden += weight * weight * leverage[i]
            fourths += (influence * influence) * (influence * influence)
        sums[0, k], sums[1, k] = hidden, fourths
