"""The ranges that --valid gives to fields."""

import csv
import math
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple


class Range(NamedTuple):
    """Written `price=0..5000`. Both ends are within it, and None is an open one."""

    field: str
    low: float | None
    high: float | None

    def __str__(self) -> str:
        low, high = ("" if end is None else repr(end).removesuffix(".0") for end in (self.low, self.high))
        return f"{self.field}={low}..{high}"


def read_ranges(raw: object) -> tuple[Range, ...]:
    """From text with commas between, a list of texts, or a table of fields. Raises ValueError."""
    if isinstance(raw, Mapping):
        return tuple(_range(str(field), span) for field, span in raw.items())
    if isinstance(raw, str):
        raw = [entry for entry in next(csv.reader([raw], skipinitialspace=True)) if entry.strip()]
    if not isinstance(raw, list | tuple):
        raise ValueError
    return tuple(it if isinstance(it, Range) else _range(*str(it).rpartition("=")[::2]) for it in raw)


def _range(field: str, span: object) -> Range:
    # 0...5 could be 0 to .5, or 0. to 5.
    ends = span.split("..") if isinstance(span, str) and "..." not in span else span
    has_run_on = ".." in field.partition("=")[2]  # Two ranges with no comma between them.
    if has_run_on or not (field.strip() and isinstance(ends, list | tuple)):
        raise ValueError
    low, high = (_end(*pair) for pair in zip(ends, (-math.inf, math.inf), strict=True))
    if low is high is None:
        raise ValueError
    return Range(unicodedata.normalize("NFC", field.strip()), low, high)


def _end(end: object, open_end: float) -> float | None:
    text = "" if end is None else str(end).strip().replace("−", "-")
    number = float(text) if text else open_end
    if number != open_end and not math.isfinite(number):
        raise ValueError
    return None if number == open_end else number
