"""Avro and Protobuf from Kafka, beside a loop of confluent-kafka and river, which this runs as a program."""

import io
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.speed.consumers import model
from benchmarks.speed.rows import as_json, make_frame
from benchmarks.speed.timing import alternate, print_rates
from tests.support.decoding import as_avro, frame, logical, record
from tests.support.protos import HEAD, compile_protos
from tests.support.registry import stand_in

ROWS, TIMES = 200_000, 10
FIELDS = dict.fromkeys([*(f"x{at}" for at in range(10)), "y"], "double")


def avro(cluster, runs):
    table = make_frame(ROWS, 10)
    rows = table.to_dict("records")
    with stand_in() as registry:

        def ours(values, times=TIMES):
            topic, flag = cluster.new_topic(values, times=times), f"--schema-registry={registry.url}"
            return topic, lambda: cluster.catch_up(topic, ROWS * times, flag).rows_per_second

        def in_avro(rows, times=TIMES, **more):
            schema = record(**FIELDS | more)
            return ours(as_avro(schema, rows, registry.add(schema)), times)

        def loop(kind):
            command = [sys.executable, "-m", __name__, kind, cluster.servers, topic, registry.url]
            return float(subprocess.check_output(command))

        topic, flat = in_avro(rows)
        timed = (row | {"at": 1_800_000_000_000 + at} for at, row in enumerate(rows))
        listed, mapped = ((row | {"tags": tags} for row in rows) for tags in (["new"], {"new": True}))
        contenders = {
            "baseline": partial(loop, "deserializer"),
            "with bare fastavro": partial(loop, "fastavro"),
            "JSON": ours(as_json(table))[1],
            "Avro": flat,
            "Avro with a timestamp": in_avro(timed, at=logical("long", "timestamp-millis"))[1],
            "Avro with a list": in_avro(listed, tags={"type": "array", "items": "string"})[1],
            "Avro with a map": in_avro(mapped, 1, tags={"type": "map", "values": "boolean"})[1],
            "Protobuf": ours(_as_protobuf(rows, registry), 1)[1],
        }
        rates = alternate(contenders, runs)
    print_rates("With a registry, 10 features", rates, "baseline", "with bare fastavro")
    return rates


def _as_protobuf(rows, registry):
    text = (
        HEAD + f"message Row {{ {''.join(f'double {name} = {at};' for at, name in enumerate(FIELDS, 1))} }}"
    )
    prefix = frame(registry.client().register_schema("protobuf", Schema(text, "PROTOBUF"))) + b"\0"
    with tempfile.TemporaryDirectory() as folder:
        kind = compile_protos(Path(folder), row=text)("Row")
    return [prefix + kind(**row).SerializeToString() for row in rows]


def _loop(kind, servers, topic, url):
    """Prints the rows a second, from the first fetch on."""
    deserializer = AvroDeserializer(
        SchemaRegistryClient({"url": url}), conf={"subject.name.strategy.type": "TOPIC"}
    )
    context, schema = SerializationContext(topic, MessageField.VALUE), fastavro.parse_schema(record(**FIELDS))
    consumer = Consumer({"bootstrap.servers": servers, "group.id": topic, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    consumer.poll()
    started = time.perf_counter()
    for _ in range(ROWS // 1000):
        for each in consumer.consume(1000):
            if kind == "fastavro":
                row = fastavro.schemaless_reader(io.BytesIO(each.value()[5:]), schema)
            else:
                row = deserializer(each.value(), context)
            y = row.pop("y")
            model.predict_one(row)
            model.learn_one(row, y)
    print(ROWS / (time.perf_counter() - started))
    consumer.close()


if __name__ == "__main__":
    _loop(*sys.argv[1:])
