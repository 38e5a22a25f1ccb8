"""The follower on a real broker, fed by an independent transactional producer."""

import asyncio
import gc
import logging
import re
import socket
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from deploy.kafka.broker import free_port
from stream_lr import Follower
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client import cluster
from stream_lr.kafka.client.follower import NoModelError
from stream_lr.kafka.client.reader import Reader
from tests.support.broker import create_topic, own_broker, unique_name
from tests.support.published import message


class Publisher:
    def __init__(self, servers, partitions=2):
        self.servers, self.name = servers, unique_name("prices")
        self.topic = f"{self.name}.coefficients"
        create_topic(servers, partitions, name=self.topic, cleanup_policy="compact")
        self.connect()

    def connect(self):
        self.producer = Producer(
            {"bootstrap.servers": self.servers, "transactional.id": self.name, "log_level": 0}
        )
        self.producer.list_topics(self.topic, 60)
        self.producer.init_transactions(60)

    def send(self, *records, commit=True):
        """Each record is a message, or a (key, value) pair for shard 0."""
        self.producer.begin_transaction()
        for record in records:
            key, value, shard = (
                (*record, 0) if isinstance(record, tuple) else (record.key, record.to_json(), record.shard)
            )
            record_key = self.name if key is None else f"{self.name}/{key}"
            self.producer.produce(self.topic, value, record_key, partition=shard)
        self.producer.flush(60)
        (self.producer.commit_transaction if commit else self.producer.abort_transaction)(60)

    def follower(self):
        return Follower(self.servers, self.name)


@pytest.fixture
def publisher(broker):
    return Publisher(broker.bootstrap_servers)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_starts_from_the_latest_committed_message_and_stays_current(publisher):
    publisher.send(message(version=1, slope=1.0), message(version=2, slope=2.0))
    publisher.send(message(version=3, slope=99.0), commit=False)
    async with publisher.follower() as follower:
        assert follower.connected
        assert follower.predict({"x": 10}) == 21
        assert follower.predict_many(pd.DataFrame({"x": [1, 2]})).tolist() == [3, 5]
        updates = aiter(follower)
        assert (await anext(updates)).version == 2

        publisher.send(message(version=3, slope=98.0), commit=False)
        publisher.send(message(version=3, slope=3.0))
        assert (await anext(updates)).coefficients == {"x": 3.0}
        assert follower.predict({"x": 10}) == 31

        for version in (4, 5):
            publisher.send(message(version=version))
            await until(lambda: follower.model().message.version == version)  # noqa: B023
        assert (await anext(updates)).version == 5, "a slow reader gets only the newest"
    assert [left async for left in updates] == []
    assert not follower.connected
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_waits_for_a_first_message(publisher):
    async with publisher.follower() as follower:
        assert follower.messages() == []
        with pytest.raises(NoModelError, match="published nothing yet"):
            follower.predict({"x": 1})
        first = asyncio.ensure_future(anext(aiter(follower)))
        publisher.send(message())
        assert await first == message()


async def test_rows_are_scored_by_the_model_of_their_key(publisher):
    publisher.send(message("7", slope=7.0), message("a/b", slope=3.0, shard=1), message("gone"))
    publisher.send(("gone", None))
    async with publisher.follower() as follower:
        assert sorted(kept.key for kept in follower.messages()) == ["7", "a/b"]
        assert follower.predict({"store": 7.0, "x": 1}) == follower.model(7).predict({"x": 1}) == 8
        columns = {"store": ["a/b", "7", "a/b", "7.0"], "x": [1, 2, 3, None]}
        for frame in (columns, pd.DataFrame(columns), pa.table(columns)):
            assert follower.predict_many(frame).tolist() == [4, 15, 10, 1]
        assert follower.predict_many([{"store": 7, "x": 2}]).tolist() == [15]
        assert follower.predict_many({"store": [], "x": []}).tolist() == []
        with pytest.raises(NoModelError, match="no model for the key 'gone'"):
            follower.predict({"store": "gone", "x": 1})
        with pytest.raises(NoModelError, match="a model for each store"):
            follower.predict({"x": 1})
        with pytest.raises(NoModelError, match="a model for each store"):
            follower.predict_many({"x": [1]})

        publisher.send(("7", None))
        await until(lambda: len(follower.messages()) == 1)
        with pytest.raises(NoModelError):
            follower.model(7)


async def test_a_key_in_two_shards_is_scored_by_the_model_with_more_rows(publisher, caplog):
    publisher.send(message("a", slope=2.0, samples=900), message("a", slope=5.0, samples=10, shard=1))
    async with publisher.follower() as follower:
        publisher.send(message("a", slope=6.0, samples=20, shard=1, version=50))
        await until(lambda: follower.model("a", shard=1).message.version == 50)
        assert follower.predict({"store": "a", "x": 1}) == 3
        assert sorted(kept.shard for kept in follower.messages()) == [0, 1]
    assert caplog.text.count("same partitioner") == 1


async def test_an_unreadable_record_costs_only_its_own_update(publisher, caplog):
    publisher.send(("junk", b"\xff{"), message("a"))
    async with publisher.follower() as follower:
        publisher.send(message("a", format=99, slope=9.0), message("b"))
        await until(lambda: len(follower.messages()) == 2)
        assert follower.predict({"store": "a", "x": 1}) == 3
    assert "not a model's message" in caplog.text
    assert "upgrade stream-lr" in caplog.text


