"""What every reader hands to the learner: rows, and an account of the input that gave none."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import LimitError, ShapeError, flatten
from stream_lr.rows.columns import Rows, rows_from_flat
from stream_lr.rows.frames import rows_of
from stream_lr.rows.notes import Instant, Note

BATCH_CELLS = 1_000_000  # Readers cut their batches at about this many rows × fields.


class Reason(StrEnum):
    """Why a record or a row was rejected. These are metric labels, so the set is small and fixed."""

    MALFORMED = "malformed"
    UNSUPPORTED_FORMAT = "unsupported_format"
    UNKNOWN_SCHEMA = "unknown_schema"
    OVER_LIMIT = "over_limit"
    NO_TARGET = "no_target"
    BAD_TARGET = "bad_target"
    BAD_WEIGHT = "bad_weight"
    BAD_TIME = "bad_time"
    NUMBER_FORMAT = "number_format"
    VALUE_TOO_LARGE = "value_too_large"
    OUT_OF_RANGE = "out_of_range"
    NO_KEY = "no_key"
    TOO_MANY_KEYS = "too_many_keys"
    NO_ID = "no_id"
    DUPLICATE_ID = "duplicate_id"
    EXPIRED = "expired"
    UNMATCHED = "unmatched"


class Rejection(NamedTuple):
    origin: int
    reason: Reason
    detail: str


class Refusal(NamedTuple):
    """Rows of a batch that one cause rejects. The words cost more than a row, so they come on demand."""

    rows: Ints
    reason: Reason
    detail: Callable[[int], str]


class Unusable(Exception):
    """A record, or a row in one, is to be rejected."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    @classmethod
    def of_shape(cls, error: ShapeError) -> "Unusable":
        return cls(Reason.OVER_LIMIT if isinstance(error, LimitError) else Reason.MALFORMED, str(error))

    def at(self, origin: int) -> Rejection:
        return Rejection(origin, self.reason, str(self))


@dataclass
class Batch:
    rows: Rows
    origins: Ints  # For each row, the index of its message, or its row number in the file.
    rejections: list[Rejection] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)  # Origins of tombstones and deletes.

    def rejections_with(self, refusals: Sequence[Refusal]) -> list[Rejection]:
        """One for each rejected row, in order. A record's rows with one cause share the first one's."""
        late: list[Rejection] = []
        if refusals:
            rows = np.concatenate([refusal.rows for refusal in refusals])
            causes = np.repeat(np.arange(len(refusals)), [len(refusal.rows) for refusal in refusals])
            order = np.argsort(rows, kind="stable")
            rows, causes, origins = rows[order], causes[order], self.origins[rows[order]]
            _, first, shared = np.unique(origins * len(refusals) + causes, True, True)
            made = [
                Rejection(origin, refusals[cause].reason, refusals[cause].detail(row))
                for origin, cause, row in np.stack([origins, causes, rows], 1)[first].tolist()
            ]
            late = list(map(made.__getitem__, shared.tolist()))
        return sorted(self.rejections + late, key=attrgetter("origin"))


class Chunk(NamedTuple):
    """A batch from a file."""

    batch: Batch
    cells: Callable[[], list[dict[str, object]]]  # Its rows as they were written.
    blank: Sequence[int] = ()  # The origins of rows whose cells are all empty, which are not in the batch.


@dataclass
class BatchBuilder:
    """Gathers a batch row by row."""

    flat: list[dict[str, object]] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    notes: dict[int, Note] = field(default_factory=dict)  # By row.

    def add(self, origin: int, row: Mapping[Any, object]) -> None:
        try:
            cells = flatten(row)
        except ShapeError as error:
            self.rejections.append(Unusable.of_shape(error).at(origin))
        else:
            self.flat.append(cells)
            self.origins.append(origin)
            self.names.update(cells)

    def add_noted(self, origin: int, note: Note, key: bytes | None) -> None:
        row, before = len(self.flat), None
        self.add(origin, note.cells)
        if len(self.flat) > row and (note.op or Instant in map(type, self.flat[row].values())):
            with suppress(ShapeError):
                before = note.before and flatten(note.before)
            self.notes[row] = Note(self.flat[row], note.op, before, note.unavailable, key)

    def build(self) -> Batch:
        rows = rows_from_flat(self.flat)
        if self.notes:
            rows.notes = np.fromiter(map(self.notes.get, range(len(rows))), object, len(rows))
        return Batch(rows, np.array(self.origins, np.int64), self.rejections, self.skipped)


def batch_from_dicts(rows: Sequence[Mapping[Any, object]]) -> Batch:
    """Origins are the indexes of the dicts."""
    builder = BatchBuilder()
    for origin, row in enumerate(rows):
        builder.add(origin, row)
    return builder.build()


def batch_from_columns(columns: Any) -> Batch:
    """From a pandas frame, or a mapping of names to arrays. Origins are the indexes of the rows."""
    rows = rows_of(columns)
    return Batch(rows, np.arange(len(rows)))
