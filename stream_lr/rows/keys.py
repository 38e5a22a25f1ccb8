"""Which model a row belongs to, with --model-per."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import MAX_TEXT
from stream_lr.rows.columns import Rows


def split_by_key(rows: Rows, field: str | None) -> tuple[dict[Any, Ints], Ints]:
    """Row indexes by key, in the order of each key's first row; and the rows that have no usable key.

    Without a field, all rows have the key None.
    """
    if field is None:
        return {None: np.arange(len(rows))}, np.arange(0)
    if field not in rows.position or not len(rows):
        return {}, np.arange(len(rows))
    if field not in rows.splits:  # Several stages ask.
        rows.splits[field] = _split(*rows.labels(rows.position[field]))
    groups, keyless = rows.splits[field]
    return groups.copy(), keyless


def _split(codes: Ints, texts: Sequence[str]) -> tuple[dict[str, Ints], Ints]:
    code_of = {"": 0}
    merged = [code_of.setdefault(text, len(code_of)) if len(text) <= MAX_TEXT else 0 for text in texts]
    # numpy sorts narrow integers by radix, several times faster.
    codes = np.array(merged, np.min_scalar_type(len(code_of)))[codes]
    order = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=len(code_of)))
    keys, bounds = list(code_of), ends.tolist()
    present = np.flatnonzero(np.diff(ends))
    by_first_row = present[np.argsort(order[ends[present]])].tolist()
    groups = {keys[code + 1]: order[bounds[code] : bounds[code + 1]] for code in by_first_row}
    return groups, order[: bounds[0]]