async def test_a_failed_start_names_the_cause(publisher):
    publisher.send(message(format=99))
    failures = {
        "upgrade stream-lr": publisher.follower(),
        "misspelt.coefficients does not exist": Follower(publisher.servers, "misspelt"),
        "Cannot reach a Kafka broker": Follower(f"127.0.0.1:{free_port()}", "prices"),
    }
    for cause, follower in failures.items():
        with pytest.raises(StreamLRError, match=cause):
            await follower.__aenter__()
    admin = AdminClient({"bootstrap.servers": publisher.servers})
    assert "misspelt.coefficients" not in admin.list_topics(timeout=60).topics


async def test_an_unforeseen_error_does_not_end_the_following(publisher, monkeypatch, caplog):
    fetch = Reader.fetch

    async def fail_once(*_):
        monkeypatch.setattr(Reader, "fetch", fetch)
        raise AssertionError("a fault in the client")

    monkeypatch.setattr(Reader, "fetch", fail_once)
    async with publisher.follower() as follower:
        publisher.send(message())
        assert await anext(aiter(follower)) == message()
    assert "a fault in the client" in caplog.text


@pytest.mark.heavy
async def test_rides_out_a_broker_restart_and_a_deleted_topic(tmp_path, caplog):
    caplog.set_level(logging.INFO, "stream_lr")
    with own_broker(tmp_path) as broker:
        publisher = Publisher(broker.bootstrap_servers)
        publisher.send(message(version=1))
        async with publisher.follower() as follower:
            updates = aiter(follower)
            assert (await anext(updates)).version == 1
            broker.kill()
            await until(lambda: not follower.connected)
            assert follower.predict({"x": 1}) == 3

            await asyncio.to_thread(broker.start)
            await until(lambda: follower.connected)
            publisher.connect()
            publisher.send(message(version=2, slope=4.0))
            assert (await anext(updates)).version == 2, "reading the topic anew repeats no message"
            assert follower.predict({"x": 1}) == 5

            publisher.producer = None
            admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
            admin.delete_topics([publisher.topic])[publisher.topic].result(60)
            await until(lambda: not follower.connected)
            assert publisher.topic not in admin.list_topics(timeout=60).topics, "asking made it again"
            assert follower.predict({"x": 1}) == 5
    assert "Still scoring with the last coefficients" in caplog.text


async def test_silent_addresses_in_the_list_are_passed_over(publisher, monkeypatch):
    for limit in ("CONNECT_SECONDS", "ANSWER_SECONDS"):
        monkeypatch.setattr(cluster, limit, 3600)  # Waiting one out would fail the test.
    publisher.send(message())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"127.0.0.1:{silent.getsockname()[1]},{publisher.servers}"
        for _ in range(10):
            async with Follower(servers, publisher.name) as follower:
                assert follower.messages() == [message()]


def test_following_changes_nothing_in_aiokafka_or_the_event_loop(publisher):
    publisher.send(message())
    script = """
import asyncio, sys, aiokafka
modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
owners = modules + [item for module in modules for item in vars(module).values() if isinstance(item, type)]
before = [(owner, name, item) for owner in owners for name, item in vars(owner).items() if callable(item)]
async def main():
    import stream_lr
    async with stream_lr.Follower(*sys.argv[1:]):
        loop = asyncio.get_running_loop()
        print(loop.get_task_factory(), loop.get_exception_handler())
asyncio.run(main())
print([name for owner, name, item in before if vars(owner)[name] is not item])
"""
    command = [sys.executable, "-c", script, publisher.servers, publisher.name]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["None", "None", "[]"]


def test_the_lines_in_the_manual_follow_a_model_and_load_no_compiler(publisher):
    publisher.send(message(terms=["area"], version=7))
    page = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    lines = re.search(r"```python\n(.*?)```", page, re.S)[1]
    lines = lines.replace('"localhost:9092", "prices"', "*sys.argv[1:]") + "        break\n"
    script = f"""
import asyncio, sys
async def main():
{textwrap.indent(lines, "    ")}
    print(*prices.predict_many([dict(area=3)]))
asyncio.run(main())
print(*set(sys.modules).intersection(["numba", "llvmlite", "scipy", "river"]))
"""
    command = [sys.executable, "-W", "error", "-c", script, publisher.servers, publisher.name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["7", "144.0", "7.0"], "")


async def test_memory_stays_flat_while_keys_come_and_go(publisher):
    sizes = []
    async with publisher.follower() as follower:
        publisher.send(message("0-0"))
        unread = aiter(follower)  # A reader that has fallen behind.
        await anext(unread)
        tracemalloc.start()
        for turn in range(1, 9):
            new, old = ([f"{at}-{number}" for number in range(300)] for at in (turn, turn - 1))
            publisher.send(*map(message, new), *((key, None) for key in old))
            await until(lambda: {kept.key for kept in follower.messages()} == set(new))  # noqa: B023
            follower.predict_many({"store": new, "x": [1] * len(new)})
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert min(sizes[5:]) < 1.05 * max(sizes[1:4]), sizes
