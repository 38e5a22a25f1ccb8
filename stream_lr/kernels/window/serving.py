"""The exact fit as it is served: with its penalty, and without forgetting what the window cannot tell."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.linear import dot
from stream_lr.kernels.window.qr import ERROR, IDENTIFIED, MEAN, REDUNDANT, SPREAD, VALUE

ROWS_TO_TELL_NOISE = 4  # Beyond those that the fit uses up.
LOOSE, SURE = 0.5, 4.0


@kernel(inline=True)
def untested_penalty(rows: float) -> float:
    """In rows, for a fit that uses up all its rows. Two do not even tell a term's spread."""
    return 8.0 if rows > 2.5 else 1e6


@kernel(inline=True)
def needed_penalty(rows: int, table: Floats, kinds: Ints) -> float:
    """0 if the rows pin every slope down. Otherwise that of slopes which, unseen, would explain the target.

    A slope is loose if its standard error, for a deviation of its term, is over LOOSE of the target's
    deviation, unless it is SURE standard errors from 0.
    """
    identified, spread = 0, table[SPREAD, -1]
    for kind in kinds:
        identified += kind == IDENTIFIED
    freedom = rows - identified - 1
    if not freedom:
        return max(untested_penalty(rows), identified) / rows
    noise = table[VALUE, -1] * math.sqrt(rows / freedom)
    if freedom < ROWS_TO_TELL_NOISE and noise > 1e-6 * spread:
        noise = max(noise, LOOSE * spread)
    for term in range(len(kinds)):
        error = noise * table[ERROR, term] / math.sqrt(rows)
        if error * table[SPREAD, term] > LOOSE * spread and abs(table[VALUE, term]) < SURE * error:
            return float(identified * (noise / spread) ** 2 / rows)
    return 0.0


@kernel(allocates=True)
def carry_over(
    table: Floats, kinds: Ints, inverse: Floats, values: Floats, fitted: Ints, served: Floats
) -> float:
    """Update the `served` coefficients to `values`, and return what that takes from their intercept.

    A term that is not `fitted` keeps its coefficient, and the others make up for it, so that the fit is as
    good. The first three are of the solve without a penalty.
    """
    terms = len(kinds)
    kept, first = np.zeros(terms), terms
    for term in range(terms - 1, -1, -1):
        if kinds[term] == REDUNDANT and fitted[term] != IDENTIFIED:
            kept[term], first = served[term] * table[SPREAD, term], term
    made_up = 0.0
    for term in range(terms):
        move, start = served[term], max(first, term)
        if fitted[term] == IDENTIFIED:
            move = dot(inverse[term, start:], kept[start:]) / table[SPREAD, term]
        served[term] = values[term] + move
        made_up += move * table[MEAN, term]
    return made_up
