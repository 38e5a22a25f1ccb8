"""Protobuf gives the cells that JSON does."""

import base64

import pytest
from google.protobuf import json_format

from stream_lr.errors import SettingsError
from stream_lr.pipeline.schemas import Schemas, given_schema, parse
from stream_lr.rows.batch import Reason
from stream_lr.rows.framing import SchemaText
from tests.support.decoding import cells_read, frame, registered
from tests.support.protos import HEAD, compile_protos
from tests.support.streams import encode

PLACE = HEAD + "message Place { string city = 1; float height = 2; }"
SALE = (
    HEAD
    + """
import "place.proto"; import "google/type/money.proto"; import "google/type/date.proto";
import "google/protobuf/wrappers.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
message Sale {
  enum Kind { FLAT = 0; HOUSE = 1; }
  double y = 1; optional int32 rooms = 2; google.protobuf.DoubleValue area = 3; Kind kind = 4; bool lift = 5;
  Place place = 6; repeated sint64 bids = 7; map<string, Place> near = 8; uint64 id = 9;
  oneof paid { double cash = 10; double loan = 11; }
  google.protobuf.Timestamp at = 12; google.protobuf.Duration took = 13; google.type.Money fee = 14;
  google.type.Date on = 15; google.protobuf.Struct more = 16;
}
message Outer { message First {} message Inner { double y = 1; } }
message Chain { Chain next = 1; repeated Sale sales = 2; }
"""
)
FULL = {
    "y": 2.5,
    "rooms": 0,
    "area": 0.0,
    "kind": "HOUSE",
    "lift": True,
    "place": {"city": "Oslo", "height": 0.5},
}
FULL |= {"bids": [-1, 2], "near": {"b": {"city": "Bodø", "height": 0}}, "id": 2**64 - 1, "loan": 0}
FULL |= {"at": "2026-03-29T14:30:00.250Z", "more": {"wind": [1.5]}}
TYPED = {
    "took": "1.5s",
    "fee": {"units": 12, "nanos": 50_000_000},
    "on": {"year": 2026, "month": 3, "day": 1},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("protos")


@pytest.fixture(scope="module")
def kinds(folder):
    return compile_protos(folder, place=PLACE, sale=SALE)


@pytest.fixture(scope="module", params=["text", "serialized"])
def schemas(request, kinds):
    texts = [PLACE, SALE]
    if request.param == "serialized":
        texts = [
            base64.b64encode(kinds(it).DESCRIPTOR.file.serialized_pb).decode() for it in ("Place", "Sale")
        ]
    return Schemas({frame(1): parse(SchemaText("PROTOBUF", texts[1], [("place.proto", texts[0])]))})


def test_messages_read_as_their_json_and_only_fields_with_presence_can_be_missing(kinds, schemas):
    full = json_format.ParseDict(FULL | TYPED, kinds("Sale")()).SerializeToString()
    inner = kinds("Outer.Inner")(y=4).SerializeToString()
    values = [frame(1) + body for body in (b"\0" + full, b"\2\0", b"\4\2\2" + inner)]
    rows = [
        FULL | {"took": 1.5, "fee": 12.05, "on": "2026-03-01"},
        {"y": 0, "kind": "FLAT", "lift": False, "id": 0},
        {"y": 4},
    ]
    assert cells_read(values, schemas) == cells_read(list(map(encode, rows)))


def test_damage_and_limits_cost_one_record_each(kinds, schemas, monkeypatch):
    def nested(levels):
        inner = chain = kinds("Chain")()
        for _ in range(levels):
            inner = inner.next
            inner.SetInParent()
        return b"\2\4" + chain.SerializeToString()

    bodies = [b"", b"\2\x7e", b"\0\x09\1", b"\0\x32\xff\xff\xff\xff\3", nested(60), nested(500)]
    monkeypatch.setattr("stream_lr.formats.schemas._MAX_CELLS", 30_000)
    rows, rejections = cells_read(
        [frame(1) + body for body in [*bodies, b"\2\4" + b"\x12\0" * 2000]], schemas
    )
    assert (rows, [each.reason for each in rejections]) == (
        [],
        [Reason.MALFORMED] * 4 + [Reason.OVER_LIMIT] * 3,
    )


def test_confluent_s_own_imports_and_proto2_defaults():
    schemas = registered(
        """syntax = "proto2"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message Row { optional confluent.type.Decimal y = 1
        [(confluent.field_meta) = {params: {key: "scale" value: "2"}}];
        optional int32 a = 2 [default = 5]; optional int32 b = 3; }"""
    )
    value = frame(1) + b"\0\x0a\5" + b"\x0a\1\x7d" + b"\x18\2"
    assert cells_read([value], schemas) == cells_read([b'{"y": 1.25, "a": 5}'])
    for text, words in (HEAD + "message {", "Expected message name"), (SALE, "place.proto"):
        with pytest.raises(ValueError, match=words):
            parse(SchemaText("PROTOBUF", text))


@pytest.mark.parametrize("name", ["all.desc", "sale.proto"])
def test_a_schema_file_needs_its_message_named_if_it_has_several(folder, kinds, name):
    with pytest.raises(SettingsError, match=r"shop\.Sale, .* as --schema-message"):
        given_schema(folder / name, None)
    rows, _ = cells_read([kinds("Sale")(y=2).SerializeToString(), b""], given_schema(folder / name, "Sale"))
    assert [cells["y"][1] for _, cells in rows] == ["2", "0"]
