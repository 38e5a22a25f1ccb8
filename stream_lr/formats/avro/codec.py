"""Avro as a record's value."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from stream_lr.formats.avro.flat import Flat
from stream_lr.formats.avro.reader import read
from stream_lr.formats.avro.types import Leaf, Record, Types
from stream_lr.formats.avro.writing import GivenWriter, GrowingWriter
from stream_lr.formats.json.envelopes import TABLE_SCHEMA
from stream_lr.formats.schemas import Schema
from stream_lr.kernels.wire.avro_scan import NULL
from stream_lr.rows.cells import ShapeError
from stream_lr.rows.framing import SchemaText
from stream_lr.slices import Slices


def parse(source: SchemaText) -> Schema:
    types = Types(source)
    root, schema = types.root, Schema(partial(read, types.root), types.has_times)
    if isinstance(root, Record):
        if TABLE_SCHEMA.fullmatch(root.name):  # Only that name tells a flattened change event.
            head = {"schema": {"name": root.name}}
            return schema._replace(read=lambda value, start: head | {"payload": read(root, value, start)})
        with suppress(ShapeError):
            flat = Flat(root)
            return schema._replace(scan=flat.scan, width=len(flat.names))
    return schema


def read_file(path: Path, message: str | None) -> Schema:
    return parse(_text_of(path))


def writer(schema: Path | Callable[[str], bytes]) -> GivenWriter | GrowingWriter:
    return GivenWriter(_text_of(schema)) if isinstance(schema, Path) else GrowingWriter(schema)


def _text_of(path: Path) -> SchemaText:
    return SchemaText("AVRO", path.read_text(encoding="utf-8-sig"))


def warm_up() -> None:
    Flat(Record("", {"x": Leaf(NULL)})).scan(Slices.of([b""]), 0)
