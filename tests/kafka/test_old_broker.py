"""The last Kafka before 4, which changed transactions and dropped old requests."""

import asyncio

import pytest

from stream_lr import Follower
from stream_lr.kafka.client.sending import send_all
from tests.support.broker import own_broker
from tests.support.crashes import learn_through
from tests.support.faults import Faults
from tests.support.processes import Deployment

VERSION = "3.9.1"

pytestmark = pytest.mark.heavy


def test_every_client_works_and_kills_lose_nothing(tmp_path):
    async def one_more():
        yield None, b'{"a": 1, "b": 2, "y": 3}'

    async def follow():
        async with Follower(model.servers, model.name) as follower:
            return [message.samples for message in follower.messages()]

    with (
        own_broker(tmp_path, version=VERSION) as broker,
        Deployment(broker.bootstrap_servers, tmp_path) as model,
    ):
        assert f"Kafka version: {VERSION}" in broker.log.read_text()
        result = learn_through(Faults(2, seed=2), model, tmp_path)
        assert [claim for claim, holds in result.checks.items() if not holds] == []
        assert asyncio.run(send_all(model.context().connection, model.topic, one_more())) == 1
        samples = model.latest()["samples"] + 1
        assert model.catch_up(reset=True)["samples"] == samples
        assert asyncio.run(follow()) == [samples]
