"""Judges a value that the kernel has found to keep coming, far from a field's others."""

import math
import re

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.identifiers import names_a_price
from stream_lr.kernels.extremes import KEPT
from stream_lr.rows.cells import read_label

_PAST_A_TAIL = 20  # Times the nearest value. A year among stays of up to a month is 12.
_CODELIKE = re.compile(r"9+[6-9](\.\d+)?|(\d)\2\2+|127|255|3276\.?7|6553\.?5|2147483647|4294967295")


def take_code(name: str, kept: Floats, place: int) -> tuple[float, float] | None:
    """Remove a code from a field's extremes, and return it with a value from among the rest.

    A real value stays, and the gap to it is closed, so that it is not found again.
    """
    code = float(kept[place])
    if code > 0 and _is_real(name, code, float(kept[place - 1])):
        kept[place - 1], kept[KEPT + place - 1] = (code + kept[place - 1]) / 2, 1
        return None
    for half, padding in ((kept[:KEPT], math.nan), (kept[KEPT:], 0)):
        half[place:] = [*half[place + 1 :], padding]
    return code, float(kept[np.count_nonzero(kept[KEPT:]) // 2])


def _is_real(name: str, value: float, nearest: float) -> bool:
    """Long tails have values that repeat: a top price, a full share, the largest town."""
    if value >= _PAST_A_TAIL * nearest:
        return False
    in_cents = all(read_label(number).endswith(".99") for number in (value, nearest))
    return in_cents or names_a_price(name) or not _CODELIKE.fullmatch(read_label(value))
