"""Cells that JSON has no type for, as Kafka Connect, Debezium and MongoDB write them."""

import base64
import hashlib
import math
import uuid
from collections.abc import Iterable
from typing import Any

from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH, read_number
from stream_lr.rows.framing import UNAVAILABLE
from stream_lr.rows.notes import Instant, Unit

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
CONNECT_UNITS: dict[str, Unit] = {
    _CONNECT + "Date": "D",
    _CONNECT + "Time": "ms",
    _CONNECT + "Timestamp": "ms",
    _DEBEZIUM + "Date": "D",
    _DEBEZIUM + "Time": "ms",
    _DEBEZIUM + "Timestamp": "ms",
    _DEBEZIUM + "MicroTime": "us",
    _DEBEZIUM + "MicroTimestamp": "us",
    _DEBEZIUM + "NanoTime": "ns",
    _DEBEZIUM + "NanoTimestamp": "ns",
}
CONNECT_DECIMAL, SCALED_DECIMAL = _CONNECT + "Decimal", "io.debezium.data.VariableScaleDecimal"
_MAX_DECIMAL_BYTES = 96
_TYPED = frozenset(["name", "fields", "items", "values"])  # A schema with none of these changes nothing.

# The placeholder takes its column's type: text, bytes, an hstore, or an array of text, UUIDs or numbers.
_TEXT = UNAVAILABLE.decode()
PLACEHOLDERS = {_TEXT, base64.b64encode(UNAVAILABLE).decode(), f'{{"{_TEXT}":"{_TEXT}"}}'}
_UUID = str(uuid.UUID(bytes=hashlib.md5(UNAVAILABLE, usedforsecurity=False).digest(), version=3))
_NESTED = [{_TEXT: _TEXT}, list(UNAVAILABLE), *([text] for text in (*PLACEHOLDERS, _UUID))]


def is_unavailable(cell: object) -> bool:
    return cell in PLACEHOLDERS if type(cell) is str else isinstance(cell, list | dict) and cell in _NESTED


def is_plain(cells: Iterable[Any], depth: int = MAX_DEPTH) -> bool:
    """Whether no cell stands for another, or could hold rows. It is a shortcut for the commonest record."""
    for cell in cells:
        if (kind := type(cell)) is str:
            if cell.startswith(("{", "[")) or cell in PLACEHOLDERS:
                return False
        elif kind is dict or kind is list:
            if (
                not depth
                or cell in _NESTED
                or not is_plain(cell.values() if kind is dict else cell, depth - 1)
            ):
                return False
            if _may_be_typed(cell) if kind is dict else dict in map(type, cell):
                return False
    return True


def _may_be_typed(cell: dict[str, Any]) -> bool:
    return 0 < len(cell) <= 2 and ("scale" in cell or min(cell).startswith("$"))


def apply_schema(value: Any, schema: Any, depth: int = MAX_DEPTH) -> Any:
    """Decode the decimals and mark the times that a Connect schema names. Changes `value` in place."""
    if not (depth and isinstance(schema, dict)) or value is None:
        return value
    if isinstance(value, list):
        return [apply_schema(item, schema.get("items"), depth - 1) for item in value]
    name = str(schema.get("name"))
    if type(value) is int and name in CONNECT_UNITS:
        return Instant.of(value, CONNECT_UNITS[name])
    if type(value) is str and name == CONNECT_DECIMAL and not is_unavailable(value):
        parameters = schema.get("parameters")
        return _decimal(value, parameters.get("scale") if isinstance(parameters, dict) else None)
    if not isinstance(value, dict):
        return value
    if name == SCALED_DECIMAL and _is_scaled(value):
        return _decimal(value["value"], value["scale"])
    if "values" in schema:
        return {key: apply_schema(cell, schema["values"], depth - 1) for key, cell in value.items()}
    for part in fields if isinstance(fields := schema.get("fields"), list) else ():
        if (
            isinstance(part, dict)
            and not _TYPED.isdisjoint(part)
            and (field := str(part.get("field"))) in value
        ):
            value[field] = apply_schema(value[field], part, depth - 1)
    return value


def decode_cell(cell: Any, from_database: bool, depth: int = MAX_DEPTH) -> Any:
    """Replace each object that stands for one value: a decimal with its scale, or MongoDB's extended JSON."""
    if not depth or not isinstance(cell, list | dict):
        return cell
    if isinstance(cell, list):
        return [decode_cell(item, from_database, depth - 1) for item in cell]
    # Elsewhere, {"scale": 2, "value": "1250"} is more likely a reading than base64.
    if _is_scaled(cell) and (from_database or not math.isfinite(read_number(cell["value"]))):
        try:
            return _decimal(cell["value"], cell["scale"])
        except Unusable:
            if from_database:
                raise
    cells = {name: decode_cell(inner, from_database, depth - 1) for name, inner in cell.items()}
    match list(cells.items()) if _may_be_typed(cells) else None:
        case [("$numberLong" | "$numberInt", str(digits))] if len(digits) < 21 and _is_whole(digits):
            return int(digits)
        case [("$numberDouble" | "$numberDecimal", str(text))]:
            return number if math.isfinite(number := read_number(text)) else text
        case [("$date", int(count))]:
            return Instant.of(count, "ms")
        case [("$timestamp", {"t": int(seconds)})]:
            return Instant.of(1000 * seconds, "ms")
        case [("$numberLong" | "$numberInt" | "$numberDouble" | "$numberDecimal", inner)]:
            return inner
        case [("$oid" | "$date" | "$uuid" | "$symbol", inner)] | [("$binary", {"base64": inner})]:
            return inner
        case [("$binary", inner), ("$type", _)] | [("$type", _), ("$binary", inner)]:
            return inner
    return cells


def _is_whole(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").isdigit()


def _is_scaled(cell: dict[str, Any]) -> bool:
    return cell.keys() == {"scale", "value"} and type(cell["scale"]) is int and type(cell["value"]) is str


def scaled(digits: bytes, places: int) -> int | float:
    """A decimal as Java's BigDecimal holds it."""
    if not 0 < len(digits) <= _MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal has {len(digits):,} bytes")
    unscaled = int.from_bytes(digits, signed=True)
    return float(f"{unscaled}e{-places}") if places else unscaled


def _decimal(text: str, scale: object) -> int | float:
    try:
        return scaled(base64.b64decode(text, validate=True), int(str(scale)))
    except ValueError:
        raise Unusable(
            Reason.NUMBER_FORMAT, f"the decimal {text[:40]!r} is not base64, or its schema gives no scale"
        ) from None
