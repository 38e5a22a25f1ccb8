"""Rows as plain values that read as the same cells."""

import re

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.rows.framing import UNAVAILABLE

_WHOLE = re.compile(r"-?[0-9]{1,19}")
_OP_LETTERS = {"insert": "c", "update": "u"}


def plain_events(rows: Rows) -> list[dict[str, object]]:
    """A change event goes in its flattened form, so that an update is still known for one."""
    plain = plain_rows(rows)
    for row, note in zip(plain, () if rows.notes is None else rows.notes, strict=False):
        if note and note.op:
            row |= dict.fromkeys(note.unavailable, UNAVAILABLE.decode()) | {"__op": _OP_LETTERS.get(note.op)}
    return plain


def plain_rows(rows: Rows) -> list[dict[str, object]]:
    columns = [plain_column(rows, column) for column in range(len(rows.names))]
    if not columns:
        return [{} for _ in range(len(rows))]
    return [dict(zip(rows.names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def plain_column(rows: Rows, column: int, index: Ints | slice = slice(None)) -> list[object]:
    codes, texts = rows.labels(column)
    used, codes = np.unique(codes[index], return_inverse=True)
    cells = [_plain_cell(texts[code]) for code in used.tolist()]
    cells = [cells[code] for code in codes.tolist()]
    for at, row in enumerate(() if rows.notes is None else np.arange(len(rows))[index].tolist()):
        if (instant := rows.instant(row, rows.names[column])) is not None:  # Its schema does not go with it.
            cells[at] = instant.iso()
    return cells


def _plain_cell(label: str) -> object:
    """A number, a boolean or null that has this label. "007" and "3.10" may be keys, so they stay text."""
    if label in ("true", "false"):
        return label == "true"
    number = read_number(label)
    whole = abs(number) < 2**63 and _WHOLE.fullmatch(label)
    cell = int(label) if whole else number
    return cell if label and read_label(cell) == label else label or None
