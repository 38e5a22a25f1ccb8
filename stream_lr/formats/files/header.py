"""Finds a table's delimiter and header among the first lines of a file."""

import csv
import math
import statistics
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import MAX_FIELDS, TEXT, clean, read_number

HEAD_LINES = 100
_SNIFFED_CHARACTERS = 20_000


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int  # The lines up to and including the header.
    has_name: bool  # Whether it holds one of the names that were looked for.
    fit: float  # The share of the rows below that have its width.


def find_header(lines: list[str], wanted: set[str], delimiter: str | None, file: str) -> Header:
    """The header is the row that holds a `wanted` name, such as the target's; titles are passed over."""
    guesses = [delimiter] if delimiter else dict.fromkeys([*_sniff(lines), ",", " "])
    headers = [header for guess in guesses if (header := _header(lines, wanted, guess))]
    if not delimiter:
        headers = [
            h
            for h in headers
            if h.has_name
            or (len(h.names) > 1 and (h.fit >= 0.5 or h.lines == len(lines)) and h.delimiter != " ")
        ]
    if not headers:
        first = next(line for line in lines if line.strip()).strip()[:80]
        raise StreamLRError(
            f"Cannot tell the columns of {file}, which begins {first!r}; "
            "pass --delimiter, and give it a header row with the fields' names."
        )
    best = max(headers, key=lambda h: (h.has_name, h.fit >= 0.5, h.delimiter != " ", len(h.names)))
    if not best.has_name and 2 * sum(math.isfinite(read_number(name)) for name in best.names) > len(
        best.names
    ):
        raise StreamLRError(f"{file} has no header; add a first row with the fields' names.")
    if len(best.names) > MAX_FIELDS:
        raise StreamLRError(f"{file} has more than {MAX_FIELDS:,} columns; keep only those that you need.")
    return best


def _sniff(lines: list[str]) -> Iterator[str]:
    """The library's guess for the whole, which a title or a ragged row can spoil, and for single lines."""
    for sample in ["".join(lines), *lines[:30]]:
        with suppress(csv.Error):
            yield csv.Sniffer().sniff(sample[:_SNIFFED_CHARACTERS], ",;\t|").delimiter


def _header(lines: list[str], wanted: set[str], delimiter: str) -> Header | None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[tuple[list[str], int]] = []
    with suppress(csv.Error):
        for row in reader:
            cells = [clean(cell) for cell in row]
            if any(cells):
                rows.append((cells, reader.line_num))
    if not rows:
        return None
    widths = [max(place for place, cell in enumerate(cells, 1) if cell) for cells, _ in rows]

    def header_at(place: int) -> Header:
        names, line = rows[place]
        below = [
            len(rows[at][0]) >= widths[place] and widths[at] <= len(names)
            for at in range(place + 1, len(rows))
        ]
        return Header(delimiter, names, line, bool(named), sum(below) / len(below) if below else 0.0)

    named = [place for place, (cells, _) in enumerate(rows) if wanted.intersection(cells)]
    headers = map(header_at, named or range(_first_data_row([cells for cells, _ in rows]) + 1))
    # A note such as "Target: price" holds the name too, but the header has more words.
    return max(headers, key=lambda h: (h.fit >= 0.5, sum(read_number(name) == TEXT for name in h.names)))


def _first_data_row(rows: list[list[str]]) -> int:
    """The first that has a number, and as many filled cells as rows usually have."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = statistics.median_low(filled[len(rows) // 2 :])
    for place, cells in enumerate(rows):
        if filled[place] >= usual and any(read_number(cell) > TEXT for cell in cells):
            return place
    return len(rows) - 1
