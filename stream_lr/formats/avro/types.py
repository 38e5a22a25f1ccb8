"""An Avro schema as a graph of types: how each is written, and the cell that it stands for."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import fastavro
from fastavro.schema import SchemaParseException

from stream_lr.formats.json.typed import CONNECT_DECIMAL, CONNECT_UNITS, scaled
from stream_lr.formats.schemas import as_text
from stream_lr.kernels.wire import avro_scan as k
from stream_lr.rows.framing import UNAVAILABLE, SchemaText
from stream_lr.rows.notes import Instant, Unit

OWN_NAME = "stream-lr.name"  # A field's attribute, for a name that Avro does not allow.

_KINDS = {"null": k.NULL, "boolean": k.BOOLEAN, "int": k.LONG, "long": k.LONG, "enum": k.LONG}
_KINDS |= {"float": k.FLOAT, "double": k.DOUBLE, "string": k.BYTES, "bytes": k.BYTES, "fixed": k.FIXED}
_PRECISIONS: dict[str, Unit] = {"millis": "ms", "micros": "us", "nanos": "ns"}


@dataclass(eq=False)
class Leaf:
    kind: int
    convert: Callable[[Any], Any] | None = None  # From its integer or bytes. It may raise ValueError.
    size: int = 0
    unit: Unit | None = None  # Of a time.


@dataclass(eq=False)
class Record:
    name: str
    fields: dict[str, "Type"] = field(default_factory=dict)


@dataclass(eq=False)
class Collection:
    item: "Type"
    is_map: bool


Type = Leaf | Record | Collection | list["Type"]  # A list is a union.


def parse_json(source: SchemaText) -> tuple[Any, dict[str, Any]]:
    """As fastavro has it, and the named types in it and in its references."""
    named: dict[str, Any] = {}
    try:
        for text in (*(text for _, text in source.references), source.text):
            # Registries accept defaults that do not fit their types, and a reader of this schema needs none.
            parsed = fastavro.parse_schema(json.loads(text), named, _ignore_default_error=True)
    except fastavro.schema.UnknownType as error:
        raise ValueError(f"it does not define the type {error.name}") from None
    except (SchemaParseException, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is no Avro schema ({type(error).__name__}: {error})") from None
    return parsed, named


class Types:
    def __init__(self, source: SchemaText) -> None:
        parsed, self._named = parse_json(source)
        self._records: dict[str, Record] = {}
        self.has_times = False
        self.root = self._type(parsed)

    def _type(self, schema: Any) -> Type:
        if isinstance(schema, list):
            return list(map(self._type, schema))
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        if schema["type"] in ("array", "map"):
            is_map = schema["type"] == "map"
            return Collection(self._type(schema["values" if is_map else "items"]), is_map)
        if schema["type"] in _KINDS:
            leaf = _leaf(schema)
            self.has_times |= bool(leaf.unit)
            return leaf
        if (name := schema["name"]) not in self._records:
            # Connect's own name is free of the changes that Avro's rules force.
            record = self._records[name] = Record(str(schema.get("connect.name", name)))
            record.fields = {
                str(it.get(OWN_NAME, it["name"])): self._type(it["type"]) for it in schema["fields"]
            }
            if len(record.fields) < len(schema["fields"]):
                raise ValueError(f"two fields of {name} have one name")
        return self._records[name]


def _leaf(schema: dict[str, Any]) -> Leaf:
    name, logical, connect = schema["type"], str(schema.get("logicalType")), str(schema.get("connect.name"))
    leaf = partial(Leaf, _KINDS[name], size=int(schema["size"]) if name == "fixed" else 0)
    if name == "enum":
        return leaf(partial(_symbol, schema["symbols"]))
    if name == "string":
        return leaf(bytes.decode)
    if name in ("bytes", "fixed"):
        if logical == "decimal" or connect == CONNECT_DECIMAL:
            scale = schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0))
            return leaf(partial(_decimal, int(scale)))
        return leaf((lambda raw: str(uuid.UUID(bytes=raw))) if logical == "uuid" else as_text)
    what, _, precision = logical.rpartition("-")
    unit = "D" if logical == "date" else _PRECISIONS.get(precision) or CONNECT_UNITS.get(connect)
    if name not in ("int", "long") or not unit:
        return leaf()
    if what == "local-timestamp":  # As text, it is a clock's reading in --timezone.
        return leaf(lambda count: Instant.of(count, unit).iso())
    return leaf(lambda count: Instant.of(count, unit), unit=unit)


def _symbol(symbols: list[str], index: int) -> str:
    if not 0 <= index < len(symbols):
        raise ValueError(f"an enum has no symbol {index}")
    return symbols[index]


def _decimal(places: int, raw: bytes) -> object:
    return as_text(raw) if raw == UNAVAILABLE else scaled(raw, places)
