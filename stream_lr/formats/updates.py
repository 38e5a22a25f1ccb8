"""Tells the updates that change a field in use from those that would only repeat a sample.

Where an update does not say what the row was, the last version of its key does. Those versions are kept as
checksums of their cells, in a log of small pages, so that a commit stores only the pages that have grown.
"""

import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType

import msgspec
import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import read_label
from stream_lr.rows.columns import Rows
from stream_lr.rows.notes import Note
from stream_lr.scoring.terms import Field
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate, named_fields

MAX_KEYS = 100_000
MAX_BYTES = 32 * 2**20
_PART = "updates/"
_PAGE_ENTRIES = 16
_ENTRY_BYTES = 64  # What an entry takes beside its checksums.
_IDS = ("id", "_id", "ID", "Id")
_OTHER_ID = re.compile(r"(?i:.+_id|(?:.+_)?[gu]uid)|.*[a-z]I[dD]")

Version = dict[str, int]
Page = list[tuple[bytes, bytes]]  # Each a key's digest and its packed version.


class Updates:
    def __init__(self, settings: ModelSettings, parts: Mapping[str, bytes] = MappingProxyType({})) -> None:
        self._settings, self._named = settings, frozenset(named_fields(settings)) - {settings.time}
        self._pages: dict[int, Page] = {}
        self._latest: dict[bytes, tuple[int, bytes]] = {}  # Each key's page and version.
        self._live: Counter[int] = Counter()  # For each page, the keys whose latest version it holds.
        self._bytes = 0
        self._parts: dict[str, bytes] = {}
        self._unpacked: set[int] = set()  # The pages that have changed since they were put in `_parts`.
        stored = {int(name.removeprefix(_PART)): parts[name] for name in parts if name.startswith(_PART)}
        for number, part in sorted(stored.items()):
            for key, version in msgspec.msgpack.decode(part, type=Page):
                self._put(number, key, version)

    def sift(
        self,
        rows: Rows,
        fields_of: Callable[[str | None], Sequence[Field]],
        skip: Callable[[str | None], None],
    ) -> Iterator[Ints]:
        """The runs of rows to learn. Learn each before taking the next, as it may change the fields in use.

        The two functions are given the --model-per value of a row.
        """
        start, per = 0, self._settings.model_per
        for row, note in enumerate(() if rows.notes is None else rows.notes):
            if note is None or note.op is None or (changed := self._changed(note)) is None:
                continue
            key = None if per is None else read_label(note.cells.get(per))
            if changed & self._named:
                continue
            if start < row:
                yield np.arange(start, row)
            start, fields = row, fields_of(key)
            if not (any(field.input in changed for field in fields) if fields else changed):
                skip(key)
                start = row + 1
        yield np.arange(start, len(rows))

    def parts(self) -> dict[str, bytes]:
        for number in self._unpacked:
            self._parts[f"{_PART}{number}"] = msgspec.msgpack.encode(self._pages[number])
        self._unpacked = set()
        return self._parts

    def _changed(self, note: Note) -> set[str] | None:
        """Remember a row. Returns the fields that differ from its last version; None if it has none."""
        key, now = _identity(note), self._version(note.cells)
        last: Version | None = None
        # Unless the table logs whole rows, `before` has only the primary key.
        if note.before and note.before.get(self._settings.target) is not None:
            last = self._version(note.before)
        elif note.op != "insert" and key in self._latest:
            last = msgspec.msgpack.decode(self._latest[key][1])
        for name in note.unavailable if last else ():
            now |= {field: cell for field, cell in (last or {}).items() if f"{field}.".startswith(f"{name}.")}
        if key:
            self._remember(key, msgspec.msgpack.encode(now, order="sorted"))
        return None if last is None else {name for name, _ in now.items() ^ last.items()}

    def _version(self, cells: Mapping[str, object]) -> Version:
        labels = ((name, read_label(cells[name])) for name in _usable(tuple(cells), self._settings))
        return {name: zlib.crc32(label.encode()) for name, label in labels if label}

    def _remember(self, key: bytes, version: bytes) -> None:
        if key in self._latest and self._latest[key][1] == version:
            return
        number = next(reversed(self._pages), 0)
        self._put(number + (len(self._pages.get(number, ())) == _PAGE_ENTRIES), key, version)
        while len(self._latest) > MAX_KEYS + _PAGE_ENTRIES or self._bytes > MAX_BYTES:
            self._drop(next(iter(self._pages)))

    def _put(self, number: int, key: bytes, version: bytes) -> None:
        earlier = self._latest.get(key)
        self._pages.setdefault(number, []).append((key, version))
        self._latest[key] = number, version
        self._live[number] += 1
        self._bytes += len(version) + _ENTRY_BYTES
        self._unpacked.add(number)
        if earlier:
            self._live[earlier[0]] -= 1
            if not self._live[earlier[0]]:
                self._drop(earlier[0])

    def _drop(self, number: int) -> None:
        for key, version in self._pages.pop(number):
            self._bytes -= len(version) + _ENTRY_BYTES
            if key in self._latest and self._latest[key][0] == number:
                del self._latest[key]
        del self._live[number]
        self._unpacked.discard(number)
        self._parts.pop(f"{_PART}{number}", None)


@lru_cache(maxsize=8)
def _usable(names: tuple[str, ...], settings: ModelSettings) -> list[str]:
    return [name for name in names if is_candidate(name, settings) or name in named_fields(settings)]


def _identity(note: Note) -> bytes | None:
    """The record's key and the row's id. A wrong guess can only skip a row that equals another."""
    ids = _id_fields(tuple(note.cells), guess=not note.key and note.op != "upsert")
    labels = [read_label(note.cells[name]) for name in ids]
    if not (note.key or any(labels)):
        return None
    return hashlib.blake2b(msgspec.msgpack.encode([note.key, labels]), digest_size=8).digest()


@lru_cache(maxsize=8)
def _id_fields(names: tuple[str, ...], *, guess: bool) -> list[str]:
    ids = [name for name in names if name.rpartition(".")[2] in _IDS]
    ids = ids or [name for name in names if guess and _OTHER_ID.fullmatch(name)]
    outermost = min((name.count(".") for name in ids), default=0)
    return sorted(name for name in ids if name.count(".") == outermost)
