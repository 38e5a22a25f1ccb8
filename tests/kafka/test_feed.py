"""The feed against a real broker, with fetches so small that every buffer fills and drains many times."""

import asyncio
import math
import time

import pytest

from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.service.input import feed as feeding
from stream_lr.kafka.service.saved import blank_head
from stream_lr.pipeline.sources import LABELS, PARTITION_BITS, Sources
from tests.support.waiting import wait_for

FETCH_BYTES = 6000


@pytest.mark.parametrize("batch_records", [10, 500])  # Smaller than a fetch, and larger.
async def test_a_backlog_comes_in_timestamp_order_through_a_small_buffer(deploy, monkeypatch, batch_records):
    monkeypatch.setattr(feeding, "FETCH_BYTES", FETCH_BYTES)
    monkeypatch.setattr(feeding, "LEAST_FETCH_BYTES", 1)
    model = deploy(4)
    values = [b"%020d" % index for index in range(8000)]
    start = int(time.time() * 1000)

    def place(index, _):  # One busy partition, one that ends early, one that starts late, one empty.
        partition = 0 if index % 3 else 1 + (index > 3000)
        return {"partition": partition, "timestamp": start + index}

    model.send(values, place=place, batch_num_messages=batch_records)
    context, seen, held, behind = model.context(), [], [], []

    async def take(feed):
        while len(seen) < len(values):
            seen.extend((await feed.next_step(37)).records.values)
            held.append(sum(backlog.size for backlog in feed._backlogs.values()))
            behind.append(feed.behind)
            await asyncio.sleep(0)
        await first_to_end(feed.next_step(37), asyncio.to_thread(wait_for, lambda: not feed.behind))

    async with context.cluster as cluster:
        reader = await open_reader(cluster, model.topic)
        feed = feeding.Feed(
            reader,
            blank_head(context.service, dict.fromkeys(range(4), 0), 1),
            context.service,
            0,
            long_steps=False,
        )
        await asyncio.wait_for(first_to_end(feed.run(), take(feed)), 120)
    assert seen == values
    assert (behind[0], feed.behind) == (True, False)
    assert max(held) < 2 * FETCH_BYTES + 4 * 2 * 30 * batch_records


async def test_rows_wait_for_a_label_partition_whose_broker_has_gone_silent(deploy, new_topic):
    model = deploy(join_on="id", label_topic=new_topic())
    model.send([b"first", b"second"])
    context, labels = model.context(), LABELS << PARTITION_BITS
    async with context.cluster as cluster:
        reader = await open_reader(cluster, Sources.of(context.service))
        head = blank_head(context.service, {0: 0, labels: 0}, 1)
        feed = feeding.Feed(reader, head, context.service, 0, long_steps=False)
        first = await first_to_end(feed.run(), feed.next_step(1))
        feed._heard = {0: math.inf, labels: -math.inf}
        step = asyncio.create_task(feed.next_step(1))
        await asyncio.sleep(0)
        assert not step.done()
        second = await first_to_end(feed.run(), asyncio.wait_for(step, 60))
    assert [*first.records.values, *second.records.values] == [b"first", b"second"]
