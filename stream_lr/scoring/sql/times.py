"""`rows.times` in SQL. The databases share no functions for times, so it is all text and arithmetic."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import groupby, pairwise

from stream_lr.rows.times import DAY, EARLIEST, LATEST, LEAST_EPOCH, utc_offset
from stream_lr.scoring.sql.columns import Columns, whole_number
from stream_lr.scoring.sql.sharing import Sharing
from stream_lr.scoring.sql.syntax import DIGITS, among, case, double, number, text

# Each lower-case letter is a digit, and $ is the end. The first form that fits is taken.
_WIDTHS = [(month, day) for day in ("dd", "d") for month in ("mm", "m")]
_DATES = [
    *(f"yyyy{mark}{month}{mark}{day}" for mark in "-/." for month, day in _WIDTHS),
    *(f"{day}.{month}.yyyy" for month, day in _WIDTHS),
    *("yyyymmdd", "yyyy-mm$"),
]
_CLOCKS = [
    mark + form
    for form in ("hh:ii:ss", "h:ii:ss", "hh:ii", "h:ii", "hhiiss", "hhii", "hh", "h")
    for mark in " T"
]
_OFFSETS = [sign + form for form in ("hh:ii", "hhii", "hh") for sign in "+-"] + ["Z", "UTC", "GMT"]
_SAMPLE = 3 * DAY  # No zone has changed its clocks and back so soon.
_MARCH_OF_YEAR_0 = 719_468  # Days before 1970.


class Times:
    def __init__(self, columns: Columns, share: Sharing) -> None:
        self._columns, self._share = columns, share

    def seconds(self, name: str, zone: str) -> str:
        """Since 1970; NULL if the cell is no time."""
        count = self._columns.number(name)
        units = [(1e11, 1), (1e14, 1e3), (1e17, 1e6)]
        per_second = case(((f"{count} < {number(end)}", number(size)) for end, size in units), number(1e9))
        epoch = self._share(case([(f"{count} >= {number(LEAST_EPOCH)}", f"{count} / {per_second}")]))
        return self._share(case([(f"{epoch} < {number(LATEST)}", epoch)], self._from_text(name, zone)))

    def _from_text(self, name: str, zone: str) -> str:
        share, cell = self._share, self._columns.text(name)
        cell = share(f"upper({case([whole_number(cell)], cell)}) || '$'")
        shape = cell
        for digit in "123456789":
            shape = f"replace({shape}, '{digit}', '0')"
        shape = share(shape)

        def take(start: str, forms: Sequence[str], parts: Sequence[str]) -> tuple[str, str]:
            """The parts of the form that begins there, as the digits of one number; and its length."""
            values, lengths = [], []
            for form in forms:
                fits = f"substr({shape}, {start}, {len(form)}) = {text(re.sub('[a-z]', '0', form))}"
                digits = " || ".join(_digits(cell, start, form, part) for part in parts)
                values.append((fits, f"CAST({digits} AS INTEGER)"))
                lengths.append((fits, str(len(form.removesuffix("$")))))
            return share(case(values)), share(case(lengths, "0"))

        date, date_length = take("1", _DATES, ("yyyy", "mm", "dd"))
        clock, clock_length = take(f"{date_length} + 1", _CLOCKS, ("hh", "ii", "ss"))
        mark = f"{date_length} + {clock_length} + 1"
        after = f"substr({cell}, {mark} + 1)"
        places = f"length({after}) - length(ltrim({after}, {DIGITS}))"
        has_fraction = f"{clock_length} > 6 AND substr({shape}, {mark}, 2) IN ('.0', ',0')"
        places = share(case([(has_fraction, places)], "-1"))
        fraction = case(
            [(f"{places} > 0", double(f"'0.' || substr(substr({after}, 1, {places}), 1, 6)"))], "0"
        )
        end = f"{mark} + {places} + 1"
        start = share(f"{end} + " + case([("' '", "1")], "0", of=f"substr({cell}, {end}, 1)"))
        offset, offset_length = take(start, _OFFSETS, ("hh", "ii"))

        year, month, day = (share(_place(date, *it)) for it in ((10_000, 10_000), (100, 100), (1, 100)))
        hour, minute, second = (f"COALESCE({_place(clock, size, 100)}, 0)" for size in (10_000, 100, 1))
        first, of_day = share(_days(year, month)), share(f"(3600 * {hour} + 60 * {minute} + {second})")
        hours, minutes = _place(offset, 100, 100), _place(offset, 1, 100)
        is_valid = [
            f"{year} BETWEEN 1901 AND 2199 AND {month} BETWEEN 1 AND 12",
            f"{day} BETWEEN 1 AND {_days(year, f'({month} + 1)')} - {first}",
            f"{of_day} <= {DAY} AND {minute} < 60 AND {second} <= 60",
        ]
        reading = share(case([(" AND ".join(is_valid), f"({first} + {day} - 1) * {DAY} + {of_day}")]))
        is_zoned = f"{clock_length} > 0 AND {hours} <= 18 AND {minutes} < 60"
        is_zoned += " AND " + among(f"substr({cell}, {start} + {offset_length}, 1)", "$[")
        sign = case([("'-'", "-1")], "1", of=f"substr({cell}, {start}, 1)")
        offsets = [
            (f"substr({cell}, {start}) = '$'", _offset(reading, zone, is_local=True)),
            (is_zoned, f"{sign} * (3600 * {hours} + 60 * {minutes})"),
        ]
        return f"{reading} - {case(offsets)} + {fraction}"

    def place(self, part: str, name: str, zone: str) -> str:
        """In the part's cycle, from 0."""
        seconds = self.seconds(name, zone)
        local = self._share(f"(floor({seconds}) + {_offset(seconds, zone, is_local=False)})")
        days = f"floor({local} / {DAY}) + {_MARCH_OF_YEAR_0}"
        if part == "hour":
            return self._share(_mod(f"floor({local} / 3600) + {24 * _MARCH_OF_YEAR_0}", 24))
        if part == "weekday":
            return self._share(_mod(f"{days} + 2", 7))
        of_century = f"floor({_mod(f'4 * ({days}) + 3', 146_097)} / 4e0)"
        of_year = f"floor({_mod(f'4 * {of_century} + 3', 1461)} / 4e0)"
        return self._share(_mod(f"floor((5 * {of_year} + 2) / 153e0) + 2", 12))


