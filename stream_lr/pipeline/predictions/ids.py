"""The --join-on value of each row, from its field or else from its record's key."""

import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_lr.arrays import Ints
from stream_lr.kernels.waiting.parcels import EXACT
from stream_lr.learning.waiting.parcels import digests, joined, joined_labels, whole_digests
from stream_lr.rows.cells import flatten, read_label
from stream_lr.rows.columns import Rows
from stream_lr.slices import Slices

Id = str | int | float | None

_STRUCT = re.compile(r"Struct\{[^=,]+=([^=]*)\}")  # Kafka Connect's StringConverter writes a key so.


class Ids:
    """Ids are equal if their labels are: 7, 7.0 and "7", but not "007"."""

    def __init__(self, rows: Rows, field: str, keys: Slices) -> None:
        """`keys` has each row's record's."""
        self._wholes = _wholes(rows, field)
        if self._wholes is not None:  # The usual kind needs no texts.
            self.digests = whole_digests(self._wholes)
            self.known = np.ones(len(rows), bool)
            self.from_keys = False
            return
        texts: list[str] = []
        codes, self._bare = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.bool_)
        pieces, lacking = [], np.flatnonzero(rows.lack([field]))
        if (column := rows.position.get(field)) is not None:
            (codes, texts), self._bare = rows.labels(column), rows.bare(column).copy()
            codes = np.where(np.isnan(rows.numbers[:, column]), len(texts), codes)
            pieces.append(joined_labels(rows, column))
        found, more = [_in_key(key, field) if key else None for key in keys[lacking]], [""]
        self.from_keys = any(cell is not None for cell in found)
        if self.from_keys:
            codes[lacking] = len(texts) + 1 + np.arange(len(found))
            self._bare[lacking] = [type(cell) in (int, float) for cell in found]
            more += map(read_label, found)
        pieces.append(joined(more))
        self._codes, self._texts = codes, texts + more
        self.digests = np.concatenate([digests(text, at[:-1], at[1:]) for text, at in pieces])[codes]
        self.known = np.concatenate([np.diff(at) for _, at in pieces])[codes] > 0

    def as_sent(self, index: Ints) -> list[Id]:
        """A number stays a number, and a text a text."""
        if self._wholes is not None:
            return list(self._wholes[index].tolist())
        labels: list[Any] = list(map(self._texts.__getitem__, self._codes[index].tolist()))
        bare = self._bare[index] & self.known[index]
        if self.known[index].all() and not bare.any():
            return labels
        pairs = zip(labels, bare.tolist(), strict=True)
        return [msgspec.json.decode(label) if is_bare else label or None for label, is_bare in pairs]


def _wholes(rows: Rows, field: str) -> Ints | None:
    """If every id is a whole number that a float holds."""
    if (column := rows.position.get(field)) is None or not rows.bare(column).all():
        return None
    numbers = np.array(rows.numbers[:, column])
    return (
        numbers.astype(np.int64) if ((abs(numbers) < EXACT) & (numbers == np.floor(numbers))).all() else None
    )


def _in_key(key: bytes, field: str) -> object:
    """Of a key that is text, JSON, or an integer as Java's serializers write it."""
    text = key.decode(errors="surrogateescape")
    if text[0] in '{"':
        with suppress(ValueError):  # Faults of JSON and of shape are both such.
            value = msgspec.json.decode(key)
            if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
                value = value["payload"]
            if not isinstance(value, dict):
                return value
            cells = flatten(value)
            only = next(iter(cells.values())) if len(cells) == 1 else None
            return cells.get(field, cells.get(field.rpartition(".")[2], only))
    if not text.isprintable():
        return int.from_bytes(key, signed=True) if len(key) in (4, 8) else key.hex()
    return found[1] if text[-1] == "}" and (found := _STRUCT.fullmatch(text)) else text
