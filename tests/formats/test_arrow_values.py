import datetime
import io
import math
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_lr.formats.decoder import Decoder
from stream_lr.rows.batch import batch_from_columns
from stream_lr.rows.columns import LABELS, UNITS
from tests.support.encoding import TRUTH, Encoded, as_arrow, as_json, flats


@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
def test_arrow_gives_the_same_terms_as_json(compression):
    rows = flats()
    tables = [
        pa.Table.from_pylist(rows[:20]),
        pa.concat_tables(pa.Table.from_pylist([row]) for row in rows[30:]),
    ]
    first, last = (as_arrow(table, compression=compression) for table in tables)
    encoded = Encoded().records([first, *as_json(rows[20:30]), last])
    assert encoded.coefficients() == pytest.approx(TRUTH)
    assert encoded.bits() == Encoded().dicts(rows).bits()
    assert encoded.origins == [0] * 20 + list(range(1, 11)) + [11] * 30


def test_an_arrow_file_is_read_too():
    table, sink = pa.Table.from_pylist(flats()), io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    assert Encoded().records([sink.getvalue()]).coefficients() == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1.5, None, math.inf, math.nan]),
        pa.array([0.1, None, 2, 0.1], pa.float32()),
        pa.array([2**60 + 1, None, 2**60, 3]),
        pa.array([1, None, 3, 3], pa.uint8()),
        pa.array([True, None, False, True]),
        pa.array([Decimal("0.10"), None, Decimal("-3.00"), Decimal("0.10")]),
        pa.array(["1.5", "NA", " 2 ", "oops"]),
        pa.array(["a", None, "b", "a"], pa.string_view()),
        pa.array(["a", None, "b", "a"]).dictionary_encode(),
        pa.array([{"a": 1, "b": {"c": 2}}, None, {"a": 3, "b": None}, {"a": 4}]),
        pa.array([[1.0, 2.0], None, [3.0], []]),
        pa.array([[1.0, 2.0], None, [3.0, 4.0], [5.0, 6.0]], pa.list_(pa.float64(), 2)),
        pa.array([datetime.datetime(2024, 1, day) for day in range(1, 5)]),
        pa.nulls(4),
    ],
    ids=lambda column: str(column.type),
)
def test_each_type_reads_as_its_python_values_do(column):
    table = pa.table({"f": column, "y": [1.0, 2.0, 3.0, 4.0]})
    for options in [{}] if pa.types.is_temporal(column.type) else [{}, {"categorical": ("f",)}]:
        encoded = Encoded(**options).records([as_arrow(table)])
        assert encoded.bits() == Encoded(**options).dicts(table.to_pylist()).bits()
        assert encoded.y == [1, 2, 3, 4]


def test_columns_of_other_types_do_not_stop_the_rest():
    tags = pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8()))
    table = pa.table({"tags": tags, "id": [b"\xff", b"\xfe"], "x": [1, 2], "y": [3, 4]})
    assert Encoded().records([as_arrow(table)]).names == ["tags.a", "x", "tags.a=(missing)"]


@pytest.mark.parametrize("zone", ["Z", "GMT+01:00", "+01", "UTC", "Europe/Oslo", "Mars/Olympus"])
def test_a_time_is_left_out_whatever_its_zone(zone):
    times = pa.array([1_700_000_000_000 + 977 * n for n in range(9)], pa.timestamp("ms", zone))
    nested = pa.StructArray.from_arrays([times], ["at"])
    table = pa.table(
        {"at": times, "in": nested, "coded": times.dictionary_encode(), "x": range(9), "y": range(9)}
    )
    encoded = Encoded().records([as_arrow(table)])
    assert (encoded.names, encoded.y) == (["x"], list(range(9)))


def test_frames_and_columns_give_the_same_terms():
    frame = pd.DataFrame(flats())
    for columns in (frame, frame.convert_dtypes(), frame.astype({"city": "category"}), frame.to_dict("list")):
        assert Encoded().batches([batch_from_columns(columns)]).bits() == Encoded().dicts(flats()).bits()


@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.table({"y": np.zeros(1_000_001, np.int8)}),
        lambda: pa.table({f"x{n}": pa.nulls(500_000) for n in range(30)}),
        lambda: pa.table({"y": [1], "text": ["a" * 70_000_000]}),
        lambda: pa.table({"y": [1], "text": pa.array(["a" * 70_000_000]).dictionary_encode()}),
    ],
    ids=["rows", "cells", "bytes", "dictionary"],
)
def test_a_small_record_that_unpacks_past_a_limit_is_not_unpacked(make, monkeypatch):
    value = as_arrow(make(), compression="zstd")
    monkeypatch.delattr(pa.ipc, "open_stream")
    assert len(value) < 100_000
    assert Encoded().records([value]).reasons == [(0, "over_limit")]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_damaged_stream_gives_rows_or_one_rejection(compression):
    rng = random.Random(0)
    rows = [row | {"v": [1.0, 2.0], "s": {"a": 1}} for row in flats(5)]
    whole = as_arrow(pa.Table.from_pylist(rows), compression=compression)
    for _ in range(1000):
        value = bytearray(whole[: rng.choice([len(whole), rng.randrange(5, len(whole))])])
        for _ in range(rng.randrange(3)):
            value[rng.randrange(4, len(value))] = rng.randrange(256)
        [batch] = Decoder().decode([bytes(value)])
        assert bool(len(batch.rows)) != len(batch.rejections)
        batch.rows.hashes({(plane, at) for plane in (LABELS, UNITS) for at in batch.rows.position.values()})
