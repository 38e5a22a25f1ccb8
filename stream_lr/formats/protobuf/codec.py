"""Protobuf as a record's value."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError

from stream_lr.formats.json.typed import scaled
from stream_lr.formats.protobuf.descriptors import Files
from stream_lr.formats.schemas import Allowance, Schema, as_text
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH
from stream_lr.rows.framing import SchemaText

Convert = Callable[[Any, Allowance, int], Any]


def _timestamp(time: Any) -> str | None:
    with suppress(ValueError):  # Out of range, which matters only if the field is in use.
        return str(time.ToJsonString())
    return None


_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")
# The messages that stand for one cell.
_CELLS: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPERS},
    **{f"google.protobuf.{kind}": json_format.MessageToDict for kind in ("Struct", "Value", "ListValue")},
    "google.protobuf.BytesValue": lambda it: as_text(it.value),
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": lambda it: (it.seconds * 10**9 + it.nanos) / 10**9,
    "google.type.Date": lambda it: f"{it.year:04}-{it.month:02}-{it.day:02}",
    "google.type.TimeOfDay": lambda it: f"{it.hours:02}:{it.minutes:02}:{it.seconds:02}",
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda it: (it.units * 10**9 + it.nanos) / 10**9,
    "confluent.type.Decimal": lambda it: scaled(it.value or b"\0", it.scale),
}


def parse(source: SchemaText) -> Schema:
    return Schema(partial(_Messages().read_indexed, Files().add_registered(source)))


def read_file(path: Path, message: str | None) -> Schema:
    every = [kind for file in Files().add_path(path) for kind in file.message_types_by_name.values()]
    inner = {it.message_type for kind in every for it in kind.fields if it.message_type != kind}
    fitting = [it for it in every if (message in (it.name, it.full_name) if message else it not in inner)]
    if len(fitting) != 1:
        names = ", ".join(kind.full_name for kind in every)
        raise ValueError(f"give one of {names} as --schema-message" if every else "it has no message")
    return Schema(partial(_Messages().read, fitting[0]))


class _Messages:
    """Reads the messages of one schema."""

    def __init__(self) -> None:
        self._plans: dict[Any, list[tuple[str, bool, Convert | None]]] = {}
        self._classes: dict[Any, Any] = {}

    def read_indexed(self, file: Any, value: bytes, start: int) -> Any:
        """After the frame comes the path to a message in the file: a count, and a place at each level."""
        count, at = _index(value, start)
        kinds = file.message_types_by_name.values()
        for _ in range(count or 1):
            place, at = _index(value, at) if count else (0, at)
            if place >= len(kinds):
                raise ValueError("its message index is not in the schema")
            kind = list(kinds)[place]
            kinds = kind.nested_types
        return self.read(kind, value, at)

    def read(self, kind: Any, value: bytes, start: int) -> Any:
        if kind not in self._classes:
            self._classes[kind] = message_factory.GetMessageClass(kind)
        try:
            return self._cells(self._classes[kind].FromString(value[start:]), Allowance(len(value)), 0)
        except (DecodeError, json_format.Error) as error:
            if "depth" in str(error).lower():
                raise Unusable(Reason.OVER_LIMIT, f"it is nested more than {MAX_DEPTH} levels deep") from None
            raise ValueError(str(error)) from None

    def _cells(self, message: Any, allowance: Allowance, level: int) -> Any:
        kind = message.DESCRIPTOR
        if cell_of := _CELLS.get(kind.full_name):
            with suppress(AttributeError):  # A message of the user's that only has the name.
                return cell_of(message)
        if kind not in self._plans:
            # Unsent, a plain field of proto3 is 0. One with presence is missing, unless it has a default.
            self._plans[kind] = [
                (it.name, it.has_presence and not it.has_default_value, self._converter(it))
                for it in kind.fields
            ]
        allowance.spend(len(plan := self._plans[kind]), level)
        cells: dict[str, Any] = {}
        for name, is_optional, convert in plan:
            if is_optional and not message.HasField(name):
                cells[name] = None
            else:
                cell = getattr(message, name)
                cells[name] = convert(cell, allowance, level + 1) if convert else cell
        return cells

    def _converter(self, field: Any) -> Convert | None:
        is_map = field.message_type and field.message_type.GetOptions().map_entry
        one = self._item_converter(field.message_type.fields_by_name["value"] if is_map else field)
        if not field.is_repeated:
            return one

        def many(items: Any, allowance: Allowance, level: int) -> Any:
            allowance.spend(len(items), level)
            keys = sorted(items) if is_map else range(len(items))  # A map's own order varies from run to run.
            cells = [one(items[key], allowance, level + 1) if one else items[key] for key in keys]
            names = (str(key).lower() if isinstance(key, bool) else str(key) for key in keys)
            return dict(zip(names, cells, strict=True)) if is_map else cells

        return many

    def _item_converter(self, field: Any) -> Convert | None:
        if field.message_type:
            return self._cells
        if field.enum_type:
            names = {value.number: value.name for value in reversed(list(field.enum_type.values))}
            return lambda number, *_: names.get(number, number)
        if field.type == field.TYPE_STRING:  # proto2 gives bytes for what is not UTF-8.
            return lambda text, *_: text if type(text) is str else text.decode()
        return (lambda raw, *_: as_text(raw)) if field.type == field.TYPE_BYTES else None


def _index(value: bytes, at: int) -> tuple[int, int]:
    """A zigzag number of up to three bytes, and the position after it."""
    bits = 0
    for size, byte in enumerate(value[at : at + 3], 1):
        bits |= (byte & 0x7F) << 7 * (size - 1)
        if byte < 0x80 and not bits & 1:
            return bits >> 1, at + size
    raise ValueError("it has no message index")
