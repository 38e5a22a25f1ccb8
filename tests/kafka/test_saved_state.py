"""State in Kafka: what it survives, and what stops the start."""

import asyncio
import signal
import struct

import numpy as np
import pyarrow as pa
import pytest
from aiokafka.errors import InvalidProducerEpoch
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client import cluster
from stream_lr.kafka.client.batches import CODEC
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.service.output.writer import Transaction, open_writer
from tests.support import streams
from tests.support.broker import create_topic
from tests.support.crashes import Flow, endless_values
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for


def admin(model):
    return AdminClient({"bootstrap.servers": model.servers, "log_level": 0})


def delete_records(model, topic, before):
    client = admin(model)
    for future in client.delete_records([TopicPartition(topic, 0, before)]).values():
        future.result(60)


def delete_topic(model, topic):
    client = admin(model)
    client.delete_topics([topic])[topic].result(60)
    wait_for(lambda: topic not in client.list_topics(timeout=60).topics)


def overwrite(model, key, value):
    streams.send(model.servers, f"{model.name}.state", [value], place=lambda *_: {"key": key})


def stored(model):
    return {record.key(): record.value() for record in model.read("state")}


@pytest.fixture
def learned(deploy):
    """A model of 40 rows, and 20 more in its topic."""
    model = deploy()
    rows = make_rows(60)
    model.send(rows[:40])
    model.catch_up()
    model.send(rows[40:])
    return model


def test_the_state_wins_over_the_groups_offset(learned):
    client = streams.consumer(learned.servers, f"stream-lr.{learned.name}")
    client.commit(offsets=[TopicPartition(learned.topic, 0, 55)], asynchronous=False)
    client.close()
    assert learned.offsets() == [55]
    message = learned.catch_up()
    assert (message["samples"], learned.offsets()) == (60, [60])
    assert fitted(message) == fitted(learned.catch_up(reset=True))


def test_state_for_other_settings_or_another_topic_is_refused(learned, new_topic):
    with pytest.raises(StateError, match=r"made with --target y, not --target a.*--reset"):
        learned.catch_up(target="a")
    with pytest.raises(StateError, match=f"learned from the topic {learned.topic}"):
        learned.catch_up(topic=new_topic())
    assert learned.catch_up()["samples"] == 60


def test_newer_or_damaged_state_is_refused_until_a_reset(learned):
    state = stored(learned)
    head, part = state[b"head"], max(state, key=lambda key: len(state[key] or b""))
    for key, value, cause in [
        (b"head", head[:16] + struct.pack(">H", 99) + head[18:], "format 99.*upgrade"),
        (b"head", head[:-5], "damaged"),
        (b"head", None, "head is missing"),
        (part, state[part][:-5], "fail their checksum"),
        (part, None, "should have"),
    ]:
        overwrite(learned, b"head", head)
        overwrite(learned, key, value)
        with pytest.raises(StateError, match=f"{cause}.*--reset"):
            learned.catch_up()
    version = learned.latest()["version"]
    assert learned.catch_up(reset=True, target="a")["samples"] == 60
    assert min(it["version"] for it in learned.published() if it["target"] == "a") > version
    assert learned.catch_up(target="a")["target"] == "a"


def empty_as_retention_does(model, topic):
    set_policy(model, "delete")
    delete_records(model, topic, -1)
    set_policy(model, "compact")


@pytest.mark.parametrize("lose", [empty_as_retention_does, delete_topic])
def test_lost_state_is_reported(learned, lose):
    lose(learned, f"{learned.name}.state")
    with pytest.raises(StateError, match=r"is lost.*--reset"):
        learned.catch_up()
    version = learned.latest()["version"]
    message = learned.catch_up(reset=True)
    assert message["samples"] == 60
    assert message["version"] > version


def set_policy(model, policy):
    client = admin(model)
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", f"{model.name}.state", incremental_configs=[entry])
    client.incremental_alter_configs([resource])[resource].result(60)
    wait_for(
        lambda: client.describe_configs([resource])[resource].result(60)["cleanup.policy"].value == policy
    )


