"""Reads Avro records that have no lists or maps with the compiled scanner, to the cells of `reader.py`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Ints
from stream_lr.formats.avro.types import Leaf, Record
from stream_lr.formats.json.envelopes import openers
from stream_lr.formats.json.typed import is_plain
from stream_lr.formats.slices import Slices
from stream_lr.kernels import avro_scan as k
from stream_lr.rows.cells import MAX_DEPTH, MAX_FIELDS, ShapeError, flatten, read_labels, read_number
from stream_lr.rows.columns import Labels, Rows, numeric_cells, take_rows
from stream_lr.rows.notes import Note, Unit

_LEFT = object()  # Stands for a cell whose row needs the general reader.


class Flat:
    def __init__(self, root: Record) -> None:
        """Raises ShapeError if the record is not flat, or may be more than a row."""
        self._steps: list[tuple[int, int, int]] = []
        self._leaves: list[Leaf] = []
        self._columns: list[range] = []  # Each one's leaves.
        example = self._add(root, MAX_DEPTH)
        if openers(example) or not is_plain(example.values()) or not self._columns:
            raise ShapeError
        self.names = tuple(flatten(example))
        self._note = Note({}, units=dict(self._units()))
        self._plan = np.array(self._steps), np.array([(leaf.kind, leaf.size) for leaf in self._leaves])

    def _add(self, record: Record, depth: int) -> dict[str, Any]:
        """Returns the record with null in every cell."""
        example: dict[str, Any] = {}
        for name, kind in record.fields.items():
            branches = kind if isinstance(kind, list) else [kind]
            inner = next((branch for branch in branches if isinstance(branch, Record)), None)
            if not (depth and len(self._steps) < MAX_FIELDS):
                raise ShapeError
            if not (inner or any(isinstance(branch, Leaf) for branch in branches)):
                raise ShapeError
            first, column = len(self._leaves), -1 if inner else len(self._columns)
            self._steps.append((column, first, len(branches) * isinstance(kind, list)))
            self._leaves += [
                it if isinstance(it, Leaf) and not inner else Leaf(k.RECORD if it is inner else k.OTHER)
                for it in branches
            ]
            if not inner:
                self._columns.append(range(first, len(self._leaves)))
            example[name] = inner and self._add(inner, depth - 1)
        return example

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
        converted: dict[int, tuple[Ints, list[Any]]] = {}
        for column, at in ((c, at) for c, own in enumerate(self._columns) for at in own):
            if (
                (leaf := self._leaves[at]).convert
                and not leaf.unit
                and (own := chosen[:, column] == at).any()
            ):
                codes, cells = converted[at] = _convert(leaf, raws[own, column], data)
                if _LEFT in cells:
                    sound[own] &= np.array([cell is not _LEFT for cell in cells])[codes]
                numbers[own, column] = np.fromiter(map(read_number, cells), np.float64, len(cells))[codes]

        def spell(column: int) -> Labels:
            codes, texts = np.zeros(count, np.int64), [""]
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

        def bare(column: int) -> Flags:
            flags = np.ones(count, np.bool_)
            for at in self._columns[column]:
                is_text = at in converted and str in map(type, converted[at][1])
                if is_text or self._leaves[at].kind == k.BOOLEAN:
                    flags &= chosen[:, column] != at
            return flags

        rows, kept = Rows(self.names, numbers, spell, bare), np.flatnonzero(sound)
        if self._note.units:
            rows.notes = np.empty(count, object)
            rows.notes.fill(self._note)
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
