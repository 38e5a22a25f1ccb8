"""The output of `predict`: the input's cells, safe to open in a spreadsheet, and the columns that it adds."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.cli.text import printable
from stream_lr.rows.batch import Chunk

# What a spreadsheet would run as a formula. A signed number is not one.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![0-9.,' ]*(?:[eE][+-]?[0-9]+)?%?\Z))")


def number_cells(values: Floats) -> list[str]:
    return [repr(value) if math.isfinite(value) else "" for value in values.tolist()]


class Sheet:
    """CSV on standard output, with a line for each row of the input, so that the two stay side by side."""

    def __init__(self, added: Sequence[str]) -> None:
        self._added = added
        self.left_out: dict[str, None] = {}
        self._names: list[str] = []
        self._blanks_owed = 0
        self._on_terminal = sys.stdout.isatty()

    def write(self, chunk: Chunk, added: Sequence[Floats]) -> None:
        batch = chunk.batch
        unreadable = [*(rejection.origin for rejection in batch.rejections), *batch.skipped, *chunk.blank]
        if not self._names and not len(batch.rows):
            self._blanks_owed += len(unreadable)
            return
        if not self._names:
            self._names = list(batch.rows.names)
            self._emit([self._header(), *[self._blank()] * self._blanks_owed])
        self.left_out |= dict.fromkeys(sorted(set(batch.rows.names) - set(self._names)))
        cells = chunk.cells()
        columns = [self._column([row.get(name) for row in cells]) for name in self._names]
        columns += map(number_cells, added)
        lines: list[Sequence[str]] = list(zip(*columns, strict=True))
        lines += [self._blank()] * len(unreadable)
        order = np.argsort([*batch.origins.tolist(), *unreadable], kind="stable")
        self._emit(lines[place] for place in order.tolist())

    def _header(self) -> list[str]:
        renamed = {name: name for name in self._added}
        for name in renamed:
            while renamed[name] in self._names:
                renamed[name] = f"input_{renamed[name]}"
        return [*self._column([renamed.get(name, name) for name in self._names]), *self._added]

    def _blank(self) -> list[str]:
        return [""] * (len(self._names) + len(self._added))

    def _column(self, cells: list[object]) -> list[str]:
        texts = [
            cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell) for cell in cells
        ]
        if formulas := set(filter(_FORMULA.match, set(texts))):
            texts = [f"'{text}" if text in formulas else text for text in texts]
        return list(map(printable, texts)) if self._on_terminal else texts

    @staticmethod
    def _emit(lines: Iterable[Sequence[str]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(lines)
        sys.stdout.buffer.write(text.getvalue().encode())
        sys.stdout.buffer.flush()
