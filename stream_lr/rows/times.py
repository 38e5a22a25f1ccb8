"""A row's time, as seconds since 1970, and its place in a zone's calendar."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial, reduce
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.rows.cells import read_label, read_number
from stream_lr.rows.columns import Cells, Labels, Rows, numeric_cells, with_columns
from stream_lr.rows.missing import holds_code, named_codes
from stream_lr.rows.notes import Instant, Unit
from stream_lr.settings.derived import TIME as TIME
from stream_lr.settings.model import ModelSettings

DAY = 86_400
CYCLES = {
    "hour": tuple(map(str, range(24))),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}

EARLIEST, LATEST = -25_202 * DAY, 84_006 * DAY  # 1901 to 2199; 1900-01-01 and 9999-12-31 stand for none.
LEAST_EPOCH = 1e8  # A smaller number may count days, or anything.
_MICROSECONDS = {"ms": 1e3, "us": 1.0, "ns": 1e-3}
_LONGEST = 64  # Characters.

# These match a text's shape, in which each digit is 0.
_CLOCK = (
    r"(?:[Tt ](?:(?P<h>00?)(?::(?P<i>00)(?::(?P<s>00))?)?|(?P<H>00)(?P<I>00)(?P<S>00)?)"
    r"(?:[.,](?P<f>0{1,6})0*)?"
    r"(?: ?(?P<zone>[Zz]|UTC|GMT|(?P<sign>[-+])(?P<oh>00)(?::?(?P<om>00))?)(?:\[[\w/+-]+\])?)?)?"
)
_FORMS = [
    re.compile(date + _CLOCK, re.ASCII)
    for date in (
        r"(?P<y>0000)(?P<mark>[-/.])(?P<m>00?)(?P=mark)(?P<d>00?)",
        r"(?P<y>0000)(?P<m>00)(?P<d>00)",
        r"(?P<d>00?)\.(?P<m>00?)\.(?P<y>0000)",
        r"(?P<y>0000)-(?P<m>00)$",
    )
]
_SHAPE = str.maketrans("123456789", "0" * 9)


def with_times(rows: Rows, settings: ModelSettings) -> Rows:
    """With --time, the rows and the column TIME, which is NaN where a row has no usable time."""
    if settings.time is None or TIME in rows.position:
        return rows
    seconds = read_times(rows, settings.time, settings.timezone)
    if (column := rows.position.get(settings.time)) is not None:
        codes = named_codes(settings.missing, settings.time)
        seconds = np.where(holds_code(rows, column, rows.numbers[:, column], codes), math.nan, seconds)
    return with_columns(rows, {TIME: numeric_cells(seconds)})


def milliseconds(rows: Rows, settings: ModelSettings, are_labels: Flags | bool = False) -> Ints:
    """By --time or --label-time, in the manner of records' timestamps: above 0, or -1 for none."""
    timed = with_times(rows, settings)
    seconds = timed.numbers[:, timed.position[TIME]]
    if settings.label_time and np.any(are_labels):
        seconds = np.where(are_labels, read_times(rows, settings.label_time, settings.timezone), seconds)
    return np.nan_to_num(np.round(1000 * (seconds - (EARLIEST - 2 * DAY))), nan=-1).astype(np.int64)


