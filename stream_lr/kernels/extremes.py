"""Finds a code for "no reading": one exact value that keeps coming, far outside the rest.

A field's row of `extremes` has its four least and four greatest distinct values in rising order, padded with
NaN, and then how often each has come.
"""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.declare import kernel

KEPT = 8
HALF = KEPT // 2
OFTEN, VERY_OFTEN = 3, 8
FAR, VERY_FAR = 3.0, 10.0  # The gap to the rest, in ranges of the rest.
FAR_FOR_A_TARGET = 100.0  # A wrong guess costs rows there, and a level can have a large, exact effect.


@kernel(inline=True)
def is_familiar(extremes: Floats, slot: int, value: float) -> bool:
    """Whether noting this value would change nothing."""
    if extremes[slot, HALF - 1] < value < extremes[slot, HALF] < extremes[slot, KEPT - 1]:
        return True
    counted = False
    for place in range(KEPT):
        counted |= (extremes[slot, place] == value) & (extremes[slot, KEPT + place] >= VERY_OFTEN)
    return counted


@kernel(inline=True)
def note(kept: Floats, value: float, is_target: bool) -> int:
    """Take in a value that is not familiar. Returns the place of a code, or -1."""
    place = count = 0
    for other in range(KEPT):
        place += kept[other] < value
        count += kept[other] == kept[other]
    if place < count and kept[place] == value:
        kept[KEPT + place] += 1
    else:
        step, free = (-1, count) if count < KEPT else (-1, HALF - 1) if place < HALF else (1, HALF)
        place -= step > 0
        for other in range(free, place, step):
            kept[other], kept[KEPT + other] = kept[other + step], kept[KEPT + other + step]
        kept[place], kept[KEPT + place], count = value, 1, min(count + 1, KEPT)
    # A wild value or a second code may lie beyond a code, and at the other end.
    for depth in range(min(HALF - 1, count - 2)):
        for inward in (1, -1):
            place = depth if inward > 0 else count - 1 - depth
            if kept[KEPT + place] >= OFTEN and _is_code(kept, count, place, inward, is_target):
                return place
    return -1


@kernel(inline=True)
def _is_code(kept: Floats, count: int, place: int, inward: int, is_target: bool) -> bool:
    value, nearest, varied = kept[place], kept[place + inward], count == KEPT
    farthest = kept[(count - 1 if inward > 0 else 0) - inward * varied]
    gap, span = abs(value - nearest), abs(farthest - nearest)
    if value * nearest > 0:  # Zero belongs to the rest, so an idle level or a floor is no code.
        span = max(span, abs(nearest))
    if value * inward >= 0:
        return False
    usual = _is_usual(value)
    if usual and value < 0:
        return bool(gap >= span or nearest >= 0)
    if usual and not varied:  # But 999 is a price among 49 and 99.
        return bool(gap >= VERY_FAR * span and not (nearest > 9 and np.floor(nearest) % 10 == 9))
    if not usual:
        beyond = place - inward
        if not varied or (0 <= beyond < count and abs(value - kept[beyond]) < span):
            return False
        if is_target and value * nearest >= 0:
            return bool(gap >= FAR_FOR_A_TARGET * span)
    return bool(gap >= (FAR if kept[KEPT + place] >= VERY_OFTEN else VERY_FAR) * span)


@kernel(inline=True)
def _is_usual(value: float) -> bool:
    """All nines, as ±99, 9999 or -999.9; or the end of an integer type, as 255 or -32768."""
    size = abs(value)
    if size < 99 or size > 1e19:
        return False
    nines = 99.0
    while nines + 1 <= size:
        nines = 10 * nines + 9
    end = size + (value > 0)
    for bits in (7, 8, 15, 16, 31, 32, 63):
        if end == math.ldexp(1.0, bits):
            return True
    return bool(size == nines or (size > nines and (size >= nines + 0.8999 or value < -999)))
