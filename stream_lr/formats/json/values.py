"""Reads the JSON in one record's value: an object, an array of objects, or several lines."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from stream_lr.formats.json.repair import repair
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH, read_number
from stream_lr.rows.framing import GUID_PREFIX, MAX_JSON_BYTES, REGISTRY_PREFIX

MAX_JSON_ROWS = 100_000
_MAX_CONTAINERS = 4 * MAX_JSON_ROWS  # An empty object is two bytes on the wire and 64 in memory.

_NEEDS_SCHEMA = "give run --schema-registry URL or --schema FILE"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_OPENING = re.compile(rb"\s*[{\[]")
_AFTER_END = re.compile(rb"(?<=[}\]])\s*+\0(?:[\s\0]*+(?=\{)|.*)", re.DOTALL)

_decode = msgspec.json.Decoder().decode
# msgspec refuses 1e999. This keeps it, so that it costs only its own row, and nothing if its field is unused.
decode_huge = msgspec.json.Decoder(float_hook=read_number).decode


def json_values(value: bytes) -> Iterator[Any]:
    """Each row's JSON value, or the `Unusable` that stands for it."""
    try:
        yield from split(_unframe(value))
    except Unusable as error:
        yield error


def _unframe(value: bytes) -> bytes:
    if not value or value.isspace():
        raise Unusable(Reason.MALFORMED, "the value is empty")
    if len(value) > MAX_JSON_BYTES:
        raise Unusable(Reason.OVER_LIMIT, f"it is larger than {MAX_JSON_BYTES >> 20} MiB")
    if value[0] <= 1:
        payload = value[REGISTRY_PREFIX if value[0] == 0 else GUID_PREFIX :]
        if not (_OPENING.match(payload) and payload.rstrip(b"\0 \t\r\n").endswith((b"}", b"]"))):
            if value.startswith(b'\0{"'):  # In a file, the end of the C string on the line before.
                return value[1:]
            raise _unsupported(
                "Avro or Protobuf in Schema Registry's framing", "give run --schema-registry URL"
            )
        return payload
    if value.startswith((b"Obj\x01", b"\xc3\x01")):
        raise _unsupported(
            "an Avro file or single-object encoding", "send Schema Registry's framing, or none"
        )
    return value.removeprefix(_BYTE_ORDER_MARK)


def _unsupported(what: str, cure: str) -> Unusable:
    return Unusable(Reason.UNSUPPORTED_FORMAT, f"it looks like {what} ({cure})")


def split(text: bytes) -> list[Any]:
    if len(text) > _MAX_CONTAINERS and text.count(b"{") + text.count(b"[") > _MAX_CONTAINERS:
        raise Unusable(Reason.OVER_LIMIT, f"it holds more than {_MAX_CONTAINERS:,} objects and arrays")
    whole = _parse(text)
    if isinstance(whole, Unusable) and whole.reason is Reason.MALFORMED and _OPENING.match(text):
        return _split_broken(text, whole)
    if isinstance(whole, Unusable) and b"\n" in text:
        return _split_lines(text, whole)
    return _items(whole)


def _split_broken(text: bytes, fault: Unusable) -> list[Any]:
    # After the zero byte that ends a C string comes the next object, or what was left in the buffer.
    text = _AFTER_END.sub(b"\n", text) if b"\0" in text else text
    first, _, rest = text.partition(b"\n")
    if rest.strip() and isinstance(_parse(first), dict):  # Spares sound lines the repair.
        return _split_lines(text, fault)
    whole = _parse(mended := repair(text))
    if not isinstance(whole, Unusable):
        return _items(whole)
    return _split_lines(text if rest.strip() else mended, fault)


def _items(whole: Any) -> list[Any]:
    if not isinstance(whole, list):
        return [whole]
    check_rows(len(whole))
    if not any(isinstance(item, dict) or holds_json(item) for item in whole):
        raise Unusable(Reason.MALFORMED, "it is a JSON array, but holds no objects with named fields")
    return whole


def _split_lines(text: bytes, fault: Unusable) -> list[Any]:
    """Raises `fault` if this is rather one broken document, which is one rejection."""
    if b"\n" not in text.strip() or text.lstrip().startswith(b"["):
        raise fault
    check_rows(text.count(b"\n", 0, -1) + 1)
    lines = [line for line in text.split(b"\n") if line.strip()]
    if not any(line.startswith(b"{") and isinstance(_parse_line(line), dict) for line in lines[:100]):
        raise fault
    return list(map(_parse_line, lines))


def _parse_line(line: bytes) -> Any:
    value = _parse(line)
    return _parse(repair(line)) if isinstance(value, Unusable) and _OPENING.match(line) else value


def holds_json(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(("{", "["))


def check_rows(count: int) -> None:
    if count > MAX_JSON_ROWS:
        raise Unusable(Reason.OVER_LIMIT, f"it holds more than {MAX_JSON_ROWS:,} rows")


def _parse(text: bytes) -> Any:
    try:
        try:
            return _decode(text)
        except msgspec.ValidationError:
            return decode_huge(text)
    except RecursionError:
        return Unusable(Reason.OVER_LIMIT, f"it is nested more than {MAX_DEPTH} levels deep")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not _OPENING.match(text) and re.search(rb"[\x00-\x08\x0e-\x1f]", text[:256]):
            return _unsupported("a binary format such as Avro or Protobuf", _NEEDS_SCHEMA)
        if not _OPENING.match(text) and "\ufffd" in text[:256].decode(errors="replace")[:-1]:
            return Unusable(
                Reason.MALFORMED, f"it is not JSON, nor UTF-8 (for Avro or Protobuf, {_NEEDS_SCHEMA})"
            )
        if isinstance(error, UnicodeDecodeError):
            return Unusable(Reason.MALFORMED, "its text is not UTF-8")
        return Unusable(Reason.MALFORMED, f"it is not JSON: {str(error).removeprefix('JSON is malformed: ')}")
