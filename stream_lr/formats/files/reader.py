"""Streams a file, or standard input, as batches. Its first bytes tell its format, whatever its name."""

import gzip
import io
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.formats.export import plain_rows
from stream_lr.formats.files.ahead import read_ahead
from stream_lr.formats.files.documents import rows_in
from stream_lr.rows.batch import BATCH_CELLS, Batch, Chunk
from stream_lr.rows.cells import ShapeError
from stream_lr.rows.framing import MAX_JSON_BYTES
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_PIECE = 2**16  # Characters that are read at a time.
_DOCUMENT_MIB = 64
_JSON_CHUNK = 2**20
_HEAD_LINES = 100  # As many as the header is looked for in.
_JSON_HEAD = 10  # Lines looked at: the first may be a comment, or cut short.
_JSON_OBJECT = re.compile(r"""\s*\{\s*(?:["'}]|\w+\s*:)""")
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\[\]]")
_REMARKS = re.compile(r"^(?:```|//).*", re.MULTILINE)  # A code fence or a comment, around JSON.
_PARQUET, _ZIP = b"PAR1\x15", b"PK\x03\x04"
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind or with a password",
    b"Obj\x01": "Avro",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


class FileReader:
    """Read it once, by iterating or by `chunks`. Origins are line numbers, or else row numbers from 1."""

    def __init__(self, path: str, settings: ModelSettings, options: FileSettings) -> None:
        self._path, self._settings, self._options = path, settings, options
        self._wanted = {
            settings.target,
            settings.time or "",
            settings.join_on or "",
            *settings.features,
            *(settings.parsed.named if settings.parsed else ()),
        } - {""}
        self._name = "standard input" if path == "-" else path
        self._share: float | None = None
        self.remarks: list[str] = []  # What has been logged about the file so far.
        self.is_workbook = self._is_on_disk = False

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
                f"{self._name} is not {self._options.encoding or 'UTF-8'} text; "
                "pass --encoding (Excel's plain CSV is often cp1252), or save it as UTF-8."
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise StreamLRError(f"{self._name} is a damaged gzip file ({error}); fetch it again.") from None
        except ShapeError as error:
            raise StreamLRError(f"Cannot read {self._name}: {error}.") from None
        except OSError as error:
            raise StreamLRError(f"Cannot read {self._name}: {error.strerror or error}.") from None

    def _warn(self, sentence: str) -> None:
        self.remarks.append(sentence)
        log.warning("%s", sentence)

    def _read(self, raw: Any) -> Iterator[Chunk]:
        stream = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if is_packed := stream.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
        start = stream.peek(8)
        for magic, what in _REFUSED.items():
            if start.startswith(magic):
                raise StreamLRError(f"{self._name} is {what}; save it as CSV, .xlsx, JSON Lines or Parquet.")
        self.is_workbook = start.startswith(_ZIP)
        if self._options.sheet is not None and not self.is_workbook:
            raise SettingsError(f"--sheet applies to a workbook, and {self._name} is none.")
        if start.startswith((_PARQUET, _ZIP)):
            read = self._read_workbook if self.is_workbook else self._read_parquet
            if is_packed or not raw.seekable():  # Both are read from their end.
                with tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(stream, copy)
                    yield from read(copy)
            else:
                yield from read(stream)
            return
        size = os.path.getsize(self._path) if self._path != "-" and raw.seekable() else 0
        text = io.TextIOWrapper(stream, self._options.encoding or json.detect_encoding(start))
        self._is_on_disk = size > 0
        for chunk in self._read_text(iter(partial(text.read, _PIECE), "")):
            self._share = min(1.0, raw.tell() / size) if size else None
            yield chunk

    def _read_text(self, pieces: Iterator[str]) -> Iterator[Chunk]:
        read = [""]
        while (
            read[0].count("\n") < _HEAD_LINES and len(read[0]) < MAX_JSON_BYTES and (more := next(pieces, ""))
        ):
            read[0] += more
        start = _REMARKS.sub("", read[0][:4096])
        head = read[0].lstrip().split("\n", _JSON_HEAD)[:_JSON_HEAD]
        is_json = _JSON_ARRAY.match(start) or _JSON_OBJECT.match(start)
        if is_json and not (any(map(str.strip, head[1:])) and _document(head[0]) is not None):
            read += islice(pieces, (_DOCUMENT_MIB << 20) // _PIECE)
            if sum(map(len, read)) > _DOCUMENT_MIB << 20 and not any(map(_JSON_OBJECT.match, head[1:2])):
                raise StreamLRError(
                    f"{self._name} is one JSON value of over {_DOCUMENT_MIB} MiB; save it as JSON Lines."
                )
            if (document := _document("".join(read))) is not None:
                return self._read_json(map(json.dumps, rows_in(document, self._wanted, self._name)))
            if _JSON_ARRAY.match(read[0]):
                return self._read_json(["".join(read)])  # To be rejected with its cause.
        texts = self._whole_lines(chain(read, pieces))
        if is_json or any(map(_JSON_OBJECT.match, head)):
            return self._read_json(line for text in texts for line in text.split("\n")[:-1])
        return self._read_delimited(texts)

    def _whole_lines(self, pieces: Iterable[str]) -> Iterator[str]:
        """Stretches that end with a line break, without the Ctrl-Z that ends a file from DOS."""
        line, begun = 1, ""
        for piece in pieces:
            end = piece.rfind("\n") + 1
            if len(begun) + (piece.find("\n") if end else len(piece)) >= MAX_JSON_BYTES:
                raise StreamLRError(
                    f"Line {line} of {self._name} is longer than {MAX_JSON_BYTES >> 20} MiB; "
                    "put each row on a line of its own."
                )
            if end:
                text = begun + piece[:end]
                yield text.replace("\x1a", "") if "\x1a" in text else text  # `in` is far quicker.
                line, begun = line + _count_lines(piece), ""
            begun += piece[end:]
        if begun := begun.replace("\x1a", ""):
            yield begun + "\n"

    def _read_json(self, lines: Iterable[str]) -> Iterator[Chunk]:
        from stream_lr.formats.decoder import Decoder  # Only this format needs the compiler.

        decoder, numbered = Decoder(self._settings), enumerate(lines, 1)
        while True:
            numbers, values, size = [], [], 0
            for number, line in numbered:
                if line.strip():
                    numbers.append(number)
                    values.append(line.encode())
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

    def _read_delimited(self, texts: Iterator[str]) -> Iterator[Chunk]:
        from stream_lr.formats.files.delimited import read_delimited  # pyarrow is slow to load.
        from stream_lr.formats.files.table import Table

        if found := read_delimited(texts, self._wanted, self._options.separator, self._name, self._warn):
            header, delimiter, blocks = found
            table = Table(header, self._settings, self._options.decimal, delimiter, self._name, self._warn)
            if self._is_on_disk:
                yield from read_ahead(table.chunks(read_ahead(blocks)))
            else:  # A thread that waits on a pipe could not be ended.
                yield from table.chunks(blocks)

    def _read_workbook(self, stream: IO[bytes]) -> Iterator[Chunk]:
        from stream_lr.formats.files.table import Table
        from stream_lr.formats.files.workbook import read_workbook

        if found := read_workbook(stream, self._wanted, self._options.sheet, self._name):
            header, sheet = found
            table = Table(header, self._settings, self._options.decimal, "", self._name, self._warn)
            for chunk in table.chunks(sheet.blocks(header)):
                self._share = int(chunk.batch.origins.max(initial=0)) / (sheet.cells.total_height + 1)
                yield chunk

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


def _count_lines(text: str) -> int:
    """Several times as fast as `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == ord("\n")))


def _document(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(_REMARKS.sub("", text).removesuffix("\x1a"))
    return None
