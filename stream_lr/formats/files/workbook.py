"""Reads one sheet of an Excel or OpenDocument workbook, as the values that were last saved in its cells."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stream_lr.errors import StreamLRError
from stream_lr.formats.files.blocks import BLOCK_CELLS, Block, columns_of
from stream_lr.formats.files.header import HEAD_LINES, Header, find_header
from stream_lr.rows.cells import clean, read_label

_MAX_BYTES = 2**29  # Unpacked.
_MAX_CELLS = 20_000_000


class Sheet(NamedTuple):
    cells: CalamineSheet
    merged: list[tuple[tuple[int, int], tuple[int, int]]]

    def rows(self) -> Iterator[list[object]]:
        """From the sheet's first row. A cell that is merged downward, as in pandas' index, is in each."""
        if self.cells.start is None:
            return
        margin = self.cells.start[1]
        bottoms: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for (top, left), (bottom, _) in self.merged:
            if 0 <= left - margin < self.cells.width:
                bottoms[top][left - margin] = bottom
        carried: dict[int, tuple[int, object]] = {}
        for at, cells in enumerate(self.cells.iter_rows()):
            row: list[object] = list(cells)
            carried = {place: it for place, it in carried.items() if at <= it[0]}
            for place, (_, cell) in carried.items():
                row[place] = cell
            carried |= {place: (bottom, row[place]) for place, bottom in bottoms.get(at, {}).items()}
            yield row

    def blocks(self, header: Header) -> Iterator[Block]:
        rows = islice(self.rows(), header.line, None)
        width, end = self.cells.width, self.cells.total_height + 1
        for lines in np.array_split(np.arange(header.line, end) + 1, 1 + end * width // BLOCK_CELLS):
            part = list(islice(rows, len(lines)))
            columns = columns_of((list(map(_text, row)) for row in part), width)
            typed = np.array([[type(cell) is float for cell in row] for row in part], bool)
            yield Block(columns, lines, end in lines[-1:], typed=typed.reshape(len(part), width).T)


def read_workbook(
    stream: IO[bytes], wanted: set[str], name: str | None, file: str
) -> tuple[Header, Sheet] | None:
    """The sheet of this name, or the one whose header has the most `wanted` names; None if all are empty."""
    try:
        is_ods = _check_archive(stream, file)
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [it for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
        if name is not None and name not in (names := [it.name for it in sheets]):
            raise StreamLRError(f"{file} has no sheet {name!r}; it has {', '.join(map(repr, names))}.")
        best, top = None, None
        rivals: list[str] = []
        for it in sheets:
            if it.name == name or (name is None and it.visible == SheetVisibleEnum.Visible):
                cells = book.get_sheet_by_name(it.name, load_merged_cells=not is_ods)
                sheet = Sheet(cells, [] if is_ods else cells.merged_cell_ranges)
                if header := _header(sheet, wanted, file):
                    is_table = not header.is_absent and header.numbers > 0.1
                    rank = len(wanted.intersection(header.names)) * header.has_name, is_table
                    if top is None or rank > top:
                        best, rivals, top = (header, sheet), [], rank
                    rivals += [repr(it.name)] * (rank == top)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise StreamLRError(
            f"{file} is a zip archive, but not a workbook that can be read ({error}); "
            "unpack it, or save it as CSV."
        ) from None
    if len(rivals) > 1:
        raise StreamLRError(f"The table in {file} could be on {' or '.join(rivals)}; pass --sheet with one.")
    return best


def _check_archive(stream: IO[bytes], file: str) -> bool:
    """Whether it is OpenDocument."""
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise StreamLRError(f"{file} unpacks to more than {_MAX_BYTES >> 20} MiB; save it as CSV.")
        if damaged := archive.testzip():  # Which also finds a member that is larger than it says.
            raise zipfile.BadZipFile(f"{damaged} is damaged")
        stream.seek(0)
        return "content.xml" in archive.namelist()


def _header(sheet: Sheet, wanted: set[str], file: str) -> Header | None:
    if (sheet.cells.total_height + 1) * sheet.cells.width > _MAX_CELLS:
        raise StreamLRError(
            f"The sheet {sheet.cells.name!r} of {file} spans more than {_MAX_CELLS:,} cells; save it as CSV."
        )
    head = [[clean(_text(cell)) for cell in row] for row in islice(sheet.rows(), HEAD_LINES)]
    return find_header(list(enumerate(head, 1)), wanted, may_be_short=True, may_be_long=False)


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else read_label(cell)
