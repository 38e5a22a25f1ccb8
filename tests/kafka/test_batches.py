"""Unpacking is checked against batches that aiokafka's builder wrote."""

import json
import struct

import cramjam
import numpy as np
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import DamagedBatchError, gzipped, sign, split
from stream_lr.kafka.client.reader import Fetched
from stream_lr.kafka.service.input import records as unpacking
from stream_lr.kafka.service.output.framing import frame
from stream_lr.pipeline.predictions.predicted import Predicted, Predictions
from stream_lr.pipeline.records import Records, Step
from stream_lr.pipeline.sources import Sources
from stream_lr.slices import Slices

ROOM = 1 << 30
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def build(base, records, codec=0, producer=-1):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, ROOM)
    for index, (timestamp, key, value, headers) in enumerate(records):
        builder.append(index, timestamp, key, value, headers)
    return struct.pack(">q", base) + bytes(builder.build())[8:]


def batch(base, *values, **options):
    return build(base, [(1000 + index, None, value, []) for index, value in enumerate(values)], **options)


def patched(data, at, content):
    data = bytearray(data)
    data[at : at + len(content)] = content
    data[8:12] = struct.pack(">i", len(data) - 12)
    data[17:21] = struct.pack(">I", calc_crc32c(bytes(data[21:])))
    return bytes(data)


def marker(base, producer):
    return patched(batch(base, b"marker", producer=producer), 21, b"\x00\x30")


def unpack(data, offset, aborted, budget):
    return unpacking.unpack(Fetched(data, aborted), offset, budget)


def values(data, offset=0, aborted=(), budget=ROOM):
    records, next_offset, _ = unpack(data, offset, aborted, budget)
    return list(records.values), next_offset


CONTENT = st.none() | st.binary(max_size=300)
HEADERS = st.lists(st.tuples(st.text("abé", max_size=4), CONTENT), max_size=2)
RECORDS = st.lists(st.tuples(st.integers(0, 2**62), CONTENT, CONTENT, HEADERS), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(RECORDS, st.sampled_from(list(CODECS.values()))), min_size=1, max_size=4))
def test_gives_back_what_was_written(written):
    data, expected = b"", []
    for records, codec in written:
        base = 2**40 + len(expected)
        data += build(base, records, codec)
        expected += [(base + index, *record[:3]) for index, record in enumerate(records)]
    records, next_offset, _ = unpack(data, 0, (), ROOM)
    assert list(zip(*records, strict=True)) == expected
    assert next_offset == expected[-1][0] + 1


def test_begins_inside_a_batch_and_leaves_a_cut_one():
    data = batch(0, b"a", b"b", b"c") + batch(3, b"d")
    assert values(data, 1) == ([b"b", b"c", b"d"], 4)
    for cut in (1, 20, 68):
        assert values(data[:-cut], 1) == ([b"b", b"c"], 3)


def test_leaves_out_aborted_records_and_markers():
    data = b"".join(
        [
            batch(0, b"aborted", producer=7),
            batch(1, b"other", producer=8),
            batch(2, b"aborted", producer=7),
            marker(3, 7),
            batch(4, b"committed", producer=7),
            marker(5, 7),
            batch(6, b"aborted", producer=7),
            marker(7, 7),
        ]
    )
    assert values(data, aborted=[(7, 6), (7, 0)]) == ([b"other", b"committed"], 8)


def test_passes_a_control_batch_that_compaction_emptied():
    empty = patched(marker(0, 7)[:61], 57, bytes(4))
    assert values(empty + batch(1, b"a")) == ([b"a"], 2)


def test_a_header_name_need_not_be_utf8():
    data = build(0, [(0, None, b"a", [("NAME", b"")])])
    assert values(patched(data, data.index(b"NAME"), b"\xff\xfe")) == ([b"a"], 1)


def test_the_brokers_append_time_replaces_the_producers():
    data = patched(patched(batch(0, b"a", b"b"), 21, b"\x00\x08"), 35, struct.pack(">q", 5555))
    assert unpack(data, 0, (), ROOM).records.timestamps.tolist() == [5555, 5555]


