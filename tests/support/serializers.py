"""Rows as confluent-kafka's serializers write them, in every form that a registry serves."""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format

from tests.support.decoding import record
from tests.support.protos import HEAD, compile_protos
from tests.support.streams import make_rows

PLACE = HEAD + "message Place { string store = 1; }"
SALE = HEAD + 'import "place.proto"; import "google/protobuf/wrappers.proto"; message Other {} '
SALE += "message Sale { double a = 1; google.protobuf.DoubleValue b = 2; "
SALE += "double c = 3; double y = 4; Place at = 5; }"


def sales(count):
    """Some have `a` at Protobuf's default, and some lack `b`."""
    rows = make_rows(count, keys=3)
    for at, row in enumerate(rows):
        row |= {
            "a": row["a"] * bool(at % 7),
            "b": row["b"] if at % 11 else None,
            "at": {"store": row.pop("store")},
        }
    return rows


def serializers(client, topic, folder, **config):
    """For Avro and Protobuf, each with a reference. They turn a row into arguments for `produce`."""
    place = Schema(json.dumps(record("shop.Place", store="string")), "AVRO")
    client.register_schema(f"{topic}/place", place)
    sale = record(a="double", b=["null", "double"], c="double", y="double", at="shop.Place")
    reference = SchemaReference("shop.Place", f"{topic}/place", 1)
    config |= {"subject.name.strategy.type": "TOPIC"}
    avro = AvroSerializer(client, Schema(json.dumps(sale), "AVRO", [reference]), conf=config)
    kind = compile_protos(folder, place=PLACE, sale=SALE)("Sale")
    protobuf = ProtobufSerializer(kind, client, config)

    def write(serializer, subject, row):
        context = SerializationContext(subject, MessageField.VALUE, [("trace", b"1")])
        return {"value": serializer(row, context), "headers": context.headers}

    return [
        lambda row: write(avro, topic, row),
        lambda row: write(protobuf, f"{topic}-proto", json_format.ParseDict(row, kind())),
    ]
