"""The service with a schema registry that works, fails, refuses and is asked about junk."""

import asyncio
import base64
import json
import random

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer

from deploy.kafka.broker import free_port
from stream_lr.cli.main import main
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.kafka.service.input import schemas as fetching
from stream_lr.pipeline.records import Records
from stream_lr.rows.batch import Reason
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.schemas import SchemaSettings
from stream_lr.slices import Slices
from tests.support import labelled
from tests.support.decoding import as_avro, cells_read, frame, record
from tests.support.registry import PASSWORD, USER, stand_in
from tests.support.serializers import sales, serializers
from tests.support.streams import fitted, make_rows

FLAT = record(**dict.fromkeys("abcy", "double"))
LOGIN = {"schema_registry_username": USER, "schema_registry_password": PASSWORD}


@pytest.fixture
def registry():
    with stand_in() as server:
        yield server


def store_for(url, **options):
    return fetching.SchemaStore(
        SchemaSettings(schema_registry=url, **options), ConnectionSettings(), keys=False
    )


async def read(store, values):
    places = np.arange(len(values))
    return cells_read(values, await store.needed_by(Records(places, places, None, Slices.of(values))))


def test_every_form_and_framing_gives_the_model_of_json(deploy, registry, tmp_path):
    model, plain, rows = deploy(schema_registry=registry.url, horizon=1), deploy(horizon=1), sales(1200)
    as_id = {
        "schema.id.serializer": lambda value, at, name: (
            at.headers.append(("__value_schema_id", name.id_to_bytes())) or value
        )
    }
    forms = [lambda _: {}]
    for config in {}, {"schema.id.serializer": header_schema_id_serializer}, as_id:
        forms += serializers(registry.client(), model.topic, tmp_path, **config)
    model.send(rows, place=lambda at, row: forms[at // 5 % len(forms)](row))
    model.send([None, frame(9) + b"lost"], place=lambda *_: {"headers": [("other", None)]})
    plain.send(rows)
    assert fitted(model.catch_up()) == fitted(plain.catch_up())
    [rejected] = model.read("rejected")
    assert dict(rejected.headers())["detail"] == b"the registry has no schema 9"
    assert any(path.endswith("format=serialized") for path in registry.asked)


def test_a_label_s_id_may_be_in_an_avro_key(deploy, registry):
    model, rows = deploy(schema_registry=registry.url, join_on="id"), make_rows(50)
    kinds = record(id="int", **dict.fromkeys("abc", "double")), record(y="double"), record(id="int")
    rows = [row | {"id": at} for at, row in enumerate(rows)]
    first, labels, keys = (as_avro(kind, rows, registry.add(kind)) for kind in kinds)
    keys[:10] = [at.to_bytes(8) for at in range(10)]  # As Java's LongSerializer writes them.
    model.send(first + labels, place=lambda at, _: {"key": keys[at % 50]})
    assert (model.catch_up()["samples"], len(labelled.predictions(model))) == (50, 50)


def test_an_outage_pauses_the_shard_and_a_refused_login_stops_it(deploy, tmp_path):
    (secret := tmp_path / "secret").write_text(PASSWORD + "\n", encoding="utf-8")
    with stand_in(login=True) as registry:
        login = {"schema_registry_username": USER, "schema_registry_password_file": secret}
        model = deploy(schema_registry=registry.url, log_level="debug", **login)

        def send(name):
            model.send(as_avro(FLAT, make_rows(100), registry.add(FLAT | {"name": name})))

        send("First")
        service = model.start()
        service.wait_until(lambda: model.samples() == 100)
        registry.awake.clear()
        send("Second")
        service.wait_until(lambda: "schema registry (slow)" in service.get("/readyz")[1])
        registry.fault = 404, {}  # As a proxy says while nothing is behind it.
        registry.awake.set()
        service.wait_until(lambda: "schema registry (HTTP 404)" in service.get("/readyz")[1])
        assert (service.get("/readyz")[0], service.get("/healthz")[0], model.members()) == (503, 200, 1)
        registry.fault = None
        service.wait_until(lambda: model.samples() == 200)
        service.wait_for_status("/readyz", 200)
        registry.login = "changed"
        send("Third")
        assert service.wait() == 1
    assert f"refused '{USER}' (HTTP 401)" in service.log
    assert (service.log.count("Learning shard"), model.read("rejected"), model.offsets()) == (1, [], [200])
    stored = b"".join(each.value() or b"" for each in model.read("state")).decode("latin-1")
    for shown in PASSWORD[3:], base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode():
        assert shown not in service.log + stored


async def test_a_paused_shard_is_not_stuck_and_stops_at_once_with_what_it_has(deploy, registry, monkeypatch):
    monkeypatch.setattr("stream_lr.kafka.service.session.SLOW_REGISTRY_SECONDS", 0)
    from stream_lr.kafka.service.opening import open_session

    model = deploy(schema_registry=registry.url, publish_interval=3600)
    model.send(as_avro(FLAT, make_rows(10), registry.add(FLAT)))
    sessions = []

    async def noting(*arguments):
        sessions.append(await open_session(*arguments))
        return sessions[-1]

    async def until(condition):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    monkeypatch.setattr("stream_lr.kafka.service.shard.open_session", noting)
    async with model.running():
        await until(lambda: sessions and sessions[0].trainer.models.samples == 10)
        registry.awake.clear()
        model.send(as_avro(FLAT, make_rows(10), registry.add(FLAT | {"name": "Second"})))
        await until(lambda: registry.asked[-1].endswith("100002"))
        before = sessions[0].sound_at
        await until(lambda: sessions[0].sound_at > before + 1)
    assert (model.samples(), model.offsets()) == (10, [10])


async def test_a_flood_of_junk_ids_hides_no_real_schema_and_is_not_kept(registry):
    store, chance, [row] = store_for(registry.url), random.Random(0), make_rows(1)
    old, new, far = (as_avro(FLAT, [row], registry.add(FLAT | {"name": name})) for name in "ABC")
    registry.schemas[2]["id"], far = 10**9, [frame(10**9) + far[0][5:]]
    await read(store, old)
    junk = [chance.choice([b"\0", b"\1"]) + chance.randbytes(20) for _ in range(300)]
    rows, rejections = await read(store, junk + old + new + far)
    assert [origin for origin, _ in rows] == list(range(300, 303))
    assert [each.reason for each in rejections] == [Reason.UNKNOWN_SCHEMA] * 300
    assert len(store._known) == 3


async def test_an_id_that_was_unknown_is_read_once_it_is_given_out(registry):
    store, values = store_for(registry.url), as_avro(FLAT, make_rows(1), frame(100_001))
    assert (await read(store, values))[0] == []
    registry.add(FLAT)
    assert (await read(store, values))[1] == []


async def test_a_schema_that_cannot_be_used_rejects_its_records_and_says_why(registry):
    frames = [registry.add(record(x="Absent")), registry.add(FLAT), registry.add("x")]
    registry.schemas[1]["references"] = [{"name": "N", "subject": "gone", "version": 2}]
    registry.schemas[2]["schemaType"] = "XML"
    _, rejections = await read(store_for(registry.url), frames)
    for rejection, words in zip(rejections, ["type Absent", "version 2 of gone", "is XML"], strict=True):
        assert words in rejection.detail


async def test_another_replica_answers_for_one_that_is_down(registry):
    store = store_for(f"http://127.0.0.1:{free_port()}, {registry.url}/")
    assert (await read(store, as_avro(FLAT, make_rows(1), registry.add(FLAT))))[1] == []


async def test_a_wrong_url_stops_the_service_and_a_redirect_takes_the_login_nowhere(registry):
    with pytest.raises(StreamLRError, match="does not answer as a schema registry"):
        await store_for(f"{registry.url}/ui").check()
    with stand_in() as other:
        registry.fault = 307, {"Location": f"{other.url}/schemas/ids/1"}
        with pytest.raises(StreamLRError, match="redirects"):
            await store_for(registry.url, **LOGIN).check()
    assert other.asked == []


async def test_a_private_authority_is_trusted_only_when_given(pem):
    with stand_in(pem("broker.pem"), login=True) as registry:
        values = as_avro(FLAT, make_rows(1), registry.add(FLAT))
        with pytest.raises(StreamLRError, match="--schema-registry-cafile"):
            await read(store_for(registry.url, **LOGIN), values)
        trusting = store_for(registry.url, schema_registry_cafile=pem("broker.crt"), **LOGIN)
        assert (await read(trusting, values))[1] == []


@pytest.mark.parametrize("url", ["https://me:hunter2@host", "me:hunter2@host", "https://me:1/hunter2@host"])
def test_a_login_in_the_url_is_refused_and_not_repeated(url):
    with pytest.raises(SettingsError, match="no login in it") as caught:
        SchemaSettings(schema_registry=url)
    assert "hunter2" not in str(caught.value)


def test_produce_sends_avro_that_gives_the_model_of_its_file(deploy, registry, tmp_path):
    model, plain = deploy(schema_registry=registry.url, horizon=1), deploy(horizon=1)
    (path := tmp_path / "sales.jsonl").write_text("\n".join(map(json.dumps, sales(300))))
    for each, flags in (model, ["--format=avro", f"--schema-registry={registry.url}"]), (plain, []):
        assert (
            main(["produce", str(path), "--bootstrap-servers", each.servers, "--topic", each.topic, *flags])
            == 0
        )
    assert [it["subject"] for it in registry.schemas] == [f"{model.topic}-value"]
    assert fitted(model.catch_up()) == fitted(plain.catch_up())
