"""Judges a value that the kernel has found to keep coming, far from a field's others."""

import math
import re

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.extremes import KEPT
from stream_lr.rows.cells import read_label

_PAST_A_TAIL = 20  # Times the nearest value. A year among stays of up to a month is 12.
_CODELIKE = re.compile(r"9+[6-9](\.\d+)?|(\d)\2\2+|12[78]|255|3276\.?[78]|6553\.?5|214748364[78]|4294967295")


def take_code(kept: Floats, place: int) -> tuple[float, float] | None:
    """Remove a code from a field's extremes, and return it with a value from among the rest.

    A real value stays, and the gap to it is closed, so that it is not found again.
    """
    code = float(kept[place])
    beside = place - 1 if code > 0 else place + 1
    if code * kept[beside] > 0 and _is_real(abs(code), abs(float(kept[beside]))):
        kept[beside], kept[KEPT + beside] = (code + kept[beside]) / 2, 1
        return None
    for half, padding in ((kept[:KEPT], math.nan), (kept[KEPT:], 0)):
        half[place:] = [*half[place + 1 :], padding]
    return code, float(kept[np.count_nonzero(kept[KEPT:]) // 2])


def _is_real(value: float, nearest: float) -> bool:
    """Long tails have values that repeat: a top price, a full share, the largest town."""
    if value >= _PAST_A_TAIL * nearest:
        return False
    in_cents = all(read_label(number).endswith(".99") for number in (value, nearest))
    return in_cents or not _CODELIKE.fullmatch(read_label(value))
