"""Rows of text held by column in Arrow: what a CSV file and a sheet both become."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from stream_lr.arrays import Floats, Ints
from stream_lr.rows.arrow import to_numpy
from stream_lr.rows.batch import Rejection
from stream_lr.rows.cells import MISSING

BLOCK_CELLS = 100_000

Texts = Any  # An Arrow array of strings.
Mask = NDArray[np.bool_]


class Block(NamedTuple):
    columns: list[Texts]
    lines: Ints
    is_last: bool
    rejections: Sequence[Rejection] = ()
    widths: Ints | None = None  # How many cells each row had, if some may have been padded.
    typed: Mask | None = None  # Columns × rows: the cells that a sheet holds as numbers.

    def parts(self) -> Iterator["Block"]:
        """A CSV block in equal parts of at most BLOCK_CELLS, unless that leaves very few rows."""
        count = 1 + len(self.lines) // max(1000, BLOCK_CELLS // len(self.columns))
        cuts = [len(self.lines) * k // count for k in range(count + 1)]
        bounds = [0, *self.lines[cuts[1:-1]].tolist(), math.inf]
        for k, (start, stop) in enumerate(pairwise(cuts)):
            yield Block(
                [column[start:stop] for column in self.columns],
                self.lines[start:stop],
                self.is_last and k == count - 1,
                [it for it in self.rejections if bounds[k] <= it.origin < bounds[k + 1]],
                None if self.widths is None else self.widths[start:stop],
            )


def parse(data: bytes, width: int, delimiter: str = ",") -> list[Texts]:
    """The columns of CSV rows, which must all have this width."""
    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.BufferReader(data or b"\n"),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(delimiter=delimiter),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.chunk(0) if column.num_chunks == 1 else pa.nulls(0, pa.string()) for column in table]


def columns_of(rows: Iterable[list[str]], width: int) -> list[Texts]:
    """By way of CSV, since `pa.array` imports pandas where it is installed."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(row[:width] + [""] * (width - len(row)) for row in rows)
    return parse(text.getvalue().encode(), width)


def plain_numbers(cells: Texts) -> Floats | None:
    """The fast lane, for a column of nothing but plain numbers and gaps."""
    for part in (cells[:16], cells):  # A cast is slow to fail on many cells.
        try:
            floats = part.cast(pa.float64())
        except pa.ArrowInvalid:
            gaps = pc.match_substring_regex(part, "^(NA)?$")
            try:
                floats = pc.if_else(gaps, pa.nulls(len(part), pa.string()), part).cast(pa.float64())
            except pa.ArrowInvalid:
                return None
    numbers: Floats = to_numpy(floats, np.float64, MISSING)
    return None if np.isinf(numbers).any() else numbers


def all_plain_numbers(columns: Sequence[Texts]) -> Floats | None:
    """Columns × rows, if they have no gap either. One call waits for the GIL once, not for each column."""
    with suppress(pa.ArrowInvalid):
        floats = pa.concat_arrays(columns).cast(pa.float64())
        numbers: Floats = to_numpy(floats, np.float64, MISSING).reshape(len(columns), -1)
        return numbers if np.isfinite(numbers).all() else None
    return None
