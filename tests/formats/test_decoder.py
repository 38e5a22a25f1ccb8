import base64
import json
import math
import sys
import tracemalloc
from types import SimpleNamespace

import pytest

from stream_lr.formats import codecs
from stream_lr.formats.decoder import Decoder
from stream_lr.formats.export import plain_rows
from stream_lr.formats.json import finder
from stream_lr.rows.batch import BATCH_CELLS
from stream_lr.rows.cells import flatten
from stream_lr.settings.model import ModelSettings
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


def cloud(data):
    return {"specversion": "1.0", "id": "7", "source": "/flats", "type": "sale", "sequence": 5, "data": data}


def extended(row):
    cells = {"area": {"$numberDecimal": str(row["area"])}, "rooms": {"$numberLong": str(row["rooms"])}}
    return row | cells | {"_id": {"$oid": "65a1" * 6}, "at": {"$date": {"$numberLong": str(row["rooms"])}}}


PRINTF = '{{area: {area:+09.2f}, "rooms": {rooms:#x}, "city": "{city}", "y": {y:.3f}, "t": -nan,}}'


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
    "debezium with metadata": each(lambda row: row | {"__op": "c", "__lsn": 22382112, "__table": "flats"}),
    "flattened variable scale": each(
        lambda row: row | {"area": {"scale": 2, "value": unscaled(row["area"])}}
    ),
    "cloud event": each(cloud),
    "cloud event with text": each(lambda row: cloud(json.dumps(row))),
    "cloud event in base64": each(
        lambda row: cloud(None) | {"data_base64": base64.b64encode(json.dumps(row).encode()).decode()}
    ),
    "cloud events in a batch": lambda rows: as_json([[cloud(rows[:9]), *map(cloud, rows[9:])]]),
    "debezium in a cloud event": each(
        lambda row: (
            cloud({"schema": EVENT_SCHEMA, "payload": {"before": {"y": -1}, "after": with_decimal(row)}})
            | {"iodebeziumop": "u", "iodebeziumlsn": "7"}
        )
    ),
    "mongodb": each(lambda row: event(json.dumps(extended(row)))),
    "mongodb's connector": each(
        lambda row: {
            "schema": {"type": "string"},
            "payload": json.dumps(
                {"operationType": "insert", "documentKey": {}, "fullDocument": extended(row)}
            ),
        }
    ),
    "extended json": each(extended),
    "maxwell": each(lambda r: {"database": "d", "table": "t", "type": "update", "data": r, "old": {"y": -1}}),
    "canal": lambda rows: as_json([{"database": "d", "table": "t", "type": "INSERT", "data": rows, "es": 5}]),
    "serialized twice": each(json.dumps),
    "serialized three times": each(lambda row: json.dumps(json.dumps(row))),
    "array of strings": lambda rows: as_json([list(map(json.dumps, rows))]),
    "string under a key": each(lambda row: {"offset": row["rooms"], "log": {"message": json.dumps(row)}}),
    "listed under a key": lambda rows: as_json([{"metrics": rows[:1]}, {"metrics": rows[1:]}]),
    "listed among other fields": lambda rows: as_json(
        [{"page": 1, "links": [{"to": 2}], "result": {"count": 60, "items": rows}}]
    ),
    "events listed under a key": lambda rows: as_json([{"records": list(map(event, rows))}]),
    "trailing zero byte": lambda rows: [value + b"\0" for value in as_json(rows)],
    "registry and zero bytes": lambda rows: [b"\0\0\0\0\1" + value + b"\n\0\0" for value in as_json(rows)],
    "rest of a buffer": lambda rows: [value + b'\0 7.5}\0\xff"\n' for value in as_json(rows)],
    "zero bytes between": lambda rows: [b"\0".join(as_json(rows)) + b"\0"],
    "zero byte before": lambda rows: [b"\0" + value for value in as_json(rows)],
    "comma after": lambda rows: [value + b",\r\n" for value in as_json(rows)],
    "nothing between": lambda rows: [b"".join(as_json(rows))],
    "python's str": lambda rows: [str(row | {"note": None}).encode() for row in rows],
    "printf": lambda rows: [PRINTF.format(**row).encode() for row in rows],
    "printf lines": lambda rows: ["\n".join(PRINTF.format(**row) for row in rows).encode()],
    "printf list": lambda rows: [f"[\n{''.join(PRINTF.format(**row) + ',' for row in rows)}\n]".encode()],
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


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            (text, None)
            for text in [
                "nan",
                "-nan",
                "NAN",
                "-nan(ind)",
                "inf",
                "-INF",
                "+Infinity",
                "-1.#IND",
                "ovf",
                "?",
                "None",
                "NULL",
            ]
        ],
        *[("", None), ("007", 7), ("-00.50", -0.5), ("+5", 5), (".5", 0.5), ("-.5e1", -5), ("5.", 5)],
        *[("5.e+02", 500), ("0x1F", 31), ("True", 1), ("FALSE", 0)],
    ],
)
def test_numbers_as_c_prints_them(text, number):
    [batch] = Decoder().decode([f'{{"c": "nan, .5,}}", "x": {text}, "v": [1,],}}'.encode()])
    assert plain_rows(batch.rows) == [{"c": "nan, .5,}", "x": number, "v.0": 1}]


