"""Fixtures for a real Kafka broker. Under pytest-xdist each worker starts its own."""

import contextlib
import os
import uuid
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.kafka.broker import Broker, free_port, missing_tools
from tests.support.waiting import wait_for

# The optimizing compiler costs a short-lived broker more time than it saves.
_JAVA_OPTIONS = ["-XX:TieredStopAtLevel=1"]


def need_broker_tools():
    if advice := missing_tools():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(advice)


@contextlib.contextmanager
def own_broker(folder, java_options=(), **options):
    """A running broker that the caller may configure, kill and start again."""
    need_broker_tools()
    started = Broker(folder, java_options=[*_JAVA_OPTIONS, *java_options], **options)
    try:
        started.start()
        yield started
    finally:
        started.kill()


@contextlib.contextmanager
def own_cluster(folder, size=3, properties=None):
    """Running brokers, which are controllers too. Kafka's own topics have three replicas."""
    need_broker_tools()
    controllers = [f"127.0.0.1:{free_port()}" for _ in range(size)]
    replicated = {
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
    }
    options = {"java_options": _JAVA_OPTIONS, "properties": replicated | (properties or {})}
    brokers = []
    try:
        for node in range(1, size + 1):
            (folder / str(node)).mkdir()
            brokers.append(Broker(folder / str(node), node=node, controllers=controllers, **options))
        for each in brokers:
            each.launch()
        for each in brokers:
            each.wait_until_ready()
        yield brokers
    finally:
        for each in brokers:
            each.kill()


def unique_name(prefix="test"):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def create_topic(bootstrap_servers, partitions=1, *, name=None, replicas=-1, **config):
    """Underscores in a setting's name stand for dots: `cleanup_policy="compact"`."""
    name = name or unique_name("topic")
    admin = AdminClient({"bootstrap.servers": bootstrap_servers, "log_level": 0})
    config = {key.replace("_", "."): str(value) for key, value in config.items()}
    admin.create_topics([NewTopic(name, partitions, replicas, config=config)])[name].result(60)
    wait_for(lambda: name in admin.list_topics(timeout=60).topics)
    return name


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if servers := os.environ.get("STREAM_LR_TEST_BOOTSTRAP_SERVERS"):
        yield SimpleNamespace(bootstrap_servers=servers)
    else:
        with own_broker(tmp_path_factory.mktemp("kafka")) as started:
            yield started


@pytest.fixture
def new_topic(broker):
    return lambda partitions=1, **config: create_topic(broker.bootstrap_servers, partitions, **config)
