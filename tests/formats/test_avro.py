"""Avro gives the cells that JSON does. fastavro is the oracle."""

import io
import itertools
import json
import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import pytest

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.formats.avro.codec import writer
from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline.schemas import Schemas, given_schema, parse
from stream_lr.rows.batch import Reason
from stream_lr.rows.framing import SchemaText
from tests.support.decoding import as_avro, cells_read, frame, logical, record, registered
from tests.support.driver import Driver
from tests.support.streams import encode, fitted, make_rows

MONEY = logical("bytes", "decimal", precision=30, scale=2)
TEXTS = ["", "Oslo", " Tromsø ", "7.0", "007", "TRUE", "1,5", '{"y": 1}', "__debezium_unavailable_value"]
DOUBLES = [0.0, -0.0, 0.1, 3.0, 1e30, float("nan"), float("-inf")]


def made_up(chance, depth, names, *, flat, kind=None):
    """A schema, and a maker of its values."""
    leaves = {
        "null": lambda: None,
        "boolean": lambda: chance.random() < 0.5,
        "int": lambda: chance.randint(-(2**31), 2**31 - 1) >> chance.randrange(32),
        "long": lambda: chance.choice([2**63 - 1, -(2**63), chance.getrandbits(63) >> chance.randrange(63)]),
        "float": lambda: chance.choice(DOUBLES),
        "double": lambda: chance.choice([*DOUBLES, chance.gauss(0, 1)]),
        "string": lambda: chance.choice(TEXTS),
    }
    kinds = [*leaves, "enum", "decimal", "time", *(["record"] + ["array", "map"] * (not flat)) * bool(depth)]
    kind = kind or chance.choice([*kinds, "union", "union", "union"])
    if kind == "union":
        picked = chance.sample(
            [it for it in kinds if it not in ("map", "enum", "long")], chance.randint(1, 3)
        )
        schemas, makers = zip(
            *(made_up(chance, depth, names, flat=flat, kind=it) for it in picked), strict=True
        )
        return list(schemas), lambda: chance.choice(makers)()
    if kind == "record":
        parts = {f"f{at}": made_up(chance, depth - 1, names, flat=flat) for at in range(chance.randint(1, 6))}
        schema = record(next(names), **{name: part[0] for name, part in parts.items()})
        return schema, lambda: {name: part[1]() for name, part in parts.items()}
    if kind in ("array", "map"):
        item, make = made_up(chance, depth - 1, names, flat=flat)
        if kind == "array":
            return {"type": kind, "items": item}, lambda: [
                make() for _ in range(chance.choice([0, 1, 2, 32, 33][: 3 + 2 * (depth > 2)]))
            ]
        return {"type": kind, "values": item}, lambda: {key: make() for key in chance.sample("abc", 2)}
    if kind == "enum":
        return {"type": kind, "name": next(names), "symbols": ["A", "B"]}, lambda: chance.choice("AB")
    if kind == "time":
        return {"type": "long", "connect.name": "io.debezium.time.NanoTimestamp"}, leaves["long"]
    if kind == "decimal":
        return MONEY, lambda: Decimal(chance.randint(-(10**20), 10**20) >> chance.randrange(70)) / 100
    return kind, leaves[kind]


def as_json(schema, value):
    return json.dumps(fastavro.schemaless_reader(io.BytesIO(value[5:]), schema), default=float).encode()


def marks(values, schemas):
    """Beside the cells, null ones too: whether each came as a number, and any time that it is."""
    return [
        (name, bool(rows.bare(column)[row]), getattr(rows.instant(row, name), "unit", None))
        for rows in (batch.rows for batch in Decoder().decode(values, schemas=schemas))
        for row in range(len(rows))
        for name, column in sorted(rows.position.items())
        if not rows.lack([name])[row]
    ]


def unscanned(schemas):
    return Schemas({name: schema._replace(scan=None) for name, schema in schemas.framed.items()})


def test_both_readers_agree_with_fastavro_and_on_damaged_values_with_each_other():
    scanned = 0
    for seed in range(150):
        chance, names = random.Random(seed), (f"T{at}" for at in itertools.count())
        schema, make = made_up(chance, 3, names, flat=seed % 2, kind="record")
        values, schemas = as_avro(schema, [make() for _ in range(12)]), registered(schema)
        expected = cells_read([as_json(schema, value) for value in values])
        assert cells_read(values, schemas) == cells_read(values, unscanned(schemas)) == expected, seed
        for value in values[:]:
            at = chance.randint(5, len(value))
            values += [value[:at], value[:at] + chance.randbytes(chance.randint(1, 2)) + value[at + 1 :]]
        assert cells_read(values, schemas) == cells_read(values, unscanned(schemas)), seed
        assert marks(values, schemas) == marks(values, unscanned(schemas)), seed
        scanned += bool(schemas.framed[frame(1)].scan)
    assert scanned >= 100


