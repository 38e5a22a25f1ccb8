"""Against a real registry, and a real database's changes."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_lr.cli.main import main
from tests.support import labelled, peers, streams
from tests.support.decoding import frame
from tests.support.protos import HEAD, compile_protos
from tests.support.serializers import sales, serializers
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

JOIN = {
    "horizon": 1,
    "join_on": "id",
    "time": "at",
    "label_timeout": "30d",
    "features": ("a", "b", "c", "store"),
}


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    with peers.apicurio(tmp_path_factory.mktemp("apicurio")) as address:
        yield address


@pytest.fixture(scope="session")
def registry(apicurio):
    return f"{apicurio}/apis/ccompat/v6"


def test_confluent_s_serializers_through_apicurio_give_the_model_of_json(deploy, registry, tmp_path):
    model, plain, rows = deploy(schema_registry=registry, horizon=1), deploy(horizon=1), sales(600)
    client = SchemaRegistryClient({"url": registry})
    forms = serializers(client, model.topic, tmp_path)
    # Java's serializers register text, and Apicurio gives that back.
    text = HEAD + "message Row { double y = 1; double a = 2; }"
    prefix = frame(client.register_schema(f"{model.topic}-text", Schema(text, "PROTOBUF"))) + b"\0"
    last = compile_protos(tmp_path, row=text)("Row")(y=rows[0]["y"]).SerializeToString()
    model.send(rows, place=lambda at, row: forms[at // 5 % 2](row))
    model.send([prefix + last, frame(10**6) + b"lost", b"\1" + uuid.uuid4().bytes + b"lost"])
    plain.send([*rows, {"y": rows[0]["y"], "a": 0}])
    assert fitted(model.catch_up()) == fitted(plain.catch_up())
    assert [dict(each.headers())["reason"] for each in model.read("rejected")] == [b"unknown_schema"] * 2


def test_confluent_s_deserializer_reads_what_produce_sends(deploy, registry, tmp_path):
    model, rows = deploy(), make_rows(20, keys=2)
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--bootstrap-servers", model.servers, "--topic", model.topic, "--schema-registry", registry]
    assert main(["produce", str(path), "--format", "avro", *flags]) == 0
    read = AvroDeserializer(
        SchemaRegistryClient({"url": registry}), conf={"subject.name.strategy.type": "TOPIC"}
    )
    context = SerializationContext(model.topic, MessageField.VALUE)
    assert [read(each.value(), context) for each in streams.read(model.servers, model.topic)] == rows


def history():
    """SQL, and the same as plain rows and labels. A sale's price is filled in 20 sales later."""
    rows = make_rows(220, keys=3)
    for at, row in enumerate(rows):
        time = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=at)
        row |= {"id": at, "a": round(row["a"], 3), "b": round(row["b"], 4), "at": time.isoformat()}
        price, old = round(row.pop("y"), 2), rows[at - 20]
        yield f"insert into sales ({', '.join(row)}) values {tuple(row.values())};", dict(row)
        row["y"] = price
        if at >= 20:
            label = {name: old[name] for name in ("id", "y", "at")}
            yield f"update sales set y = {old['y']} where id = {old['id']};", label
            yield f"update sales set views = 1 where id in ({at}, {old['id']});", None
    yield "delete from sales where id = 0;", None


@pytest.fixture(scope="module")
def changes(broker, apicurio, tmp_path_factory):
    """By form, the topic that has the whole of `history`."""
    avro = {
        "": "io.apicurio.registry.utils.converter.AvroConverter",
        ".apicurio.registry.url": f"{apicurio}/apis/registry/v2",
        ".apicurio.registry.auto-register": "true",
        ".apicurio.registry.as-confluent": "true",
        ".apicurio.registry.use-id": "contentId",
        ".apicurio.registry.headers.enabled": "false",
    }
    avro = {f"{part}.converter{name}": avro[name] for part in ("key", "value") for name in avro}
    avro["schema.name.adjustment.mode"] = "avro"
    flat = {"transforms": "u", "transforms.u.type": "io.debezium.transforms.ExtractNewRecordState"}
    forms = {"json": {}, "flat_json": flat, "avro": avro, "flat_avro": avro | flat}
    topics = {form: f"{form}_{uuid.uuid4().hex[:8]}.public.sales" for form in forms}
    servers, [first, *later] = broker.bootstrap_servers, [sql for sql, _ in history()]

    def await_records(topic, count):
        wait_for(lambda: len(streams.read(servers, topic)) >= count)

    with (
        peers.postgres() as (port, run),
        peers.debezium(tmp_path_factory.mktemp("connect"), servers, port) as add,
    ):
        columns = "a numeric(9, 3), b numeric, c float8, store text, at timestamp, views int, y numeric(9, 2)"
        run(f"create table sales (id int primary key, {columns}); {first}")
        for form, topic in topics.items():  # In turn, since Apicurio fails at two new schemas at once.
            add(topic.partition(".")[0], forms[form])
            await_records(topic, 1)
        run("\n".join(later))
        for topic in topics.values():
            await_records(topic, 220 + 3 * 200 + 1)
    return topics


@pytest.mark.parametrize("form", ["json", "flat_json", "avro", "flat_avro"])
def test_an_update_that_fills_in_the_target_is_its_row_s_label(deploy, changes, registry, form):
    model = deploy(topic=changes[form], schema_registry=registry if "avro" in form else None, **JOIN)
    plain = deploy(**JOIN)
    plain.send([row for _, row in history() if row])
    message = model.catch_up()
    assert (message["samples"], message["labels"]["waiting"], model.read("rejected")) == (200, 20, [])
    assert fitted(message) == fitted(plain.catch_up())
    scores = [
        [(it["id"], it["prediction"]) for _, it in labelled.predictions(each)] for each in (model, plain)
    ]
    assert scores[0] == scores[1]
