"""Reads the plain JSON objects among some records with the compiled scanner."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.formats.json.envelopes import openers
from stream_lr.formats.json.typed import PLACEHOLDERS
from stream_lr.formats.json.values import decode_huge
from stream_lr.kernels.wire.json_scan import LENGTH_BITS, LENGTH_MASK, UNREAD, Bytes, gather, mark_bare, scan
from stream_lr.rows.batch import BATCH_CELLS
from stream_lr.rows.cells import MAX_DEPTH, MAX_TEXT, clean, read_labels, read_number
from stream_lr.rows.columns import Labels, Rows
from stream_lr.slices import Slices

_MAX_WIDTH = 4096
_UNDECODABLE = object()
_LEFT = {_UNDECODABLE, *PLACEHOLDERS}  # Cells whose rows need the general reader.
_OPENS = np.array([byte in b"{[\\" for byte in range(256)])


class ObjectReader:
    def __init__(self, anchors: Sequence[str]) -> None:
        self._anchors = anchors
        self._width = 16  # The columns to make room for. It follows the records, and affects only speed.

    def read(self, values: Slices, first: int) -> tuple[Rows, Ints, int]:
        """Scan from `values[first]` on. Returns the rows, their indexes, and where the scan ended."""
        while True:
            width = self._width
            # Each batch costs a visit to each of its keys' models, so a short rest joins the one before.
            size, left = BATCH_CELLS // width, len(values) - first
            part = values[first : first + (left if 2 * left < 3 * size else size)]
            (data, starts), keys = part.joined(), np.zeros((width, 2), np.int64)
            numbers, spans = np.empty((len(part), width)), np.empty((len(part), width), np.int64)
            origins = np.empty(len(part), np.int64)
            count, known = scan(data, starts, width < _MAX_WIDTH, keys, numbers, spans, origins)
            if count >= 0:
                break
            self._width = min(4 * width, _MAX_WIDTH)
        self._width = max(known, (width + known) // 2, 1)
        names = _names(tuple((bytes(_token(data, span)), parent) for span, parent in keys[:known].tolist()))
        numbers, spans = np.ascontiguousarray(numbers[:count, :known]), spans[:count, :known]
        sound = np.count_nonzero(spans[:, names.doubtful], axis=1) == 0
        sound[self._may_hold_rows(data, names.paths, spans)] = False
        rows, kept = _finish(data, names, numbers, spans, sound)
        return rows, origins[:count][kept] + first, first + len(part)

    def _may_hold_rows(self, data: Bytes, paths: list[str], spans: Ints) -> Ints:
        """The rows that lack an anchor, and have a string that could be JSON."""
        columns = [paths.index(name) for name in self._anchors if name in paths]
        anchored = np.count_nonzero(spans[:, columns], axis=1)
        lacking = np.flatnonzero(anchored < max(1, len(self._anchors)))
        return lacking[_OPENS[data[(spans[lacking] >> LENGTH_BITS) + 1]].any(axis=1)]


def _decode(token: bytes | memoryview) -> Any:
    try:
        return decode_huge(token)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _UNDECODABLE


def _token(data: Bytes, span: int) -> memoryview:
    return data.data[span >> LENGTH_BITS :][: span & LENGTH_MASK]


class _Names(NamedTuple):
    paths: list[str]
    doubtful: list[int]  # Columns whose rows need the general reader, which may find an envelope or a fault.
    parents: list[int]  # Columns that have held an inner object.


@lru_cache(maxsize=8)
def _names(keys: tuple[tuple[bytes, int], ...]) -> _Names:
    paths: list[str] = []
    doubtful, seen = [], set()
    for column, (token, parent) in enumerate(keys):
        key = _decode(token)
        path = (paths[parent] + "." if parent >= 0 else "") + ("" if key is _UNDECODABLE else clean(key))
        if key is _UNDECODABLE or path in seen or len(path) > MAX_TEXT or path.count(".") >= MAX_DEPTH:
            doubtful.append(column)
        paths.append(path[: MAX_TEXT + 1])
        seen.add(path)
    markers = {marker for _, marker in openers(seen)}
    # An object may stand for one cell.
    markers |= {path for path in seen if ".$" in path or path.endswith(".scale")}
    doubtful += [column for column, path in enumerate(paths) if path in markers]
    return _Names(paths, doubtful, sorted({parent for _, parent in keys} - {-1}))


def _cells(data: Bytes, spans: Ints) -> tuple[Ints, list[Any]]:
    """Each span's place among the distinct cells, and those."""
    spans = np.ascontiguousarray(spans)
    codes, text = gather(data, spans)
    cells = _decode(text.data)
    if cells is _UNDECODABLE:
        examples = np.zeros(codes.max() + 1, np.int64)
        examples[codes] = spans
        cells = [None, *(_decode(_token(data, span)) for span in examples[1:].tolist())]
    return codes, cells


def _finish(
    data: Bytes, names: _Names, numbers: Floats, spans: Ints, sound: NDArray[np.bool_]
) -> tuple[Rows, Ints | slice]:
    """Read the cells that the scanner left. Returns the rows that proved sound, and which those are."""
    unread = numbers == UNREAD
    if not sound.all():
        unread[~sound] = False
    decoded = {}
    for column in np.flatnonzero(unread.any(axis=0)).tolist() if unread.any() else ():
        whole = unread[:, column].all()
        picked = slice(None) if whole else np.flatnonzero(unread[:, column])
        codes, cells = _cells(data, spans[picked, column])
        numbers[picked, column] = np.fromiter(map(read_number, cells), np.float64, len(cells))[codes]
        if not _LEFT.isdisjoint(cells):
            sound[picked] &= np.array([cell not in _LEFT for cell in cells])[codes]
        elif whole:
            decoded[column] = codes, cells
    kept = slice(None) if sound.all() else np.flatnonzero(sound)
    columns: Sequence[int] = range(len(names.paths))
    if names.parents or not sound.all():
        columns = np.flatnonzero((spans[kept] & LENGTH_MASK).any(axis=0)).tolist()
        numbers = numbers[kept].take(columns, axis=1)

    def spell(place: int) -> Labels:
        column = columns[place]
        codes, cells = decoded.get(column) or _cells(data, spans[:, column])
        return Labels(codes[kept], ["", *read_labels(cells[1:])])

    @cache
    def bare() -> Flags:
        found = np.empty(spans.shape[::-1], np.bool_)
        mark_bare(data, spans, found)
        return found

    return Rows(
        [names.paths[column] for column in columns], numbers, spell, lambda at: bare()[columns[at], kept]
    ), kept
