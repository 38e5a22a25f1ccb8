"""Streams a file, or standard input, as batches. Its first bytes tell its format, whatever its name."""

import gzip
import io
import json
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.formats.export import plain_rows
from stream_lr.formats.files.delimited import read_delimited
from stream_lr.rows.batch import BATCH_CELLS, Batch, Chunk
from stream_lr.rows.cells import ShapeError
from stream_lr.rows.framing import MAX_JSON_BYTES
from stream_lr.settings.model import ModelSettings

_JSON_CHUNK = 2**20
_JSON_HEAD = 10  # Lines looked at: the first may be a comment, or cut short.
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_REFUSED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"Obj\x01": "Avro",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


class FileReader:
    """Read it once, by iterating or by `chunks`. Origins are line numbers; in Parquet, row numbers from 1."""

    def __init__(
        self,
        path: str,
        settings: ModelSettings,
        delimiter: str | None,
        decimal: str | None,
        encoding: str | None,
    ) -> None:
        self._path, self._settings = path, settings
        self._delimiter, self._decimal, self._encoding = delimiter, decimal, encoding
        self._name = "standard input" if path == "-" else path
        self._share: float | None = None

    def __iter__(self) -> Iterator[Batch]:
        return (chunk.batch for chunk in self.chunks())

    def progress(self) -> float | None:
        """The share of the file that has been read; None when its size is not known."""
        return self._share

    def chunks(self) -> Iterator[Chunk]:
        try:
            with nullcontext(sys.stdin.buffer) if self._path == "-" else open(self._path, "rb") as raw:
                yield from self._read(raw)
        except UnicodeError:
            raise StreamLRError(
                f"{self._name} is not {self._encoding or 'UTF-8'} text; "
                "pass --encoding (Excel's plain CSV is often cp1252), or save it as UTF-8."
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise StreamLRError(f"{self._name} is a damaged gzip file ({error}); fetch it again.") from None
        except ShapeError as error:
            raise StreamLRError(f"Cannot read {self._name}: {error}.") from None
        except OSError as error:
            raise StreamLRError(f"Cannot read {self._name}: {error.strerror or error}.") from None

    def _read(self, raw: Any) -> Iterator[Chunk]:
        stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if is_packed := stream.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
        start = stream.peek(8)
        for magic, what in _REFUSED.items():
            if start.startswith(magic):
                raise StreamLRError(f"{self._name} is {what}; save it as CSV, JSON Lines or Parquet.")
        if start.startswith(b"PAR1\x15"):
            if is_packed or not raw.seekable():  # Parquet is read from its end.
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(stream, copy)
                    yield from self._read_parquet(copy)
            else:
                yield from self._read_parquet(stream)
            return
        size = os.path.getsize(self._path) if self._path != "-" and raw.seekable() else 0
        text = io.TextIOWrapper(stream, self._encoding or json.detect_encoding(start))
        for chunk in self._read_text(text):
            self._share = min(1.0, raw.tell() / size) if size else None
            yield chunk

    def _read_text(self, text: IO[str]) -> Iterator[Chunk]:
        lines = self._lines(text)
        head = list(islice(lines, _JSON_HEAD))
        start, lines = "".join(head), chain(head, lines)
        if _JSON_ARRAY.match(start):
            return _read_json(iter([(start + text.read(MAX_JSON_BYTES)).encode()]))
        if any(map(_JSON_OBJECT.match, [start, *head])):
            return _read_json(line.encode() for line in lines)
        return read_delimited(lines, self._settings, self._delimiter, self._decimal, self._name)

    def _lines(self, text: IO[str]) -> Iterator[str]:
        for number, line in enumerate(iter(partial(text.readline, MAX_JSON_BYTES), ""), 1):
            if len(line) == MAX_JSON_BYTES:
                raise StreamLRError(
                    f"Line {number} of {self._name} is longer than {MAX_JSON_BYTES >> 20} MiB; "
                    "put each row on a line of its own."
                )
            yield line

    def _read_parquet(self, stream: IO[bytes]) -> Iterator[Chunk]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from stream_lr.rows.arrow import rows_from_arrow

        try:
            file, done = pq.ParquetFile(stream, pre_buffer=False), 0
            # pandas stores a filtered frame's index as a column.
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            step = max(1, BATCH_CELLS // 4 // max(1, file.metadata.num_columns))
            for part in file.iter_batches(step, use_threads=False):
                rows = rows_from_arrow(part.select(names))
                origins = np.arange(len(rows)) + done + 1
                done += len(rows)
                self._share = done / max(1, file.metadata.num_rows)
                yield Chunk(Batch(rows, origins), partial(plain_rows, rows))
        except pa.ArrowException as error:
            raise StreamLRError(
                f"{self._name} is a damaged Parquet file ({error}); fetch it again."
            ) from None


def _read_json(lines: Iterator[bytes]) -> Iterator[Chunk]:
    from stream_lr.formats.decoder import Decoder  # It loads the compiler, which other formats do not need.

    decoder, numbered = Decoder(), enumerate(lines, 1)
    while True:
        numbers, values, size = [], [], 0
        for number, line in numbered:
            if not line.isspace():
                numbers.append(number)
                values.append(line)
                if (size := size + len(line)) > _JSON_CHUNK:
                    break
        if not values:
            return
        for batch in decoder.decode(values):
            rejections = [
                rejection._replace(origin=numbers[rejection.origin]) for rejection in batch.rejections
            ]
            skipped = [numbers[origin] for origin in batch.skipped]
            renumbered = Batch(batch.rows, np.array(numbers)[batch.origins], rejections, skipped)
            yield Chunk(renumbered, partial(plain_rows, batch.rows))


def read_file(
    path: str,
    settings: ModelSettings,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> FileReader:
    """CSV, TSV, JSON Lines or Parquet, plain or gzipped; "-" is standard input. The target may be empty."""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise SettingsError(f"--delimiter must be a single character, not {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise SettingsError(f"--decimal must be . or , not {decimal!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise SettingsError(f"--encoding {encoding} is not known; try utf-8, cp1252 or latin-1.") from None
    return FileReader(path, settings, delimiter, decimal, encoding)
