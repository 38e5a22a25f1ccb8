"""Three brokers, of which one is frozen, killed or restarted; and brokers with unusual settings."""

import asyncio
import contextlib
import signal

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from stream_lr import Follower
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client import cluster, topics
from stream_lr.kafka.client.sending import send_all
from stream_lr.kafka.service.output.writer import Writer
from stream_lr.settings.kafka import ConnectionSettings
from tests.support.broker import own_broker, own_cluster, unique_name
from tests.support.crashes import HORIZON, Flow, endless_values, versions_only_grow
from tests.support.processes import Deployment, learn_file
from tests.support.streams import encode, fitted, make_rows
from tests.support.waiting import until

INTERNAL = ["__consumer_offsets", "__transaction_state"]

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    properties = {"transaction.max.timeout.ms": 50_000, "default.replication.factor": 2}
    with own_cluster(folder := tmp_path_factory.mktemp("cluster"), properties=properties) as started:
        Deployment(addresses(started), folder).catch_up()  # Kafka makes its own topics at their first use.
        yield started


def addresses(brokers):
    return ",".join(broker.bootstrap_servers for broker in brokers)


def partitions(servers, topic):
    client = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    return list(client.list_topics(timeout=60).topics[topic].partitions.values())


async def produce(servers, topic, rows, **options):
    async def records():
        async for row in rows:
            yield None, encode(row)

    return await send_all(ConnectionSettings(bootstrap_servers=servers), topic, records(), **options)


async def each(rows):
    for row in rows:
        yield row


async def all_up(servers, count=3):
    client = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    await until(lambda: len(client.list_topics(timeout=60).brokers) == count)


async def in_step(servers, names):
    await until(
        lambda: all(len(part.isrs) == 3 for name in [*names, *INTERNAL] for part in partitions(servers, name))
    )


async def test_every_client_goes_on_whichever_broker_is_frozen(brokers, tmp_path, monkeypatch):
    """Each leader, each coordinator and the controller is on one of them until that one's turn."""
    for limit in ("CONNECT_SECONDS", "ANSWER_SECONDS"):
        monkeypatch.setattr(cluster, limit, 3600)  # Waiting a broker out would fail the test.
    servers = addresses(brokers)
    model = Deployment(servers, tmp_path, 3, {"replicas": 3}, session_timeout=10)
    names = [model.topic, *(f"{model.name}.{suffix}" for suffix in ("state", "coefficients", "rejected"))]
    rows, sent = asyncio.Queue(), 0

    async def queued():
        while row := await rows.get():
            yield row

    async def learn_more(follower):
        nonlocal sent
        for row in make_rows(100, sent):
            rows.put_nowait(row)
        sent += 100
        await until(lambda: [message.samples for message in follower.messages()] == [sent])

    await asyncio.to_thread(model.catch_up)
    # These three know only the first broker's address.
    first = brokers[0].bootstrap_servers
    producing = asyncio.create_task(produce(first, model.topic, queued()))
    async with model.running(bootstrap_servers=first), Follower(first, model.name) as follower:
        await learn_more(follower)
        for broker in brokers:
            await in_step(servers, names)
            broker.process.send_signal(signal.SIGSTOP)
            try:
                creating = asyncio.create_task(produce(servers, unique_name(), each(make_rows(1))))
                async with Follower(servers, model.name) as newcomer:
                    assert await produce(servers, model.topic, each(make_rows(10))) == 10
                    sent += 10
                    await learn_more(newcomer)
                await learn_more(follower)
                assert await creating == 1
            finally:
                broker.process.send_signal(signal.SIGCONT)
        rows.put_nowait(None)
        assert await producing == 700
    assert model.samples() == 730
    assert versions_only_grow(model.published())


async def test_a_broker_that_freezes_as_a_commit_ends_costs_no_restore(
    brokers, tmp_path, monkeypatch, caplog
):
    servers = addresses(brokers)
    await all_up(servers)
    model = Deployment(servers, tmp_path, 1, {"replicas": 3}, session_timeout=10)
    async with model.context().cluster as client:
        await client.connect()
        whom = cluster.Coordinator(cluster.TRANSACTION, f"stream-lr.{model.name}.0")
        coordinator = await client.persist(lambda: client.find(whom))
        await client.persist(lambda: client.find(cluster.Coordinator(cluster.GROUP, model.name)))
    await in_step(servers, [])
    others = [node for node in (1, 2, 3) if node != coordinator]
    state = NewTopic(
        f"{model.name}.state",
        1,
        replica_assignment=[[*others, coordinator]],
        config={"cleanup.policy": "compact"},
    )
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    admin.create_topics([state])[state.topic].result(60)
    await produce(servers, model.topic, each(make_rows(10)))
    await asyncio.to_thread(model.catch_up)  # The coordinator is now connected to that leader.
    frozen, end = brokers[others[0] - 1].process, Writer._end  # It leads a partition that a marker is due to.

    async def freeze_first(writer, *, commit):
        if commit:
            monkeypatch.setattr(Writer, "_end", end)
            frozen.send_signal(signal.SIGSTOP)
        await end(writer, commit=commit)

    monkeypatch.setattr(Writer, "_end", freeze_first)
    try:
        async with model.running(), Follower(servers, model.name) as follower:
            for total in (20, 30):
                await produce(servers, model.topic, each(make_rows(10)))
                await until(lambda: [message.samples for message in follower.messages()] == [total])  # noqa: B023
    finally:
        frozen.send_signal(signal.SIGCONT)
    assert "Shard 0 was interrupted" not in caplog.text


