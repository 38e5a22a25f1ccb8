"""Splits CSV and its relatives: Arrow's reader takes the regular stretches, and Python's the others."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_lr.errors import StreamLRError
from stream_lr.formats.files.blocks import Block, columns_of, parse
from stream_lr.formats.files.header import HEAD_LINES, Header, find_header
from stream_lr.rows.batch import Reason, Rejection
from stream_lr.rows.cells import TEXT, clean, read_number
from stream_lr.rows.framing import MAX_JSON_BYTES

_ALIGNED = "  "  # Columns set apart by tabs or several spaces, whose cells may hold single spaces.
_DELIMITERS = (";", "|", ",", _ALIGNED, " ")  # After the tab, which also serves for a single column.


def read_delimited(
    texts: Iterator[str], wanted: set[str], delimiter: str | None, file: str, warn: Callable[[str], None]
) -> tuple[Header, str, Iterator[Block]] | None:
    """The header, the delimiter and the rows, from stretches of whole lines; None if they are blank."""
    *head, rest = "".join(islice(texts, 2)).split("\n", HEAD_LINES)
    if hint := head and re.fullmatch(r'"?sep=([^"])"?\W*', head[0], re.IGNORECASE):
        delimiter, head[0] = delimiter or hint[1], ""
    if not (first := next((line.strip() for line in [*head, rest] if re.search(r"[^,;\s]", line)), "")):
        return None
    found = [it for it in _DELIMITERS if any(it in line.replace("\t", _ALIGNED) for line in head)]
    headers = {
        guess: header
        for guess in ([delimiter] if delimiter else ["\t", *found])
        if (header := _header(head, wanted, guess)) and (delimiter or _is_plausible(header, guess))
    }
    if not headers:
        raise StreamLRError(
            f"Cannot tell the columns of {file}, which begins {first[:80]!r}; "
            "pass --delimiter, and give it a header row with the fields' names."
        )
    if any(it.is_absent and it.numbers and " " not in guess for guess, it in headers.items()):
        headers = {guess: it for guess, it in headers.items() if len(it.names) > 1 or it.numbers}  # No title.
    # On a tie, "a,y" above "1,2" is two columns, and not one with a decimal comma.
    ranks = {guess: (it.rank, len(it.names) > 1 and " " not in guess) for guess, it in headers.items()}
    header = headers[delimiter := max(ranks, key=ranks.__getitem__)]
    body = chain(["\n".join([*head[header.line :], rest])], texts)
    return header, delimiter, _Splitter(header, delimiter, file, warn).blocks(body)


def _is_plausible(header: Header, delimiter: str) -> bool:
    splits = len(header.names) > 1 and " " not in delimiter  # Spaces would split any prose.
    return header.has_name or (header.fit >= 0.5 and (splits or header.numbers > 0.25))


def _evened(text: str, delimiter: str) -> tuple[str, str]:
    """The text as a CSV reader takes it, and its one separator."""
    if " " in delimiter and "#" in text:
        text = re.sub(r"(?m)^# .*", "", text)
    if delimiter == _ALIGNED:
        return re.sub(r"[ \t]{2,}", "\t", re.sub(r"(?m)^[ \t]+", "", text)), "\t"
    # R's write.table escapes a quote with a backslash.
    return text.replace("\t", " ").replace('\\"', '""') if delimiter == " " else text, delimiter


def _header(head: list[str], wanted: set[str], delimiter: str) -> Header | None:
    lines = [
        _uncommented(line, below, wanted, delimiter).rstrip(" ") + "\n"
        for line, below in zip(head, [*head[1:], ""], strict=False)
    ]
    text, separator = _evened("".join(lines), delimiter)
    lines = re.findall(".*\n", text)
    rows: list[tuple[int, list[str]]] = []
    at = 0
    while at < len(lines):
        cells, used = _split(lines[at], separator), 1
        if cells is None and not any(read_number(cell) > TEXT for row in rows[-1:] for cell in row[1]):
            cells, used = _split_spanning(lines, at, separator, len(lines))  # A name of several lines.
        at += used if cells else 1
        rows.append((at, [clean(cell) for cell in cells or ()]))
    # Unquoted, a cell too many between commas is more likely a decimal comma.
    has_row_names = delimiter != "," or 2 * sum(line[0] == '"' for line in lines) > len(lines)
    return find_header(rows, wanted, may_be_short=" " not in delimiter, may_be_long=has_row_names)


def _uncommented(line: str, below: str, wanted: set[str], delimiter: str) -> str:
    """numpy's savetxt puts "# " before the header, and leaves its separators to the user."""
    if not re.match(r"# +(?!of )\w", line) or line.split(delimiter)[0] in wanted:
        return line
    line = line[1:].strip()
    for names in (re.split(r"\s*[,;\t]\s*", line), line.split(delimiter), line.split()):
        if len(names) == len(below.split(delimiter.strip(" ") or None)):
            return delimiter.join(names)
    return line


def _split(line: str, separator: str) -> list[str] | None:
    """None if a quote is left open or a cell is too long."""
    if '"' not in line and " " not in line and len(line) < csv.field_size_limit():
        return line[:-1].split(separator)
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) or [""]
        return None if cells[-1].endswith("\n") else cells
    return None


