"""Many models, on one shard or several."""

import asyncio
import json

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

from stream_lr import Follower
from stream_lr.errors import StateError, StreamLRError
from tests.support.streams import fitted, make_rows
from tests.support.waiting import wait_for

SHARDED = {"model_per": "store", "shards": "partition"}


def test_a_shards_model_equals_one_that_saw_only_its_key(deploy):
    rows = make_rows(1200, keys=4)
    sharded, alone = deploy(2, horizon=1, **SHARDED), deploy(horizon=1, model_per="store")
    for half in (rows[:500], rows[500:]):
        sharded.send(half)
        sharded.catch_up()
    alone.send(rows[3::4])
    message = [message for message in sharded.published() if message["key"] == "s3"][-1]
    assert (message["shard"], message["offsets"]) == (1, {"1": 600})
    assert fitted(message) == fitted(alone.catch_up())


def test_a_key_in_two_shards_is_reported_and_stays_two_models(deploy, caplog):
    model = deploy(2, **SHARDED)
    model.send(make_rows(30, keys=1), place=lambda index, _: {"partition": int(index >= 10)})
    model.catch_up()
    assert "'s0' has a model in each of the shards 0 and 1" in caplog.text
    assert "same partitioner" in caplog.text
    latest = {record.partition(): json.loads(record.value()) for record in model.read("coefficients")}
    assert {part: (m["shard"], m["samples"]) for part, m in latest.items()} == {0: (0, 10), 1: (1, 20)}


def test_a_partition_of_garbage_does_not_stop_the_other_shards(deploy):
    model = deploy(2, **SHARDED)
    model.send(
        [b"junk"] * 1200 + make_rows(50, keys=1), place=lambda index, _: {"partition": int(index >= 1200)}
    )
    model.catch_up()
    assert (model.samples(), len(model.read("rejected")), model.offsets()) == (50, 1200, [1200, 50])


def on(partition):
    return lambda *_: {"partition": partition}


@pytest.mark.parametrize("start", ["latest", "50"])
def test_an_idle_shard_remembers_where_it_was_to_start(deploy, start):
    model = deploy(2, **SHARDED)
    model.send(make_rows(100, keys=2))
    model.catch_up(start_offset=start)
    model.send(make_rows(10, keys=1), place=on(0))
    model.catch_up()
    assert model.samples() == 10


async def test_an_instance_with_other_settings_cannot_take_an_empty_shard(deploy):
    model = deploy(2, **SHARDED)

    async def mistyped_instance_is_there_first():
        async with model.running(target="typo") as mistyped:
            await asyncio.to_thread(wait_for, lambda: f"{model.name}.state" in topics(model))
            model.send(make_rows(20, keys=1), place=on(0))
            model.send(make_rows(20, keys=2)[1::2], place=on(1))
            async with model.running():
                await mistyped

    with pytest.raises(StateError, match="made with --target y, not --target typo"):
        await mistyped_instance_is_there_first()
    await asyncio.to_thread(model.catch_up)
    assert (model.samples(), model.read("rejected")) == (30, [])


def topics(model):
    return AdminClient({"bootstrap.servers": model.servers}).list_topics(timeout=60).topics


async def test_the_number_of_shards_is_pinned(deploy):
    model = deploy(2, **SHARDED)
    model.send(make_rows(20, keys=2))
    client = AdminClient({"bootstrap.servers": model.servers})

    async def add_a_partition_while_it_runs():
        async with model.running() as service:
            await asyncio.to_thread(wait_for, lambda: model.samples() == 20)
            client.create_partitions([NewPartitions(model.topic, 3)])[model.topic].result(60)
            await service

    with pytest.raises(StreamLRError, match=r"has 2 shard.*now makes 3"):
        await add_a_partition_while_it_runs()
    with pytest.raises(StreamLRError, match=r"has 2 shard.*now makes 1"):
        await asyncio.to_thread(model.catch_up, shards="single")


def test_a_reset_withdraws_old_keys_and_versions_go_on(deploy):
    model = deploy(2, **SHARDED)
    model.send(make_rows(40, keys=4))
    model.catch_up()
    version = max(message["version"] for message in model.published())
    model.send(make_rows(40, keys=2))
    model.catch_up(reset=True, start_offset="20")

    latest = {record.key().decode(): record.value() for record in model.read("coefficients")}
    live = {key: json.loads(value) for key, value in latest.items() if value}
    assert {key: message["samples"] for key, message in live.items()} == {
        f"{model.name}/s0": 20,
        f"{model.name}/s1": 20,
    }
    assert min(message["version"] for message in live.values()) > version


async def test_instances_that_run_to_the_end_wait_for_each_others_shards(deploy):
    model = deploy(4, **SHARDED)
    model.send(make_rows(4000, keys=8))

    def offsets_at_exit():
        model.catch_up()
        return model.offsets()

    assert await asyncio.gather(*(asyncio.to_thread(offsets_at_exit) for _ in range(2))) == [[1000] * 4] * 2
    assert model.samples() == 4000


async def test_each_shard_has_a_pool_and_a_follower_drops_the_keys_that_are_retired(deploy, caplog):
    model = deploy(2, pool=True, key_ttl="1h", time="at", ignore=("at",), **SHARDED)
    rows = [row | {"at": 1_700_000_000} for row in make_rows(200, keys=4)]
    model.send(rows)
    await asyncio.to_thread(model.catch_up)
    async with Follower(model.servers, model.name) as follower:
        assert {message.shard for message in follower.messages() if message.is_pool} == {0, 1}
        assert follower.predict(rows[2]) == follower.model("s2").predict(rows[2])
        model.send([row | {"at": 1_700_010_000} for row in rows[::4]], place=on(0))
        await asyncio.to_thread(model.catch_up)
        await asyncio.to_thread(wait_for, lambda: follower.model().message.samples == 150)
        await asyncio.to_thread(wait_for, lambda: len(follower.messages()) == 5)
        assert {message.key for message in follower.messages()} == {None, "s0", "s1", "s3"}
        assert follower.predict(rows[2]) == follower.model(shard=0).predict(rows[2])
    assert "in each of the shards" not in caplog.text
    assert "more than one shard" not in caplog.text