def test_deleted_input_stops_it_until_the_loss_is_accepted(learned, caplog):
    delete_records(learned, learned.topic, 47)
    with pytest.raises(StreamLRError, match=r"^7 records .* offsets 40 to 46.*--accept-data-loss"):
        learned.catch_up()
    assert learned.catch_up(accept_data_loss=True)["samples"] == 53
    assert "7 records" in caplog.text


def test_a_new_model_starts_at_the_earliest_record_left(deploy):
    model = deploy()
    model.send(make_rows(50))
    delete_records(model, model.topic, 20)
    assert model.catch_up()["samples"] == 30


def test_an_input_topic_made_anew_is_noticed_whether_shorter_or_longer(learned):
    delete_topic(learned, learned.topic)
    create_topic(learned.servers, name=learned.topic)
    for symptom in ("ends at offset 30", "another record at offset 39"):
        learned.send(make_rows(30))
        with pytest.raises(StreamLRError, match=f"{symptom}.*--reset"):
            learned.catch_up()


def test_an_input_topic_made_anew_under_a_running_service_stops_it(learned):
    instance = learned.start()
    instance.wait_until(lambda: learned.samples() == 60)
    instance.process.send_signal(signal.SIGSTOP)  # So that it finds the new topic already long enough.
    delete_topic(learned, learned.topic)
    create_topic(learned.servers, name=learned.topic)
    learned.send(make_rows(500))
    client, group = admin(learned), f"stream-lr.{learned.name}"
    wait_for(lambda: not client.describe_consumer_groups([group])[group].result(60).members)
    instance.process.send_signal(signal.SIGCONT)
    assert instance.wait() == 1
    assert "another record at offset 59" in instance.log
    assert learned.samples() == 60


async def test_a_standby_with_other_settings_is_refused_at_once(learned):
    async with learned.running():
        await asyncio.to_thread(wait_for, lambda: learned.samples() == 60)
        with pytest.raises(StateError, match="made with --target y, not --target typo"):
            await asyncio.to_thread(learned.catch_up, target="typo")


async def test_a_standby_from_before_the_first_commit_is_refused_at_that_commit(deploy):
    model = deploy()
    async with model.running():
        await asyncio.to_thread(wait_for, lambda: model.members() == 1)
        standby = asyncio.create_task(asyncio.to_thread(model.serve, target="a"))
        await asyncio.to_thread(wait_for, lambda: model.members() == 2)
        model.send(make_rows(10))
        with pytest.raises(StateError, match="made with --target y, not --target a"):
            await standby
    assert model.samples() == 10


@pytest.mark.heavy
async def test_a_deleted_topic_is_made_again_if_it_is_the_services_own_and_else_named(learned, monkeypatch):
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 3)

    async def delete_both():
        async with learned.running() as service:
            await asyncio.to_thread(wait_for, lambda: learned.samples() == 60)
            await asyncio.to_thread(delete_topic, learned, f"{learned.name}.rejected")
            learned.send([b"junk"])
            await asyncio.to_thread(wait_for, lambda: learned.offsets() == [61])
            await asyncio.to_thread(delete_topic, learned, learned.topic)
            await service

    with pytest.raises(StreamLRError, match=f"{learned.topic} does not exist"):
        await delete_both()
    assert [record.value() for record in learned.read("rejected")] == [b"junk"]


def test_a_reset_to_the_end_holds_through_a_plain_restart(learned):
    learned.catch_up(reset=True, start_offset="latest")
    learned.send(make_rows(47))
    assert learned.catch_up()["samples"] == 47


@pytest.mark.parametrize("suffix", ["state", "coefficients", "rejected"])
def test_an_existing_topic_must_have_the_right_cleanup_policy(deploy, suffix):
    model = deploy()
    create_topic(model.servers, name=f"{model.name}.{suffix}", cleanup_policy="compact,delete")
    with pytest.raises(StreamLRError, match=f"{suffix} has cleanup.policy=compact,delete"):
        model.catch_up()


def test_a_failed_send_never_commits(deploy):
    model = deploy()
    create_topic(model.servers, name=f"{model.name}.rejected", max_message_bytes=2000)
    model.send([[*make_rows(100), {"a": 1}]])
    with pytest.raises(StreamLRError, match=r"rejected refuses a batch .* max\.message\.bytes"):
        model.catch_up()

    delete_topic(model, f"{model.name}.rejected")
    model.catch_up()
    assert len(model.published()) <= 2  # The last may only bring the exact fit up to date.
    assert model.samples() == 100
    assert len(model.read("rejected")) == 1


