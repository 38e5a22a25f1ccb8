"""Reads the Arrow IPC stream in one record's value, after checking what it would unpack to."""

import struct
from typing import Any

import pyarrow as pa

from stream_lr.rows.arrow import rows_from_arrow
from stream_lr.rows.batch import BATCH_CELLS, Reason, Unusable
from stream_lr.rows.cells import LimitError, ShapeError
from stream_lr.rows.columns import Rows

MAX_ARROW_ROWS = 1_000_000
MAX_ARROW_CELLS = 10_000_000
MAX_ARROW_BYTES = 64 * 2**20

_FILE_PREFIX = 8  # An IPC file is a stream between "ARROW1" and a footer.

# Places of fields in the tables of Arrow's Message.fbs.
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = range(4)


def arrow_rows(value: bytes) -> list[Rows]:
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
