"""The input's record batches, as fetched, to columns of committed records.

aiokafka spends 2 µs on the objects for each record, decompresses without a limit, and fails at a header
name that is not UTF-8. This reads only the fields that we use.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cramjam
import numpy as np

from stream_lr.kafka.client.batches import APPEND_TIME, CODEC, HEADER, Batch, DamagedBatchError
from stream_lr.kafka.client.reader import Fetched
from stream_lr.kernels.wire.record_scan import find_headers, scan_records
from stream_lr.pipeline.records import MAX_BATCH_BYTES, OVERSIZED, Records
from stream_lr.rows.framing import REGISTRY_PREFIX
from stream_lr.slices import Slices

MOST_STAND_INS = 100_000  # From one fetch.

_XERIAL = b"\x82SNAPPY\0"  # Java frames snappy in blocks, after this and two versions.
_SNAPPY = 2
_SCHEMA_HEADER = np.frombuffer(b"__value_schema_id", np.uint8)
_STREAM_CODECS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}


NO_RECORDS = Records(np.empty(0, np.int64), np.empty(0, np.int64), Slices.of([]), Slices.of([]))


def concatenate(pieces: Sequence[Records]) -> Records:
    if len(pieces) == 1:
        return pieces[0]
    offsets, timestamps, keys, values = zip(*pieces, strict=True)
    return Records(
        np.concatenate(offsets),
        np.concatenate(timestamps),
        Slices.concatenate(keys),
        Slices.concatenate(values),
    )


class Unpacked(NamedTuple):
    records: Records
    next_offset: int  # Past transaction markers, aborted records and what compaction has removed.
    size: int  # Bytes, decompressed.


def unpack(fetched: Fetched, offset: int, budget: int, *, headers: bool = False) -> Unpacked:
    """The committed records from `offset` on, stopping once they take up `budget` bytes.

    With `headers`, a schema id in a header is put before its value, where other serializers have it.
    """
    bodies: list[bytes | memoryview] = []
    table: list[int] = []
    size, next_offset = 0, offset
    for batch in fetched.batches():
        start, end, count, flags, time, top_time, _, _, wanted, data = batch
        if wanted:
            body = data[HEADER.size :]
            plain = _decompress(flags & CODEC, body) if flags & CODEC else body
            if plain is None:
                if bodies:
                    break
                return _oversized(batch, max(start, offset), budget)
            bodies.append(plain)
            size += len(plain)
            stamped = flags & APPEND_TIME
            table += (size, count, start, top_time if stamped else time, not stamped)
        next_offset = max(next_offset, end)
        if size >= budget:
            break
    records = _columns(b"".join(bodies), table, offset, fetched.where) if bodies else NO_RECORDS
    if headers and len(records.offsets):
        records = records._replace(values=_framed(records.values))
    return Unpacked(records, next_offset, size)


def _decompress(codec: int, body: memoryview) -> bytes | None:
    """None if it does not fit the limit. The broker has checked that it is well formed."""
    if codec == _SNAPPY:
        blocks = list(_xerial_blocks(body)) if body[: len(_XERIAL)] == _XERIAL else [body]
        if sum(map(cramjam.snappy.decompress_raw_len, blocks)) > MAX_BATCH_BYTES:
            return None
        return b"".join(map(cramjam.snappy.decompress_raw, blocks))
    for room in (min(32 * len(body), MAX_BATCH_BYTES), MAX_BATCH_BYTES):
        buffer = np.empty(room, np.uint8)
        try:
            return buffer[: _STREAM_CODECS[codec].decompress_into(body, buffer)].tobytes()
        except cramjam.DecompressionError:
            continue
    return None


def _xerial_blocks(body: memoryview) -> Iterator[memoryview]:
    at = 16
    while at < len(body):
        start, at = at + 4, at + 4 + int.from_bytes(body[at : at + 4])
        yield body[start:at]


def _oversized(batch: Batch, first: int, size: int) -> Unpacked:
    last = batch.start + batch.size  # Short of its end if compaction has thinned it.
    offsets = np.arange(first, min(first + MOST_STAND_INS, last))
    keys = Slices.nothing(len(offsets))
    values = Slices.within(OVERSIZED, np.zeros_like(offsets), np.full_like(offsets, len(OVERSIZED)))
    records = Records(offsets, np.full(len(offsets), batch.top_time), keys, values)
    return Unpacked(records, first + MOST_STAND_INS if first + MOST_STAND_INS < last else batch.end, size)


def _columns(data: bytes, table: list[int], offset: int, where: str) -> Records:
    batches = np.array(table, np.int64).reshape(-1, 5)
    found = np.empty((6, batches[:, 1].sum()), np.int64)
    if not scan_records(np.frombuffer(data, np.uint8), batches, found):
        raise DamagedBatchError(where, f"a record after offset {offset} is malformed")
    # A fetch begins with the whole batch that holds the offset.
    offsets, timestamps, key_at, key_size, value_at, value_size = found[:, found[0].searchsorted(offset) :]
    keys, values = Slices.within(data, key_at, key_size), Slices.within(data, value_at, value_size)
    return Records(offsets, timestamps, keys, values)


def _framed(values: Slices) -> Slices:
    """A record's headers follow its value."""
    (data,), found = values.buffers, np.zeros((2, len(values)), np.int64)
    ends = values.starts + values.sizes.clip(0)
    find_headers(np.frombuffer(data, np.uint8), ends, _SCHEMA_HEADER, found)
    found[1, (found[1] < REGISTRY_PREFIX) | (values.sizes < 0)] = 0
    if not found[1].any():
        return values
    spans = np.array([found[0], found.sum(axis=0), values.starts, ends]).T.tolist()
    joined = Slices.of([data[head:neck] + data[start:end] for head, neck, start, end in spans])
    return Slices.within(joined.buffers[0], joined.starts, np.where(values.sizes < 0, -1, joined.sizes))


def warm_up(*, headers: bool) -> None:
    records = _columns(bytes([12, 0, 0, 0, 1, 1, 0]), [7, 1, 0, 0, 1], 0, "")
    if headers:
        _framed(records.values)
