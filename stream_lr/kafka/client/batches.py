"""Kafka's record batches, as fetched, to columns of committed records.

aiokafka's consumer spends 2 µs on the objects for each record, and stops for good at an empty
control batch or at a header name that is not UTF-8. This reads only the fields that we use.
The layout is in Kafka's documentation, under "Message Format".
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import cramjam
import numpy as np
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.util import calc_crc32c
from numpy.typing import NDArray

from stream_lr.arrays import Ints
from stream_lr.errors import StreamLRError
from stream_lr.kernels.record_scan import scan_records

MAX_BATCH_BYTES = 128 << 20  # After decompression.

# Stands in for each value of a batch past that limit; the decoder rejects it for its size.
OVERSIZED = bytes(MAX_BATCH_BYTES)

_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH_END, _CHECKED_FROM = 12, 21
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_SNAPPY = 2
_STREAM_CODECS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}


class Records(NamedTuple):
    offsets: Ints
    timestamps: Ints
    keys: NDArray[np.object_]  # Each bytes or None.
    values: NDArray[np.object_]

    def select(self, index: slice | Ints) -> "Records":
        return Records(self.offsets[index], self.timestamps[index], self.keys[index], self.values[index])


NO_RECORDS = Records(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, object), np.empty(0, object))


def concatenate(pieces: Sequence[Records]) -> Records:
    return pieces[0] if len(pieces) == 1 else Records(*map(np.concatenate, zip(*pieces, strict=True)))


class Unpacked(NamedTuple):
    records: Records
    next_offset: int  # Past transaction markers, aborted records and what compaction has removed.
    size: int  # Bytes, decompressed.


def unpack(data: bytes, offset: int, aborted: Sequence[tuple[int, int]], budget: int) -> Unpacked:
    """The committed records from `offset` on, stopping once they take up `budget` bytes.

    `aborted` has the producer id and first offset of each aborted transaction that overlaps the data.
    """
    view = memoryview(data)
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    bodies: list[bytes | memoryview] = []
    table: list[int] = []
    at, size, next_offset = 0, 0, offset
    while at + _HEADER.size <= len(data) and size < budget:
        base, length, _, magic, crc, flags, last, time, top_time, producer, _, _, count = _HEADER.unpack_from(
            data, at
        )
        start, at = at, at + _LENGTH_END + length
        if magic != 2:
            raise StreamLRError(
                f"The record at offset {base} is in the format of Kafka 0.10 or older, "
                "which is not read; begin after such records with --start-offset."
            )
        if at > len(data):  # The broker cuts the last batch at the fetch size.
            break
        if at < start + _HEADER.size or calc_crc32c(view[start + _CHECKED_FROM : at]) != crc:
            raise CorruptRecordException(f"the batch at offset {base} fails its checksum")
        while upcoming and upcoming[-1][1] <= base + last:
            aborting.add(upcoming.pop()[0])

        if flags & _CONTROL:
            if count:  # A marker ends its producer's transaction. Compaction can leave an empty batch.
                aborting.discard(producer)
        elif count and not (flags & _TRANSACTIONAL and producer in aborting):
            body = view[start + _HEADER.size : at]
            plain = _decompress(flags & _CODEC, body) if flags & _CODEC else body
            if plain is None:
                if bodies:
                    break
                oversized = _oversized(max(base, offset), count, base + last, top_time)
                return Unpacked(oversized, base + last + 1, budget)
            bodies.append(plain)
            size += len(plain)
            stamped = flags & _LOG_APPEND_TIME
            table += (size, count, base, top_time if stamped else time, not stamped)
        next_offset = max(next_offset, base + last + 1)
    return Unpacked(_columns(b"".join(bodies), table, offset) if bodies else NO_RECORDS, next_offset, size)


def _decompress(codec: int, body: memoryview) -> bytes | None:
    """None if it does not fit the limit. The broker has checked that it is well formed."""
    if codec == _SNAPPY:  # Expands at most 22 times.
        return bytes(snappy_decode(body))
    for room in (min(32 * len(body), MAX_BATCH_BYTES), MAX_BATCH_BYTES):
        buffer = np.empty(room, np.uint8)
        try:
            return buffer[: _STREAM_CODECS[codec].decompress_into(body, buffer)].tobytes()
        except cramjam.DecompressionError:
            continue
    return None


def _oversized(first: int, count: int, last: int, timestamp: int) -> Records:
    offsets = np.arange(first, min(first + count, last + 1))
    values = np.array([OVERSIZED] * len(offsets), object)
    return Records(offsets, np.full(len(offsets), timestamp), np.empty(len(offsets), object), values)


def _columns(data: bytes, table: list[int], offset: int) -> Records:
    batches = np.array(table, np.int64).reshape(-1, 5)
    found = np.empty((6, batches[:, 1].sum()), np.int64)
    if not scan_records(np.frombuffer(data, np.uint8), batches, found):
        raise CorruptRecordException(f"a record after offset {offset} is malformed")
    # A fetch begins with the whole batch that holds the offset.
    offsets, timestamps, key_at, key_size, value_at, value_size = found[:, found[0].searchsorted(offset) :]
    return Records(offsets, timestamps, _cut(data, key_at, key_size), _cut(data, value_at, value_size))


def _cut(data: bytes, starts: Ints, sizes: Ints) -> NDArray[np.object_]:
    null = sizes < 0
    if null.all():
        return np.empty(len(sizes), object)
    spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    pieces = np.fromiter([data[start:end] for start, end in spans], object, len(sizes))
    pieces[null] = None
    return pieces


def warm_up() -> None:
    _columns(bytes([12, 0, 0, 0, 1, 1, 0]), [7, 1, 0, 0, 1], 0)
