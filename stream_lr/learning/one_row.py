"""A short cut for single rows of plain cells. Building a batch around one would cost ten times the row.

It writes the cells where the kernels read them, and does no more. Whatever needs a decision, such as a new
field, a nested cell or a rejection, it leaves to the pipeline. So it changes the speed, and no result.
"""

import math
import struct
import threading
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.layout import FITS
from stream_lr.kernels.one_row import NOT_TAKEN, Desk, Scratch
from stream_lr.kernels.readout import FIGURES
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.rows.amounts import HEX_OR_HUGE
from stream_lr.rows.cells import NUMBER_TYPES, read_label, read_number
from stream_lr.rows.columns import ABSENT, LABELS, UNITS, Labels, Rows

SEATED_ROWS = 256  # The window is given room for so many at a time, or for as many as it has.
_ONLY_NUMBERS = NUMBER_TYPES.issuperset
_read_text = lru_cache(maxsize=4096)(read_number)
_label_of = lru_cache(maxsize=4096, typed=True)(read_label)

Row = dict[Any, Any]


@dataclass(slots=True)
class _Seat:
    learner: Learner
    left: int  # Rows that it may learn.
    desk: Desk
    terms: Floats  # Like the next, what `peek` has written.
    coefficients: Floats
    labelled: list[tuple[str, int]]  # The fields whose labels it reads, and their columns.
    measured: set[int]  # The columns in which text may be an amount.


class OneRow:
    """For models that nobody saves or publishes. Call `forget` before any other use of them."""

    def __init__(self, models: Models, beside: tuple[str, str]) -> None:
        """`beside` names the target and the weight, which come beside a row."""
        settings = models.settings
        self._models, self._beside, self._key_field = models, beside, settings.model_per
        has_stages = settings.time or settings.derived or settings.missing or settings.valid
        has_watchers = settings.has_output or settings.on_shock == "hold" or settings.key_ttl or settings.pool
        self._is_plain = not (has_stages or has_watchers)
        self._seats: dict[str | None, _Seat] = {}
        self._scoring = threading.Lock()  # There is one place for cells, and a server may score in threads.
        self._figures = np.zeros(1, FIGURES)  # Scratch.
        self._known = 0  # The count of names that the cells are laid out for.

    def __reduce__(self) -> tuple[type, tuple[Models, tuple[str, str]]]:
        return OneRow, (self._models, self._beside)

    def forget(self) -> None:
        self._seats.clear()

    def learn(self, row: Row, target: Any, weight: Any) -> bool:
        """False if the row is still to be learned."""
        if not (seat := self._filled(row, (target, weight))) or (event := seat.desk.learn()) == NOT_TAKEN:
            return False
        self._models.samples += 1
        seat.left -= 1
        if event or not seat.left:  # Its arrays may now be replaced.
            self._models.fleet.release(self._seats.pop(seat.learner.key).learner)
            seat.learner.attend(event)
        seat.learner.end_turn()
        return True

    def predict(self, row: Row) -> float | None:
        with self._scoring:
            if not (seat := self._filled(row, (0.0, 1.0))):
                return None
            intercept = seat.desk.peek()
            return intercept + float(seat.terms.dot(seat.coefficients))

    def _filled(self, row: Row, beside: tuple[Any, Any]) -> _Seat | None:
        """The row's model, once its cells are in place."""
        if type(row) is not dict:
            return None
        key = None
        if self._key_field:
            if (cell := row.get(self._key_field)).__class__ not in (str, int):
                return None
            key = _label_of(cell)
        if not (seat := self._seats.get(key) or self._seat(key)):
            return None
        try:
            cells = self._in_order(row) + beside if len(row) == self._width else ()
            if cells and _ONLY_NUMBERS(map(type, cells)) and math.hypot(*cells) < HEX_OR_HUGE:
                self._pack(*cells)
            elif not self._fill_singly(row, beside, seat):
                return None
        except (KeyError, OverflowError):
            return None
        for name, column in seat.labelled:
            self._labels[column] = hash(_label_of(row.get(name)))
        return seat

    def _fill_singly(self, row: Row, beside: tuple[Any, Any], seat: _Seat) -> bool:
        if not (_ONLY_NUMBERS(map(type, beside)) and math.hypot(*beside) < HEX_OR_HUGE):
            return False
        cells, columns = self._cells, self._columns
        cells[:] = self._absent
        for name, cell in row.items():
            column, kind = columns[name], type(cell)
            if kind is str:
                number = _read_text(cell)
                if abs(number) > HEX_OR_HUGE and column in seat.measured:
                    return False
            elif kind in NUMBER_TYPES and abs(cell) < HEX_OR_HUGE:
                number = float(cell)
            elif cell is None or (kind in NUMBER_TYPES and cell != cell):
                number = math.nan
            else:
                return False
            cells[column] = number
        cells[-2], cells[-1] = map(float, beside)
        return True

    def _seat(self, key: str | None) -> _Seat | None:
        models = self._models
        learner = models.learners.get(key) if self._is_plain else None
        if not learner or learner.hold or not learner.regression.samples:
            return None
        if self._known != len(models.seen.names):
            self._lay_out()
        rows, left = self._rows, min(SEATED_ROWS, learner.regression.samples, learner.turn_rows)
        place, wanted = models.fleet.seat(learner, rows, left), learner.encoder.plan_for(rows).labelled
        terms = len(learner.encoder.columns)
        scratch = Scratch(
            *(rows.numbers, rows.hashes(frozenset()), np.zeros(1, np.int64)),
            *(np.empty((1, terms)), np.empty(3), np.empty(terms)),
            *(float(models.settings.horizon_rows or 1), np.empty((len(FITS) + 1, terms + 1)), self._figures),
        )
        self._seats[key] = seat = _Seat(
            learner,
            left,
            Desk(models.fleet.seats, place, scratch),
            scratch.x[0],
            scratch.served,
            [(rows.names[column], column) for plane, column in wanted if plane == LABELS],
            {column for plane, column in wanted if plane == UNITS},
        )
        return seat

    def _lay_out(self) -> None:
        """A column for each field that a learned row has had."""
        seen = self._models.seen.names
        names = [name for name in seen if name not in self._beside]
        self._known, self._width = len(seen), len(names)
        self._columns = {name: column for column, name in enumerate(names)}
        self._in_order = (
            itemgetter(*names) if len(names) > 1 else lambda row: tuple(row[name] for name in names)
        )
        numbers, blank = np.full((1, len(names) + 2), ABSENT), Labels(np.zeros(1, np.int64), [""])
        self._rows = Rows((*names, *self._beside), numbers, lambda _: blank)
        hashes = self._rows.hashes(frozenset())
        hashes[:] = 0
        self._cells, self._absent = numbers[0].data, numbers[0].copy().data
        self._pack = partial(struct.Struct(f"{len(names) + 2}d").pack_into, self._cells, 0)
        self._labels = hashes[LABELS, :, 0].data
