"""Writing a transaction: all of it or none, and never after another writer has taken over."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.connection import ANSWER_SECONDS, close_producer, live_arguments
from stream_lr.kafka.client.topics import Names
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings

BATCH_BYTES = 900_000  # A broker's default limit is 1,048,588.

Headers = Sequence[tuple[str, bytes]]
Record = tuple[bytes | None, bytes | None, Headers]


class Transaction(NamedTuple):
    records: Mapping[tuple[str, int], Sequence[Record]]  # By topic and partition.
    offsets: Mapping[int, int]  # Of the input. Only lag tools use these; the true ones are in the state.


class Writer:
    """After any error, open a new one and restore: the failed transaction may or may not have committed."""

    def __init__(self, producer: AIOKafkaProducer, service: ServiceSettings) -> None:
        self._producer = producer
        self._service = service

    async def commit(self, transaction: Transaction) -> None:
        producer = self._producer
        await _answer(producer.begin_transaction())
        # aiokafka would commit after a failed send, so each is confirmed first.
        writes = [self._write(*place, records) for place, records in transaction.records.items() if records]
        await asyncio.gather(*writes, self._write_offsets(transaction.offsets))
        await _answer(producer.commit_transaction())

    async def _write(self, topic: str, partition: int, records: Sequence[Record]) -> None:
        for batch in self._batches(records):
            try:
                await _answer(await _answer(self._producer.send_batch(batch, topic, partition=partition)))
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
                raise StreamLRError(
                    f"The topic {topic} refuses a batch of {batch.size():,} bytes as too large, so nothing "
                    f"was committed; raise its max.message.bytes to {max(batch.size(), 1 << 20):,} or more."
                ) from error

    def _batches(self, records: Sequence[Record]) -> Iterator[Any]:
        batch = self._producer.create_batch()
        for key, value, headers in records:
            # An empty batch takes a record of any size.
            while batch.append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
                yield batch
                batch = self._producer.create_batch()
        batch.close()
        yield batch

    async def _write_offsets(self, offsets: Mapping[int, int]) -> None:
        places = {TopicPartition(self._service.topic, part): offset for part, offset in offsets.items()}
        await _answer(self._producer.send_offsets_to_transaction(places, Names.of(self._service.name).group))


async def _answer(request: Awaitable[Any]) -> Any:
    """The producer retries for ever while the broker is away, and asserts once it has failed."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await request
    except AssertionError as error:
        raise errors.KafkaError("the producer has failed") from error


async def _start(producer: AIOKafkaProducer) -> None:
    try:
        await _answer(producer.start())
    except TimeoutError as error:
        raise TimeoutError(
            "no transaction coordinator answers; if the cluster has fewer than three brokers, lower its "
            "transaction.state.log.replication.factor and transaction.state.log.min.isr"
        ) from error


@contextlib.asynccontextmanager
async def open_writer(
    connection: ConnectionSettings, service: ServiceSettings, shard: int
) -> AsyncIterator[Writer]:
    """Fence every earlier writer of this shard, and settle its open transaction. Use in a task_scope."""
    producer = AIOKafkaProducer(
        **await live_arguments(connection),
        transactional_id=Names.of(service.name).transactional_id(shard),
        transaction_timeout_ms=300_000,  # A new term rewrites the whole window, which can be gigabytes.
        max_batch_size=BATCH_BYTES,
        request_timeout_ms=ANSWER_SECONDS * 1000,
        retry_backoff_ms=20,  # Also the wait for the last transaction's markers, which adds to latency.
    )
    try:
        await _start(producer)
        yield Writer(producer, service)
    finally:
        await close_producer(producer)
