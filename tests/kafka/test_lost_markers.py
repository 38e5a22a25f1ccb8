"""Transactions that Kafka completed without their markers, made by cutting those off a broker's logs."""

import asyncio
import itertools
import struct
from typing import NamedTuple

import pytest
from confluent_kafka import Producer, TopicPartition

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.service.output import mending
from stream_lr.kafka.service.output.writer import Writer
from tests.support import labelled, streams
from tests.support.broker import own_broker
from tests.support.crashes import versions_only_grow
from tests.support.processes import Deployment
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

TOPICS = ("state", "coefficients", "rejected")
SUBSETS = [subset for size in (1, 2, 3) for subset in itertools.combinations(TOPICS, size)]
ROWS = make_rows(60, keys=2)
FIRST, SECOND, THIRD = [*ROWS[:20], b"junk 1"], [b"junk 2", *ROWS[20:40]], [*ROWS[40:], b"junk 3"]
SHARDED = {"model_per": "store", "shards": "partition"}

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


class Killed(Exception):
    pass


class Case(NamedTuple):
    model: Deployment
    seen: list  # The messages that readers saw before the markers were lost.


def cut_last_marker(broker, partition):
    folder = broker.data / partition
    log = max(folder.glob("*.log"))
    data, at = log.read_bytes(), 0
    while (end := at + 12 + struct.unpack_from(">i", data, at + 8)[0]) < len(data):
        at = end
    assert data[at + 22] & 0x20, "the last batch is no marker"
    log.write_bytes(data[:at])
    for snapshot in folder.glob("*.snapshot"):
        snapshot.unlink()


def fence(model):
    config = {"bootstrap.servers": model.servers, "transactional.id": f"stream-lr.{model.name}.0"}
    producer = Producer(config | {"log_level": 0})
    producer.init_transactions(60)
    return producer


def run_until(model, dies_at, **options):
    """The service dies instead of sending the first request for which `dies_at` holds."""
    send = Cluster.send

    async def dying(cluster, broker, request, *arguments, **others):
        if dies_at(request):
            raise Killed
        return await send(cluster, broker, request, *arguments, **others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "send", dying)
        model.catch_up(**options)


def commit_with_junk(model, *, dies):
    """One transaction that writes to all three topics, and is the last."""
    commit = Writer.commit

    async def once(writer, transaction):
        if transaction.records[f"{model.name}.rejected"]:
            assert transaction.records[f"{model.name}.coefficients"]
            with pytest.MonkeyPatch.context() as patch:
                if dies:
                    patch.setattr("aiokafka.protocol.transaction.EndTxnRequest", die)
                await commit(writer, transaction)
            await writer.settled()
            die()
        await commit(writer, transaction)

    def die(*_):
        raise Killed

    model.send(SECOND)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Writer, "commit", once)
        with pytest.raises(Killed):
            model.catch_up(publish_interval=1e-6)
    if dies:
        fence(model)


def commit_as_0_1_0_did(model):
    """Its records have timestamps of their own, and it went on past a partition that was held up."""
    model.send(SECOND)
    model.catch_up()
    head, producer = model.read("state")[-1], fence(model)
    for topics in (["state", "rejected"], ["state"]):
        producer.begin_transaction()
        for topic in topics:
            record = (head.value(), head.key()) if topic == "state" else (b"junk 2b",)
            producer.produce(f"{model.name}.{topic}", *record)
            producer.flush(60)
        producer.commit_transaction(60)
    wait_for(lambda: len(model.read("rejected")) == 3)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with own_broker(tmp_path_factory.mktemp("forgetful-kafka")) as started:
        yield started


@pytest.fixture(scope="module")
def cases(broker, tmp_path_factory):
    """Models that have lost markers. One restart of the broker serves them all."""
    folder, made, cuts = tmp_path_factory.mktemp("models"), {}, []

    def add(name, topics, prepare, partitions=1, **options):
        model = Deployment(broker.bootstrap_servers, folder, partitions, horizon=1, **options)
        model.send(FIRST)
        model.catch_up()
        prepare(model)
        made[name] = Case(model, model.published())
        cuts.extend(f"{model.name}.{topic}-{partitions - 1}" for topic in topics)

    def committed(model):
        commit_with_junk(model, dies=False)

    def two_commits(model):
        """The last marker on NAME.rejected is that of the first."""
        for values in (SECOND[:5], SECOND[5:]):
            model.send(values)
            model.catch_up()

    def on_both_shards(model):
        model.send([*SECOND[1:], b"junk 2a", b"junk 2"])
        model.catch_up()

    for topics in SUBSETS:
        add(("commit", topics), topics, committed)
        add(("abort", topics), topics, lambda model: commit_with_junk(model, dies=True))
    for topics in (("state",), ("coefficients", "rejected")):
        add(("kill", topics), topics, committed)
    add(("kill", ("rejected",)), ("rejected",), two_commits)
    for topics in (("predictions",), TOPICS, (*TOPICS, "predictions")):
        add(("scored", topics), topics, committed, publish_predictions=True)
    add("two", TOPICS, two_commits)
    add("reset", ("state", "coefficients"), committed)
    add("standby", ("state",), committed)
    add("forgotten", ("rejected",), lambda model: write_as_a_stranger(model))
    add("0.1.0", ("rejected",), commit_as_0_1_0_did)
    add("shards", TOPICS, on_both_shards, 2, **SHARDED)
    add("offsets", (), committed)  # Last, since all groups share a partition here.
    broker.kill()
    for partition in [*cuts, "__consumer_offsets-0"]:
        cut = drop_group_changes if partition.startswith("__") else cut_last_marker
        cut(broker, partition)
    broker.start()
    return made


