"""The values that --missing names."""

import math
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.rows.cells import MISSING, read_label, read_number
from stream_lr.rows.columns import Rows


@lru_cache(maxsize=4096)
def named_codes(missing: tuple[str, ...], name: str) -> tuple[float | str, ...]:
    """This field's, from entries that are VALUE or FIELD=VALUE: numbers, and the labels of other text."""
    entries = (entry.rpartition("=") for entry in sorted(missing))
    values = (value for field, _, value in entries if field.strip() in ("", name))
    codes = (number if math.isfinite(number := read_number(text)) else read_label(text) for text in values)
    return tuple(dict.fromkeys(codes))


def holds_code(rows: Rows, column: int, numbers: Floats, codes: Collection[float | str]) -> Flags:
    found = np.zeros(len(rows), bool)
    for code in codes:
        if not isinstance(code, str):
            found |= numbers == code
        elif np.isinf(numbers).any():
            places, texts = rows.labels(column)
            found |= np.array([text == code for text in texts])[places]
    return found


def without_codes(rows: Rows, missing: tuple[str, ...], spared: str) -> Rows:
    if not missing:
        return rows
    numbers = rows.numbers.copy()
    for column, name in enumerate(rows.names):
        if name != spared and (codes := named_codes(missing, name)):
            numbers[holds_code(rows, column, numbers[:, column], codes), column] = MISSING
    cleared = Rows(rows.names, numbers, rows.labels, rows.bare)
    cleared.notes = rows.notes
    return cleared