async def test_each_row_is_learned_once_through_a_kill_a_freeze_and_a_rolling_restart(brokers, tmp_path):
    """By a single shard, and beside it by two instances that share three."""
    servers, options = addresses(brokers), {"session_timeout": 6, "publish_interval": 0.5, "horizon": HORIZON}
    await all_up(servers)
    single = Deployment(servers, tmp_path, 1, {"replicas": 3}, **options)
    keyed = Deployment(
        servers, tmp_path, 3, {"replicas": 3}, model_per="store", shards="partition", **options
    )
    names = [name for model in (single, keyed) for name in (model.topic, f"{model.name}.state")]

    async def learn_more():
        """Until both have published all that was sent before now."""
        sent = [len(flow.rows) + 1 for flow in flows]
        await until(
            lambda: (
                any(task.done() for task in services)
                or all(
                    sum(message.samples for message in follower.messages()) >= count
                    for follower, count in zip(followers, sent, strict=True)
                )
            )
        )
        assert not [task.result() for task in services if task.done()]

    def leader(topic):
        return brokers[partitions(servers, topic)[0].leader - 1]

    async with contextlib.AsyncExitStack() as stack:
        services = []
        for model in (single, keyed):
            await asyncio.to_thread(model.catch_up)
        for model in (single, keyed, keyed):
            services.append(await stack.enter_async_context(model.running()))
        followers = [
            await stack.enter_async_context(Follower(servers, model.name)) for model in (single, keyed)
        ]
        with Flow(single, endless_values(), 100) as first, Flow(keyed, endless_values(6), 100) as second:
            flows = first, second
            await learn_more()
            await in_step(servers, names)
            (killed := leader(f"{single.name}.state")).kill()
            await learn_more()
            await asyncio.to_thread(killed.start)
            await in_step(servers, names)
            (frozen := leader(f"{keyed.name}.state").process).send_signal(signal.SIGSTOP)
            try:
                await learn_more()
            finally:
                frozen.send_signal(signal.SIGCONT)
            for broker in set(brokers) - {killed}:
                await in_step(servers, names)
                await asyncio.to_thread(broker.stop)
                await asyncio.to_thread(broker.start)
            await learn_more()

    for model, flow in [(single, first), (keyed, second)]:
        await asyncio.to_thread(model.catch_up)
        assert model.samples() == len(flow.rows)
        assert versions_only_grow(model.published())
        assert sorted(record.value() for record in model.read("rejected")) == flow.garbage
    calm = learn_file(tmp_path / "rows.jsonl", first.rows, "--horizon", HORIZON)
    assert fitted(single.latest()) == fitted(calm)


async def test_a_default_above_what_it_would_ask_for_is_kept(brokers, monkeypatch):
    monkeypatch.setattr(topics, "REPLICAS", 1)  # Stands in for a cluster of more than three.
    servers, topic = addresses(brokers), unique_name()
    await produce(servers, topic, each(make_rows(1)))
    await until(lambda: [len(part.replicas) for part in partitions(servers, topic)] == [2])


async def test_topics_get_three_replicas_even_while_a_broker_is_down(brokers, tmp_path):
    servers, topic = addresses(brokers[:2]), unique_name()
    await all_up(servers)
    await in_step(servers, [])
    brokers[2].kill()
    await all_up(servers, 2)
    await produce(addresses(brokers), topic, each(make_rows(10)), partitions=2)
    model = Deployment(servers, tmp_path)
    assert (await asyncio.to_thread(model.catch_up, topic=topic))["samples"] == 10
    for name in [topic, *(f"{model.name}.{suffix}" for suffix in ("state", "coefficients", "rejected"))]:
        assert {len(part.replicas) for part in partitions(servers, name)} == {3}


def test_one_broker_with_settings_for_many_makes_topics_and_names_what_it_lacks(tmp_path, monkeypatch):
    properties = {"default.replication.factor": 5, "transaction.state.log.replication.factor": 3}
    with own_broker(tmp_path, properties=properties) as broker:
        model = Deployment(broker.bootstrap_servers, tmp_path, 1, {"replicas": 1})
        monkeypatch.setattr(cluster, "ANSWER_SECONDS", 5)
        with pytest.raises(StreamLRError, match=r"must lower .*transaction\.state\.log\.replication\.factor"):
            model.catch_up()
        assert [len(part.replicas) for part in partitions(model.servers, f"{model.name}.state")] == [1]
