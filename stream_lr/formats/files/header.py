"""Finds the header among the first rows of a CSV file or a sheet."""

import math
import re
import statistics
from itertools import pairwise
from typing import NamedTuple

from stream_lr.formats.files.separators import AMOUNT
from stream_lr.rows.cells import TEXT, read_number

HEAD_LINES = 100
_COMPARED_ROWS = 20


class Header(NamedTuple):
    names: list[str]
    line: int  # The last line that it takes.
    has_name: bool  # Whether it holds one of the names that were looked for.
    is_absent: bool  # Whether the best that was found is a row of data, or a title.
    fit: float  # The share of the rows below whose width suits it.
    numbers: float  # The share of their cells that are numbers under a name.
    passed: int  # The rows above it that look like data.

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        return self.fit >= 0.5, self.has_name, not self.is_absent, self.numbers


def find_header(
    numbered: list[tuple[int, list[str]]], wanted: set[str], *, may_be_short: bool, may_be_long: bool
) -> Header | None:
    """The header is the row that holds a `wanted` name, such as the target's; titles are passed over."""
    lines = [line for line, cells in numbered if any(cells)]
    if not (rows := [cells for _, cells in numbered if any(cells)]):
        return None
    filled = [sum(map(bool, cells)) for cells in rows]
    ends = [max(place for place, cell in enumerate(cells, 1) if cell) for cells in rows]
    usual = statistics.median_low(filled[len(rows) // 2 :])
    full = [at for at, cells in enumerate(rows) if filled[at] >= usual and any(map(_is_number, cells))]
    start = full[0] if full else len(rows) - 1

    def header_at(at: int) -> Header:
        names, below = rows[at], range(at + 1, min(at + 1 + _COMPARED_ROWS, len(rows)))
        if may_be_long and _have_row_names([rows[k] for k in below], len(names)):
            names = ["", *names]
        least = min(2, ends[at]) if may_be_short else len(names)
        fitting = [
            rows[k]
            for k in below
            if len(rows[k]) >= least and ends[k] <= len(names) and filled[k] <= 3 * filled[at]
        ]
        fit = len(fitting) / len(below) if below else float(len(rows) <= 2)
        numbers = sum(
            bool(name) and _is_number(cell) for row in fitting for name, cell in zip(names, row, strict=False)
        )
        is_absent = _is_data(names, fitting if below else rows[:at], wanted) or (
            filled[at] == 1 and fit < 0.5 and bool(below)
        )
        has_name = not is_absent and not wanted.isdisjoint(names)
        share = numbers / max(1, sum(filled[k] for k in below))
        return Header(names, lines[at], has_name, is_absent, fit, share, sum(k < at for k in full))

    named = [at for at, cells in enumerate(rows) if wanted.intersection(cells) and cells not in rows[:at]]
    headers = {at: header for at in named if (header := header_at(at)).has_name}
    # A note such as "Target: price" holds the name too, but the header has more words, or comes after it.
    above = [at for at in reversed(headers) if at <= start and headers[at].fit >= 0.5]
    headers = {at: headers[at] for at in above} or headers or {at: header_at(at) for at in range(start + 1)}

    def merit(at: int) -> tuple[bool, bool, int]:
        words = len({name for name in rows[at] if name and not _is_number(name)})
        return (
            headers[at].fit >= 0.5,
            not headers[at].is_absent,
            min(words, max(ends[at + 1 :], default=words)),
        )

    at = max(headers, key=merit)
    header = headers[at]
    for top in (at, at - 1):
        is_pair = 0 <= top < start - 1 and lines[top + 1] == lines[top] + 1 and min(filled[top : top + 2]) > 1
        if is_pair and (names := _of_two_rows(rows[top], rows[top + 1], rows[at], wanted)):
            header, at = header._replace(names=names, line=lines[top + 1]), top + 1
            break
    if 0 < at < start - 1 and filled[at - 1] > 1 and len(rows[at + 1]) == len(header.names):
        third = list(zip(header.names, rows[at + 1], strict=True))  # Where pandas then names the index.
        if not any(cell and (name or _is_number(cell)) for name, cell in third):
            return header._replace(names=[name or cell for name, cell in third], line=lines[at + 1])
    return header


def _is_number(cell: str) -> bool:
    return bool(AMOUNT.fullmatch(cell))


def _have_row_names(rows: list[list[str]], width: int) -> bool:
    """R's write.table, and pandas' to_string, have no cell in the header for the rows' names."""
    names = [row[0] for row in rows if len(row) == width + 1 and row[-1]]
    is_text = all(read_number(name) == TEXT and not _is_number(name) for name in names)
    are_names = is_text or all(map(str.isdigit, names))
    return 2 * len(set(names)) > len(rows) and len(set(names)) == len(names) and are_names


def _is_data(names: list[str], rows: list[list[str]], wanted: set[str]) -> bool:
    """Whether these cells are written like the numbers below them, with hardly a word above numbers."""

    def shape(cell: str) -> str:
        return "0" if math.isfinite(read_number(cell)) else re.sub(r"[-+]?[0-9][0-9.,' ]*", "0", cell)

    columns = [[row[at] for row in rows if at < len(row) and row[at]] for at in range(len(names))]
    alike, words = {}, set()
    for at, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if "0" in shape(name) and shape(name) in (map(shape, cells) if cells else ["0"]):
            alike[at] = name
        elif (
            re.search(r"[^\W\d]", name)
            and read_number(name) == TEXT
            and 2 * sum(map(_is_number, cells)) > len(cells)
        ):
            words.add(name)
    if all(map(str.isdigit, alike.values())):  # pandas numbers nameless columns, and a sheet may have years.
        values = list(map(int, alike.values()))
        is_count = len(names) > 2 and values == list(range(len(names) - (not names[0])))
        are_years = all(1900 <= a < b <= 2100 for a, b in pairwise(values)) and len(values) > 1
        if is_count or are_years:
            return False
    return bool(alike) and (not words or (2 * len(alike) > len(names) and wanted.isdisjoint(words)))


def _of_two_rows(top: list[str], low: list[str], own: list[str], wanted: set[str]) -> list[str] | None:
    """The names in a row of groups above a row of names, where the header's `own` row does not do alone."""
    if len(top) != len(low) or any(map(_is_number, low if own is top else top)):
        return None
    first = next(at for at, name in enumerate(own) if name)
    needed = [name for name, a, b in list(zip(own, top, low, strict=True))[first:] if a or b]
    if all(needed) and len(set(needed)) == len(needed):
        return None
    groups, last = [], ""
    for group, name in zip(top, low, strict=True):
        last = group or last  # A merged cell is written once.
        groups.append(last if name else group)
    short = [b or a for a, b in zip(top, low, strict=True)]
    if len(set(short) - {""}) == sum(map(bool, short)) and wanted.intersection(own) <= set(short):
        return short
    return [".".join(dict.fromkeys(filter(None, pair))) for pair in zip(groups, low, strict=True)]
