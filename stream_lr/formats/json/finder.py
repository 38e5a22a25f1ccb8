"""Finds the rows in a JSON value: inside envelopes, inside strings, or listed under a key."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from stream_lr.formats.json.envelopes import OWN_CELLS, Opener, Record, openers
from stream_lr.formats.json.typed import decode_cell, is_plain, is_unavailable
from stream_lr.formats.json.values import holds_json, split
from stream_lr.rows.batch import Reason, Unusable
from stream_lr.rows.cells import clean, is_nested
from stream_lr.rows.notes import Note, Op
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import named_fields

Found = Record | Note | Unusable | None  # None stands for a tombstone or a delete.

_MAX_LAYERS = 8
_MAX_HOLDERS = 32  # Lists and strings of a record that are searched for rows.
_NOWHERE = object()


class _Around(NamedTuple):
    """What the layers that have been opened said."""

    layers: int = 0
    path: tuple[str, ...] = ()
    op: Op | None = None
    before: Any = None
    outer: Record | None = None  # Their fields that a setting names.


class Finder:
    def __init__(self, settings: ModelSettings) -> None:
        self._named = named_fields(settings)
        # The fields by which a row is told from what is around it.
        self.anchors = (settings.target,) if settings.target else self._named
        if settings.join_on:  # Most of them have no target.
            self.anchors = (settings.join_on, settings.target)
        self._is_dotted = any("." in name for name in self.anchors)
        self._enough = 1 if settings.join_on else len(self.anchors)
        # A setting such as --target price.$numberDouble asks for the cells as they are written.
        self._decodes = not any(".$" in name for name in self._named)

    def rows(self, value: Any, around: _Around = _Around()) -> Sequence[Found]:  # noqa: B008
        if value is None or isinstance(value, Unusable):
            return [value]
        if (
            type(value) is dict
            and not around.layers
            and is_plain(value.values())
            and not _openers(tuple(value))
        ):
            return [value]
        try:
            return self._open(value, around)
        except Unusable as error:
            return [error]

    def _open(self, value: Any, around: _Around) -> Sequence[Found]:
        layers, path, op, before, outer = around
        if layers > _MAX_LAYERS:
            raise Unusable(Reason.OVER_LIMIT, f"its row is inside more than {_MAX_LAYERS} envelopes")
        if isinstance(value, dict):
            for opener in _openers(tuple(value)):
                if (opener in OWN_CELLS or not self._is_row(value)) and (inside := opener(value)):
                    said = (inside.op or op, inside.before or before, self._beside(inside.outer, outer))
                    return self.rows(inside.value, _Around(layers + 1, path + inside.path, *said))
            prefix = self._prefix(value, path)
            return (not op and self._listed(value, prefix, around)) or [self._row(value, prefix, around)]
        if holds_json(value) or (isinstance(value, str) and value.startswith('"')):
            value = split(value.encode())
        elif not (value and isinstance(value, list) and layers):
            raise Unusable(Reason.MALFORMED, "it is JSON, but not an object with named fields")
        around = _Around(layers + 1, path, op, before if len(value) == 1 else None, outer)
        return [row for item in value for row in self.rows(item, around)]

    def _is_row(self, record: Record) -> bool:
        """Whether it has the anchors and nothing in it has, so that it only looks like an envelope."""
        has_own = any(name in record and not is_nested(record[name]) for name in self.anchors)
        if not has_own or self._anchored(record) < self._enough:
            return False
        inner = (item for cell in record.values() for item in (cell if isinstance(cell, list) else [cell]))
        return not any(
            holds_json(cell) or (isinstance(cell, dict) and self._anchored(cell)) for cell in inner
        )

    def _beside(self, record: Record | None, outer: Record | None) -> Record | None:
        if not record:
            return outer
        cells = ((name, _find(record, name)) for name in self._named)
        return (outer or {}) | {name: cell for name, cell in cells if isinstance(cell, str | int | float)}

    def _listed(self, record: Record, prefix: str, around: _Around) -> Sequence[Found]:
        """The rows under a key, if they have more of the anchors than the record, or it has no other key."""
        anchored = self._anchored(record, prefix, around.outer or ())
        if anchored and anchored == len(self.anchors):
            return []
        holders = list(islice(_holders(record, around.path, _MAX_LAYERS), _MAX_HOLDERS))
        outer = self._beside(record, around.outer) if holders else None
        best: list[Sequence[Found]] = []
        least = anchored + (anchored > 0 or len(record) > 1)
        for path, cell in holders:
            rows = self.rows(cell, _Around(around.layers + 1, path, outer=outer))
            count = max((self._anchored(row.cells) for row in rows if isinstance(row, Note)), default=-1)
            if count >= least:
                best, least = [*best, rows] if count == least else [rows], count
        return best[0] if len(best) == 1 else []

    def _anchored(self, record: Mapping[str, Any], prefix: str = "", outer: Container[str] = ()) -> int:
        return sum(
            name in outer or (name.startswith(prefix) and _find(record, name[len(prefix) :]) is not _NOWHERE)
            for name in self.anchors
        )

    def _prefix(self, record: Record, path: tuple[str, ...]) -> str:
        """Settings may name fields from outside the envelope, as in --target data.price. Then all go so."""
        if not (path and self._is_dotted):
            return ""
        prefixes = (".".join(path[start:]) + "." for start in range(len(path)))
        return max(["", *prefixes], key=lambda prefix: self._anchored(record, prefix))

    def _row(self, record: Record, prefix: str, around: _Around) -> Note:
        (cells, unavailable), before = self._cells(record, prefix, around.op), None
        if around.before:
            with suppress(Unusable):  # A faulty earlier version does not spoil this one.
                [was, *_] = split(around.before.encode()) if holds_json(around.before) else [around.before]
                before = self._cells(was, prefix, around.op)[0] if isinstance(was, dict) else None
        if around.outer:
            beside = {name: cell for name, cell in around.outer.items() if _find(cells, name) is _NOWHERE}
            cells, before = cells | beside, before and before | beside
        return Note(cells, around.op, before, unavailable)

    def _cells(self, record: Record, prefix: str, op: Op | None) -> tuple[Record, tuple[str, ...]]:
        if not prefix and is_plain(record.values()):
            return record, ()
        cells: Record = {}
        unavailable = []
        for name, cell in record.items():
            if is_unavailable(cell):
                cells[prefix + name] = None
                unavailable.append(prefix + clean(name))
            else:
                cells[prefix + name] = decode_cell(cell, op is not None) if self._decodes else cell
        return cells, tuple(unavailable)


@lru_cache(maxsize=32)
def _openers(names: tuple[str, ...]) -> list[Opener]:
    return list(dict.fromkeys(opener for opener, _ in openers(names)))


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
