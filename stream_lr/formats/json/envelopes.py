"""The envelopes that are known by their fields. To add one, write its function and list it below."""

import base64
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from stream_lr.formats.json.typed import apply_schema
from stream_lr.formats.json.values import holds_json
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.notes import Op

Record = dict[str, Any]

_OPS: dict[str, Op] = {"c": "insert", "r": "insert", "u": "update"}
_OPS |= {"insert": "insert", "bootstrap-insert": "insert", "update": "update", "replace": "update"}
_NO_ROW = ("d", "t", "m")  # Delete, truncate, and a message in the log.
TABLE_SCHEMA = re.compile(r"(?:[^.]+\.){3,}Value")
_METADATA = re.compile(
    r"__(?:deleted|op|ts_[mun]s|(?:source|transaction)_.+|connector|name|db|schema|table|collection|snapshot"
    r"|sequence|lsn|txId|scn|commit_(?:lsn|scn)|change_lsn|server_id|gtid|file|pos)"
)


class Contents(NamedTuple):
    value: Any  # None if there is no row, as in a delete.
    path: tuple[str, ...] = ()
    op: Op | None = None
    before: Any = None
    outer: Record | None = None  # Fields beside the contents, which a setting may ask for by name.


def _holds_rows(value: object) -> bool:
    return value is None or isinstance(value, dict | list) or holds_json(value)


def _connect(record: Record) -> Contents | None:
    schema, payload = record["schema"], record["payload"]
    if len(record) > 2 or not (isinstance(schema, dict | None) and _holds_rows(payload)):
        return None
    # Flattened, a Debezium record is known only by the name of its schema.
    flattened = TABLE_SCHEMA.fullmatch(str((schema or {}).get("name")))
    return Contents(apply_schema(payload, schema), ("payload",), "upsert" if flattened else None)


def _debezium(record: Record) -> Contents | None:
    op, after = str(record["op"]), record.get("after")
    if op in ("c", "r", "u") and (isinstance(after, dict) or holds_json(after)):
        return Contents(after, ("after",), _OPS[op], record.get("before"))
    if after is None and (isinstance(record.get("source"), dict) or isinstance(record.get("before"), dict)):
        if op in _NO_ROW:
            return Contents(None)
        if op == "u" and "after" in record:
            raise _no_document("capture.mode=change_streams_update_full")
    return None


def _flattened(record: Record) -> Contents:
    op = str(record.get("__op"))
    if op in _NO_ROW or record.get("__deleted") in (True, "true"):
        return Contents(None)
    own = {name: cell for name, cell in record.items() if not name.startswith("__")}
    return Contents(own, (), _OPS.get(op, "upsert"), outer=record)


def _cloud_event(record: Record) -> Contents | None:
    data = record.get("data")
    if isinstance(encoded := record.get("data_base64"), str):
        data = encoded
        with suppress(ValueError):
            data = base64.b64decode(encoded).decode().strip()
    if "iodebeziumop" not in record and not str(record.get("type")).startswith("io.debezium."):
        return Contents(data, ("data",), outer=record) if data and _holds_rows(data) else None
    path: tuple[str, ...] = ("data",)
    if isinstance(data, dict) and data.keys() == {"schema", "payload"}:
        data, path = apply_schema(data["payload"], data["schema"]), ("data", "payload")
    if not isinstance(data, dict):
        raise Unusable(Reason.UNSUPPORTED_FORMAT, "its data is not JSON (set data.serializer.type=json)")
    op = _OPS.get(str(record.get("iodebeziumop")), "upsert")
    return Contents(data.get("after"), (*path, "after"), op, data.get("before"), record)


def _binlog_event(record: Record) -> Contents | None:
    """Maxwell's and Canal's, whose `old` has only the fields that changed."""
    data, old, kind = record["data"], record.get("old"), str(record["type"]).lower()
    if kind not in (*_OPS, "delete") or not isinstance(data, dict | list):
        return None
    if kind == "delete":
        return Contents(None)
    if isinstance(data, list):
        olds = old if isinstance(old, list) and len(old) == len(data) else [None] * len(data)
        head = {name: record[name] for name in ("database", "table", "type")}
        return Contents([head | {"data": row, "old": was} for row, was in zip(data, olds, strict=True)])
    return Contents(data, ("data",), _OPS[kind], data | old if isinstance(old, dict) else None, record)


def _change_stream(record: Record) -> Contents | None:
    """MongoDB's own connector's."""
    if not (isinstance(record["documentKey"], dict) or holds_json(record["documentKey"])):
        return None
    op, document = _OPS.get(str(record["operationType"])), record.get("fullDocument")
    if op and document is None:
        raise _no_document("change.stream.full.document=updateLookup")
    return Contents(document, ("fullDocument",), op, record.get("fullDocumentBeforeChange"), record)


def _no_document(setting: str) -> Unusable:
    return Unusable(Reason.NO_TARGET, f"it is an update without its row (set the connector's {setting})")


Opener = Callable[[Record], Contents | None]

# A record must have all the fields of one of an envelope's sets.
_ENVELOPES: list[tuple[Opener, list[set[str]]]] = [
    (_connect, [{"schema", "payload"}]),
    (_debezium, [{"op", "after"}, {"op", "before"}, {"op", "source"}]),
    (_cloud_event, [{"specversion", "data"}, {"specversion", "data_base64"}]),
    (_binlog_event, [{"database", "table", "type", "data"}]),
    (_change_stream, [{"operationType", "documentKey"}]),
]

OWN_CELLS = {_flattened}  # Their row's cells are the record's own.


def openers(names: Collection[str]) -> list[tuple[Opener, str]]:
    """The envelopes that a record with these fields could be, each with a field that it would have."""
    found = [
        (opener, min(fields)) for opener, sets in _ENVELOPES for fields in sets if fields.issubset(names)
    ]
    return found + [(_flattened, name) for name in names if _METADATA.fullmatch(name)]