def test_times_inner_records_and_short_lists_never_reach_the_general_reader():
    kinds = {"b": ["null", record("In", c="string")], "v": {"type": "array", "items": "int"}}
    schema = record(at=logical("long", "timestamp-millis"), **kinds)
    rows = [{"at": 1, "b": {"c": "x"}, "v": []}, {"at": 2, "b": None, "v": [1, 2, 3]}]
    in_blocks = frame(1) + b"\4\0" + b"\3\4\2\4" + b"\2\6" + b"\0"
    schemas = Schemas({frame(1): registered(schema).framed[frame(1)]._replace(read=None)})
    values, expected = [*as_avro(schema, rows), in_blocks], cells_read(list(map(encode, [*rows, rows[1]])))
    assert cells_read(values, schemas) == cells_read(values, unscanned(registered(schema))) == expected


def test_schemas_that_change_and_mix_with_json_give_the_model_of_json():
    rows = make_rows(900, keys=3)
    for at, row in enumerate(rows):
        row.pop("store") if at % 3 == 0 else row.update(tags=[1.0, at % 5] if at % 7 == 0 else [])
    old = record(**dict.fromkeys("abcy", "double"))
    new = record(store="string", tags={"type": "array", "items": "double"}, **dict.fromkeys("ycba", "double"))
    guid = b"\1" + uuid.uuid4().bytes
    schemas = registered(old)
    schemas = Schemas({**schemas.framed, guid: registered(new).framed[frame(1)], frame(3): None})
    forms = [
        lambda row: as_avro(old, [row])[0],
        lambda row: as_avro(new, [row], guid)[0],
        lambda row: frame(3) * (row["a"] > 10) + encode(row),
    ]
    values = [forms[at % 3](row) for at, row in enumerate(rows)]
    assert fitted(Driver().send([*values, None], schemas=schemas).stop()) == fitted(
        Driver().send(rows).stop()
    )


TIMES = {
    "millis": (logical("long", "timestamp-millis"), lambda time: time.replace(tzinfo=UTC)),
    "micros": (["null", logical("long", "timestamp-micros")], lambda time: time.replace(tzinfo=UTC)),
    "local": (logical("long", "local-timestamp-millis"), lambda time: time),
    "date": (logical("int", "date"), datetime.date),
}


@pytest.mark.parametrize("name", TIMES)
def test_time_types_serve_as_the_time_of_a_row_that_waits_for_a_label_with_its_id_in_an_avro_key(name):
    kind, typed = TIMES[name]
    rows = make_rows(300)
    for at, row in enumerate(rows):
        row |= {
            "id": 8000 + at,
            "at": typed(datetime(2026, 3, 27) + timedelta(hours=at)),
            "on": date(2026, 1, 1) if at % 2 else None,
        }
    labels = [{"y": row.pop("y"), "at": row["at"]} for row in rows]
    kinds = [
        record(id="long", at=kind, on=["null", TIMES["date"][0]], **dict.fromkeys("abc", "double")),
        record(y="double", at=kind),
        record(id="long"),
    ]
    forms = {
        "avro": (
            as_avro(kinds[0], rows),
            as_avro(kinds[1], labels, frame(2)),
            as_avro(kinds[2], rows, frame(3)),
        ),
        "json": [[json.dumps(it, default=str).encode() for it in part] for part in (rows, labels)]
        + [[b"%d" % row["id"] for row in rows]],
    }
    results = []
    for first, second, keys in forms.values():
        driver = Driver(time="at", timezone="Asia/Tokyo", join_on="id", label_timeout="30d")
        driver.send(first, keys=keys, schemas=registered(*kinds)).stop()
        message = driver.start().send(second, keys=keys, schemas=registered(*kinds)).stop()
        results.append(fitted(message))
        assert [key for key, _ in driver.predictions()] == keys
    assert results[0] == results[1]
    assert results[0]["samples"] == 300
    assert "at.weekday=Tue" in results[0]["coefficients"]


def test_debezium_s_envelope_and_types():
    scaled = record("VariableScaleDecimal", scale="int", value="bytes") | {"namespace": "io.debezium.data"}
    made = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    table = record("shop.public.flats.Value", id="int", x=scaled, y=MONEY, made=made, seen="int")
    envelope = record(before=["null", table], after=["null", table["name"]], op="string", source=record("S"))
    row = {"id": 1, "x": {"scale": 1, "value": b"\x0f"}, "y": Decimal("2.50"), "made": 10**15, "seen": 0}
    changes = [("c", row), ("u", row | {"seen": 1}), ("u", row | {"y": Decimal(3)}), ("d", None)]
    events = [{"before": None, "after": after, "op": op, "source": {}} for op, after in changes]
    rows, others = cells_read(as_avro(envelope, events), registered(envelope))
    assert ([(cells["x"][1], cells["y"][1]) for _, cells in rows], others) == (
        [("1.5", "2.5")] * 2 + [("1.5", "3")],
        [(3,)],
    )
    for schema, sent in (envelope, events), (table, [after for _, after in changes[:3]]):
        driver = Driver(ignore=("seen",)).send(
            as_avro(schema, sent), keys=[b"k"] * len(sent), schemas=registered(schema)
        )
        assert (driver.stop()["samples"], driver.trainer.models.skipped) == (2, len(sent) - 2)