@pytest.mark.parametrize(
    ("record", "options", "cells"),
    [
        ({"y": 1, "items": [{"y": 2}]}, {}, [{"y": 1, "items.0.y": 2}]),
        ({"y": None, "items": [{"y": 2}]}, {}, [{"y": None, "items.0.y": 2}]),
        ({"y": 1, "note": '{"y": 2}'}, {}, [{"y": 1, "note": '{"y": 2}'}]),
        ({"x": 1, "items": [{"n": 2}]}, {}, [{"x": 1, "items.0.n": 2}]),
        ({"y": 1, "w": {"scale": 2, "value": "1250"}}, {}, [{"y": 1, "w.scale": 2, "w.value": 1250}]),
        ({"y": 1, "__v": 2}, {}, [{"y": 1, "__v": 2}]),
        ({"y": 1, "__op": "c", "__table": "t"}, {"model_per": "__table"}, [{"y": 1, "__table": "t"}]),
        ({"n": 2, "at": "a", "of": [{"y": 1}]}, {"model_per": "at"}, [{"y": 1, "at": "a"}]),
        ({"of": [{"f": {"y": 1}}, {"f": {"y": 2}}]}, {"target": "f.y"}, [{"f.y": 1}, {"f.y": 2}]),
        ({"of": [{"y": 1}, {"y": 2}]}, {"target": "of.0.y"}, [{"of.0.y": 1, "of.1.y": 2}]),
        ({"of": [{"x": 1}, {"x": 2}]}, {"target": ""}, [{"x": 1}, {"x": 2}]),
        ({"a": 1, "of": [{"x": 2}]}, {"target": "", "features": ("a", "x")}, [{"x": 2, "a": 1}]),
        (cloud({"y": 1}), {"target": "data.y", "model_per": "source"}, [{"data.y": 1, "source": "/flats"}]),
        (
            cloud({"before": {"y": 2}, "after": {"y": 1}}) | {"iodebeziumop": "u"},
            {"target": "data.after.y"},
            [{"data.after.y": 1}],
        ),
        ({"y": {"$numberInt": "1"}}, {"target": "y.$numberInt"}, [{"y.$numberInt": 1}]),
    ],
)
def test_the_settings_tell_a_row_from_what_is_around_it(record, options, cells):
    [batch] = Decoder(ModelSettings(**options)).decode(as_json([record]))
    assert plain_rows(batch.rows) == cells


def test_what_is_around_rows_is_searched_once_however_many_they_are(monkeypatch):
    searches, find = [], finder._find
    monkeypatch.setattr(finder, "_find", lambda value, path: searches.append(len(value)) or find(value, path))
    record = {"rows": [{"y": 1}] * 1000} | {f"k{n}": n for n in range(1000)}
    assert Encoded().records(as_json([record])).y == [1] * 1000
    assert sum(searches) < 10_000


