"""Reads the Avro records whose cells have fixed places with the compiled scanner, as `reader.py` would."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Ints
from stream_lr.formats.avro.types import Collection, Leaf, Record, Type
from stream_lr.formats.json.envelopes import openers
from stream_lr.formats.json.typed import is_plain
from stream_lr.kernels.wire import avro_scan as k
from stream_lr.rows.cells import MAX_DEPTH, MAX_FIELDS, MAX_TEXT, ShapeError, clean, read_labels, read_number
from stream_lr.rows.columns import Labels, Rows, numeric_cells, take_rows
from stream_lr.rows.notes import Note, Unit
from stream_lr.slices import Slices

MOST_ITEMS = 32
_LEFT = object()  # Stands for a cell whose row needs the general reader.


class Flat:
    """A plan with a step for each field, and for each of the first places in a list of plain values."""

    def __init__(self, root: Record) -> None:
        """Raises ShapeError if there is no such plan, or if a record may be more than a row."""
        self._steps: list[list[int]] = []
        self._leaves: list[Leaf] = []
        self._columns: list[list[int]] = []  # Each one's leaves.
        self.names: list[str] = []
        example = self._add_fields(root, "", MAX_DEPTH)
        if openers(example) or not is_plain(example.values()) or not self.names:
            raise ShapeError
        if len(set(self.names)) < len(self.names):
            raise ShapeError
        self._times = dict(self._units())
        self._plan = np.array(self._steps), np.array([(leaf.kind, leaf.size) for leaf in self._leaves])

    def _add_fields(self, record: Record, prefix: str, depth: int) -> dict[str, Any]:
        """Returns the record with all that is nested in it, and null in every cell."""
        return {name: self._add(kind, prefix + clean(name), depth) for name, kind in record.fields.items()}

    def _add(self, kind: Type, name: str, depth: int) -> dict[str, Any] | None:
        if not depth or len(self._steps) >= MAX_FIELDS or len(name) > MAX_TEXT:
            raise ShapeError
        branches = kind if isinstance(kind, list) else [kind]
        inner = next((it for it in branches if isinstance(it, Record | Collection)), None)
        leaves = [
            it if isinstance(it, Leaf) else Leaf(k.NESTED if it is inner else k.OTHER) for it in branches
        ]
        step, example = self._add_step(leaves, is_union=isinstance(kind, list)), None
        if own := [step[1] + at for at, it in enumerate(branches) if isinstance(it, Leaf)]:
            step[0] = len(self.names)
            self.names.append(name)
            self._columns.append(own)
        if isinstance(inner, Record):
            example = self._add_fields(inner, name + ".", depth - 1)
        elif inner:
            self._add_places(inner, name, depth - 1)
        step[3] = len(self._steps)
        return example

    def _add_places(self, collection: Collection, name: str, depth: int) -> None:
        """A map, or a list that may hold rows, must be empty."""
        item, steps = collection.item, []
        is_listed = all(isinstance(it, Leaf) for it in (item if isinstance(item, list) else [item]))
        for place in range(MOST_ITEMS if is_listed and not collection.is_map else 0):
            steps.append(self._add_step([Leaf(k.ITEM)]))
            self._add(item, f"{name}.{place}", depth)
        steps += [self._add_step([Leaf(k.ITEM)]), self._add_step([Leaf(k.OTHER)])]
        for step in steps:
            step[3] = len(self._steps)
        if not depth:
            raise ShapeError

    def _add_step(self, leaves: list[Leaf], *, is_union: bool = False) -> list[int]:
        if not leaves:
            raise ShapeError
        self._steps.append([-1, len(self._leaves), len(leaves) * is_union, 0])
        self._leaves += leaves
        return self._steps[-1]

    def _units(self) -> Iterator[tuple[str, Unit]]:
        for name, own in zip(self.names, self._columns, strict=True):
            units = {self._leaves[at].unit for at in own if self._leaves[at].kind != k.NULL}
            if len(units) > 1:
                raise ShapeError
            yield from ((name, unit) for unit in units if unit)

    def scan(self, values: Slices, start: int) -> tuple[Rows, Ints]:
        (data, places), shape = values.joined(), (len(values), len(self.names))
        numbers, raws, chosen = np.empty(shape), np.empty(shape, np.int64), np.empty(shape, np.int32)
        spans, origins = np.array([places[:-1] + start, places[1:] - 1]), np.empty(len(values), np.int64)
        count = k.scan_avro(data, spans, *self._plan, numbers, raws, chosen, origins)
        numbers, raws, chosen, sound = numbers[:count], raws[:count], chosen[:count], np.ones(count, np.bool_)
        columns = np.flatnonzero(chosen.max(axis=0, initial=-1) >= 0).tolist()
        converted: dict[int, tuple[Ints, list[Any]]] = {}
        for column, at in ((it, at) for it in columns for at in self._columns[it]):
            if (
                (leaf := self._leaves[at]).convert
                and not leaf.unit
                and (own := chosen[:, column] == at).any()
            ):
                codes, cells = converted[at] = _convert(leaf, raws[own, column], data)
                if _LEFT in cells:
                    sound[own] &= np.array([cell is not _LEFT for cell in cells])[codes]
                numbers[own, column] = np.fromiter(map(read_number, cells), np.float64, len(cells))[codes]

        def spell(place: int) -> Labels:
            column, codes, texts = columns[place], np.zeros(count, np.int64), [""]
            for at in self._columns[column]:
                kind, own = self._leaves[at].kind, chosen[:, column] == at
                if at in converted:
                    labels = Labels(converted[at][0], read_labels(converted[at][1]))
                else:  # A long may have more digits than a float.
                    cells = (raws if kind == k.LONG else numbers)[own, column]
                    labels = numeric_cells(cells.astype(np.bool_) if kind == k.BOOLEAN else cells).spell()
                codes[own] = labels.codes + len(texts)
                texts += labels.texts
            return Labels(codes, texts)

        def bare(place: int) -> Flags:
            column, flags = columns[place], np.ones(count, np.bool_)
            for at in self._columns[column]:
                is_text = at in converted and str in map(type, converted[at][1])
                if is_text or self._leaves[at].kind == k.BOOLEAN:
                    flags &= chosen[:, column] != at
            return flags

        names, kept = [self.names[column] for column in columns], np.flatnonzero(sound)
        rows = Rows(names, numbers if names == self.names else numbers.take(columns, axis=1), spell, bare)
        if units := {name: self._times[name] for name in names if name in self._times}:
            rows.notes = np.empty(count, object)
            rows.notes.fill(Note({}, units=units))
        return take_rows(rows, kept), origins[kept]


def _convert(leaf: Leaf, raws: Ints, data: NDArray[np.uint8]) -> tuple[Ints, list[Any]]:
    """Each cell's place among the distinct ones, and those."""
    distinct: list[Any]
    if leaf.kind == k.LONG:
        counts, codes = np.unique(raws, return_inverse=True)
        distinct = counts.tolist()
    else:
        text, starts, places = data.tobytes(), raws >> k.SIZE_BITS, dict[bytes, int]()
        spans = zip(starts.tolist(), (starts + (raws & (1 << k.SIZE_BITS) - 1)).tolist(), strict=True)
        codes = np.array([places.setdefault(text[start:end], len(places)) for start, end in spans])
        distinct = list(places)
    return codes, [_cell(leaf.convert, raw) for raw in distinct]


def _cell(convert: Any, raw: object) -> object:
    try:
        cell = convert(raw)
    except ValueError:
        return _LEFT
    return cell if type(cell) is not str or is_plain([cell]) else _LEFT
