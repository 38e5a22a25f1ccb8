"""Rows as Avro, for `produce`."""

import io
import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

import fastavro

from stream_lr.arrays import Ints
from stream_lr.errors import StreamLRError
from stream_lr.formats.avro.types import OWN_NAME, parse_json
from stream_lr.formats.export import plain_events
from stream_lr.rows.cells import read_label
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.framing import SchemaText

_TYPES = {type(None): "null", bool: "boolean", int: "long", float: "double", str: "string"}


def _write(schema: Any, row: object) -> bytes:
    fastavro.schemaless_writer(out := io.BytesIO(), schema, row)
    return out.getvalue()


class GrowingWriter:
    """Its schema only gains fields and branches, which a registry takes as backward compatible."""

    def __init__(self, register: Callable[[str], bytes]) -> None:
        self._register = register
        self._fields: dict[str, dict[str, Any]] = {}
        self._text, self._frame = "", b""

    def encode(self, rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
        plain = plain_events(take_rows(rows, index))
        for name, kind in dict.fromkeys((name, type(cell)) for row in plain for name, cell in row.items()):
            branches = (self._fields.get(name) or self._add(name))["type"]
            branches += [_TYPES[kind]] * (_TYPES[kind] not in branches)
        schema = {"type": "record", "name": "Row", "fields": list(self._fields.values())}
        if (text := json.dumps(schema)) != self._text:
            self._text, self._frame = text, self._register(text)
        parsed, names = fastavro.parse_schema(schema), {name: it["name"] for name, it in self._fields.items()}
        for row in plain:  # A pair names its branch, or a long id could go as a double.
            cells = {names[name]: (_TYPES[type(cell)], cell) for name, cell in row.items()}
            yield 1, self._frame + _write(parsed, cells)

    def _add(self, name: str) -> dict[str, Any]:
        allowed = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        while any(field["name"] == allowed for field in self._fields.values()):
            allowed += "_"
        field = {"name": allowed, "type": ["null"], "default": None}
        return self._fields.setdefault(name, field if allowed == name else field | {OWN_NAME: name})


class GivenWriter:
    def __init__(self, source: SchemaText) -> None:
        self._schema, self._named = parse_json(source)

    def encode(self, rows: Rows, index: Ints, most_rows: int) -> Iterator[tuple[int, bytes]]:
        for row in plain_events(take_rows(rows, index)):
            try:
                cells = self._fitted(self._schema, "", row)
                fastavro.validate(cells, self._schema)
                yield 1, _write(self._schema, cells)
            except (fastavro.validation.ValidationError, ValueError, ArithmeticError) as error:
                why = " ".join(str(getattr(error, "errors", [error])[-1]).split())
                raise StreamLRError(f"The row {str(row)[:200]} does not fit --schema: {why[:200]}.") from None

    def _fitted(self, schema: Any, path: str, row: dict[str, object]) -> Any:
        """The row's cells at or under this path, in the Python types that fastavro wants."""
        inner = [name[len(path) :].partition(".")[0] for name in row if name.startswith(path)]
        if (cell := row.get(path[:-1])) is None and not inner:
            return None
        if isinstance(schema, list):
            kinds = [branch for branch in schema if branch != "null"]
            return self._fitted(kinds[0], path, row) if len(kinds) == 1 else cell
        schema = (self._named.get(schema) or {"type": schema}) if isinstance(schema, str) else schema
        kind, logical = schema["type"], schema.get("logicalType", "")
        if kind == "record":
            fields = (it for it in schema["fields"] if it["name"] in inner)
            return {it["name"]: self._fitted(it["type"], f"{path}{it['name']}.", row) for it in fields}
        if kind in ("array", "map"):
            item = schema.get("items") or schema["values"]
            items = {key: self._fitted(item, f"{path}{key}.", row) for key in inner}
            return items if kind == "map" else list(items.values())
        if logical == "decimal":
            return Decimal(read_label(cell))
        if "timestamp" in logical and isinstance(cell, str):
            time = datetime.fromisoformat(cell)
            return time if time.tzinfo or "local" in logical else datetime.fromisoformat(f"{time}Z")
        return read_label(cell) if kind in ("string", "enum") else cell