def _split_spanning(lines: list[str], at: int, separator: str, width: int) -> tuple[list[str] | None, int]:
    """The row that begins at this line, if its quotes are in order, and the lines that were read for it."""

    def feed() -> Iterator[str]:
        quoted = 0
        for place in range(at, len(lines)):
            if (quoted := quoted + ('"' in lines[place].replace('""', ""))) > width + 1:
                return
            yield lines[place]

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        return next(reader), reader.line_num
    return None, reader.line_num


class _Splitter:
    """Splits lines into rows of the header's width. A stray quote costs its own line and no other."""

    def __init__(self, header: Header, delimiter: str, file: str, warn: Callable[[str], None]) -> None:
        self._delimiter, self._separator, self._file = delimiter, _evened("", delimiter)[1], file
        self._width = len(header.names)
        self._named = max(place for place, name in enumerate(header.names, 1) if name)
        self._line = header.line + 1  # The next line's number.
        self._open = ""  # The lines of a row whose quoted cell goes on in the next stretch.
        self._warn, self._has_warned = warn, False

    def blocks(self, texts: Iterator[str]) -> Iterator[Block]:
        """No block is tiny, so the last one has the table's foot together with rows to compare it to."""
        least = min(2**23, 2**16 * self._width)
        held = text = ""
        for more in texts:
            text += more
            if len(text) >= least:
                if held:
                    yield from self._block(held, is_last=False).parts()
                held, text = text, ""
        yield from self._block(held + text, is_last=True).parts()

    def _block(self, text: str, *, is_last: bool) -> Block:
        text, self._open = self._open + _evened(text, self._delimiter)[0], ""
        if block := self._regular(text, is_last):
            return block
        lines, at = re.findall(".*\n", text), 0
        rows, rejections = {}, []
        while at < len(lines):
            row, used = _split(lines[at], self._separator), 1
            if row is None:
                row, used = _split_spanning(lines, at, self._separator, self._width)
                may_go_on = row is None and at + used == len(lines) and not is_last
                if may_go_on and sum(map(len, lines[at:])) < MAX_JSON_BYTES:
                    self._open = "".join(lines[at:])
                    break
                if row is None or self._fault(row) or self._swallows_rows(row, lines[at : at + used]):
                    row, used = None, 1
            if row is None or (fault := self._fault(row)):
                detail = "it has an unclosed quote or an overlong cell" if row is None else fault
                rejections.append(Rejection(self._line, Reason.MALFORMED, detail))
            elif len(row) > 1 or row[0].strip() or self._width == 1:
                rows[self._line] = row
            at, self._line = at + used, self._line + used
        widths = np.array([len(row) for row in rows.values()], np.int64)
        columns = columns_of(rows.values(), self._width)
        return Block(columns, np.array(list(rows), np.int64), is_last, rejections, widths)

    def _regular(self, text: str, is_last: bool) -> Block | None:
        """If each line is empty or one full row, which both readers would split alike."""
        data, separator = text.encode(), self._separator
        lengths = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), prepend=-1)
        lines = np.flatnonzero((lengths > 1) | (self._width == 1)) + self._line
        if not len(lines) or not separator.isascii() or lengths.max() > csv.field_size_limit():
            return None
        is_padded = " " in text and (text[0] == " " or "\n " in text or separator + " " in text)
        if is_padded and (separator == " " or ' "' in text):
            return None
        with suppress(pa.ArrowInvalid):
            columns = parse(data, self._width, separator)
            if len(columns[0]) == len(lines) and "\n" not in columns[-1][-1].as_py():
                self._line += len(lengths)
                return Block([pc.ascii_ltrim(it, " ") if is_padded else it for it in columns], lines, is_last)
        return None

    def _swallows_rows(self, row: list[str], spanned: list[str]) -> bool:
        """Whether a cell of several lines is rather the rows between two stray quotes.

        Rows have the header's width, and numbers where this one has. The lines of an address may have the
        width by chance.
        """
        lines = [_split(line.replace('"', ""), self._separator) or [] for line in spanned if line.strip()]
        full = [
            cells for cells in lines if len(cells) >= min(len(row), self._named) and not self._fault(cells)
        ]
        if 2 * len(full) <= len(lines):
            return False
        numeric = [place for place, cell in enumerate(row[: self._named]) if read_number(cell) > TEXT]
        if 2 * sum(all(read_number(cells[at]) != TEXT for at in numeric) for cells in full) > len(lines):
            return True
        if not self._has_warned:
            self._has_warned = True
            self._warn(
                f"Lines {self._line} to {self._line + len(spanned) - 1} of {self._file} are read as one row, "
                "since a quoted cell spans them; if they are rows of their own, remove the stray quotes."
            )
        return False

    def _fault(self, row: list[str]) -> str:
        """Between spaces an empty cell leaves no trace, so there a short row cannot be padded."""
        is_short = " " in self._delimiter and len(row) < self._named and any(row)
        if not is_short and not any(map(clean, row[self._width :])):
            return ""
        hint = " (a number with a comma needs quotes)" * (self._delimiter == ",")
        return f"it has {len(row)} cells where the header has {self._named}{hint}"