def test_stops_at_the_budget():
    data = b"".join(batch(base, bytes(1000), codec=CODECS["zstd"]) for base in range(10))
    assert values(data, budget=2500) == ([bytes(1000)] * 3, 3)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_past_the_limit_costs_only_itself(codec, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BATCH_BYTES", 100_000)
    first, large, last = batch(0, b"a"), batch(1, bytes(200_000), codec=CODECS[codec]), batch(2, b"b")
    assert values(first + large + last) == ([b"a"], 1)
    (stand_in,), next_offset = values(large + last, 1)
    assert stand_in is unpacking.OVERSIZED
    assert next_offset == 2


def test_snappy_without_javas_framing_has_the_same_limit(monkeypatch):
    plain = batch(0, bytes(200_000))
    data = patched(plain[:61] + bytes(cramjam.snappy.compress_raw(plain[61:])), 21, b"\x00\x02")
    assert values(data) == ([bytes(200_000)], 1)
    monkeypatch.setattr(unpacking, "MAX_BATCH_BYTES", 100_000)
    assert values(data) == ([unpacking.OVERSIZED], 1)


def test_the_many_records_of_a_batch_past_the_limit_come_in_portions(monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BATCH_BYTES", 1000)
    monkeypatch.setattr(unpacking, "MOST_STAND_INS", 40)
    data = batch(5, *[bytes(100)] * 100, codec=CODECS["zstd"])
    for offset, end in [(5, 45), (45, 85), (85, 105)]:
        records, next_offset, _ = unpack(data, offset, (), ROOM)
        assert (records.offsets.tolist(), next_offset) == (list(range(offset, end)), end)


def test_damage_is_never_read_as_records():
    data = batch(0, b"abc", b"def")
    with pytest.raises(DamagedBatchError, match="checksum"):
        values(data.replace(b"abc", b"abd"))
    with pytest.raises(DamagedBatchError, match="malformed"):
        values(patched(data, 57, struct.pack(">i", 3)))
    with pytest.raises(DamagedBatchError, match="malformed"):
        values(patched(data, data.index(b"abc") - 1, b"\x7e"))


def test_names_the_old_message_format():
    with pytest.raises(StreamLRError, match=r"0\.10 or older"):
        values(patched(batch(0, b"a"), 16, b"\x01"))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(
        st.tuples(st.none() | st.binary(max_size=70) | st.just(b"k" * 9000), st.text(), st.integers(1, 70)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([300, 20_000]),
)
def test_aiokafka_reads_the_predictions_that_we_frame(inputs, size):
    predicted, expected = Predicted(Sources({0: "a"})), []
    for offset, (key, identifier, rows) in enumerate(inputs):
        keys, zeros, unknown = (
            Slices.of([b"other", key]),
            np.zeros(rows, np.int64),
            np.full(rows, np.nan),
        )
        step = Step(Records(np.array([-1, offset]), np.zeros(2), keys, keys), np.array([0, 7]), {}, {})
        predicted.add(
            step,
            1,
            Predictions(zeros, [identifier] * rows, np.arange(rows) / 3, unknown, unknown, zeros + 5, None),
        )
        same = {
            "id": identifier,
            "low": None,
            "high": None,
            "version": 5,
            "key": None,
            "partition": 7,
            "offset": offset,
        }
        expected += [(key, same | {"prediction": row / 3}, 1234) for row in range(rows)]
    found = []
    for plain in frame(predicted.drain(), 1234, size):
        sign(packed := gzipped(plain, 1), 1, 0, 0, transactional=True)
        (read,) = split(bytes(packed), (), "")
        assert len(plain) <= size or read.size == 1
        assert [record.offset for record in read.records()] == list(range(read.end))
        found += [(record.key, json.loads(record.value), record.timestamp) for record in read.records()]
    assert found == expected
