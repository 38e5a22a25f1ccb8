"""Finds the row in what Kafka Connect and Debezium wrap around it."""

import base64
from typing import Any, cast

from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_CHANGES = ("c", "u", "r")
_NO_ROW = ("d", "t", "m")  # Delete, truncate, and a message in the log.
_MAX_DECIMAL_LENGTH = 128


def envelope_markers(names: set[str]) -> set[str]:
    """Among records whose fields have these names, one that has none of the markers is no envelope."""
    connect = {"payload"} if "schema" in names else set()
    debezium = {"op"} if names & {"before", "after", "source"} else set()
    return {"__deleted"} | connect | debezium


def unwrap(record: Any) -> dict[str, Any] | None:
    """The row in a JSON value; None if it is a tombstone or a delete."""
    if isinstance(record, dict) and record.keys() == {"schema", "payload"} and _is_connect(record):
        if record["payload"] is None:
            return None
        record = _decode_decimals(record["payload"], record["schema"], MAX_DEPTH)
    if not isinstance(record, dict):
        twice = " (was it serialized twice?)" if isinstance(record, str) and record.startswith("{") else ""
        raise Unusable(Reason.MALFORMED, f"it is JSON, but not an object with named fields{twice}")
    if "op" in record and _is_change_event(record):
        if record["op"] in _NO_ROW:
            return None
        record = {name: _decode_decimals(cell, None, MAX_DEPTH) for name, cell in record["after"].items()}
    if "__deleted" in record:
        if record["__deleted"] in (True, "true"):
            return None
        record = {name: cell for name, cell in record.items() if not name.startswith("__")}
    return cast(dict[str, Any], record)


def _is_connect(record: dict[str, Any]) -> bool:
    return all(part is None or isinstance(part, dict) for part in record.values())


def _is_change_event(record: dict[str, Any]) -> bool:
    if record["op"] in _CHANGES:
        return isinstance(record.get("after"), dict)
    has_parts = isinstance(record.get("source"), dict) or isinstance(record.get("before"), dict)
    return record["op"] in _NO_ROW and record.get("after") is None and has_parts


def _decode_decimals(value: Any, schema: Any, depth: int) -> Any:
    """Replace each base64 decimal, whose scale is in the schema or beside it, by its digits."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, str) and schema.get("name") == _DECIMAL:
        parameters = schema.get("parameters")
        return _decimal(value, parameters.get("scale") if isinstance(parameters, dict) else None)
    if depth and isinstance(value, list):
        return [_decode_decimals(item, schema.get("items"), depth - 1) for item in value]
    if not depth or not isinstance(value, dict):
        return value
    if value.keys() == {"scale", "value"} and type(value["scale"]) is int and type(value["value"]) is str:
        return _decimal(value["value"], value["scale"])
    fields = schema.get("fields")
    parts = [part for part in fields if isinstance(part, dict)] if isinstance(fields, list) else []
    schemas, other = {str(part.get("field")): part for part in parts}, schema.get("values")
    return {name: _decode_decimals(cell, schemas.get(name, other), depth - 1) for name, cell in value.items()}


def _decimal(text: str, scale: object) -> int | float:
    try:
        if not 0 < len(text) <= _MAX_DECIMAL_LENGTH:
            raise ValueError
        unscaled = int.from_bytes(base64.b64decode(text, validate=True), signed=True)
        places = int(str(scale))
        return float(f"{unscaled}e{-places}") if places else unscaled
    except ValueError:
        raise Unusable(
            Reason.NUMBER_FORMAT, f"the decimal {text[:40]!r} is not base64, or its schema gives no scale"
        ) from None
