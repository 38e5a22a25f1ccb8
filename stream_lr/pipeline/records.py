"""Records as the pipeline takes them."""

from functools import cached_property
from typing import NamedTuple

from stream_lr.arrays import Flags, Ints
from stream_lr.formats.schemas import Schemas
from stream_lr.slices import Slices

MAX_BATCH_BYTES = 128 << 20  # After decompression.
# This very object stands in for each value of a batch past that limit, as a whole buffer.
OVERSIZED = b"(oversized)"


class Records(NamedTuple):
    offsets: Ints
    timestamps: Ints
    keys: Slices
    values: Slices

    def select(self, index: slice | Ints) -> "Records":
        return Records(self.offsets[index], self.timestamps[index], self.keys[index], self.values[index])


class Lot(NamedTuple):
    """Records to write, as slices of two buffers."""

    keys: bytes
    values: bytes
    spans: Ints  # For each record, its key's start and size, which is -1 for none, and then its value's.


class Step(NamedTuple):
    """Records in the order to learn them."""

    records: Records
    partitions: Ints  # As `sources.py` numbers them, here and below.
    offsets: dict[int, int]  # For each partition, the next offset once these are learned.
    last_read: dict[int, tuple[int, int]]  # The offset and timestamp of each partition's last record here.
    schemas: Schemas | None = None  # Those that the records need.

    def where(self, kept: Flags) -> "Step":
        """With only these records. The offsets still pass them all."""
        if kept.all():
            return self
        index = kept.nonzero()[0]
        return self._replace(records=self.records.select(index), partitions=self.partitions[index])


class Course:
    """How far each source has been read at any record of a step. It holds on to no keys or values."""

    def __init__(self, step: Step) -> None:
        self._offsets, self._times = step.records.offsets, step.records.timestamps
        self._sources, self._ends = step.partitions, step.offsets

    @cached_property
    def _own(self) -> dict[int, Ints]:
        return {source: (self._sources == source).nonzero()[0] for source in self._ends}

    def reached(self, end: int) -> tuple[dict[int, int], dict[int, tuple[int, int]]]:
        """What the step's `offsets` and `last_read` would be, if it ended before this record."""
        offsets, last_read = dict(self._ends), {}
        for source, own in self._own.items():
            if done := own.searchsorted(end):
                last_read[source] = int(self._offsets[own[done - 1]]), int(self._times[own[done - 1]])
            if done < len(own):
                offsets[source] = int(self._offsets[own[done]])
        return offsets, last_read
