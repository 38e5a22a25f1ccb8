"""Reads CSV and its relatives."""

import csv
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.errors import StreamLRError
from stream_lr.formats.files.header import HEAD_LINES, Header, find_header
from stream_lr.formats.files.separators import DecimalMarks
from stream_lr.rows.batch import Batch, Chunk, Reason, Rejection
from stream_lr.rows.cells import MAX_TEXT, MISWRITTEN, TEXT, clean, read_number
from stream_lr.rows.columns import rows_from_cells, text_cells
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate, may_hold_numbers

log = logging.getLogger(__name__)

_CHUNK_CELLS = 100_000
_CHUNK_CHARACTERS = 2**24


def read_delimited(
    lines: Iterator[str], settings: ModelSettings, delimiter: str | None, decimal: str | None, file: str
) -> Iterator[Chunk]:
    head = list(islice(lines, HEAD_LINES))
    if not any(line.strip(",; \t\r\n") for line in head):
        return
    header = find_header(head, {settings.target, *settings.features} - {""}, delimiter, file)
    places = _named_columns(header, settings, file)
    marks = DecimalMarks(decimal, header.delimiter, file)
    splitter = _Splitter(chain(head[header.lines :], lines), header, file)
    while True:
        columns, numbers, rejections = splitter.take(max(1, _CHUNK_CELLS // len(header.names)))
        named: dict[str, Sequence[str]] = {name: columns[place] for name, place in places.items()}
        yield _chunk(named, numbers, rejections, settings, marks)._replace(blank=splitter.blank)
        if splitter.done:
            return


def _named_columns(header: Header, settings: ModelSettings, file: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(header.names):
        if not name:
            if any(header.names[place:]):
                log.warning("Column %d of %s has no name, so it is left out.", place + 1, file)
        elif len(name) > MAX_TEXT:
            raise StreamLRError(
                f"Column {place + 1} of {file} has a name of over {MAX_TEXT} characters; shorten it."
            )
        elif places.setdefault(name, place) != place and (
            is_candidate(name, settings) or name in (settings.target, settings.weight, settings.model_per)
        ):
            raise StreamLRError(f"{file} has two columns named {name!r}; rename one of them.")
    return places


def _chunk(
    columns: dict[str, Sequence[str]],
    lines: list[int],
    rejections: list[Rejection],
    settings: ModelSettings,
    marks: DecimalMarks,
) -> Chunk:
    cells = {name: text_cells(column) for name, column in columns.items()}
    numeric = {
        name: column
        for name, column in columns.items()
        if may_hold_numbers(name, settings) and (name in marks.used or _mostly_numbers(cells[name].numbers))
    }
    miswritten = {name for name in numeric if (cells[name].numbers == MISWRITTEN).any()}
    cells |= {name: text_cells(plain) for name, plain in marks.rewrite(numeric, miswritten, lines).items()}
    rows = rows_from_cells(list(cells), list(cells.values()), len(lines))

    def as_written() -> list[dict[str, object]]:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    return Chunk(Batch(rows, np.array(lines, np.int64), rejections), as_written)


def _mostly_numbers(numbers: Floats) -> bool:
    return bool(2 * (numbers == TEXT).sum() <= len(numbers))


class _Splitter:
    """Splits lines into rows of the header's width. A stray quote costs its own line and no other."""

    def __init__(self, lines: Iterator[str], header: Header, file: str) -> None:
        self._lines, self._header, self._file = lines, header, file
        self._least = max(place for place, name in enumerate(header.names, 1) if name)
        self._line = header.lines  # The lines that have been dealt with.
        self._again: deque[str] = deque()
        self._held: list[str] = []  # The lines of the row being read.
        self._characters = 0
        self._has_warned = False
        self.blank: list[int] = []  # The lines of the rows of empty cells that the last `take` passed over.
        self.done = False

    def take(self, count: int) -> tuple[Sequence[Sequence[str]], list[int], list[Rejection]]:
        """The columns of up to `count` rows, the number of each one's first line, and the rejections."""
        self.blank = []
        if not self._again and (columns := self._take_plain(count)):
            self._line += len(columns[0])
            return columns, list(range(self._line + 1 - len(columns[0]), self._line + 1)), []
        rows, numbers, rejections = self._take_rows(count)
        return list(zip(*rows, strict=False)) or [()] * len(self._header.names), numbers, rejections

    def _take_plain(self, count: int) -> list[list[str]] | None:
        """Full lines without quotes or padding are split all at once, which is three times as fast."""
        delimiter, width = self._header.delimiter, len(self._header.names)
        lines, longest = self._again, _CHUNK_CHARACTERS // _CHUNK_CELLS * width
        for line in islice(self._lines, count):
            lines.append(line)
            may_be_blank = line[0] == delimiter or line[0].isspace()
            if may_be_blank or line.count(delimiter) != width - 1 or len(line) > longest:
                return None
        text = "".join(lines).removesuffix("\n")
        if not text or '"' in text or delimiter + " " in text:
            return None
        self.done = len(lines) < count
        lines.clear()
        cells = text.replace("\n", delimiter).split(delimiter)
        return [cells[place::width] for place in range(width)]

    def _take_rows(self, count: int) -> tuple[list[list[str]], list[int], list[Rejection]]:
        rows: list[list[str]] = []
        numbers: list[int] = []
        rejections: list[Rejection] = []
        reader, self._characters = self._reader(self._feed(), strict=True), 0
        while len(rows) + len(rejections) < count and self._characters < _CHUNK_CHARACTERS:
            self._held.clear()
            try:
                row: list[str] | None = next(reader)
                if row and len(self._held) > 1 and (self._fault(row) or self._swallows_rows(row)):
                    raise csv.Error
            except StopIteration:
                self.done = True
                break
            except csv.Error:
                row = self._first_line_alone()
                reader = self._reader(self._feed(), strict=True)
            first = self._line + 1
            self._line += len(self._held)
            if row is not None and not any(map(str.strip, row)):
                if len(row) > 1 or len(self._header.names) == 1:
                    self.blank.append(first)
                continue
            if row is None or (fault := self._fault(row)):
                detail = "it has an unclosed quote or an overlong cell" if row is None else fault
                rejections.append(Rejection(first, Reason.MALFORMED, detail))
            else:
                rows.append(row)
                numbers.append(first)
        return rows, numbers, rejections

    def _reader(self, lines: Iterator[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True, strict=strict)

    def _feed(self) -> Iterator[str]:
        while line := self._again.popleft() if self._again else next(self._lines, ""):
            self._held.append(line)
            self._characters += len(line)
            yield line

    def _swallows_rows(self, row: list[str]) -> bool:
        """Whether a cell of several lines is rather the rows between two stray quotes.

        Rows have the header's width, and numbers where this one has. The lines of an address may have the
        width by chance.
        """
        split = csv.reader(
            self._held, delimiter=self._header.delimiter, skipinitialspace=True, quoting=csv.QUOTE_NONE
        )
        lines = [cells for cells in split if any(cells)]
        full = [cells for cells in lines if not self._fault(cells)]
        if 2 * len(full) <= len(lines):
            return False
        numeric = [place for place, cell in enumerate(row[: self._least]) if read_number(cell) > TEXT]
        alike = sum(all(read_number(cells[at].strip('"')) != TEXT for at in numeric) for cells in full)
        if 2 * alike > len(lines):
            return True
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "Lines %d to %d of %s are read as one row, since a quoted cell spans them; "
                "if they are rows of their own, remove the stray quotes.",
                *(self._line + 1, self._line + len(self._held), self._file),
            )
        return False

    def _first_line_alone(self) -> list[str] | None:
        self._again.extendleft(reversed(self._held[1:]))
        del self._held[1:]
        if self._held[0].count('"') % 2:
            return None
        try:
            return next(self._reader(iter(self._held), strict=False))
        except csv.Error:
            return None

    def _fault(self, row: list[str]) -> str:
        """Which cell is absent or extra cannot be known, so a ragged row is never padded or cut."""
        width = len(self._header.names)
        if len(row) == width or (len(row) >= self._least and not any(map(clean, row[width:]))):
            return ""
        hint = (
            " (a number with a comma needs quotes)"
            if len(row) > width and self._header.delimiter == ","
            else ""
        )
        return f"it has {len(row)} cells where the header has {self._least}{hint}"
