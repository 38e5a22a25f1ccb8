"""Reads the JSON in one record's value: an object, an array of objects, or several lines."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH, read_number
from stream_lr.rows.framing import MAX_JSON_BYTES, REGISTRY_PREFIX

MAX_JSON_ROWS = 100_000
_MAX_CONTAINERS = 4 * MAX_JSON_ROWS  # An empty object is two bytes on the wire and 64 in memory.

_GUID_PREFIX = 17
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_OPENING = re.compile(rb"\s*[{\[]")
_STRING_OR_CONSTANT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?Infinity|NaN', re.DOTALL)

_decode = msgspec.json.Decoder().decode
# msgspec refuses 1e999. This keeps it, so that it costs only its own row, and nothing if its field is unused.
decode_huge = msgspec.json.Decoder(float_hook=read_number).decode


def json_values(value: bytes) -> Iterator[Any]:
    """Each row's JSON value, or the `Unusable` that stands for it."""
    try:
        yield from _split(_unframe(value))
    except Unusable as error:
        yield error


def _unframe(value: bytes) -> bytes:
    if not value or value.isspace():
        raise Unusable(Reason.MALFORMED, "the value is empty")
    if len(value) > MAX_JSON_BYTES:
        raise Unusable(Reason.OVER_LIMIT, f"it is larger than {MAX_JSON_BYTES >> 20} MiB")
    if value[0] <= 1:
        payload = value[REGISTRY_PREFIX if value[0] == 0 else _GUID_PREFIX :]
        if not (_OPENING.match(payload) and payload.rstrip().endswith((b"}", b"]"))):
            raise _unsupported("Avro or Protobuf in Schema Registry's framing")
        return payload
    if value.startswith((b"Obj\x01", b"\xc3\x01")):
        raise _unsupported("Avro")
    return value.removeprefix(_BYTE_ORDER_MARK)


def _unsupported(what: str) -> Unusable:
    return Unusable(
        Reason.UNSUPPORTED_FORMAT, f"it looks like {what}, which is not read (send JSON or Arrow)"
    )


def _split(text: bytes) -> Iterator[Any]:
    if len(text) > _MAX_CONTAINERS and text.count(b"{") + text.count(b"[") > _MAX_CONTAINERS:
        raise Unusable(Reason.OVER_LIMIT, f"it holds more than {_MAX_CONTAINERS:,} objects and arrays")
    whole = _parse(text)
    if isinstance(whole, list):
        _check_rows(len(whole))
        if not any(isinstance(item, dict) for item in whole):
            raise Unusable(Reason.MALFORMED, "it is a JSON array, but holds no objects with named fields")
        yield from whole
    elif isinstance(whole, Unusable) and b"\n" in text and not text.lstrip().startswith(b"["):
        _check_rows(text.count(b"\n", 0, -1) + 1)
        lines = [line for line in text.split(b"\n") if line.strip()]
        # Otherwise it is one broken document on several lines, which is one rejection.
        if not any(line[0] == ord("{") and isinstance(_parse(line), dict) for line in lines[:100]):
            raise whole
        yield from map(_parse, lines)
    else:
        yield whole


def _check_rows(count: int) -> None:
    if count > MAX_JSON_ROWS:
        raise Unusable(Reason.OVER_LIMIT, f"it holds more than {MAX_JSON_ROWS:,} rows")


def _parse(text: bytes) -> Any:
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            if b"NaN" in text or b"Infinity" in text:  # Not JSON, but what Python's json.dumps writes.
                text = _STRING_OR_CONSTANT.sub(lambda match: match[1] or b"null", text)
            return decode_huge(text)
    except RecursionError:
        return Unusable(Reason.OVER_LIMIT, f"it is nested more than {MAX_DEPTH} levels deep")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not _OPENING.match(text) and re.search(rb"[\x00-\x08\x0e-\x1f]", text[:256]):
            return _unsupported("a binary format such as Avro or Protobuf")
        if isinstance(error, UnicodeDecodeError):
            return Unusable(Reason.MALFORMED, "its text is not UTF-8")
        return Unusable(Reason.MALFORMED, f"it is not JSON: {str(error).removeprefix('JSON is malformed: ')}")
