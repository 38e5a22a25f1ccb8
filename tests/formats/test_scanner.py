"""The compiled scanner may change the speed and nothing else; and no input gets past rows and rejections."""

import itertools
import json
import math
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_lr.formats.decoder import Decoder
from stream_lr.formats.json.objects import ObjectReader
from stream_lr.rows.arrow import cells_of
from stream_lr.rows.cells import WORDS, read_number
from stream_lr.rows.frames import rows_of
from stream_lr.slices import Slices
from tests.support.decoding import cells_read
from tests.support.encoding import Encoded, as_json, flats

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

ENVELOPE_WORDS = (
    "y x schema payload op before after source __deleted fields field name parameters scale value"
    " __op specversion data $date $numberLong database table type operationType documentKey"
)
keys = st.sampled_from([*ENVELOPE_WORDS.split(), " x", "x.y", ""]) | st.text(max_size=3)
words = st.sampled_from(
    [
        "c",
        "d",
        "true",
        "1,5",
        "NA",
        "-Infinity",
        "AeJA",
        "org.apache.kafka.connect.data.Decimal",
        '{"y": 1}',
        "[",
        "__debezium_unavailable_value",
    ]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=12)
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
)
documents = (anything | st.dictionaries(keys, anything, max_size=4)).map(
    lambda value: json.dumps(value).encode()
)
prefixes = st.sampled_from([b"", b"\0\0\0\0\1", b"\xff\xff\xff\xff", b"ARROW1", b'{"y":'])
records = st.none() | documents | st.builds(bytes.__add__, prefixes, st.binary(max_size=40) | documents)


def assert_scanner_changes_nothing(values):
    with_scanner = cells_read(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stream_lr.formats.json.objects.scan", lambda *_: (0, 0))
        assert with_scanner == cells_read(values)


@seeded
@given(st.lists(records, max_size=6))
def test_any_bytes_and_any_json_give_only_rows_or_rejections(values):
    encoded = Encoded(degree=2).records(values)
    accounted = {*encoded.origins, *encoded.skipped, *(rejection.origin for rejection in encoded.rejections)}
    assert accounted == set(range(len(values)))
    assert np.isfinite(encoded.x).all()
    assert np.isfinite(encoded.y).all()
    assert_scanner_changes_nothing(values)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_records_read_the_same_with_and_without_the_scanner(seed):
    rng = random.Random(seed)
    samples = [
        b'{"a": -12.5e-3, "b": "0.25", "c": "Troms\\u00f8", "d": null, "e": true, "y": 10}',
        b'\0\0\0\0\7{"s":{"t":0.123456789012345678901,"u":{"v":NaN}},"a":"1 234 567,25","b":"order:12345"}',
        '{"a":"  +Infinity   ","s":false,"é":"1.000.000 €","a ":1,"b":"1e999"}'.encode(),
        b'{"op":"c","after":{"y":1},"schema":null,"payload":{"y":2}}',
        b'{"m":"{\\"y\\":1}","n":{"m":"\\u007b\\"y\\":2}"}}\0\0',
        b'{"y":1,"t":"__debezium_unavailable_value","b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}',
        b'{"y":1,"b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==","m":"{}"}',
        b'{"y":{"$numberLong":"5"},"r":{"scale":1,"value":"Ap8="},"__lsn":7}',
        b'{"specversion":"1.0","data":{"y":1}}',
    ]
    values = []
    for _ in range(3000):
        value = bytearray(rng.choice(samples))
        for _ in range(rng.randrange(3)):
            place = rng.randrange(len(value))
            value[place : place + rng.randrange(2)] = rng.choices(
                b'{}":,\\.-+e019 \n\0\xffa', k=rng.randrange(2)
            )
        values.append(bytes(value))
    for start in range(0, len(values), 30):
        assert_scanner_changes_nothing(values[start : start + 30])


def test_short_strings_read_the_same_with_and_without_the_scanner():
    texts = [
        "".join(letters) for size in range(5) for letters in itertools.product("1.eNaAs=/ %#", repeat=size)
    ]
    texts += [spell(word) for word in WORDS for spell in (str.lower, str.upper, str.title, " {} ".format)]
    assert_scanner_changes_nothing(as_json({"x": text} for text in [*texts, "AeI=", "MDk=", "Bw==", "AeJA"]))


def spellings(rng):
    value = struct.unpack("d", rng.randbytes(8))[0]
    yield repr(value if math.isfinite(value) else 0.0)
    yield repr(rng.gauss(0, 1) * 10 ** rng.randrange(-30, 30))
    yield f"{rng.uniform(-1000, 1000):.{rng.randrange(22)}f}"
    yield f"{rng.randrange(10 ** rng.randrange(1, 23))}E{rng.randrange(-120, 120):+}"
    yield str(rng.randrange(10 ** rng.randrange(1, 25)))
    halfway = 2 * rng.randrange(2**52, 2**53) + 1
    yield str(halfway << rng.randrange(11))
    yield f"{halfway * 125 + rng.randrange(-1, 2)}e-3"


def test_every_reader_parses_numbers_to_the_same_bits_as_python():
    rng = random.Random(0)
    texts = [text for _ in range(10_000) for text in spellings(rng)]
    expected = [float(text) for text in texts]
    for template in ('{"x": %s}', '{"x": "%s"}', '[{"x": %s}]'):
        batches = Decoder().decode([(template % text).encode() for text in texts])
        assert np.concatenate([batch.rows.numbers[:, 0] for batch in batches]).tolist() == expected
    assert rows_of({"x": texts}).numbers[:, 0].tolist() == expected
    assert cells_of(pa.array(texts)).numbers.tolist() == expected


@seeded
@given(st.lists(st.text('0123456789+-.eE, "[]\t', max_size=5) | words | st.just("null"), max_size=4))
def test_columns_of_text_read_as_their_cells_do(texts):
    expected = [read_number(text) for text in texts]
    np.testing.assert_array_equal(rows_of({"x": texts}).numbers[:, 0], expected)
    np.testing.assert_array_equal(cells_of(pa.array(texts, pa.string())).numbers, expected)


def test_bad_records_leave_their_neighbours_to_the_scanner():
    values = as_json(row | {"meta": {"n": 1}} for row in flats(6))
    values[1:4] = [b'{"area": ', None, b'{"city": "\xff"}']
    assert ObjectReader(["y"]).read(Slices.of(values), 0)[1].tolist() == [0, 4, 5]
