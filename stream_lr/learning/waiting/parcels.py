"""Rows into parcels on a shelf, and out again with the same numbers and labels."""

import zlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import get_args

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.waiting import parcels as k
from stream_lr.kernels.waiting.shelf import GONE, Bytes
from stream_lr.learning.waiting.shelves import Shelving
from stream_lr.rows.cells import MAX_TEXT, TEXT, read_label
from stream_lr.rows.columns import ABSENT, Labels, Rows, numeric_cells
from stream_lr.rows.notes import Instant, Note, Unit
from stream_lr.slices import Slices

# Fields of our own. No row's field starts with a space.
KEY, UNIT_OF = " key", " unit of "
MAX_KEY_BYTES = 1000
_UNITS = get_args(Unit)

Joined = tuple[Bytes, Ints]  # Texts one after another, and their bounds.
Spelled = tuple[Ints, Joined]  # Each cell's place among the texts, or -1.


class Parcels:
    """`names` has the fields by their numbers, and None where a number is free."""

    def __init__(self, names: Iterable[str | None] = ()) -> None:
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(self.names) if name is not None}
        self._pruned = len(self._numbers)

    def put(self, shelf: Shelving, rows: Rows, index: Ints, names: Sequence[str], keys: Slices) -> slice:
        """Add an entry, not yet held, for each of these rows: these fields, and its record's key."""
        columns = np.array([rows.position[name] for name in names], np.int64)
        extra = _units(rows, index, names)
        spelled: dict[int, Spelled] = {}
        if (keys.sizes > 0).any():
            extra[KEY] = np.full(len(keys), TEXT)
            spelled[len(names) + len(extra) - 1] = (
                np.arange(len(keys)),
                joined(replace(keys, sizes=keys.sizes.clip(0, MAX_KEY_BYTES))),
            )
        more = np.array([*extra.values()]).reshape(len(extra), len(index))
        cells = k.Cells(
            np.ascontiguousarray(rows.numbers).view(np.int64), index, columns, more.view(np.int64)
        )
        inexact = np.zeros(len(names), np.bool_)
        count = k.survey(cells, inexact) + more.size
        for at, column in enumerate(columns.tolist()):
            if (inexact[at] or not rows.bare(column).all()) and (own := _spell(rows, column, index)):
                spelled[at] = own
        fields = np.array(self._numbers_of([*names, *extra]), np.int64)
        texts = _planes(spelled, len(index), len(fields))
        labelled = int(np.append(np.diff(texts.bounds), 0)[texts.codes].sum())
        shelf.make_room(len(index), k.MOST_CELL_BYTES * count + labelled)
        ends, places = np.full(len(index) + 1, shelf.filled), slice(shelf.end, shelf.end + len(index))
        k.pack(cells, texts, fields, shelf.data, ends)
        shelf.entries["end"][places], shelf.entries["state"][places] = ends[1:], GONE
        shelf.marks["end"] = places.stop
        return places

    def _numbers_of(self, names: Sequence[str]) -> list[int]:
        free = (number for number in count() if number == len(self.names) or self.names[number] is None)
        for name in names:
            if name not in self._numbers:
                number = self._numbers[name] = next(free)
                self.names[number : number + 1] = [name]
        return [self._numbers[name] for name in names]

    def prune(self, shelves: Iterable[Shelving]) -> None:
        """Free the numbers that nothing held has, once there are many: some streams never repeat a name."""
        if len(self._numbers) > 2 * self._pruned + 1000:
            used = {number for shelf in shelves for number in self._used(shelf, shelf.held())}
            Parcels.__init__(self, (name if at in used else None for at, name in enumerate(self.names)))

    def _used(self, shelf: Shelving, places: Ints) -> list[int]:
        used = np.zeros(len(self.names), np.bool_)
        k.mark_fields(shelf.entries, shelf.data, places, used)
        return np.flatnonzero(used).tolist()

    def get(
        self, shelf: Shelving, places: Ints, without: Container[str | None] = (), always: Sequence[str] = ()
    ) -> "Opened":
        """The fields that they have, `without` some, and `always` others. Good until the shelf makes room."""
        found = {*self._numbers_of(always), *self._used(shelf, places)}
        used = [number for number in sorted(found) if self.names[number] not in without]
        columns = np.full(len(self.names), -1)
        columns[used] = range(len(used))
        bits = np.full((len(places), len(used)), k.ABSENT_BITS)
        spans = np.zeros(bits.shape, np.int64)
        k.unpack(shelf.entries, shelf.data, places, columns, bits, spans)
        return Opened([self.names[number] or "" for number in used], bits.view(np.float64), spans, shelf.data)