def drop_group_changes(broker, partition):
    """Cuts the last marker with what follows it, which is a member leaving."""
    log = max((broker.data / partition).glob("*.log"))
    data, at, keep = log.read_bytes(), 0, 0
    while at < len(data):
        marker, at = data[at + 22] & 0x20, at + 12 + struct.unpack_from(">i", data, at + 8)[0]
        keep = at if marker else keep
    log.write_bytes(data[:keep])
    cut_last_marker(broker, partition)


def write_as_a_stranger(model):
    producer = Producer({"bootstrap.servers": model.servers, "transactional.id": model.name, "log_level": 0})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(f"{model.name}.rejected", b"old")
    producer.commit_transaction(60)
    wait_for(lambda: len(model.read("rejected")) == 2)


@pytest.fixture(scope="module")
def uninterrupted(broker, cases, tmp_path_factory):
    model = Deployment(broker.bootstrap_servers, tmp_path_factory.mktemp("model"), horizon=1)
    model.send(ROWS)
    return fitted(model.catch_up())


def junk(model):
    return sorted(record.value()[5:].decode() for record in model.read("rejected"))


def check_whole(case, uninterrupted):
    model, seen = case
    model.send(THIRD)
    message = model.catch_up()
    assert (fitted(message), message["rejected"]) == (uninterrupted, 3)
    assert junk(model) == ["1", "2", "3"]
    assert versions_only_grow(model.published())
    assert versions_only_grow(seen + [message for message in model.published() if message not in seen])


@pytest.mark.parametrize("topics", [("predictions",), TOPICS, (*TOPICS, "predictions")], ids="+".join)
def test_each_row_is_still_predicted_once(cases, uninterrupted, topics):
    check_whole(case := cases["scored", topics], uninterrupted)
    offsets = [value["offset"] for _, value in labelled.predictions(case.model)]
    assert offsets == [*range(20), *range(22, 62)]


def test_the_groups_offsets_are_freed(cases, uninterrupted):
    model = cases["offsets"].model
    assert model.offsets() == [21]
    model.catch_up()
    reader = streams.consumer(
        model.servers, f"stream-lr.{model.name}", **{"isolation.level": "read_committed"}
    )
    assert reader.committed([TopicPartition(model.topic, 0)], 60)[0].offset == 42
    reader.close()
    check_whole(cases["offsets"], uninterrupted)


@pytest.mark.parametrize("topics", SUBSETS, ids="+".join)
@pytest.mark.parametrize("marker", ["commit", "abort"])
def test_it_goes_on_with_everything_once(cases, uninterrupted, marker, topics, caplog):
    model = cases[marker, topics].model
    assert (model.catch_up()["samples"], junk(model)) == (40, ["1", "2"]), "readers are held up"
    assert caplog.text.count("Kafka left a transaction open") == len(topics)
    check_whole(cases[marker, topics], uninterrupted)


@pytest.mark.parametrize("topics", [("state",), ("rejected",), ("coefficients", "rejected")], ids="+".join)
def test_a_kill_at_each_step_of_the_cure_loses_nothing(cases, uninterrupted, topics):
    case = cases["kill", topics]
    # In turn: before the abort, before the copy, within it, and before its commit.
    steps = [("EndTxn", 1), ("AddPartitions", 1), ("Produce", len(topics)), ("EndTxn", 2)]
    for name, nth in steps:
        count = itertools.count(1)
        with pytest.raises(Killed):
            run_until(case.model, lambda request: name in type(request).__name__ and next(count) == nth)  # noqa: B023
    check_whole(case, uninterrupted)
    assert case.model.published()[: len(case.seen)] == case.seen


def test_markers_of_two_transactions_are_lost(cases, uninterrupted):
    check_whole(cases["two"], uninterrupted)


def test_a_reset_gets_through(cases, uninterrupted):
    model, seen = cases["reset"]
    assert model.catch_up(reset=True)["samples"] == 40
    assert model.published()[: len(seen)] == seen
    assert versions_only_grow(model.published())


def test_other_settings_are_still_refused(cases, uninterrupted):
    with pytest.raises(StreamLRError, match="made with --target y"):
        cases["standby"].model.catch_up(target="a")
    check_whole(cases["standby"], uninterrupted)


def test_one_shard_of_several_is_mended(cases):
    model = cases["shards"].model
    model.catch_up()
    assert (model.samples(), junk(model)) == (40, ["1", "2", "2a"])
    assert versions_only_grow(model.published())


def test_what_0_1_0_committed_and_went_past_is_kept(cases):
    model = cases["0.1.0"].model
    assert junk(model) == ["1", "2"]
    assert (model.catch_up()["samples"], junk(model)) == (40, ["1", "2", "2b"])


def test_a_transaction_that_only_kafkas_own_tool_can_end_is_named(cases, monkeypatch):
    monkeypatch.setattr(mending, "LONGEST_TRANSACTION_SECONDS", 0)
    with pytest.raises(
        StreamLRError, match=r"kafka-transactions.* abort .*rejected --partition 0 --start-offset 2"
    ):
        cases["forgotten"].model.catch_up()


async def test_an_idle_service_notices_by_itself(broker, tmp_path, caplog):
    model = Deployment(broker.bootstrap_servers, tmp_path)
    model.send(FIRST)
    async with model.running():
        await asyncio.to_thread(wait_for, lambda: junk(model) == ["1"])
        await asyncio.to_thread(broker.kill)
        cut_last_marker(broker, f"{model.name}.rejected-0")
        await asyncio.to_thread(broker.start)
        await asyncio.to_thread(wait_for, lambda: "Writing the last commit" in caplog.text)
        await asyncio.to_thread(wait_for, lambda: junk(model) == ["1"])
