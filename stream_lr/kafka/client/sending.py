"""Sending records to a topic, for `stream-lr produce`."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable

from aiokafka import AIOKafkaProducer, errors

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.connection import (
    ANSWER_SECONDS,
    check_connection,
    client_arguments,
    close_producer,
    refusal,
)
from stream_lr.kafka.client.tasks import task_scope
from stream_lr.kafka.client.topics import admin_client, create_topic, partition_counts
from stream_lr.settings.kafka import ConnectionSettings, check_topic_name

MOST_UNCONFIRMED = 50_000


async def send_all(
    connection: ConnectionSettings,
    topic: str,
    records: AsyncIterable[tuple[bytes | None, bytes]],
    *,
    partitions: int = 1,
) -> int:
    """Send (key, value) records and return their number, once the broker has confirmed every one.

    A missing topic is created, with that many partitions.
    """
    check_topic_name("--topic", topic)
    await check_connection(connection)
    sender = _Sender(connection, topic)
    try:
        async with task_scope():
            async with admin_client(connection) as admin:
                if topic not in await partition_counts(admin):
                    await create_topic(admin, topic, partitions, {})
            await sender.send(records)
    except errors.MessageSizeTooLargeError as error:
        raise StreamLRError(
            f"A record is too large for the topic {topic}, after {sender.confirmed:,} were confirmed; "
            "send smaller ones, or raise its max.message.bytes."
        ) from error
    except (errors.KafkaError, TimeoutError) as error:
        raise refusal(error) or StreamLRError(
            f"Sending to {topic} failed after {sender.confirmed:,} confirmed records "
            f"({str(error) or 'no answer'}); check the broker at {connection.bootstrap_servers}."
        ) from error
    return sender.confirmed


class _Sender:
    def __init__(self, connection: ConnectionSettings, topic: str) -> None:
        self.confirmed = 0
        self._topic = topic
        self._arguments = client_arguments(connection)
        self._unconfirmed: deque[asyncio.Future[object]] = deque()

    async def send(self, records: AsyncIterable[tuple[bytes | None, bytes]]) -> None:
        producer = AIOKafkaProducer(
            **self._arguments,
            enable_idempotence=True,
            linger_ms=5,
            max_batch_size=256 << 10,
            max_request_size=64 << 20,  # The topic's own limit decides.
            request_timeout_ms=ANSWER_SECONDS * 1000,
        )
        try:
            await asyncio.wait_for(producer.start(), ANSWER_SECONDS)
            async for key, value in records:
                self._unconfirmed.append(await producer.send(self._topic, value, key))
                await self._confirm(leaving=MOST_UNCONFIRMED)
            await self._confirm(leaving=0)
        finally:
            for future in self._unconfirmed:
                future.cancel()
            await close_producer(producer)

    async def _confirm(self, *, leaving: int) -> None:
        waiting = self._unconfirmed
        while waiting and (waiting[0].done() or len(waiting) > leaving):
            await asyncio.wait_for(waiting[0], None if waiting[0].done() else ANSWER_SECONDS)
            waiting.popleft()
            self.confirmed += 1