def read_time(cell: object, zone: str) -> float:
    """NaN if the cell is no time. One with no offset is a clock's reading in the zone."""
    if math.isinf(number := read_number(cell)):
        text = read_label(cell)
        if not (form := _form(text.translate(_SHAPE))):
            return math.nan
        micros, is_valid = _count(form, lambda start, end: int(text[start:end]))
        if not is_valid:
            return math.nan
        return float(micros - (0 if form["zone"] else 10**6 * utc_offset(zone, micros // 10**6, True))) / 1e6
    if LEAST_EPOCH <= number < LATEST:
        return round(number * 1e6) / 1e6
    return float(_from_numbers(np.array([number]), zone)[0])


def read_times(rows: Rows, field: str, zone: str) -> Floats:
    """`read_time` of a column. A schema's unit overrules the guess at an epoch's."""
    if (column := rows.position.get(field)) is None:
        return np.full(len(rows), math.nan)
    if (column, zone) not in rows.times:
        rows.times[column, zone] = _read_column(rows, field, column, zone)
    return rows.times[column, zone]


def _read_column(rows: Rows, field: str, column: int, zone: str) -> Floats:
    if stamps := rows.stamps.get(column):
        usable = (stamps.micros >= 1e6 * EARLIEST) & (stamps.micros < 1e6 * LATEST)
        micros = np.where(usable, stamps.micros, 0).astype(np.int64)
        if stamps.is_local:
            micros -= 10**6 * _offsets(zone, micros // 10**6, True)
        return np.where(usable, micros / 1e6, math.nan)
    numbers = rows.numbers[:, column]
    seconds = _from_numbers(numbers, zone)
    if (is_text := np.isinf(numbers)).any():
        codes, texts = rows.labels(column)
        seconds[is_text] = _from_texts(texts, zone)[codes[is_text]]
    units = [] if rows.notes is None else [note and note.unit(field) for note in rows.notes]
    for unit in filter(None, set(units)):
        own = (np.array(units, object) == unit) & np.isfinite(numbers)
        seconds[own] = _from_instants(numbers[own], unit, zone)
    return seconds


def why_no_time(field: str, label: str) -> str:
    if not label:
        return f"the time {field!r} is missing"
    if re.match(r"\d\d?[-/]\d\d?[-/]\d\d", label):
        why = "which may have the day or the month first; write the year first,"
    elif math.isfinite(read_number(label)):
        why = "which is no epoch of the years 1974 to 2199 in s, ms, µs or ns; write it"
    elif not _form(label.translate(_SHAPE)):
        why = "which is in no form that is read; write it in ISO 8601,"
    else:
        why = "which is no time of the years 1901 to 2199; write it"
    return f"the time {field!r} is {label[:40]!r}, {why} as in 2026-03-29 14:30"


def calendar_cells(seconds: Floats, part: str, zone: str) -> Cells:
    """The hour, weekday or month; or the trend, in days since 1970."""
    if part == "trend":
        return numeric_cells(seconds / DAY)
    known = ~np.isnan(seconds)
    whole = np.floor(seconds[known]).astype(np.int64)
    codes = np.full(len(seconds), len(CYCLES[part]))
    codes[known] = _place(whole + _offsets(zone, whole, False), part)
    return Cells(np.where(known, codes, math.nan), lambda: Labels(codes, [*CYCLES[part], ""]))


def calendar_cell(seconds: float, part: str, zone: str) -> float | str:
    if part == "trend":
        return seconds / DAY
    whole = math.floor(seconds)
    return CYCLES[part][int(_place(whole + utc_offset(zone, whole, False), part))]


@lru_cache(maxsize=1024)
def stand_in(part: str, label: str, seen: tuple[str, ...]) -> str:
    """The level that is nearest in the cycle; of two, the one before."""
    cycle = CYCLES[part]
    at, steps = cycle.index(label), sorted(range(-12, 13), key=abs)
    return next(level for step in steps if (level := cycle[(at + step) % len(cycle)]) in seen)


def _place(local: Any, part: str) -> Any:
    if part == "month":
        return np.asarray(local // DAY).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    return local // 3600 % 24 if part == "hour" else (local // DAY + 3) % 7


def _from_numbers(numbers: Floats, zone: str) -> Floats:
    with np.errstate(all="ignore"):
        micros = np.where(numbers < 1e11, numbers * 1e6, np.where(numbers < 1e14, numbers * 1e3, numbers))
        seconds = np.asarray(np.round(np.where(numbers < 1e17, micros, numbers / 1e3)) / 1e6, np.float64)
    seconds[~((numbers >= LEAST_EPOCH) & (seconds < LATEST))] = math.nan
    if (is_date := (numbers >= 1e7) & (numbers < LEAST_EPOCH)).any():  # Such as 20260329.
        dates, codes = np.unique(numbers[is_date], return_inverse=True)
        seconds[is_date] = _from_texts(list(map(read_label, dates.tolist())), zone)[codes]
    return seconds


def _from_instants(counts: Floats, unit: Unit, zone: str) -> Floats:
    if unit == "D":
        days, codes = np.unique(counts, return_inverse=True)
        return _from_texts([Instant.of(int(day), unit).iso() for day in days.tolist()], zone)[codes]
    seconds = np.round(counts.clip(-1e20, 1e20) * _MICROSECONDS[unit]) / 1e6
    is_clock = (seconds >= 0) & (seconds < DAY)  # A time of day.
    return np.where((seconds >= EARLIEST) & (seconds < LATEST) & ~is_clock, seconds, math.nan)


def _from_texts(texts: Sequence[str], zone: str) -> Floats:
    """Texts of one shape have their digits in the same places, so they are read together."""
    width, seconds = max(map(len, texts), default=0), np.full(len(texts), math.nan)
    if width > _LONGEST or not "".join(texts).isascii():
        return _from_texts([text * (len(text) <= _LONGEST and text.isascii()) for text in texts], zone)
    if not width:
        return seconds
    letters = np.array(texts, f"S{width}").view(np.uint8).reshape(-1, width)
    digits = letters - ord("0")
    shapes = np.where(digits < 10, np.uint8(ord("0")), letters).view(f"S{width}").ravel()
    usual = shapes == shapes[len(shapes) // 2]
    groups: dict[bytes, Any] = {}
    for row, shape in zip(np.flatnonzero(~usual).tolist(), shapes[~usual].tolist(), strict=True):
        groups.setdefault(shape, []).append(row)
    groups[bytes(shapes[len(shapes) // 2])] = np.flatnonzero(usual)
    for shape, index in groups.items():
        if form := _form(shape.decode()):
            micros, is_valid = _count(form, partial(_whole_numbers, digits[index]))
            micros = micros[is_valid]
            if not form["zone"]:
                micros -= 10**6 * _offsets(zone, micros // 10**6, True)
            seconds[np.asarray(index)[is_valid]] = micros / 1e6
    return seconds


def _whole_numbers(digits: Any, start: int, end: int) -> Ints:
    return reduce(lambda total, at: 10 * total + digits[:, at], range(start, end), np.zeros(len(digits), int))


@lru_cache(maxsize=256)
def _form(shape: str) -> re.Match[str] | None:
    found = next(filter(None, (form.fullmatch(shape) for form in _FORMS)), None)
    return (
        None if len(shape) > _LONGEST or (found and found["f"] and not (found["s"] or found["S"])) else found
    )


def _count(form: re.Match[str], digits: Callable[[int, int], Any]) -> tuple[Any, Any]:
    """Microseconds since 1970, less any offset, and whether there is such a time. For numbers or arrays."""
    parts = {
        name.lower(): digits(*form.span(name)) for name, it in form.groupdict("-").items() if it[0] == "0"
    }
    year, month, day = parts["y"], parts["m"], parts.get("d", 1)
    hour, minute, second, hours, minutes, fraction = (
        parts.get(it, 0) for it in ("h", "i", "s", "oh", "om", "f")
    )
    first, clock = _days(year, month), 3600 * hour + 60 * minute + second
    seconds = (
        (first + day - 1) * DAY + clock - (3600 * hours + 60 * minutes) * (-1 if form["sign"] == "-" else 1)
    )
    is_valid = (year > 1900) & (year < 2200) & (month > 0) & (month <= 12) & (day > 0)
    is_valid &= (day <= _days(year, month + 1) - first) & (clock <= DAY) & (minute < 60) & (second <= 60)
    is_valid &= (hours <= 18) & (minutes < 60)
    return seconds * 10**6 + fraction * 10 ** (6 - len(form["f"] or "")), is_valid


def _days(year: Any, month: Any) -> Any:
    """From 1970 to the first of a month. Years begin in March here, which puts the leap day last."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def utc_offset(zone: str, seconds: int, is_local: bool) -> int:
    """A reading that the clock skipped or showed twice takes the offset from before the change."""
    moment = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(seconds=seconds)
    offset = (moment if is_local else ZoneInfo(zone).fromutc(moment)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


_kept_offset = lru_cache(maxsize=4096)(utc_offset)


def _offsets(zone: str, seconds: Ints, is_local: bool) -> Ints:
    """Only on a day when the clocks change is each row looked up."""
    if zone == "UTC":
        return np.zeros_like(seconds)
    days, codes = np.unique(seconds // DAY, return_inverse=True)
    ends = [[_kept_offset(zone, (day + end) * DAY, is_local) for end in (0, 1)] for day in days.tolist()]
    offsets, later = np.array(ends, np.int64).reshape(-1, 2).T[:, codes]
    changing = offsets != later
    offsets[changing] = [_kept_offset(zone, each, is_local) for each in seconds[changing].tolist()]
    return np.asarray(offsets)
