"""Gives rows the columns that an encoder reads beside their own."""

from functools import partial

from stream_lr.rows.columns import Cells, Rows, with_columns
from stream_lr.rows.missing import without_codes
from stream_lr.rows.times import TIME, calendar_cells, with_times
from stream_lr.settings.derived import PARTS
from stream_lr.settings.model import ModelSettings


def prepared(rows: Rows, settings: ModelSettings) -> Rows:
    """A function's column is its source's, since units and codes come first: the kernel applies it."""
    rows, columns = without_codes(with_times(rows, settings), settings.missing, TIME), {}
    for name, (source, function, _) in settings.derived.items():
        if function in PARTS:
            columns[name] = calendar_cells(rows.numbers[:, rows.position[TIME]], function, settings.timezone)
        elif (column := rows.position.get(source)) is not None:
            columns[name] = Cells(rows.numbers[:, column], partial(rows.labels, column))
    return with_columns(rows, columns)
