"""Sending records to a topic, for `stream-lr produce`."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterable

from aiokafka.partitioner import DefaultPartitioner

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import HEADER, pack
from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe, refusal
from stream_lr.kafka.client.producer import TOO_LARGE, Producer, open_producer
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.client.topics import create_topic, partition_counts
from stream_lr.rows.framing import Record
from stream_lr.settings.kafka import ConnectionSettings, check_topic_name

BATCH_BYTES = 256 << 10
MOST_WAITING_BYTES = 4 << 20
LINGER_SECONDS = 0.005

Records = AsyncIterable[tuple[bytes | None, bytes]]


async def send_all(
    connection: ConnectionSettings, topic: str, records: Records, *, partitions: int = 1
) -> int:
    """Send (key, value) records and return their number, once the broker has confirmed every one.

    A missing topic is created, with that many partitions.
    """
    check_topic_name("--topic", topic)
    outbox = _Outbox()
    async with Cluster(connection) as cluster:
        await cluster.connect()
        try:
            if not await partition_counts(cluster, topic):
                await create_topic(cluster, topic, partitions, {})
            reader, producer = await open_reader(cluster, topic), await open_producer(cluster)
            await first_to_end(outbox.fill(records, sorted(reader.leaders)), outbox.send(producer, reader))
        except TOO_LARGE as error:
            raise StreamLRError(
                f"A record is too large for the topic {topic}, after {outbox.confirmed:,} were confirmed; "
                "send smaller ones, or raise its max.message.bytes."
            ) from error
        except KAFKA_FAILURES as error:
            raise refusal(error) or StreamLRError(
                f"Sending to {topic} failed after {outbox.confirmed:,} confirmed records "
                f"({describe(error)}); check the broker at {connection.bootstrap_servers}."
            ) from error
    return outbox.confirmed


class _Outbox:
    """What gathers while one lot is being sent makes the next."""

    def __init__(self) -> None:
        self.confirmed = 0
        self._waiting: defaultdict[int, list[tuple[int, Record]]] = defaultdict(list)
        self._size = 0
        self._filled, self._sent = asyncio.Event(), asyncio.Event()

    async def fill(self, records: Records, partitions: list[int]) -> None:
        choose = DefaultPartitioner()  # As Java's.
        async for key, value in records:
            partition = choose(key, partitions, partitions)
            self._waiting[partition].append((time.time_ns() // 1_000_000, (key, value, ())))
            self._size += len(value) + 1
            self._filled.set()
            self._sent.clear()
            if self._size > MOST_WAITING_BYTES:
                await self._sent.wait()
        if self._filled.is_set():
            await self._sent.wait()

    async def send(self, producer: Producer, reader: Reader) -> None:
        while await self._filled.wait():
            await asyncio.sleep(LINGER_SECONDS)
            lot, self._waiting, self._size = self._waiting, defaultdict(list), 0
            for batches in itertools.zip_longest(*(pack(records, BATCH_BYTES) for records in lot.values())):
                sent = {partition: batch for partition, batch in zip(lot, batches, strict=True) if batch}
                await producer.send(reader, sent)
                self.confirmed += sum(HEADER.unpack_from(batch)[-1] for batch in sent.values())
            if not self._waiting:
                self._filled.clear()
                self._sent.set()
