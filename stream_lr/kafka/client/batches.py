"""Kafka's record batches. The layout is in Kafka's documentation, under "Message Format"."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cramjam
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from google_crc32c import value as crc32c  # Ten times as fast as aiokafka's.

from stream_lr.errors import StreamLRError
from stream_lr.rows.framing import Record

HEADER = struct.Struct(">qiibIhiqqqhii")
CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20  # Bits of the flags.
_LENGTH_AT, _LENGTH_END, _CHECKSUM_AT, _FLAGS_AT, _PRODUCER_AT = 8, 12, 17, 21, 43
_GZIP = 1
_BULK_BYTES = 800_000  # As from many keys. A quick level is five times as fast, and leaves 30% more.


class Batch(NamedTuple):
    start: int
    end: int  # The next offset, even if compaction has removed the last records.
    size: int  # In records.
    flags: int
    first_time: int
    top_time: int
    producer: int
    epoch: int
    wanted: bool  # It has records, which are neither aborted nor a transaction's marker.
    data: memoryview

    def records(self) -> Iterable[Any]:
        records: Iterable[Any] = DefaultRecordBatch(self.data)
        return records


class DamagedBatchError(StreamLRError):
    def __init__(self, where: str, symptom: str) -> None:
        super().__init__(f"{where} is damaged on the broker ({symptom}); repair it from another replica.")


def split(data: bytes, aborted: Sequence[tuple[int, int]], where: str) -> Iterator[Batch]:
    """`aborted` has the producer id and first offset of each aborted transaction that overlaps the data."""
    view, at = memoryview(data), 0
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    while at + HEADER.size <= len(data):
        base, length, _, magic, crc, flags, last, time, top, producer, epoch, _, size = HEADER.unpack_from(
            data, at
        )
        start, at = at, at + _LENGTH_END + length
        if magic != 2:
            raise StreamLRError(
                f"The record at offset {base} is in the format of Kafka 0.10 or older, "
                "which is not read; begin after such records with --start-offset."
            )
        if at > len(data):  # The broker cuts the last batch at the fetch size.
            return
        if at < start + HEADER.size or crc32c(view[start + _FLAGS_AT : at]) != crc:
            raise DamagedBatchError(where, f"the batch at offset {base} fails its checksum")
        while upcoming and upcoming[-1][1] <= base + last:
            aborting.add(upcoming.pop()[0])
        # A marker ends its producer's transaction. Compaction can empty a batch.
        if flags & CONTROL and size:
            aborting.discard(producer)
        wanted = size and not flags & CONTROL and not (flags & TRANSACTIONAL and producer in aborting)
        yield Batch(base, base + last + 1, size, flags, time, top, producer, epoch, wanted, view[start:at])


def pack(records: Iterable[tuple[int, Record]], size: int) -> Iterator[bytearray]:
    """Records, each with its timestamp, in batches of up to `size` bytes. A larger one goes alone."""
    builder, count = None, 0
    for time, (key, value, headers) in records:
        while builder is None or builder.append(count, time, key, value, list(headers)) is None:
            if builder is not None:
                yield builder.build()
            builder, count = DefaultRecordBatchBuilder(2, 0, False, -1, -1, 0, size), 0
        count += 1
    if builder is not None:
        yield builder.build()


def new_header(length: int, count: int, time: int) -> bytes:
    """For a batch of so many bytes of records, all of one time. `sign` fills in the rest."""
    return HEADER.pack(
        0, HEADER.size - _LENGTH_END + length, -1, 2, 0, 0, count - 1, time, time, -1, -1, 0, count
    )


def gzipped(batch: bytearray, level: int) -> bytearray:
    """Compress a batch before it is signed, if it gains. aiokafka's builder has only the slowest level."""
    packed, records = batch[: HEADER.size], memoryview(batch)[HEADER.size :]
    if level == 1 or len(records) > _BULK_BYTES:
        packed += cramjam.gzip.compress(records, min(level, 2))
    else:  # Z_FILTERED passes over short matches, which among digits cost more than they save.
        packer = zlib.compressobj(level, wbits=16 + zlib.MAX_WBITS, strategy=zlib.Z_FILTERED)
        packed += packer.compress(records) + packer.flush()
    struct.pack_into(">i", packed, _LENGTH_AT, len(packed) - _LENGTH_END)
    struct.pack_into(">h", packed, _FLAGS_AT, _GZIP)
    return min(batch, packed, key=len)


def sign(batch: bytearray, producer: int, epoch: int, sequence: int, *, transactional: bool) -> int:
    """Make a new or fetched batch this producer's next, and return the sequence number after it."""
    header = HEADER.unpack_from(batch)
    struct.pack_into(">q", batch, 0, 0)
    struct.pack_into(">h", batch, _FLAGS_AT, header[5] & CODEC | TRANSACTIONAL * transactional)
    struct.pack_into(">qhi", batch, _PRODUCER_AT, producer, epoch, sequence)
    struct.pack_into(">I", batch, _CHECKSUM_AT, crc32c(memoryview(batch)[_FLAGS_AT:]))
    return int(sequence + header[-1]) % 2**31
