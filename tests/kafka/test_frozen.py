"""Every release must go on from what earlier ones wrote to Kafka, and score their messages as they did."""

import base64
import json
import struct
import zlib

import numpy as np
import pandas as pd
import pytest

from stream_lr import Follower, Model
from stream_lr.kafka.service.output.writer import Writer
from stream_lr.state.format import FORMAT, Head, read_part
from stream_lr.state.packing import pack
from stream_lr.state.restoring import read_saved, restore
from tests.state.make_kafka_fixture import CASES, FOLDER, PROBES, RUNS, send, value
from tests.support import streams
from tests.support.broker import create_topic
from tests.support.crashes import versions_only_grow

FILES = sorted(FOLDER.glob("kafka-*.json"))


def live_state(model, shard):
    return {record.key(): record.value() for record in model.read("state") if record.partition() == shard}


def rename_input(model, shard, old):
    """Tests share a broker, so the input topic has another name, of the same length."""
    table = live_state(model, shard)
    _, parts, ledger, version = read_saved(table)
    if version == 1:
        body = table[b"head"][26:].replace(old.encode(), model.topic.encode())
        records = {b"head": table[b"head"][:22] + struct.pack(">I", zlib.crc32(body)) + body}
    else:
        records = dict(ledger.update("origin", pack(read_part(parts["origin"]) | {"topic": model.topic})))
        records[b"head"] = Head(records=len(ledger), digest=ledger.digest).encode()
    places = [{"key": key, "partition": shard} for key in records]
    streams.send(model.servers, f"{model.name}.state", list(records.values()), place=lambda at, _: places[at])


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def thawed(request, deploy):
    """A model whose topics hold the frozen records, and what else was frozen."""
    frozen, options = json.loads(request.param.read_text()), CASES[request.param.stem.split("-")[1]]
    model = deploy(len(frozen["offsets"]), topic_config={"retention_ms": -1}, **options)
    send(model, range(RUNS[-1].stop))
    for suffix, records in frozen["records"].items():
        topic, policy = f"{model.name}.{suffix}", "delete" if suffix == "rejected" else "compact"
        create_topic(model.servers, model.partitions, name=topic, cleanup_policy=policy)
        values = []
        for record in records:
            values.append(base64.b64decode(text) if (text := record.pop("value")) else None)
            record["key"] = record["key"] and record["key"].replace(frozen["name"], model.name)
        streams.send(model.servers, topic, values, place=lambda index, _, records=records: records[index])
    for shard in range(model.partitions):
        rename_input(model, shard, frozen["topic"])
    return model, frozen


def test_a_kill_before_the_first_commit_ends_loses_nothing(thawed, monkeypatch):
    model, frozen = thawed
    before, ask = [live_state(model, shard) for shard in range(model.partitions)], Writer._ask

    async def dying(writer, request, argument):
        if argument is True:  # Every record is written, and the commit is about to be asked for.
            raise RuntimeError("killed")
        await ask(writer, request, argument)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "_ask", dying)
        with pytest.raises(RuntimeError, match="killed"):
            model.catch_up()
    model.catch_up()
    assert (model.samples(), model.offsets()) == (198, frozen["offsets"])
    for shard, table in enumerate(before):
        old, new = read_saved(table), read_saved(live_state(model, shard))
        assert (new.format, new.head.offsets, new.head.last_read) == (
            FORMAT,
            old.head.offsets,
            old.head.last_read,
        )
        assert not [part for part in new.parts if part[0].isdigit() or part.startswith("log/")]
        settings = model.context().model
        models = [restore(saved, settings, "test").models for saved in (old, new)]
        assert (models[0].samples, models[0].rejected) == (models[1].samples, models[1].rejected)
        for key, learner in models[1].learners.items():
            rows = [
                row
                for row in map(value, range(RUNS[-1].stop))
                if isinstance(row, dict) and key in (None, row["store"])
            ]
            held = learner.regression.window.recent(settings.window)
            assert held.y.tolist() == [row["y"] for row in rows[-settings.window :]]
            assert held.x[:, learner.encoder.names.index("a")].tolist() == [
                row["a"] for row in rows[-settings.window :]
            ]


def test_the_service_goes_on_from_frozen_topics(thawed):
    model, frozen = thawed
    before = {message["key"]: message for message in model.published()}
    send(model, range(RUNS[-1].stop, RUNS[-1].stop + 4))
    model.catch_up()

    assert model.offsets() == [offset + 4 // model.partitions for offset in frozen["offsets"]]
    assert (model.samples(), len(model.read("rejected"))) == (202, 1)
    assert versions_only_grow(model.published())
    after = {message["key"]: message for message in model.published()}
    assert after.keys() == before.keys()
    for key, old in before.items():
        new = after[key]
        assert new["samples"] == old["samples"] + 4 // len(before)
        for same in ("rejected", "skipped", "terms"):
            assert new[same] == old[same]
        assert new["coefficients"]["a"] == pytest.approx(old["coefficients"]["a"], rel=0.1)
        # The frozen window has arrived if the exact fit is that of its rows and the new ones.
        rows = [
            row for row in map(value, range(204)) if isinstance(row, dict) and key in (None, row["store"])
        ]
        window = pd.DataFrame(rows[-old["fits"]["exact"]["rows"] :])
        design = pd.get_dummies(window.drop(columns="y")).to_numpy(float)
        slope = np.linalg.lstsq(design, window["y"])[0][0]
        assert new["fits"]["exact"]["coefficients"]["a"] == pytest.approx(slope, rel=1e-9)


async def test_frozen_messages_score_as_they_did(thawed):
    model, frozen = thawed
    latest = {}
    records = sorted(model.read("coefficients"), key=lambda record: record.partition())
    places = [record["partition"] for record in frozen["records"]["coefficients"]]
    order = sorted(range(len(places)), key=places.__getitem__)
    for record, index in zip(records, order, strict=True):
        scorer, expected = Model.from_json(record.value()), frozen["predictions"][index]
        assert [scorer.predict(row) for row in PROBES] == pytest.approx(expected, rel=1e-12)
        latest[scorer.message.key] = expected
    async with Follower(model.servers, model.name) as follower:
        for key, expected in latest.items():
            assert follower.predict_many([row | {"store": key} for row in PROBES]) == pytest.approx(
                expected, rel=1e-12
            )


def test_a_reset_keeps_frozen_state_as_a_checkpoint(thawed, cli):
    model, _ = thawed
    model.catch_up(reset=True, start_offset="latest")
    where = "--name", model.name, "--bootstrap-servers", model.servers
    kept = [each for each in cli("checkpoints", "--json", *where).messages if each["why"] == "reset"]
    assert (len(kept), sum(each["samples"] for each in kept)) == (model.partitions, 198)
    before = len(model.published())
    cli("rollback", "--to", kept[0]["version"], *where)
    model.catch_up()
    assert (model.samples(), len(model.published()) > before) == (198, True)
    assert versions_only_grow(model.published())
