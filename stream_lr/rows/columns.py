"""Rows held by column: the one form in which records, files and frames reach learning and scoring."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property, lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.rows.amounts import AMOUNT_OR_HEX, HEX_OR_HUGE, is_hex, read_amount
from stream_lr.rows.cells import MISSING, TEXT, ShapeError, read_label, read_number
from stream_lr.rows.notes import Instant

# MISSING like any NaN, but its bits tell a field that a row does not have from one that is null.
_ABSENT_BITS = np.uint64(0x7FF8_0000_0000_0001)
ABSENT = float(_ABSENT_BITS.view(np.float64))

LABELS, UNITS, AMOUNTS, BLANK = range(4)  # The planes of `Rows.hashes`; BLANK asks for LABELS of 0.

_BARE = (int, float, type(None), Instant)
_CACHED_ROWS = 2048  # Filled a column at a time, so they must stay in the cache until the last column.


class Labels(NamedTuple):
    """A column as text: row i holds `texts[codes[i]]`. Texts may repeat."""

    codes: Ints
    texts: list[str]


class Stamps(NamedTuple):
    """A column whose type says that it holds times. It gives what reading their text would, only sooner."""

    micros: Floats  # Since 1970.
    is_local: bool  # They have no zone.


class Cells(NamedTuple):
    """A column. Its labels are worked out only on demand, since few fields are categories."""

    numbers: Floats
    spell: Callable[[], Labels]
    bare: bool = False  # It has a numeric type.
    stamps: Stamps | None = None


class Rows:
    """`numbers[i, j]` is `read_number`, and `labels(j)` is `read_label`, of the cells of field `names[j]`."""

    def __init__(
        self,
        names: Iterable[str],
        numbers: Floats,
        spell: Callable[[int], Labels],
        bare: Callable[[int], Flags | bool] = lambda _: False,
    ) -> None:
        self.names, self.position = _layout(tuple(names))
        self.numbers = numbers
        self.notes: NDArray[Any] | None = None  # For each row, a Note or None.
        self._spell, self._bare = spell, bare
        self.spelled: dict[int, Labels] = {}  # The columns whose labels have been asked for.
        self.joined: dict[int, tuple[NDArray[np.uint8], Ints]] = {}  # Some of those, as UTF-8 and bounds.
        self.stamps: dict[int, Stamps] = {}
        self.times: dict[tuple[int, str], Floats] = {}  # Those that have been read as times, in a zone.
        self.splits: dict[str, tuple[dict[str, Ints], Ints]] = {}  # See keys.py.
        self._hashed: set[tuple[int, int]] = set()
        self._hashes = np.empty((AMOUNTS + 1, *numbers.shape[::-1]), np.int64)

    def __len__(self) -> int:
        return len(self.numbers)

    def lack(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Which rows have none of these fields, not even as null."""
        lacking = np.ones(len(self), bool)
        for name in names:
            if name in self.position and lacking.any():
                lacking &= self.numbers[:, self.position[name]].view(np.uint64) == _ABSENT_BITS
        return lacking

    def instant(self, row: int, name: str) -> Instant | None:
        """The cell, if its record's schema says that it is a time."""
        note = None if self.notes is None else self.notes[row]
        if note and note.units and (unit := note.unit(name)):
            return Instant.of(int(label), unit) if (label := self.label(row, self.position[name])) else None
        return cell if note and isinstance(cell := note.cells.get(name), Instant) else None

    def labels(self, column: int) -> Labels:
        if column not in self.spelled:
            self.spelled[column] = self._spell(column)
        return self.spelled[column]

    def bare(self, column: int) -> Flags:
        """The cells that are known to have come as numbers or null, and not as text or truth values."""
        return np.full(len(self), bare) if isinstance(bare := self._bare(column), bool) else bare

    def label(self, row: int, column: int) -> str:
        codes, texts = self.labels(column)
        return texts[int(codes[row])]

    def hashes(self, wanted: Set[tuple[int, int]]) -> Ints:
        """Planes × fields × rows, filled in for these planes and columns. Compiled code reads text by it.

        LABELS has `hash(label)`. UNITS has `hash(unit)` or 0, and comes with the bits of the AMOUNTS; both
        only for cells beyond HEX_OR_HUGE, as text is, so that plain numbers take no memory here.
        """
        if not wanted <= self._hashed:
            for plane, column in wanted - self._hashed:
                if plane == LABELS:
                    codes, texts = self.labels(column)
                    self._hashes[plane, column] = np.fromiter(map(hash, texts), np.int64, len(texts))[codes]
                elif plane == BLANK:
                    self._hashes[LABELS, column] = 0
                else:
                    self._measure(column)
            self._hashed |= wanted
        return self._hashes

    def amounts(self, column: int, unit: str) -> Floats:
        """The column's numbers, with those that are written in this unit."""
        planes, numbers = self.hashes({(UNITS, column)})[:, column], self.numbers[:, column]
        has_unit = (np.abs(numbers) > HEX_OR_HUGE) & (planes[UNITS] == hash(unit))
        return np.where(has_unit, planes[AMOUNTS].view(np.float64), numbers)

    @cached_property
    def _has_text(self) -> bool:
        """One pass over all the cells is quicker than a stride through each column."""
        high, low = (end.reduce(self.numbers, None, initial=0) for end in (np.fmax, np.fmin))
        return bool(max(high, -low) > HEX_OR_HUGE)

    def _measure(self, column: int) -> None:
        if self._has_text and (np.abs(self.numbers[:, column]) > HEX_OR_HUGE).any():
            codes, texts = self.labels(column)
            values, units = np.full(len(texts), TEXT), np.zeros(len(texts), np.int64)
            for at in compress(range(len(texts)), map(AMOUNT_OR_HEX.match, texts)):
                values[at], unit = read_amount(texts[at]) or (TEXT, "(hex)" * is_hex(texts[at]))
                units[at] = hash(unit)
            self._hashes[UNITS, column] = units[codes]
            self._hashes[AMOUNTS, column] = values.view(np.int64)[codes]


