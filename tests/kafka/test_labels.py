"""Predictions, a label topic and several input topics, on a real broker."""

import asyncio
import itertools
import json

import pytest

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.service.input import feed
from tests.support import labelled, streams
from tests.support.broker import create_topic, unique_name
from tests.support.crashes import join_through
from tests.support.faults import Faults
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

SHARDED = {"model_per": "store", "shards": "partition"}


def events(count, **options):
    return list(itertools.islice(labelled.endless_events(**options), count))


def scores(model):
    return [(value["id"], value["prediction"], value["low"]) for _, value in labelled.predictions(model)]


@pytest.mark.parametrize("label_partitions", [pytest.param(0, marks=pytest.mark.heavy), 3])
def test_kills_and_failovers_lose_and_double_nothing(deploy, label_partitions):
    result = join_through(Faults(3, seed=1), deploy(), label_partitions)
    assert [claim for claim, holds in result.checks.items() if not holds] == []


def test_a_backlog_of_topics_partitioned_differently_replays_as_one_stream(deploy, new_topic, monkeypatch):
    monkeypatch.setattr(feed, "FETCH_BYTES", 1)  # Each partition takes many fetches, far apart in time.
    sent, labels = events(30_000), new_topic(3)
    split, whole = (
        deploy(2, label_topic=labels, horizon=1, **labelled.JOIN),
        deploy(horizon=1, **labelled.JOIN),
    )
    split.send(sent, place=labelled.placing(split, labels, 3), batch_num_messages=200)
    whole.send(sent, place=labelled.placing(whole))
    message = split.catch_up()
    assert (fitted(message), scores(split)) == (fitted(whole.catch_up()), scores(whole))
    assert message["labels"]["expired"] > 100
    assert [claim for claim, holds in labelled.audit(split, sent).items() if not holds] == []
    ends = streams.group_offsets(split.servers, split.name, labels, 3)
    assert sum(ends) == sum(map(labelled.is_label, sent))
    assert message["topic_offsets"] == {
        split.topic: message["offsets"],
        labels: dict(zip("012", ends, strict=True)),
    }


async def test_predictions_wait_for_neither_a_publication_nor_a_label_topic(deploy, caplog):
    labels, rows = unique_name(), [row | {"id": at} for at, row in enumerate(make_rows(40))]
    targets = [{"id": row["id"], "y": row.pop("y")} for row in rows]
    model = deploy(join_on="id", label_topic=labels, publish_interval=3600)
    model.send(rows[:30])
    async with model.running():
        await asyncio.to_thread(wait_for, lambda: len(scores(model)) == 30)
        assert f"{labels} does not exist" in caplog.text
        await asyncio.to_thread(create_topic, model.servers, 2, name=labels)
        streams.send(model.servers, labels, targets[:30], 2)
        await asyncio.to_thread(
            wait_for, lambda: streams.group_offsets(model.servers, model.name, labels, 2) == [15, 15]
        )
        model.send(rows[30:])
        await asyncio.to_thread(wait_for, lambda: len(scores(model)) == 40)
        assert len(model.published()) <= 1
    assert [prediction for _, prediction, _ in scores(model)] == [None] * 30 + [
        pytest.approx(label["y"], abs=3) for label in targets[30:]
    ]
    async with model.context().cluster as cluster:
        reader = await open_reader(cluster, f"{model.name}.predictions")
        assert {
            batch.flags & 7 async for batch in reader.read(0, *await reader.span(0)) if batch.size > 5
        } == {1}


def test_a_label_topic_is_pinned_once_it_is_found_and_until_a_reset(deploy, new_topic):
    model, labels = deploy(join_on="id"), new_topic()
    model.send([{"id": 1, "x": 2}])
    streams.send(model.servers, labels, [{"id": 1, "y": 3}])
    model.catch_up(label_topic="mistyped")
    assert model.catch_up(label_topic=labels)["samples"] == 1
    with pytest.raises(StateError, match=f"has taken labels from {labels}"):
        model.catch_up()
    model.serve(exit_when_caught_up=True, reset=True, label_topic=new_topic())
    assert [number for number, *_ in scores(model)] == [1, 1]


def test_shards_need_topics_that_are_partitioned_alike(deploy, new_topic, caplog):
    sent, model = events(3000, keys=4), deploy(2, **SHARDED, **labelled.JOIN)
    with pytest.raises(
        StreamLRError, match=f"co-partitioned topics, but {model.topic} has 2 .* has 3 partition"
    ):
        model.catch_up(label_topic=new_topic(3))
    labels = new_topic(2)
    model.send(sent, place=labelled.placing(model, labels))
    model.catch_up(label_topic=labels)
    dicts = [value for value in sent if isinstance(value, dict)]
    rows, labelled_ids = (
        {value["id"] for value in dicts if ("y" in value) == kind} for kind in (False, True)
    )
    assert (model.samples(), len(scores(model))) == (len(rows & labelled_ids), len(rows))
    assert all(
        record.partition() == json.loads(record.value())["partition"] for record in model.read("predictions")
    )
    assert "co-partitioned" not in caplog.text

    other, labels = deploy(2, **SHARDED, **labelled.JOIN), new_topic(2)
    place = labelled.placing(other, labels)
    other.send(
        sent,
        place=lambda at, value: (
            place(at, value) | ({"partition": at % 2} if labelled.is_label(value) else {})
        ),
    )
    other.catch_up(label_topic=labels)
    assert f"{other.topic} and {labels} are not co-partitioned" in caplog.text


def test_several_input_topics_make_one_model(deploy, new_topic):
    split, whole, other, rows = deploy(2, horizon=1), deploy(horizon=1), new_topic(), make_rows(300)
    first = labelled.placing(split)(0, None)["timestamp"]

    def send(start, end):
        places = [
            {"topic": split.topic, "partition": 0},
            {"topic": split.topic, "partition": 1},
            {"topic": other, "partition": 0},
        ]
        split.send(rows[start:end], place=lambda at, _: places[at % 3] | {"timestamp": first + start + at})

    send(0, 150)
    split.catch_up(topic=f"{split.topic},{other}", publish_predictions=True)
    send(150, 300)
    streams.send(split.servers, other, [b"junk"])
    whole.send(rows)
    assert fitted(split.catch_up(topic=f"{other},{split.topic}", publish_predictions=True)) == fitted(
        whole.catch_up()
    )
    places = [
        (value["topic"], value["partition"], value["offset"]) for _, value in labelled.predictions(split)
    ]
    assert places == [
        (*place, at) for at in range(100) for place in ((split.topic, 0), (split.topic, 1), (other, 0))
    ]
    assert [dict(record.headers())["topic"].decode() for record in split.read("rejected")] == [other]
    with pytest.raises(StateError, match="was learned from the topic"):
        split.catch_up()
