"""Every release must go on from what earlier ones wrote to Kafka, and score their messages as they did."""

import base64
import json
import struct
import zlib

import numpy as np
import pandas as pd
import pytest

from stream_lr import Follower, Model
from tests.state.make_kafka_fixture import CASES, FOLDER, PROBES, RUNS, send, value
from tests.support import streams
from tests.support.broker import create_topic
from tests.support.crashes import versions_only_grow

FILES = sorted(FOLDER.glob("kafka-*.json"))


def renamed_head(head, old, new):
    """Tests share a broker, so the input topic has another name, of the same length."""
    body = head[26:].replace(old.encode(), new.encode())
    return head[:22] + struct.pack(">I", zlib.crc32(body)) + body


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
            data = base64.b64decode(text) if (text := record.pop("value")) else None
            values.append(
                renamed_head(data, frozen["topic"], model.topic) if record["key"] == "head" else data
            )
            record["key"] = record["key"] and record["key"].replace(frozen["name"], model.name)
        streams.send(model.servers, topic, values, place=lambda index, _, records=records: records[index])
    return model, frozen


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