@lru_cache(maxsize=16)
def _layout(names: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, int]]:
    """Equal names become the same tuple, so that an encoder knows a schema again by identity."""
    position = {name: column for column, name in enumerate(names)}
    if len(position) < len(names):
        twice = next(name for column, name in enumerate(names) if position[name] != column)
        raise ShapeError(f"two fields are named {twice!r}")
    return names, position


def rows_from_cells(names: Sequence[str], columns: Sequence[Cells], count: int) -> Rows:
    numbers = np.empty((count, len(columns)))
    for start in range(0, count, _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        for position, column in enumerate(columns):
            numbers[part, position] = column.numbers[part]
    rows = Rows(names, numbers, lambda at: columns[at].spell(), lambda at: columns[at].bare)
    rows.stamps = {at: column.stamps for at, column in enumerate(columns) if column.stamps}
    return rows


def rows_from_flat(flat: Sequence[Mapping[str, object]]) -> Rows:
    """Rows from dicts that `flatten` has made."""
    names = tuple(dict.fromkeys(chain.from_iterable(flat)))
    position = _layout(names)[1]
    values = [
        cell
        if type(cell) is float and cell - cell == 0
        else read_number(cell)  # Spares finite floats a call.
        for row in flat
        for cell in row.values()
    ]
    if all(tuple(row) == names for row in flat):
        numbers = np.array(values, np.float64).reshape(len(flat), len(names))
    else:
        numbers = np.full((len(flat), len(names)), ABSENT)
        down = np.repeat(np.arange(len(flat)), [len(row) for row in flat])
        numbers[down, [position[name] for row in flat for name in row]] = values
    return Rows(
        names,
        numbers,
        lambda column: labels_of([row.get(names[column]) for row in flat]),
        lambda column: np.array([type(row.get(names[column])) in _BARE for row in flat], np.bool_),
    )


def with_columns(rows: Rows, columns: Mapping[str, Cells]) -> Rows:
    """The rows with these columns too, in place of any with their names."""
    if not columns:
        return rows
    names, position = _layout(tuple(dict.fromkeys((*rows.names, *columns))))
    numbers, added = np.empty((len(rows), len(names))), {position[name]: it for name, it in columns.items()}
    numbers[:, : len(rows.names)] = rows.numbers
    for at, cells in added.items():
        numbers[:, at] = cells.numbers
    wider = Rows(
        names,
        numbers,
        lambda at: added[at].spell() if at in added else rows.labels(at),
        lambda at: added[at].bare if at in added else rows.bare(at),
    )
    wider.notes = rows.notes
    return wider


def time_cells(stamps: Stamps, spell: Callable[[], Labels]) -> Cells:
    return Cells(np.where(np.isnan(stamps.micros), MISSING, TEXT), spell, stamps=stamps)


def numeric_cells(array: Any) -> Cells:
    def spell() -> Labels:
        distinct, codes = np.unique(array, return_inverse=True)
        return Labels(codes, [read_label(value) for value in distinct.tolist()])

    return Cells(without_infinities(array.astype(np.float64, copy=False)), spell, array.dtype.kind != "b")


def without_infinities(numbers: Floats) -> Floats:
    return np.where(infinite, MISSING, numbers) if (infinite := np.isinf(numbers)).any() else numbers


def labels_of(cells: Sequence[object]) -> Labels:
    # Only texts can be grouped before they are read: 1 == True, but their labels differ.
    texts = [cell if type(cell) is str else read_label(cell) for cell in cells]
    code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    codes = np.fromiter(map(code_of.__getitem__, texts), np.int64, len(texts))
    return Labels(codes, [read_label(text) for text in code_of])


def take_rows(rows: Rows, index: Ints) -> Rows:
    """The rows at these places, which rise."""

    def spell(column: int) -> Labels:
        codes, texts = rows.labels(column)
        used, codes = np.unique(codes[index], return_inverse=True)
        return Labels(codes, [texts[code] for code in used.tolist()])

    if len(index) == len(rows):
        return rows
    taken = Rows(rows.names, rows.numbers[index], spell, lambda column: rows.bare(column)[index])
    taken.notes = None if rows.notes is None else rows.notes[index]
    return taken


def merge_rows(parts: Sequence[Rows], order: Ints) -> Rows:
    """The rows of all parts, one after another and then taken in this order."""
    names, position = _layout(tuple(dict.fromkeys(chain.from_iterable(part.names for part in parts))))
    numbers, start = np.full((len(order), len(names)), ABSENT), 0
    for part in parts:
        numbers[start : start + len(part), [position[name] for name in part.names]] = part.numbers
        start += len(part)

    def spell(column: int) -> Labels:
        all_codes, all_texts = [], [""]
        for part in parts:
            if names[column] in part.position:
                codes, texts = part.labels(part.position[names[column]])
                all_codes.append(codes + len(all_texts))
                all_texts += texts
            else:
                all_codes.append(np.zeros(len(part), np.int64))
        return Labels(np.concatenate(all_codes)[order], all_texts)

    def bare(column: int) -> Flags:
        places = ((part, part.position.get(names[column])) for part in parts)
        flags = [np.ones(len(part), np.bool_) if at is None else part.bare(at) for part, at in places]
        return np.concatenate(flags)[order]

    merged = Rows(names, numbers[order], spell, bare)
    if any(part.notes is not None for part in parts):
        notes = [np.full(len(part), None) if part.notes is None else part.notes for part in parts]
        merged.notes = np.concatenate(notes)[order]
    return merged
