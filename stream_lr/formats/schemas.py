"""Values that need a schema: which one, by their frame, and the rows that it finds in them.

A frame is the prefix that names a schema in a registry: a zero and an id, or a one and a GUID.
"""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_lr.arrays import Ints
from stream_lr.formats.json.finder import Finder, Found
from stream_lr.formats.json.values import check_rows, holds_json
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import MAX_DEPTH, SHORT_BASE64
from stream_lr.rows.columns import Rows
from stream_lr.rows.framing import GUID_PREFIX, MAX_JSON_BYTES, REGISTRY_PREFIX, schema_id
from stream_lr.rows.notes import Note
from stream_lr.slices import Slices

MAX_LEVELS = MAX_DEPTH + 8  # With its envelopes.
_FREE_CELLS, _CELLS_A_BYTE, _MAX_CELLS = 20_000, 64, 2_000_000
_FRAME_SIZES = {b"\0": REGISTRY_PREFIX, b"\1": GUID_PREFIX}

Scan = Callable[[Slices, int], tuple[Rows, Ints]]


class Allowance:
    """What one value may unpack to. A null or a default takes no bytes, so its size alone is no bound."""

    __slots__ = ("_left", "_most")

    def __init__(self, size: int) -> None:
        self._left = self._most = min(_FREE_CELLS + _CELLS_A_BYTE * size, _MAX_CELLS)

    def spend(self, cells: int, level: int) -> None:
        self._left -= cells
        if self._left < 0:
            raise Unusable(Reason.OVER_LIMIT, f"it unpacks to more than {self._most:,} cells")
        if level > MAX_LEVELS:
            raise Unusable(Reason.OVER_LIMIT, f"it is nested more than {MAX_DEPTH} levels deep")


class Schema(NamedTuple):
    read: Callable[[bytes, int], Any]  # What JSON would have for a value, from that byte on; or ValueError.
    has_times: bool = False  # Whether that may hold an Instant.
    scan: Scan | None = None  # Reads those values that it can, from that byte on, and tells which.
    width: int = 0  # Of the rows that it scans.


@dataclass(frozen=True)
class Schemas:
    """Those that some records need, by frame. None is JSON, and a rejection stands for one not had."""

    framed: Mapping[bytes, Schema | Unusable | None]
    given: Schema | None = None  # By --schema. Values then have no frames.

    @property
    def width(self) -> int:
        schemas = (self.given, *self.framed.values())
        return max(1, sum(schema.width for schema in schemas if isinstance(schema, Schema)))

    def sort(self, values: Slices) -> tuple[Ints, list[tuple[Scan, int, Ints]]]:
        """The places of the values that need no schema; and each scanner, where it starts, and its values."""
        sound = (values.sizes >= 0) & (values.sizes <= MAX_JSON_BYTES)
        if self.given:
            ends = replace(values, starts=values.starts + values.sizes - 1, sizes=values.sizes.clip(0, 1))
            sound &= ~((_words(values, 1)[0] >> 56 == ord("{")) & (_words(ends, 1)[0] >> 56 == ord("}")))
            return np.arange(0), [(self.given.scan, 0, np.flatnonzero(sound))] if self.given.scan else []
        frames, codes = frames_of(values)
        plain, groups = np.zeros(len(frames), np.bool_), []
        for code, frame in enumerate(frames):
            schema = self.framed.get(frame, _NOT_ASKED) if frame else None
            plain[code] = schema is None
            if isinstance(schema, Schema) and schema.scan:
                groups.append((schema.scan, len(frame), np.flatnonzero((codes == code) & sound)))
        return np.flatnonzero(plain[codes]), groups

    def rows(self, value: bytes, finder: Finder) -> list[Found] | None:
        """None if it needs no schema."""
        frame = b"" if self.given else _frame(value)
        schema = self.framed.get(frame, _NOT_ASKED) if frame else self.given
        if isinstance(schema, Unusable):
            return [schema]
        if schema is None or (self.given and _is_json(value)):
            return None
        if len(value) > MAX_JSON_BYTES:
            raise Unusable(Reason.OVER_LIMIT, f"it is larger than {MAX_JSON_BYTES >> 20} MiB")
        try:
            whole = schema.read(value, len(frame))
        except ValueError as error:
            hint = " (if it has a schema's id, give --schema-registry instead)" * bool(
                not frame and _frame(value)
            )
            name = f"schema {schema_id(frame)}" if frame else "--schema"
            raise Unusable(Reason.MALFORMED, f"it does not fit {name}: {error}{hint}") from None
        items = whole if isinstance(whole, list) else [whole]
        if whole is not None and not any(isinstance(item, dict) or holds_json(item) for item in items):
            raise Unusable(Reason.MALFORMED, "it fits its schema, but holds no record with named fields")
        found = [row for item in items for row in finder.rows(item)]
        check_rows(len(found))
        return [Note(row) if isinstance(row, dict) else row for row in found] if schema.has_times else found

    def plain_key(self, key: bytes) -> bytes:
        """As JSON. A key that only looks framed, as an integer of Java's may, stays as it is."""
        if isinstance(schema := self.framed.get(frame := _frame(key)), Schema):
            with suppress(ValueError, Unusable):
                return msgspec.json.encode(schema.read(key, len(frame)), enc_hook=int)
        return key[len(frame) :] if frame in self.framed and schema is None else key


_NOT_ASKED = Unusable(
    Reason.UNKNOWN_SCHEMA, "its schema id came among too many unknown ones for the registry to be asked"
)


def frames_of(values: Slices) -> tuple[list[bytes], Ints]:
    """The distinct frames, with an empty one for none, and each value's place among them."""
    words = _words(values, GUID_PREFIX)
    has_id = (words[0] >> 56 == 0) & (values.sizes >= REGISTRY_PREFIX)
    has_guid = (words[0] >> 56 == 1) & (values.sizes >= GUID_PREFIX)
    marks = [np.where(has_id, words[0] >> 24, np.where(has_guid, words[0], 1 << 40))]
    marks += [words[1] * has_guid, (words[2] >> 56) * has_guid] if has_guid.any() else []
    changes = np.ones(len(values), np.bool_)
    changes[1:] = np.any([mark[1:] != mark[:-1] for mark in marks], axis=0)
    firsts, places = np.flatnonzero(changes).tolist(), dict[bytes, int]()
    runs = [places.setdefault(_frame(values[first] or b""), len(places)) for first in firsts]
    return list(places), np.array(runs, np.int64)[changes.cumsum() - 1]


def _words(values: Slices, size: int) -> list[Ints]:
    """Each value's first bytes, eight to a number. What lies past its end means nothing."""
    text, places = replace(values, sizes=values.sizes.clip(0, size)).joined()
    words: Ints = np.ndarray(len(text) - 7, ">i8", text, strides=(1,))
    return [words[np.minimum(places[:-1] + at, len(words) - 1)].astype(np.int64) for at in range(0, size, 8)]


def _frame(value: bytes) -> bytes:
    size = _FRAME_SIZES.get(value[:1], 0)
    return value[:size] if len(value) >= size else b""


def _is_json(value: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return value.startswith(b"{") and value.endswith(b"}") and bool(msgspec.json.decode(value))
    return False


def as_text(raw: bytes) -> str:
    """Base64, as in JSON; but a short one loses its padding, which would pass it off as a decimal."""
    text = base64.b64encode(raw).decode()
    return text.rstrip("=") if SHORT_BASE64.fullmatch(text) else text
