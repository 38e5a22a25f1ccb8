"""Bounds on the numbers in a discovered term, so that it does not run far beyond the rows that showed it."""

import math

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.kernels.discovery.axes import bounds_of, rounded
from stream_lr.kernels.discovery.sample import clipped_share
from stream_lr.scoring.terms import Factor

SHORT = 0.25  # Of its field's range. A lone bend that spans less may be steep, and stops at twice its span.
STALE = 0.01  # Bounds are renewed once they clip this share of a term's rows.


def tidy(value: float) -> float:
    """Without the last bit's error that rounding leaves in a very large or small number."""
    short = float(f"{value:.15g}")
    return short if abs(short - value) <= math.ulp(value) else value


def is_stale(factor: Factor, term: Floats, values: Floats) -> bool:
    low = -math.inf if factor.low is None else factor.low
    high = math.inf if factor.high is None else factor.high
    return clipped_share(term, values, low, high) > STALE


def clipped(factor: Factor, values: Floats) -> Factor:
    """A product's factor, for these values. A bend needs no bound on its flat side."""
    low, high = map(tidy, bounds_of(np.sort(values)))
    return replace(
        factor, low=low if factor.above is None else None, high=high if factor.below is None else None
    )


def clipped_bend(factor: Factor, values: Floats) -> Factor:
    """A lone bend, for all the values of its field."""
    factor = replace(factor, low=None, high=None)
    span = float(factor.of(values).max())
    if span >= SHORT * np.ptp(values):
        return factor
    if factor.above is not None:
        return replace(factor, high=tidy(rounded(factor.above + 2 * span, span)))
    return replace(factor, low=tidy(rounded((factor.below or 0.0) - 2 * span, span)))
