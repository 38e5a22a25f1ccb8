"""Bounds on the numbers in a discovered term, so that it does not run far beyond the rows that showed it."""

import math

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.scoring.terms import Factor

TRIMMED, MARGIN = 0.002, 0.2  # A product's number is clipped to its usual range, and this part of it more.
SHORT = 0.25  # Of its field's range. A lone bend that spans less may be steep, and stops at twice its span.
STALE = 0.01  # Bounds are renewed once they clip this share of a term's rows.


def rounded(value: float, slack: float) -> float:
    """With as few digits as keep it within about `slack`."""
    return round(float(value), -math.floor(math.log10(slack))) + 0.0


def usual_range(ranked: Floats) -> tuple[float, float]:
    trimmed = int(TRIMMED * len(ranked))
    return ranked.item(trimmed), ranked.item(-1 - trimmed)


def widened(low: float, high: float) -> tuple[float, float]:
    slack = MARGIN * (high - low)
    return (rounded(low - slack, slack / 2), rounded(high + slack, slack / 2)) if slack / 2 else (low, high)


def is_stale(factor: Factor, values: Floats) -> bool:
    return bool(np.count_nonzero(np.clip(values, factor.low, factor.high) != values) > STALE * len(values))


def clipped(factor: Factor, values: Floats) -> Factor:
    """A product's factor, for these values. A bend needs no bound on its flat side."""
    low, high = widened(*usual_range(np.sort(values)))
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
        return replace(factor, high=rounded(factor.above + 2 * span, span))
    return replace(factor, low=rounded((factor.below or 0.0) - 2 * span, span))
