"""Tells a row that misnames a model's fields from one that merely lacks some."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.rows.times import read_time, read_times, why_no_time
from stream_lr.scoring.terms import Field, Term

_SHORTEST = 4  # Shorter names differ by one letter on purpose.
_SEPARATOR = re.compile(r"[\s_.-]+")
_SERIAL = re.compile(r"\d+|(?<![^\W_])[^\W\d_](?![^\W_])|(?<=[a-z])[A-Z]$")  # As in x1, acc_x and accX.
_SHOWN = 10


class FieldError(StreamLRError, ValueError):
    """A row has a misspelling of one of the model's fields, none of them, or no usable time."""

    def __init__(self, message: str, lacking: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.lacking = lacking


class Expected:
    """The fields that a model counts on. `known` names are not misspellings: its rows had them too."""

    def __init__(
        self, fields: Sequence[Field], terms: Sequence[Term], known: Collection[str], filled_per_row: float
    ) -> None:
        self._all = self._needed = tuple(dict.fromkeys(field.input for field in fields))
        self._time = next((field for field in fields if field.timezone), None)
        self._known = known
        gaps = {term.field for term in terms if term.kind == "missing"}
        optional = {field.input for field in fields if field.name in gaps}
        if 2 * filled_per_row > len(fields):  # As with counts of words, where new names are the rule.
            self._needed = tuple(name for name in self._all if name not in optional)
        elif len(hot := {it.name for it in fields if it.name in optional and it.fill == 1}) > 1:
            self._needed = tuple(name for name in self._all if name not in hot)  # And with one-hot names.
        flags = {field.name for field in fields if field.flag}
        self._needs_any = not flags.issuperset(self._needed)

    def check(self, cells: Mapping[str, object]) -> None:
        for stray, field in self._suspects(tuple(cells)):
            if math.isnan(read_number(cells.get(field))) and not math.isnan(read_number(cells[stray])):
                raise _misspelt(stray, field)
        if self._needs_any and cells.keys().isdisjoint(self._all):
            raise self._foreign(cells)
        if (time := self._time) and math.isnan(read_time(cell := cells.get(time.input), time.timezone or "")):
            raise _untimed(time.input, read_label(cell))

    def insist(self, rows: Rows) -> None:
        if faults := self.faults(rows):
            raise faults[min(faults)]

    def faults(self, rows: Rows) -> dict[int, FieldError]:
        """What `check` would raise, by row."""
        found = untimed(rows, self._time.input, self._time.timezone or "") if self._time else {}
        if self._needs_any:
            foreign = np.flatnonzero(rows.lack(self._all)).tolist()
            if foreign:
                others = [name for name in rows.names if not rows.lack([name])[foreign[0]]]
                found |= dict.fromkeys(foreign, self._foreign(others))
        for stray, field in reversed(self._suspects(rows.names)):
            wrong = ~np.isnan(rows.numbers[:, rows.position[stray]])
            if field in rows.position:
                wrong &= np.isnan(rows.numbers[:, rows.position[field]])
            found |= dict.fromkeys(np.flatnonzero(wrong).tolist(), _misspelt(stray, field))
        return found

    def _suspects(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        pairs = lookalikes(names, self._all)
        return [(name, field) for name, field in pairs if name not in self._known and field in self._needed]

    def _foreign(self, names: Iterable[str]) -> FieldError:
        return FieldError(
            f"The row has none of the model's fields ({_listing(self._all)}); it has {_listing(names)}.",
            self._all,
        )


def untimed(rows: Rows, field: str, zone: str) -> dict[int, FieldError]:
    """By row. A time that was taken for missing would be scored as some other hour."""
    column, bad = rows.position.get(field), np.flatnonzero(np.isnan(read_times(rows, field, zone))).tolist()
    return {row: _untimed(field, "" if column is None else rows.label(row, column)) for row in bad}


def _untimed(field: str, label: str) -> FieldError:
    return FieldError(f"The row cannot be scored: {why_no_time(field, label)}.", [field])


def _misspelt(stray: str, field: str) -> FieldError:
    return FieldError(
        f"The row lacks the model's field {field!r}, and has {stray!r}, which the model has never seen; "
        "rename that, or leave it out if it is another field.",
        [field],
    )


def _listing(names: Iterable[str]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:_SHOWN]) + " and more" * (len(shown) > _SHOWN) or "no fields"


@lru_cache(maxsize=256)
def lookalikes(names: tuple[str, ...], fields: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each name that is no field, with each field that it could be a slip for."""
    own = set(fields)
    return [
        (name, field)
        for name in names
        if name not in own
        for field in sorted({field for stub in _stubs(name) for field in _by_stub(fields).get(stub, ())})
        if _is_slip(name, field)
    ]


@lru_cache(maxsize=16)
def _by_stub(fields: tuple[str, ...]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for field in fields:
        for stub in _stubs(field):
            index[stub].append(field)
    return index


def _stubs(name: str) -> set[str]:
    """A slip shares one of these with its field, which spares comparing every name with every field."""
    bare = _bare(name)
    shorter = (bare[:at] + bare[at + 1 :] for at, letter in enumerate(bare) if not letter.isdigit())
    return {bare, *shorter, *map(_bare, _unnested(name))} - {""}


def _unnested(name: str) -> tuple[str, str]:
    return name.partition(".")[2], name.rpartition(".")[0]


def _bare(name: str) -> str:
    return _SEPARATOR.sub("", name).casefold()


def _is_slip(name: str, field: str) -> bool:
    """Another case or separator, a level of nesting, or one letter added, dropped, changed or swapped."""
    a, b = _bare(name), _bare(field)
    if a == b or field in _unnested(name) or name == field.partition(".")[2]:
        return True
    if max(len(a), len(b)) < _SHORTEST or _bare(_SERIAL.sub("", name)) == _bare(_SERIAL.sub("", field)):
        return False
    same = next(at for at in count() if a[at : at + 1] != b[at : at + 1])
    a, b = a[same:], b[same:]
    # Another first letter makes another word, as with height and weight.
    return a[1:] == b or a == b[1:] or (same > 0 and a[1:] == b[1:]) or a == b[1::-1] + b[2:]