def test_references_supply_named_types():
    city = json.dumps({"type": "enum", "name": "geo.City", "symbols": ["OSLO"]})
    place = json.dumps(record("geo.Place", city="City"))
    text = json.dumps(record(here="geo.Place", there="geo.Place"))
    schema = parse(SchemaText("AVRO", text, [("geo.City", city), ("geo.Place", place)]))
    assert schema.read(b"\0\0", 0) == {"here": {"city": "OSLO"}, "there": {"city": "OSLO"}}
    with pytest.raises(ValueError, match=r"does not define the type geo\.Place"):
        parse(SchemaText("AVRO", text))


def doubling(levels):
    return record(f"D{levels}", a=doubling(levels - 1), b=f"D{levels - 1}") if levels else record("D0")


BILLION = b"\x80\xa8\xd6\xb9\x07"


@pytest.mark.parametrize(
    ("schema", "body", "reason", "words"),
    [
        (record(v={"type": "array", "items": "null"}), BILLION + b"\0", Reason.OVER_LIMIT, "unpacks"),
        (record(v={"type": "array", "items": "null"}), b"\x80\x7d" * 9999, Reason.OVER_LIMIT, "unpacks"),
        (record(next=["null", "Row"]), b"\2" * 500_000 + b"\0", Reason.OVER_LIMIT, "nested"),
        (record(next="Row"), b"", Reason.OVER_LIMIT, "nested"),
        (doubling(30), b"", Reason.OVER_LIMIT, "unpacks"),
        (record(v="string"), BILLION, Reason.MALFORMED, "cut short"),
        (record(v="string"), b"\2\xff", Reason.MALFORMED, "not UTF-8"),
        (record(v="int"), b"\2\2", Reason.MALFORMED, "does not fit schema 1: it ends at byte 6 of 7"),
        (record(v=MONEY), b"\x90\x03" + b"\1" * 200, Reason.MALFORMED, "200 bytes"),
        ({"type": "double"}, bytes(8), Reason.MALFORMED, "no record"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_limits_hold(schema, body, reason, words):
    rows, [rejection] = cells_read([frame(1) + body], registered(schema))
    assert (rows, rejection.reason) == ([], reason)
    assert words in rejection.detail


def test_a_schema_file_reads_values_with_no_frame_and_leaves_json_alone(tmp_path):
    schema, path = record(note=["null", "string"], x="double", y="long"), tmp_path / "row.avsc"
    path.write_text(json.dumps(schema), encoding="utf-8-sig")
    rows = [{"note": None, "x": 0.0, "y": 1}, {"note": "a", "x": 2.5, "y": -3}]
    values = [*as_avro(schema, rows, b""), encode(rows[1]), None, *as_avro(schema, rows[:1])]
    read, [skipped, rejection] = cells_read(values, given_schema(path, None))
    assert (read, skipped) == (cells_read(list(map(encode, [*rows, rows[1]])))[0], (3,))
    assert "give --schema-registry" in rejection.detail
    path.write_text('{"type": "record"}')
    with pytest.raises(SettingsError, match="no Avro schema"):
        given_schema(path, None)


def test_without_a_schema_the_rejection_names_the_flag():
    schema = record(**dict.fromkeys("abcy", "double"))
    values = [it for prefix in (frame(1), b"") for it in as_avro(schema, make_rows(50), prefix)]
    _, rejections = cells_read([value for value in values if value.lstrip()[:1] not in b"{["])
    assert len(rejections) > 90
    assert [each for each in rejections if "--schema-registry" not in each.detail] == []


def written(write, values):
    [batch] = Decoder().decode(values)
    return [value for _, value in write.encode(batch.rows, batch.origins, 1)]


def test_written_rows_read_back_whatever_their_names_and_types():
    texts = []
    write = writer(lambda text: texts.append(json.loads(text)) or frame(len(texts)))
    lots = [
        [{"floor area": 1, "floor_area": 2**62 + 1, "2": {"é": None}}] * 2,
        [{"floor area": 1.5}, {"floor area": "n/a", "ok": True}],
    ]
    lots = [list(map(encode, lot)) for lot in (lots[0], *lots)]
    values = [value for lot in lots for value in written(write, lot)]
    assert len(texts) == 2
    assert cells_read(values, registered(*texts)) == cells_read([value for lot in lots for value in lot])


def test_rows_are_written_in_a_file_s_schema_or_refused_by_name(tmp_path):
    place = record("Place", zip="string", wind={"type": "array", "items": "double"})
    schema = record(y=MONEY, at=logical("long", "timestamp-millis"), place=["null", place])
    (path := tmp_path / "row.avsc").write_text(json.dumps(schema))
    row = {"y": 1.25, "at": "1970-01-01 00:00:01", "place": {"zip": 123, "wind": [1, 2.5]}}
    values = written(writer(path), [encode(row)])
    assert cells_read(values, given_schema(path, None)) == cells_read([encode(row | {"at": 1000})])
    for wrong in {"at": None}, {"y": "many"}, {"at": "soon"}:
        with pytest.raises(StreamLRError, match="does not fit --schema"):
            written(writer(path), [encode(row | wrong)])