async def test_a_fenced_writer_commits_nothing(learned):
    context = learned.context()
    transaction = Transaction({f"{learned.name}.coefficients": [(b"k", b"{}", ())]}, {0: 60})
    before = learned.published()
    async with context.cluster:
        old = await open_writer(context.cluster, context.service, 0)
        await open_writer(context.cluster, context.service, 0)
        with pytest.raises(InvalidProducerEpoch):
            await old.commit(transaction)
    assert (learned.published(), learned.offsets()) == (before, [40])


async def test_the_topics_that_others_read_are_gzipped(learned):
    learned.send([{"a": "no target " * 50}])
    await asyncio.to_thread(learned.catch_up)
    async with (context := learned.context()).cluster:
        for suffix in ("coefficients", "rejected"):
            reader = await open_reader(context.cluster, f"{learned.name}.{suffix}")
            batches = [batch async for batch in reader.read(0, *await reader.span(0))]
            assert {batch.flags & CODEC for batch in batches if batch.wanted} == {1}


async def test_a_restore_reads_only_the_last_commits(deploy, monkeypatch):
    model = deploy(window=8, publish_interval=0.001)
    async with model.running():
        with Flow(model, endless_values(bad=False), rate=1000) as flow:
            await asyncio.to_thread(wait_for, lambda: len(model.read("state")) > 1200)
    history = len(model.read("state"))

    fetch, counts = Reader.fetch, []

    async def counting(reader, *arguments, **options):
        fetched = await fetch(reader, *arguments, **options)
        if reader.topic.endswith(".state"):
            counts.extend(batch.size for part in fetched.values() for batch in part.batches() if batch.wanted)
        return fetched

    monkeypatch.setattr(Reader, "fetch", counting)
    assert (await asyncio.to_thread(model.catch_up))["samples"] == len(flow.sent)
    assert 0 < sum(counts) < history / 2


async def test_a_reset_is_refused_while_an_instance_runs(learned):
    async with learned.running():
        await asyncio.to_thread(wait_for, lambda: learned.samples() == 60)
        with pytest.raises(StreamLRError, match="stop every instance"):
            await asyncio.to_thread(learned.catch_up, reset=True, session_timeout=1)


async def test_a_single_shard_picks_up_added_partitions(learned):
    async with learned.running():
        await asyncio.to_thread(wait_for, lambda: learned.samples() == 60)
        client = admin(learned)
        client.create_partitions([NewPartitions(learned.topic, 3)])[learned.topic].result(60)
        wait_for(lambda: len(client.list_topics(learned.topic, 60).topics[learned.topic].partitions) == 3)
        learned.partitions = 3
        learned.send(make_rows(30))
        await asyncio.to_thread(wait_for, lambda: learned.samples() == 90)
    assert learned.offsets() == [70, 10, 10]


def arrow_records(x, y, rows):
    table = pa.table({f"feature_{index}": column for index, column in enumerate(x.T)} | {"y": y})
    for batch in table.to_batches(rows):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(batch)
        yield sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("terms", "window", "rows", "per_record"), [(1000, 2000, 2200, 100), (2, 1_000_000, 1_100_000, 25_000)]
)
def test_large_state_fits_a_brokers_default_limits(deploy, terms, window, rows, per_record):
    model = deploy(window=window, publish_interval=5)
    random = np.random.default_rng(0)
    x, slopes = random.normal(size=(rows, terms)), random.normal(size=terms)
    y = x @ slopes + random.normal(0, 0.01, rows)
    *first, last = arrow_records(x, y, per_record)
    model.send(first)
    model.catch_up()
    model.send([last])
    exact = model.catch_up()["fits"]["exact"]

    assert (exact["samples"], exact["rows"]) == (rows, window)
    design = np.column_stack([x, np.ones(rows)])[-window:]
    expected = np.linalg.solve(design.T @ design, design.T @ y[-window:])
    found = [exact["coefficients"][f"feature_{index}"] for index in range(terms)]
    assert found == pytest.approx(expected[:-1], abs=1e-9)