class Opened:
    """Parcels as columns."""

    def __init__(self, names: list[str], numbers: Floats, spans: Ints, data: Bytes) -> None:
        self._names, self._numbers, self._spans, self._data = names, numbers, spans, data

    def keys(self) -> list[bytes | None]:
        if KEY not in self._names:
            return [None] * len(self._numbers)
        codes, texts = self._texts(self._spans[:, self._names.index(KEY)])
        return [texts[code] or None for code in codes.tolist()]

    def rows(self, field: str = "", at: Ints | None = None, other: Rows | None = None) -> Rows:
        """With `field`, the rows `at` take that cell from the `other` rows."""
        columns = {
            name: column for column, name in enumerate(self._names) if not name.startswith((KEY, UNIT_OF))
        }
        numbers = self._numbers if len(columns) == len(self._names) else self._numbers[:, [*columns.values()]]
        names = list(columns)
        if other:
            numbers[at, names.index(field)] = other.numbers[:, other.position[field]]

        def spell(place: int) -> Labels:
            codes, texts = numeric_cells(numbers[:, place]).spell()
            if names[place] in columns and (spans := self._spans[:, columns[names[place]]]).any():
                own, written = self._texts(spans)
                codes = np.where(spans > 0, own + len(texts), codes)
                texts += [text.decode(errors="surrogatepass") for text in written]
            if other and names[place] == field:
                own, given = other.labels(other.position[field])
                codes[at], texts = own + len(texts), texts + given
            return Labels(codes, texts)

        rows = Rows(names, np.ascontiguousarray(numbers), spell)
        self._note_instants(rows)
        return rows

    def _texts(self, spans: Ints) -> tuple[Ints, list[bytes]]:
        starts = spans >> k.LENGTH_BITS
        ends = starts + np.maximum((spans & (1 << k.LENGTH_BITS) - 1) - 1, 0)
        _, firsts, codes = np.unique(digests(self._data, starts, ends), True, True)
        bounds = zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
        return codes, [self._data[start:end].tobytes() for start, end in bounds]

    def _note_instants(self, rows: Rows) -> None:
        cells: dict[int, dict[str, object]] = {}
        for column, name in enumerate(self._names):
            if name.startswith(UNIT_OF) and name.removeprefix(UNIT_OF) in rows.position:
                field, units = name.removeprefix(UNIT_OF), self._numbers[:, column]
                for row in np.flatnonzero(
                    (units >= 0) & ~np.isnan(rows.numbers[:, rows.position[field]])
                ).tolist():
                    instant = Instant.of(int(rows.label(row, rows.position[field])), _UNITS[int(units[row])])
                    cells.setdefault(row, {})[field] = instant
        if cells:
            notes = (Note(cells[row]) if row in cells else None for row in range(len(rows)))
            rows.notes = np.fromiter(notes, object, len(rows))


def digests(text: Bytes, starts: Ints, ends: Ints) -> Ints:
    found = np.empty(len(starts), np.int64)
    k.digest(text, starts, ends, found)
    return found


def whole_digests(wholes: Ints) -> Ints:
    """Those of their labels."""
    text, starts = np.empty(k.DIGITS * len(wholes), np.uint8), np.empty(len(wholes), np.int64)
    k.spell(wholes, text, starts)
    return digests(text, starts, k.DIGITS * np.arange(1, len(wholes) + 1))


def joined_labels(rows: Rows, column: int) -> Joined:
    """An id's are all different, and are needed for its digest and on both shelves."""
    if column not in rows.joined:
        rows.joined[column] = joined(rows.labels(column).texts)
    return rows.joined[column]


def joined(texts: Sequence[str] | Slices) -> Joined:
    if isinstance(texts, Slices):
        text, places = texts.joined()
        return np.delete(text[: places[-1]], places[1:] - 1), places - np.arange(len(places))
    if not (whole := "".join(texts)).isascii():
        return joined(Slices.of([each.encode(errors="surrogatepass") for each in texts]))
    bounds = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=bounds[1:])
    return np.frombuffer(bytearray(whole, "ascii"), np.uint8), bounds


def _planes(spelled: Mapping[int, Spelled], height: int, width: int) -> k.Texts:
    planes, codes = np.full(width, -1), np.empty((len(spelled), height), np.int64)
    all_text, all_bounds, known = [np.zeros(0, np.uint8)], [np.zeros(1, np.int64)], 0
    for plane, (column, (own, (text, bounds))) in enumerate(spelled.items()):
        planes[column], codes[plane] = plane, np.where(own < 0, -1, own + known)
        all_text.append(text)
        all_bounds.append(bounds[1:] + all_bounds[-1][-1])
        known += len(bounds) - 1
    return k.Texts(planes, codes, np.concatenate(all_text), np.concatenate(all_bounds))


def _spell(rows: Rows, column: int, index: Ints) -> Spelled | None:
    """The labels that the numbers do not tell, as of "Oslo", "007", true or a long whole number."""
    numbers = rows.numbers[index, column]
    doubtful = ~rows.bare(column)[index] | (np.abs(numbers) >= k.EXACT)
    if not doubtful.any():
        return None
    codes, texts = rows.labels(column)
    codes = np.where(doubtful, codes[index], -1)
    if (numeric := doubtful & ~np.isinf(numbers)).any():
        pairs = dict(zip(codes[numeric].tolist(), numbers[numeric].tolist(), strict=True))
        told = np.zeros(len(texts) + 1, np.bool_)
        told[[code for code, number in pairs.items() if texts[code] == read_label(number)]] = True
        codes[told[codes] & numeric] = -1
    whole = joined_labels(rows, column)
    if np.diff(whole[1]).max() > MAX_TEXT:  # Too long for a level, so it only matters which are equal.
        whole = joined([text if len(text) <= MAX_TEXT else _shortened(text) for text in texts])
    return codes, whole


def _shortened(text: str) -> str:
    return f"{text[:MAX_TEXT]}…{zlib.crc32(text.encode(errors='surrogatepass')):x}"


def _units(rows: Rows, index: Ints, names: Sequence[str]) -> dict[str, Floats]:
    """For the cells that a record's schema calls times."""
    units: dict[str, Floats] = {}
    for row, note in enumerate(() if rows.notes is None else rows.notes[index]):
        for name in (note.units or names) if note else ():
            if (unit := note.unit(name)) and name in names:
                if UNIT_OF + name not in units:
                    units[UNIT_OF + name] = np.full(len(index), ABSENT)
                units[UNIT_OF + name][row] = _UNITS.index(unit)
    return units
