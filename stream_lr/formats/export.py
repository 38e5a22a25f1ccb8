"""Writes rows as record values that decode to the same cells."""

import io
import re
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import read_label, read_number
from stream_lr.rows.columns import Rows

_WHOLE = re.compile(r"-?[0-9]{1,19}")
_ARROW_BYTES = 500_000  # Half of what a broker takes by default.


def plain_rows(rows: Rows) -> list[dict[str, object]]:
    columns = [_plain_column(rows, column) for column in range(len(rows.names))]
    if not columns:
        return [{} for _ in range(len(rows))]
    return [dict(zip(rows.names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def json_records(rows: Rows) -> list[bytes]:
    return [msgspec.json.encode(row) for row in plain_rows(rows)]


def arrow_records(rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
    """These rows as Arrow IPC streams that a broker takes, each with its count of rows."""
    import pyarrow as pa

    def stream(part: Ints) -> Iterator[tuple[int, bytes]]:
        arrays = [
            pa.array(_of_one_type(_plain_column(rows, column, part))) for column in range(len(rows.names))
        ]
        table, sink = pa.table(arrays, names=list(rows.names)), io.BytesIO()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        if sink.tell() <= _ARROW_BYTES or len(part) == 1:
            yield len(part), sink.getvalue()
        else:
            for half in np.array_split(part, 2):
                yield from stream(half)

    step = max(1, min(most_rows, _ARROW_BYTES // (9 * len(rows.names) + 1)))
    for start in range(0, len(index), step):
        yield from stream(index[start : start + step])


def _plain_column(rows: Rows, column: int, index: Ints | slice = slice(None)) -> list[object]:
    codes, texts = rows.labels(column)
    used, codes = np.unique(codes[index], return_inverse=True)
    cells = [_plain_cell(texts[code]) for code in used.tolist()]
    return [cells[code] for code in codes.tolist()]


def _plain_cell(label: str) -> object:
    """A number, a boolean or null that has this label. "007" and "3.10" may be keys, so they stay text."""
    if label in ("true", "false"):
        return label == "true"
    number = read_number(label)
    whole = abs(number) < 2**63 and _WHOLE.fullmatch(label)
    cell = int(label) if whole else number
    return cell if label and read_label(cell) == label else label or None


def _of_one_type(cells: list[object]) -> list[object]:
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1 or (
        kinds == {int, float} and all(abs(read_number(cell or 0)) < 2**53 for cell in cells)
    ):
        return cells
    return [read_label(cell) or None for cell in cells]
