"""Finds the rows that --valid rules out."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.rows.amounts import read_amount
from stream_lr.rows.batch import Reason, Refusal
from stream_lr.rows.columns import Cells, Rows, with_columns
from stream_lr.rows.missing import holds_code, named_codes
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.ranges import Range


def out_of_range(rows: Rows, settings: ModelSettings, are_labels: Flags | None = None) -> list[Refusal]:
    """Each row under the first range that it breaks. Of a label, only the target counts."""
    refusals: list[Refusal] = []
    for valid in settings.valid:
        if (column := rows.position.get(valid.field)) is None:
            continue
        values = _values(rows, column, named_codes(settings.missing, valid.field))
        outside = np.zeros(len(values), bool)
        for end, is_beyond in ((valid.low, np.less), (valid.high, np.greater)):
            if end is not None:
                outside |= is_beyond(values, end) & (values != _in_four_bytes(end))
        if are_labels is not None and valid.field != settings.target:
            outside &= ~are_labels
        for earlier in refusals:
            outside[earlier.rows] = False
        if outside.any():
            detail = partial(_detail, valid, values)
            refusals.append(Refusal(np.flatnonzero(outside), Reason.OUT_OF_RANGE, detail))
    return refusals


def _in_four_bytes(end: float) -> float:
    """As a column of 4-byte floats holds it: its 0.1 is a little over 0.1, and yet within ..0.1."""
    return float(np.float32(end)) if end % 1 else end


def _values(rows: Rows, column: int, codes: Sequence[float | str]) -> Floats:
    """With amounts such as $1,200 read, and NaN for what is missing or no number."""
    values = numbers = rows.numbers[:, column]
    if (is_text := np.isinf(numbers)).any():
        places, texts = rows.labels(column)
        amounts = np.array([(read_amount(text) or [math.nan])[0] for text in texts], np.float64)
        values = np.where(is_text, np.where(np.isinf(amounts), math.nan, amounts)[places], numbers)
    return np.where(holds_code(rows, column, values, codes), math.nan, values) if codes else values


def _detail(valid: Range, values: Floats, row: int) -> str:
    return f"{valid.field!r} is {repr(values.item(row)).removesuffix('.0')}, outside --valid {valid}"


def screened(rows: Rows, settings: ModelSettings) -> tuple[Rows, list[Refusal]]:
    """The rows, with no target where they are out of range; and the refusals for `restated`.

    So they are scored, counted and kept from new keys exactly as other unusable rows are.
    """
    column = rows.position.get(settings.target)
    if not (refusals := out_of_range(rows, settings)) or column is None:
        return rows, refusals
    targets = rows.numbers[:, column].copy()
    for refusal in refusals:
        targets[refusal.rows] = math.nan
    return with_columns(rows, {settings.target: Cells(targets, partial(rows.labels, column))}), refusals


def restated(refusals: Iterable[Refusal], invalid: Sequence[Refusal]) -> list[Refusal]:
    """With the true cause for the rows whose targets `screened` took away."""
    found = []
    for refusal in refusals:
        for cause in invalid if refusal.reason == Reason.NO_TARGET else ():
            own = np.isin(refusal.rows, cause.rows)
            found.append(cause._replace(rows=refusal.rows[own]))
            refusal = refusal._replace(rows=refusal.rows[~own])
        found.append(refusal)
    return found
