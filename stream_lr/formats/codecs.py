"""The formats of a record's value. To add one, write its module and give it a row in `CODECS`."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from stream_lr.arrays import Ints
from stream_lr.formats.schemas import Schema
from stream_lr.rows.batch import Unusable
from stream_lr.rows.columns import Rows
from stream_lr.rows.framing import SchemaText
from stream_lr.rows.notes import Note
from stream_lr.settings.model import ModelSettings

# A record's part: rows by column, one row with or without a note, a rejection, or None for a delete.
Decoded = Rows | dict[str, Any] | Note | Unusable | None

_import = cache(import_module)


class Module(Protocol):
    """The functions of a codec's module."""

    def decode(self, value: bytes, settings: ModelSettings) -> Iterable[Decoded]:
        """May raise Unusable, and nothing else."""

    def encode(self, rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
        """These rows as values, in order, each with its count of rows. Only if the codec `writes`."""


class SchemaModule(Protocol):
    """Those of a codec that has no `starts`, since only a schema tells its values. They raise ValueError."""

    def parse(self, source: SchemaText) -> Schema: ...

    def read_file(self, path: Path, message: str | None) -> Schema: ...

    def writer(self, schema: Path | Callable[[str], bytes]) -> Module:
        """With a file's schema, or its own, whose text the function turns into a prefix. If it `writes`."""


class Codec(NamedTuple):
    starts: tuple[bytes, ...]  # How its values begin. Those that are plain JSON objects never reach it.
    module: str  # Imported when it is first needed, since it may bring a large library.
    writes: bool = False  # Whether `produce --format` offers it.
    packs: bool = False  # Whether a value holds many rows, by column.

    def load(self) -> Module:
        return cast(Module, _import(self.module))

    def load_for_schemas(self) -> SchemaModule:
        return cast(SchemaModule, _import(self.module))


# The first that fits reads a value.
CODECS = {
    "arrow": Codec((b"\xff\xff\xff\xff", b"ARROW1"), "stream_lr.formats.arrow", writes=True, packs=True),
    "avro": Codec((), "stream_lr.formats.avro.codec", writes=True),
    "protobuf": Codec((), "stream_lr.formats.protobuf.codec"),
    "json": Codec((b"",), "stream_lr.formats.json.codec", writes=True),
}


def codec_of(value: bytes) -> Codec:
    return next(codec for codec in CODECS.values() if value.startswith(codec.starts))
