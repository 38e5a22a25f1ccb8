"""An Arrow IPC stream as a record's value. It is read only after checking what it would unpack to."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stream_lr.arrays import Ints
from stream_lr.formats.export import plain_column
from stream_lr.rows.arrow import rows_from_arrow
from stream_lr.rows.batch import BATCH_CELLS, Reason, Unusable
from stream_lr.rows.cells import LimitError, ShapeError, read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.settings.model import ModelSettings

MAX_ARROW_ROWS = 1_000_000
MAX_ARROW_CELLS = 10_000_000
MAX_ARROW_BYTES = 64 * 2**20

_WRITTEN_BYTES = 500_000  # Half of what a broker takes by default.
_FILE_PREFIX = 8  # An IPC file is a stream between "ARROW1" and a footer.

# Places of fields in the tables of Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = range(4)


def decode(value: bytes, settings: ModelSettings) -> list[Rows]:
    """All the rows or none, so that a damaged stream is one rejection and can be sent again."""
    stream = pa.py_buffer(value[_FILE_PREFIX:] if value.startswith(b"ARROW1") else value)
    try:
        _check_size(stream)
        table = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        table.validate(full=True)
        if not table.num_rows:
            raise Unusable(Reason.MALFORMED, "it is an Arrow stream with no rows")
        step = max(1, BATCH_CELLS // max(1, table.num_columns))
        return [rows_from_arrow(part) for part in table.combine_chunks().to_batches(step)]
    except ShapeError as error:
        raise Unusable.of_shape(error) from None
    except (pa.ArrowException, OSError, ValueError, OverflowError, struct.error) as error:
        raise Unusable(Reason.MALFORMED, f"its Arrow stream cannot be read: {str(error)[:200]}") from None


def encode(rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
    step = max(1, min(most_rows, _WRITTEN_BYTES // (9 * len(rows.names) + 1)))
    for start in range(0, len(index), step):
        yield from _streams(rows, index[start : start + step])


def _streams(rows: Rows, part: Ints) -> Iterator[tuple[int, bytes]]:
    arrays = [pa.array(_of_one_type(plain_column(rows, column, part))) for column in range(len(rows.names))]
    table, sink = pa.table(arrays, names=list(rows.names)), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    if sink.tell() <= _WRITTEN_BYTES or len(part) == 1:
        yield len(part), sink.getvalue()
    else:
        for half in np.array_split(part, 2):
            yield from _streams(rows, half)


def _of_one_type(cells: list[object]) -> list[object]:
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1 or (
        kinds == {int, float} and all(abs(read_number(cell or 0)) < 2**53 for cell in cells)
    ):
        return cells
    return [read_label(cell) or None for cell in cells]


def _check_size(stream: Any) -> None:
    """pyarrow decompresses a batch before it tells its size, so this reads the sizes from the headers."""
    rows = cells = size = 0
    for message in pa.ipc.MessageReader.open_stream(stream):
        if message.type not in ("record batch", "dictionary"):
            continue
        header = message.metadata.to_pybytes()
        batch = _follow(header, _field(header, _follow(header, 0), _MESSAGE_HEADER))
        if message.type == "dictionary":
            batch = _follow(header, _field(header, batch, _DICTIONARY_DATA))
        elif length := _field(header, batch, _LENGTH):
            rows += struct.unpack_from("<Q", header, length)[0]
        cells += sum(count for count, _ in _pairs(header, batch, _NODES))
        packed = _field(header, batch, _COMPRESSION)
        for offset, length in _pairs(header, batch, _BUFFERS):
            size += max(length, struct.unpack_from("<q", message.body, offset)[0] if packed and length else 0)
    if rows > MAX_ARROW_ROWS:
        raise LimitError(f"it holds more than {MAX_ARROW_ROWS:,} rows")
    if cells > MAX_ARROW_CELLS or size > MAX_ARROW_BYTES:
        raise LimitError(f"it unpacks to more than {MAX_ARROW_CELLS:,} cells or {MAX_ARROW_BYTES >> 20} MiB")


def _follow(header: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", header, position)[0])


def _field(header: bytes, table: int, place: int) -> int:
    """The position of a field of a FlatBuffers table; 0 if it is absent."""
    index = table - struct.unpack_from("<i", header, table)[0]
    entry = 4 + 2 * place
    present = entry < struct.unpack_from("<H", header, index)[0]
    offset = struct.unpack_from("<H", header, index + entry)[0] if present else 0
    return table + int(offset) if offset else 0


def _pairs(header: bytes, table: int, place: int) -> list[tuple[int, int]]:
    if not (field := _field(header, table, place)):
        return []
    vector = _follow(header, field)
    count = struct.unpack_from("<I", header, vector)[0]
    return list(struct.iter_unpack("<QQ", header[vector + 4 : vector + 4 + 16 * count]))
