"""Words for the cell that got a row rejected."""

import math
from functools import partial

from stream_lr.arrays import Ints
from stream_lr.kernels import encoding as k
from stream_lr.rows.amounts import miswritten
from stream_lr.rows.batch import Reason, Refusal
from stream_lr.rows.cells import LARGEST
from stream_lr.rows.columns import Rows
from stream_lr.rows.times import why_no_time


def refusal(rows: Rows, index: Ints, name: str, kind: int, cause: int, unit: str, limit: float) -> Refusal:
    """`kind` and `cause` are the kernel's, and `limit` is the largest size of a feature."""
    role = "weight" if kind == k.WEIGHT else "target"
    reason, detail = (Reason.BAD_WEIGHT if kind == k.WEIGHT else Reason.NO_TARGET), ""
    if cause == k.NO_VALUE:
        return Refusal(index, reason, lambda _: f"the {role} {name!r} is missing")
    if cause == k.SIZE and kind != k.WEIGHT:
        detail = f"{name!r} is beyond ±{LARGEST if kind == k.TARGET else limit:.3g}"
        return Refusal(index, Reason.VALUE_TOO_LARGE, lambda _: detail)
    if cause in (k.FORMAT, k.OTHER_UNIT):
        reason = Reason.NUMBER_FORMAT
    elif cause in (k.WORD, k.DOMAIN) and kind == k.TARGET:
        reason = Reason.BAD_TARGET
    return Refusal(index, reason, partial(_detail, rows, name, role, cause, unit))


def untimed(rows: Rows, index: Ints, name: str) -> Refusal:
    def detail(row: int) -> str:
        column = rows.position.get(name)
        is_missing = column is None or math.isnan(rows.numbers[row, column])
        return why_no_time(name, "" if is_missing else rows.label(row, rows.position[name]))

    return Refusal(index, Reason.BAD_TIME, detail)


def _detail(rows: Rows, name: str, role: str, cause: int, unit: str, row: int) -> str:
    column = rows.position[name]
    if cause == k.SIZE:
        return f"the weight {name!r} is {rows.numbers[row, column]:g}, not from 1e-60 to {LARGEST:g}"
    text = rows.label(row, column)[:40]
    if cause == k.CODE:
        return f"the target {name!r} is {text}, a code for no reading"
    if cause == k.DOMAIN:
        cure = " (log1p takes 0)" * (text == "0")
        return f"the target {name!r} is {text}, outside the domain of its function in --formula{cure}"
    if cause == k.WORD:
        return f"the {role} {name!r} is {text!r}, not a number"
    return f"{name!r} holds {text!r}, {miswritten(text, unit)}"
