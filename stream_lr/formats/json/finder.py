"""Finds the rows in a JSON value: inside envelopes, inside strings, or listed under a key."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from stream_lr.formats.json.envelopes import Opener, Record, openers
from stream_lr.formats.json.typed import PLACEHOLDERS, decode_cell, is_unavailable
from stream_lr.formats.json.values import holds_json, split
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import clean
from stream_lr.rows.notes import Note, Op
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import named_fields

Found = Record | Note | Unusable | None  # None stands for a tombstone or a delete.

_MAX_LAYERS = 8
_NUMBERS = frozenset([float, int, bool, type(None)])
_NOWHERE = object()


class _Around(NamedTuple):
    """What the layers that have been opened said."""

    layers: int = 0
    path: tuple[str, ...] = ()
    op: Op | None = None
    before: Any = None
    outers: tuple[Record, ...] = ()


class Finder:
    def __init__(self, settings: ModelSettings) -> None:
        self._named = named_fields(settings)
        # The fields by which a row is told from what is around it.
        self.anchors = (settings.target,) if settings.target else self._named
        # A setting such as --target price.$numberDouble asks for the cells as they are written.
        self._decodes = not any(".$" in name for name in self._named)

    def rows(self, value: Any, around: _Around = _Around()) -> Sequence[Found]:  # noqa: B008
        if value is None or isinstance(value, Unusable):
            return [value]
        if type(value) is dict and not around.layers and _is_plain(value):
            return [value]
        try:
            return self._open(value, around._replace(layers=around.layers + 1))
        except Unusable as error:
            return [error]

    def _open(self, value: Any, around: _Around) -> Sequence[Found]:
        if around.layers > _MAX_LAYERS:
            raise Unusable(Reason.OVER_LIMIT, f"its row is inside more than {_MAX_LAYERS} envelopes")
        if holds_json(value) or (isinstance(value, str) and value.startswith('"')):
            value = split(value.encode())
        elif not isinstance(value, dict) and not (value and isinstance(value, list) and around.layers > 1):
            raise Unusable(Reason.MALFORMED, "it is JSON, but not an object with named fields")
        if isinstance(value, list):
            return [row for item in value for row in self.rows(item, around)]
        for opener in _openers(tuple(value)):
            if inside := opener(value):
                outers = (inside.outer, *around.outers) if inside.outer else around.outers
                op, before = inside.op or around.op, inside.before or around.before
                return self.rows(
                    inside.value, _Around(around.layers, around.path + inside.path, op, before, outers)
                )
        row = self._row(value, around)
        return (not around.op and self._listed(value, around, self._anchored(row))) or [row]

    def _listed(self, record: Record, around: _Around, anchored: int) -> Sequence[Found]:
        """The rows under a key, if they have more of the anchors than the record, or it has no other key."""
        if anchored and anchored == len(self.anchors):
            return []
        best: list[Sequence[Found]] = []
        least = anchored + (anchored > 0 or len(record) > 1)
        for path, cell in _holders(record, around.path, _MAX_LAYERS):
            rows = self.rows(cell, around._replace(path=path, outers=(record, *around.outers)))
            count = max(map(self._anchored, rows), default=-1)
            if count >= least:
                best, least = [*best, rows] if count == least else [rows], count
        return best[0] if len(best) == 1 else []

    def _anchored(self, row: Found) -> int:
        if not isinstance(row, Note):
            return -1
        return sum(_find(row.cells, name) is not _NOWHERE for name in self.anchors)

    def _row(self, record: Record, around: _Around) -> Note:
        prefix, before = self._prefix(record, around.path), None
        cells, unavailable = self._cells(record, prefix, around.op)
        with suppress(Unusable):  # A faulty earlier version does not spoil this one.
            [was, *_] = split(around.before.encode()) if holds_json(around.before) else [around.before]
            before = self._cells(was, prefix, around.op)[0] if isinstance(was, dict) else None
        for outer in around.outers:
            for name in self._named:
                cell = _find(outer, name)
                if isinstance(cell, str | int | float) and _find(cells, name) is _NOWHERE:
                    cells[name] = cell
                    before = before and before | {name: cell}
        return Note(cells, around.op, before, unavailable)

    def _cells(self, record: Record, prefix: str, op: Op | None) -> tuple[Record, tuple[str, ...]]:
        cells: Record = {}
        unavailable = []
        for name, cell in record.items():
            if is_unavailable(cell):
                cells[prefix + name] = None
                unavailable.append(prefix + clean(name))
            else:
                cells[prefix + name] = decode_cell(cell, op is not None) if self._decodes else cell
        return cells, tuple(unavailable)

    def _prefix(self, record: Record, path: tuple[str, ...]) -> str:
        """Settings may name fields from outside the envelope, as in --target data.price. Then all go so."""
        prefixes = [".".join(path[start:]) + "." for start in range(len(path))]
        prefixes = [prefix for prefix in prefixes if any(name.startswith(prefix) for name in self.anchors)]

        def anchored(prefix: str) -> int:
            inner = (name.removeprefix(prefix) for name in self.anchors if name.startswith(prefix))
            return sum(_find(record, name) is not _NOWHERE for name in inner)

        return max(["", *prefixes], key=anchored) if prefixes else ""


@lru_cache(maxsize=32)
def _openers(names: tuple[str, ...]) -> list[Opener]:
    return list(dict.fromkeys(opener for opener, _ in openers(names)))


def _is_plain(record: Record) -> bool:
    """A shortcut past all the looking, for the commonest row."""
    for cell in record.values():
        if type(cell) not in _NUMBERS and (type(cell) is not str or cell[:1] in "{[" or cell in PLACEHOLDERS):
            return False
    return not _openers(tuple(record))


def _holders(record: Record, path: tuple[str, ...], depth: int) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, cell in record.items():
        if isinstance(cell, dict) and depth:
            yield from _holders(cell, (*path, name), depth - 1)
        elif holds_json(cell) or (
            isinstance(cell, list) and any(isinstance(item, dict) or holds_json(item) for item in cell)
        ):
            yield (*path, name), cell


def _find(value: Any, path: str) -> Any:
    """The cell that `flatten` would give this name."""
    if isinstance(value, dict) and path in value:
        return value[path]
    if isinstance(value, list):
        place, _, rest = path.partition(".")
        items = [(place, value[int(place)])] if place.isdecimal() and int(place) < len(value) else []
        return next((_find(item, rest) if rest else item for _, item in items), _NOWHERE)
    for key, cell in value.items() if isinstance(value, dict) else ():
        if (key := clean(key)) == path:
            return cell
        if path.startswith(key + ".") and (found := _find(cell, path[len(key) + 1 :])) is not _NOWHERE:
            return found
    return _NOWHERE
