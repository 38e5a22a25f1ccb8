"""Words for the cell that got a row rejected."""

import math

from stream_lr.kernels import encoding as kernel
from stream_lr.rows.batch import Reason
from stream_lr.rows.cells import LARGEST, MISWRITTEN, SHORT_BASE64
from stream_lr.rows.columns import Rows


def explain(rows: Rows, row: int, name: str, kind: int, limit: float) -> tuple[Reason, str]:
    """`kind` is that of the field's slot in the kernel, and `limit` the largest size of a feature."""
    column = rows.position.get(name)
    if column is None or math.isnan(value := rows.numbers[row, column]):
        if kind == kernel.WEIGHT:
            return Reason.BAD_WEIGHT, f"the weight {name!r} is missing"
        return Reason.NO_TARGET, f"the target {name!r} is missing"
    if math.isfinite(value):
        if kind == kernel.WEIGHT:
            return Reason.BAD_WEIGHT, f"the weight {name!r} is {value:g}, not from 1e-60 to {LARGEST:g}"
        limit = LARGEST if kind == kernel.TARGET else limit
        return Reason.VALUE_TOO_LARGE, f"{name!r} is beyond ±{limit:.3g}"
    text = rows.label(row, column)[:40]
    if value == MISWRITTEN and SHORT_BASE64.fullmatch(text):
        return Reason.NUMBER_FORMAT, (
            f"{name!r} holds {text!r}, a base64 decimal without its scale (set decimal.format=NUMERIC in "
            "Kafka Connect, or decimal.handling.mode=double in Debezium, or --ignore the field)"
        )
    if value == MISWRITTEN and (text.startswith("(") or text.endswith(("-", ")"))):
        return Reason.NUMBER_FORMAT, (
            f"{name!r} holds {text!r}, a number in parentheses or with a minus after it "
            "(write a negative number like -1234.5)"
        )
    if value == MISWRITTEN and "−" in text:
        return Reason.NUMBER_FORMAT, f"{name!r} holds {text!r}, with a typeset minus (write it like -1234.5)"
    if value == MISWRITTEN:
        return Reason.NUMBER_FORMAT, (
            f"{name!r} holds {text!r}, a number with a decimal comma, thousands separators or a unit "
            "(write it like 1234.5, or pass --categorical or --ignore if it is no number)"
        )
    if kind == kernel.WEIGHT:
        return Reason.BAD_WEIGHT, f"the weight {name!r} is {text!r}, not a number"
    return Reason.BAD_TARGET, f"the target {name!r} is {text!r}, not a number"
