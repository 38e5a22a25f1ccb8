"""Records as the pipeline takes them."""

from typing import NamedTuple

from stream_lr.arrays import Flags, Ints
from stream_lr.formats.schemas import Schemas
from stream_lr.slices import Slices

MAX_BATCH_BYTES = 128 << 20  # After decompression.
OVERSIZED = (
    b"(oversized)"  # This very object stands in for each value of a batch past that limit, as a whole buffer.
)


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

    def reached(self, end: int) -> tuple[dict[int, int], dict[int, tuple[int, int]]]:
        """What `offsets` and `last_read` would be, if it ended before this record."""
        (own_offsets, times, _, _), offsets, last_read = self.records, dict(self.offsets), {}
        for source in offsets:
            own = (self.partitions == source).nonzero()[0]
            if done := own.searchsorted(end):
                last_read[source] = int(own_offsets[own[done - 1]]), int(times[own[done - 1]])
            if done < len(own):
                offsets[source] = int(own_offsets[own[done]])
        return offsets, last_read

    def where(self, kept: Flags) -> "Step":
        """With only these records. The offsets still pass them all."""
        if kept.all():
            return self
        index = kept.nonzero()[0]
        return self._replace(records=self.records.select(index), partitions=self.partitions[index])