def _digits(cell: str, start: str, form: str, part: str) -> str:
    """As many as the part has letters. A month with no day begins on its first."""
    if not (count := form.count(part[0])):
        return "'01'" if part == "dd" else "'00'"
    return "'0' || " * (count < len(part)) + f"substr({cell}, {start} + {form.index(part[0])}, {count})"


def _mod(whole: str, divisor: int) -> str:
    return f"mod(CAST({whole} AS BIGINT), {divisor})"


def _place(digits: str, size: int, count: int) -> str:
    return double(_mod(f"floor({digits} / {size}e0)", count))


def _days(year: str, month: str) -> str:
    """From 1970 to the first of a month, by years that begin in March."""
    year, month = f"({year} + floor(({month} - 3) / 12))", _mod(f"{month} + 9", 12)
    leap_days = f"floor({year} / 4) - floor({year} / 100) + floor({year} / 400)"
    return f"(365 * {year} + {leap_days} + floor((153 * {month} + 2) / 5e0) - {_MARCH_OF_YEAR_0})"


def _offset(seconds: str, zone: str, *, is_local: bool) -> str:
    """A reading that the clock skipped or showed twice takes the offset from before the change."""
    changes = [(at + max(old, new) * is_local, old) for at, old, new in _changes(zone)]
    eras = [list(era) for _, era in groupby(changes, lambda change: change[0] // (3650 * DAY))]
    branches = [
        (f"{seconds} < {last[0]}", case(((f"{seconds} < {at}", str(old)) for at, old in era), str(last[1])))
        for *era, last in eras
    ]
    return case(branches, str(utc_offset(zone, LATEST + DAY, False)))


@cache
def _changes(zone: str) -> list[tuple[int, int, int]]:
    """When the zone's clocks change, and the offsets before and after."""
    moments = [*range(EARLIEST - DAY, LATEST + DAY, _SAMPLE), LATEST + DAY]
    found = []
    for (start, old), (end, new) in pairwise((at, utc_offset(zone, at, False)) for at in moments):
        if old != new:
            passed = bisect_left(range(start, end), True, key=lambda at: utc_offset(zone, at, False) != old)
            found.append((start + passed, old, new))
    return found
