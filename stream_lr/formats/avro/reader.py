"""Reads any Avro value. fastavro would loop over a billion nulls, and overflow the stack on deep nesting."""

import struct
from typing import Any

from stream_lr.formats.avro.types import Collection, Leaf, Record, Type
from stream_lr.formats.json.typed import SCALED_DECIMAL, decode_cell
from stream_lr.formats.schemas import Allowance
from stream_lr.kernels.wire.avro_scan import BOOLEAN, BYTES, DOUBLE, FLOAT, LONG, NULL

_DOUBLE, _FLOAT = struct.Struct("<d").unpack_from, struct.Struct("<f").unpack_from
_TEXT = Leaf(BYTES, bytes.decode)


def read(root: Type, value: bytes, start: int) -> Any:
    """It must end with the last byte, which is the only sign that the schema is the right one."""
    reader = _Reader(value, start)
    try:
        whole = reader.read(root, 0)
    except (IndexError, struct.error):
        raise ValueError("it is cut short") from None
    except UnicodeDecodeError:
        raise ValueError("a string is not UTF-8") from None
    if reader.at < len(value):
        raise ValueError(f"it ends at byte {reader.at:,} of {len(value):,}")
    return whole


class _Reader:
    def __init__(self, data: bytes, start: int) -> None:
        self.data, self.at, self._allowance = data, start, Allowance(len(data))

    def read(self, kind: Type, level: int) -> Any:
        while isinstance(kind, list):
            if not 0 <= (branch := self._long()) < len(kind):
                raise ValueError(f"a union has no branch {branch}")
            kind = kind[branch]
        if isinstance(kind, Leaf):
            raw = self._raw(kind.kind, kind.size)
            return kind.convert(raw) if kind.convert else raw
        if isinstance(kind, Record):
            self._allowance.spend(len(kind.fields), level)
            cells = {name: self.read(inner, level + 1) for name, inner in kind.fields.items()}
            return _scaled_decimal(cells) if kind.name == SCALED_DECIMAL else cells
        return self._items(kind, level)

    def _raw(self, kind: int, size: int) -> Any:
        if kind == DOUBLE:
            self.at += 8
            return _DOUBLE(self.data, self.at - 8)[0]
        if kind == LONG:
            return self._long()
        if kind == NULL:
            return None
        if kind == FLOAT:
            self.at += 4
            return _FLOAT(self.data, self.at - 4)[0]
        if kind == BOOLEAN:
            self.at += 1
            if (byte := self.data[self.at - 1]) > 1:
                raise ValueError(f"a boolean is {byte}")
            return byte == 1
        size = self._long() if kind == BYTES else size
        if not 0 <= size <= len(self.data) - self.at:
            raise IndexError
        self.at += size
        return self.data[self.at - size : self.at]

    def _long(self) -> int:
        data, at = self.data, self.at
        bits, shift = data[at] & 0x7F, 7
        while data[at] > 0x7F:
            if shift > 63:
                raise ValueError("a number is too long")
            at += 1
            bits, shift = (bits | (data[at] & 0x7F) << shift) & (2**64 - 1), shift + 7
        self.at = at + 1
        return bits >> 1 ^ -(bits & 1)

    def _items(self, kind: Collection, level: int) -> Any:
        items: list[Any] = []
        while count := self._long():
            if count < 0:
                self._long()  # The block's size in bytes.
            self._allowance.spend(abs(count), level)
            for _ in range(abs(count)):
                key = self.read(_TEXT, level) if kind.is_map else None
                item = self.read(kind.item, level + 1)
                items.append((key, item) if kind.is_map else item)
        return dict(items) if kind.is_map else items


def _scaled_decimal(cells: dict[str, Any]) -> Any:
    if isinstance(text := cells.get("value"), str):
        cells["value"] = text + "=" * (-len(text) % 4)
    return decode_cell(cells, from_database=True)
