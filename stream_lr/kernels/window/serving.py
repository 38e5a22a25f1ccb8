"""The exact fit as it is served: with its penalty, and without forgetting what the window cannot tell."""

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.window.qr import IDENTIFIED, MEAN, REDUNDANT, SPREAD, VALUE, solve_ridge


@kernel(allocates=True)
def fit_to_serve(
    factor: Floats, l2: float, table: Floats, kinds: Ints, inverse: Floats, intercept: float, served: Floats
) -> float:
    """Update the `served` coefficients from a solve without penalty, and return their intercept.

    A term that the rows do not identify keeps its coefficient, and the others make up for it, so that
    the fit is as good.
    """
    fitted, values, terms = kinds, table[VALUE], len(kinds)
    if l2:
        ridge, fitted, _, _, intercept = solve_ridge(factor, table, kinds, l2)
        values = ridge[VALUE]
    knock_on = np.zeros(terms)
    for kept in range(terms):
        if kinds[kept] == REDUNDANT and fitted[kept] != IDENTIFIED:
            for term in range(kept):
                knock_on[term] += inverse[term, kept] * (served[kept] * table[SPREAD, kept])
    made_up = 0.0
    for term in range(terms):
        move = knock_on[term] / table[SPREAD, term] if fitted[term] == IDENTIFIED else served[term]
        served[term] = values[term] + move
        made_up += move * table[MEAN, term]
    return intercept - made_up