def test_a_format_is_one_module_and_one_row(monkeypatch):
    def decode(value, settings):
        return [dict(pair.split("=") for pair in value.decode().removeprefix("kv:").split())]

    monkeypatch.setitem(sys.modules, "pairs", SimpleNamespace(decode=decode))
    monkeypatch.setattr(codecs, "CODECS", {"pairs": codecs.Codec((b"kv:",), "pairs")} | codecs.CODECS)
    encoded = Encoded().records([b'{"x": 1, "y": 2}', b"kv:x=3 y=4", b'{"x": 5, "y": 6}'])
    assert (encoded.column("x"), encoded.y) == ([1, 3, 5], [2, 4, 6])


def test_a_negative_decimal():
    record = {"schema": ROW_SCHEMA, "payload": {"area": unscaled(-12.34), "y": 0}}
    assert Encoded().records(as_json([record])).column("area") == [-12.34]


def test_fields_named_like_an_envelopes_are_ordinary():
    rows = [{"op": "d", "before": 1, "after": 2, "y": 0}, {"schema": 1, "payload": 2, "y": 0}]
    assert Encoded().records(as_json(rows)).origins == [0, 1]


@pytest.mark.parametrize(
    "cells",
    [
        {"op": "d", "source": {"n": 1}},
        {"op": "u", "after": {"n": 1}},
        {"database": "a", "table": "t", "type": "delete", "data": {"n": 1}},
        {"specversion": "v1", "data": {"n": 1}},
        {"operationType": "sale", "documentKey": "a7"},
    ],
)
@pytest.mark.parametrize("options", [{}, {"target": "", "features": ("x", "y")}])
def test_a_record_that_has_the_target_itself_is_no_envelope(cells, options):
    record = cells | {"x": 1, "y": 2}
    [batch] = Decoder(ModelSettings(**options)).decode(as_json([record]))
    assert plain_rows(batch.rows) == [flatten(record)]


def test_a_delete_stays_one_if_its_envelope_has_a_field_named_like_the_target():
    record = {"database": "a", "table": "t", "type": "delete", "ts": 1, "data": {"ts": 2}}
    assert Encoded(target="ts").records(as_json([record])).skipped == [0]


def test_tombstones_and_deletes_are_skipped():
    good = {"x": 1, "y": 2}
    deletes = [event(None, "d"), {"schema": None, "payload": None}, good | {"__deleted": "true"}]
    deletes += [None, good | {"__op": "d"}, cloud({"before": good, "after": None}) | {"iodebeziumop": "d"}]
    deletes += [{"database": "d", "table": "t", "type": "DELETE", "data": [good]}]
    encoded = Encoded().records([*as_json([good]), None, b"", *as_json([*deletes, good])])
    assert (encoded.origins, encoded.reasons) == ([0, 10], [(2, "malformed")])
    assert encoded.skipped == [1, *range(3, 10)]


@pytest.mark.parametrize(
    ("value", "reason", "cause"),
    [
        (b"\xff\xfe", "malformed", "not JSON"),
        (b'{"x":', "malformed", "not JSON"),
        (b'{\n  "x": 1,\n  "y": 2\n', "malformed", "not JSON"),
        (b"[]", "malformed", "no objects"),
        (b"[1, 2, 3]", "malformed", "no objects"),
        (b'"y=1"', "malformed", "not an object"),
        (b'{"x": 1,5, "y": 1}', "malformed", "not JSON"),
        (b'{"x": -3.-5, "y": 1}', "malformed", "not JSON"),
        (b'{"x": 1.2.3, "y": 1}', "malformed", "not JSON"),
        (b'{"x": 1 000, "y": 1}', "malformed", "not JSON"),
        (b'{"x": 1, "y": 1\0', "malformed", "not JSON"),
        (b'{"a": [{"y": 1}], "b": [{"y": 2}]}', "no_target", "'y' is missing"),
        (b'{"op": "u", "after": null, "source": {}}', "no_target", "capture.mode"),
        (b'{"a":[' * 9 + b'{"x": 1}' + b"]}" * 9, "no_target", "'y' is missing"),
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
