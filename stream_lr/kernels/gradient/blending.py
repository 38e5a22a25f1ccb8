"""Blends a fit's lanes by how they have predicted. A blend of linear models is a linear model."""

import math

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient.lanes import CREDIT, GATHERED, HELPED, LOSS, PREDICTION, RATES, SHARE, SQUARES
from stream_lr.kernels.vectors import WIDTH, Vector, at_least, at_most, lane, load, store, total

EAGERNESS = 0.3
GIFT = 4e-4  # Each lane gets this much share anew, so that it can soon take over.
HOPELESS = 4.0  # But less, if its squares are more than this many times the best lane's: they would show.
OPENING_SHARE = 0.02
BEHIND = 1.2  # A lane with this many times the best lane's loss is drawn towards the blend.


@kernel(inline=True)
def blend(lanes: Floats, fit: int, values: Vector) -> float:
    # About one lane's value, so that a large offset costs no digits.
    base = lane(values, 0)
    return base + total(load(lanes, SHARE, fit * WIDTH) * (values - base))


@kernel(inline=True)
def _least(vector: Vector) -> float:
    least = math.inf
    for index in range(WIDTH):
        least = min(least, lane(vector, index))
    return least


@kernel(inline=True)
def score(lanes: Floats, fit: int, blended: float, y: float, noise: float, bound: float, pace: float) -> None:
    """Credit each lane with what more of it in the blend would have saved on this row."""
    first, error = fit * WIDTH, blended - y
    errors = load(lanes, PREDICTION, first) - y
    squares = errors * errors
    loss = (1 - pace) * at_most(load(lanes, LOSS, first), bound) + pace * at_most(squares, bound)
    store(lanes, LOSS, first, loss)
    store(lanes, SQUARES, first, load(lanes, SQUARES, first) + squares)
    gain = at_most(at_least(EAGERNESS * error / max(noise, error * error) * (error - errors), -0.5), 0.5)
    # The square holds a lane's erratic luck against it.
    store(lanes, CREDIT, first, load(lanes, CREDIT, first) + (gain - gain * gain))


@kernel(inline=True)
def settle_shares(lanes: Floats, fit: int) -> None:
    first = fit * WIDTH
    squares = load(lanes, SQUARES, first)
    gifts = GIFT * at_most(HOPELESS * _least(squares) / squares, 1.0)
    growth = 1.0 + load(lanes, CREDIT, first) / 64.0
    for _ in range(6):  # Close to exp(credit), and several times as quick.
        growth = growth * growth
    for index in range(first, first + WIDTH):
        lanes[CREDIT, index] = lanes[SQUARES, index] = 0.0
    shares = load(lanes, SHARE, first) * growth + gifts
    store(lanes, SHARE, first, shares / total(shares))


@kernel(inline=True)
def start(weights: Floats, lanes: Floats, intercept: float) -> None:
    """Every lane predicts `intercept`. The running mean leads, until the others have a scale to go by."""
    for index in range(lanes.shape[1]):
        lanes[SHARE, index] = OPENING_SHARE if index % WIDTH else 1 - (WIDTH - 1) * OPENING_SHARE
        lanes[LOSS, index] = lanes[CREDIT, index] = lanes[SQUARES, index] = 0.0
    for j in range(len(weights)):
        for index in range(weights.shape[1]):
            weights[j, index] = intercept if j == 0 and index < GATHERED else 0.0


@kernel(inline=True)
def help_stragglers(weights: Floats, lanes: Floats, fit: int) -> None:
    """After a change a slow lane would take too long to catch up. The running mean is left alone."""
    loss = load(lanes, LOSS, fit * WIDTH)
    if _least(loss) > 0:
        pull = 0.5 * at_most(at_least(loss / _least(loss) - BEHIND, 0.0), 1.0) * load(RATES, HELPED, 0)
        for j in range(len(weights)):
            own = load(weights, j, fit * WIDTH)
            store(weights, j, fit * WIDTH, own + pull * (blend(lanes, fit, own) - own))
