import base64
import json
import math
import tracemalloc

import pytest

from stream_lr.formats.decoder import Decoder
from stream_lr.rows.batch import BATCH_CELLS
from tests.support.encoding import TRUTH, Encoded, as_json, flats

DECIMAL = "org.apache.kafka.connect.data.Decimal"
ROW_SCHEMA = {"type": "struct", "fields": [{"field": "area", "name": DECIMAL, "parameters": {"scale": "2"}}]}
EVENT_SCHEMA = {"type": "struct", "fields": [{"field": "after"} | ROW_SCHEMA]}


def unscaled(value):
    return base64.b64encode(round(value * 100).to_bytes(3, signed=True)).decode()


def with_decimal(row):
    return row | {"area": unscaled(row["area"])}


def event(row, op="c"):
    return {"before": None, "after": row, "source": {"table": "flats"}, "op": op, "ts_ms": 1700000000000}


def each(change):
    return lambda rows: as_json(map(change, rows))


FORMS = {
    "flat": as_json,
    "compact and unescaped": lambda rows: [
        json.dumps(r, separators=",:", ensure_ascii=False).encode() for r in rows
    ],
    "indented": lambda rows: [json.dumps(row, indent=2).encode() + b"\r\n" for row in rows],
    "byte-order mark": lambda rows: [b"\xef\xbb\xbf" + value for value in as_json(rows)],
    "numbers as strings": each(lambda row: {name: str(cell) for name, cell in row.items()}),
    "reversed fields": each(lambda row: dict(reversed(row.items()))),
    "with an id and a time": each(
        lambda row: row | {"at": f"2024-01-01T00:00:{row['rooms']:02}", "note": None}
    ),
    "array": lambda rows: as_json([rows[:25], rows[25:]]),
    "lines": lambda rows: [b"\r\n".join(as_json(rows)) + b"\n\n"],
    "registry": lambda rows: [b"\0\0\0\0\x2a" + value for value in as_json(rows)],
    "registry guid": lambda rows: [b"\1" + bytes(range(16)) + value for value in as_json(rows)],
    "connect": each(lambda row: {"schema": ROW_SCHEMA, "payload": with_decimal(row)}),
    "connect with no schema": each(lambda row: {"schema": None, "payload": row}),
    "debezium": each(event),
    "debezium in connect": each(
        lambda row: {"schema": EVENT_SCHEMA, "payload": event(with_decimal(row), "r")}
    ),
    "debezium variable scale": each(
        lambda r: event(r | {"area": {"scale": 2, "value": unscaled(r["area"])}}, "u")
    ),
    "debezium flattened": each(lambda row: row | {"__deleted": "false", "__source_ts_ms": 1700000000000}),
    "mixed": lambda rows: [FORMS[["flat", "debezium", "lines"][n % 3]]([r])[0] for n, r in enumerate(rows)],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_terms(form):
    encoded = Encoded().records(FORMS[form](flats()))
    assert encoded.rejections == []
    assert encoded.coefficients() == pytest.approx(TRUTH)
    assert encoded.bits() == Encoded().dicts(flats()).bits()


def test_nested_fields_go_by_dotted_path():
    rows = [
        {"sensor": {"temp": n, "on": n % 2 == 0}, "v": [n * n], "out": {"y": 2 * n + n * n}} for n in range(9)
    ]
    encoded = Encoded(target="out.y", features=("sensor.temp", "sensor.on", "v.0")).records(as_json(rows))
    expected = {"intercept": 0, "sensor.temp": 2, "sensor.on": 0, "v.0": 1}
    assert encoded.coefficients() == pytest.approx(expected, abs=1e-9)


def test_nan_and_infinity_are_missing():
    cells = [1, math.nan, math.inf, -math.inf, None]
    encoded = Encoded(categorical=("c",)).records(
        as_json({"x": x, "c": 'a "NaN" Infinity', "y": 0} for x in cells)
    )
    assert encoded.column("x=(missing)") == [0, 1, 1, 1, 1]
    assert encoded.encoder.fields[0].levels == ('a "NaN" Infinity',)


def test_a_negative_decimal():
    record = {"schema": ROW_SCHEMA, "payload": {"area": unscaled(-12.34), "y": 0}}
    assert Encoded().records(as_json([record])).column("area") == [-12.34]


def test_fields_named_like_an_envelopes_are_ordinary():
    rows = [{"op": "d", "before": 1, "after": 2, "y": 0}, {"schema": 1, "payload": 2, "y": 0}]
    assert Encoded().records(as_json(rows)).origins == [0, 1]


def test_tombstones_and_deletes_are_skipped():
    good = {"x": 1, "y": 2}
    deletes = [event(None, "d"), {"schema": None, "payload": None}, good | {"__deleted": "true"}]
    encoded = Encoded().records([*as_json([good]), None, b"", *as_json([*deletes, good])])
    assert (encoded.origins, encoded.skipped, encoded.reasons) == ([0, 6], [1, 3, 4, 5], [(2, "malformed")])


@pytest.mark.parametrize(
    ("value", "reason", "cause"),
    [
        (b"\xff\xfe", "malformed", "not JSON"),
        (b'{"x":', "malformed", "not JSON"),
        (b'{\n  "x": 1,\n  "y": 2\n', "malformed", "not JSON"),
        (b"[]", "malformed", "no objects"),
        (b"[1, 2, 3]", "malformed", "no objects"),
        (json.dumps('{"y": 1}').encode(), "malformed", "serialized twice"),
        (b'{"c": "Troms\xf8", "y": 1}', "malformed", "UTF-8"),
        (b'{"c": "\\ud800", "y": 1}', "malformed", "not JSON"),
        (b'{"a.b": 1, "a": {"b": 2}, "y": 1}', "malformed", "two fields"),
        (b'{"x": 1}', "no_target", "'y' is missing"),
        (b"\0\0\0\0\x07\x08Oslo\x02", "unsupported_format", "Avro or Protobuf"),
        (b"\0\0\0\0\x07\0\x0a\x04Oslo", "unsupported_format", "Avro or Protobuf"),
        (b"\x0a\x04Oslo\x10\x03", "unsupported_format", "Avro or Protobuf"),
        (b"Obj\x01\x04", "unsupported_format", "Avro"),
        (as_json([{"schema": ROW_SCHEMA, "payload": {"area": "!", "y": 1}}])[0], "number_format", "base64"),
    ],
)
def test_a_bad_record_costs_only_itself(value, reason, cause):
    good = b'{"x": 1, "c": "a", "y": 2}'
    encoded = Encoded().records([good, value, good])
    assert (encoded.origins, encoded.reasons) == ([0, 2], [(1, reason)])
    assert cause in encoded.rejections[0].detail


@pytest.mark.parametrize(
    "value", [b'[{"y": 1}, 5, {"x": 1}, {"y": 2}]', b'{"y": 1}\n{"y":\n{"x": 1}\n{"y": 2}']
)
def test_a_bad_row_in_a_message_costs_only_itself(value):
    encoded = Encoded().records([value])
    assert (encoded.y, encoded.reasons) == ([1, 2], [(0, "malformed"), (0, "no_target")])


@pytest.mark.parametrize(
    "make",
    [
        lambda: b'{"y": "' + b"a" * 2**23 + b'"}',
        lambda: b"[" + b"{}," * 2_000_000 + b"{}]",
        lambda: b'{"y": 1}\n' * 100_001,
        lambda: b"[" * 100_000,
        lambda: b'{"a":' * 40 + b"1" + b"}" * 40,
        lambda: json.dumps(dict.fromkeys(map(str, range(10_001)), 1)).encode(),
        lambda: json.dumps({"n" * 201: 1, "y": 1}).encode(),
    ],
    ids=["bytes", "objects", "lines", "brackets", "depth", "fields", "name"],
)
def test_input_past_a_limit_is_refused_with_little_memory(make):
    value, encoded = make(), Encoded().records([b'{"c": "a", "y": 1}'])
    tracemalloc.start()
    encoded.records([value])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert encoded.reasons == [(0, "over_limit")]
    assert peak < 20e6


def test_batches_stay_small_when_every_row_has_new_fields():
    rows = [{f"f{n}": n} for n in range(3000)]
    batches = list(Decoder().decode([*as_json(rows), *as_json([rows])]))
    assert [origin for batch in batches for origin in batch.origins] == [*range(3000), *[3000] * 3000]
    assert max(batch.rows.numbers.size for batch in batches) <= 2 * BATCH_CELLS
