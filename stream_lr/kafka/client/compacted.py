"""Reads a compacted topic as a table: what it holds now, and then every committed change."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.connection import client_arguments, close_client
from stream_lr.kafka.client.topics import admin_client, partition_counts
from stream_lr.settings.kafka import ConnectionSettings

PATIENCE_SECONDS = 10
_POLL_MS = 1000
_POLL_RECORDS = 200  # Bounds how long the caller's event loop is held.

Place = tuple[int, bytes | None]  # A partition and a record's key: what compaction keeps one value for.
Table = dict[Place, bytes | None]  # None is a tombstone.


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction can leave a control batch empty, which aiokafka 0.15 would raise on for ever."""
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


PartitionRecords._contains_abort_marker = _contains_abort_marker


class TableReader:
    """aiokafka retries in silence when a broker goes. This raises, so that the caller can start anew."""

    def __init__(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        self._consumer = consumer
        self._partitions = partitions
        self._behind_at: tuple[list[int], float] | None = None  # Positions that have not moved since then.

    async def read_all(self) -> Table:
        ends = await self._ends()
        table: Table = {}
        # Transaction markers and compaction leave gaps, so only the position tells that the end is reached.
        while any(map(int.__lt__, await self._positions(), ends)):
            table |= await self._poll(50)
        return table

    async def read_changes(self) -> Table:
        """What was committed since the last read; empty after a quiet second."""
        return await self._poll(_POLL_MS)

    async def _poll(self, milliseconds: int) -> Table:
        await asyncio.sleep(0)  # With records at hand, getmany does not yield.
        batches = await self._consumer.getmany(timeout_ms=milliseconds, max_records=_POLL_RECORDS)
        if not batches:
            await self._check_progress()
        return {(item.partition, item.key): item.value for batch in batches.values() for item in batch}

    async def _check_progress(self) -> None:
        ends, positions = await self._ends(), await self._positions()
        now = asyncio.get_running_loop().time()
        if positions == ends:
            self._behind_at = None
        elif self._behind_at is None or self._behind_at[0] != positions:
            self._behind_at = positions, now
        elif now - self._behind_at[1] > PATIENCE_SECONDS:
            raise TimeoutError

    async def _ends(self) -> list[int]:
        async with asyncio.timeout(PATIENCE_SECONDS):
            ends = await self._consumer.end_offsets(self._partitions)
        return [ends[partition] for partition in self._partitions]

    async def _positions(self) -> list[int]:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return [await self._consumer.position(partition) for partition in self._partitions]


@contextlib.asynccontextmanager
async def open_table(connection: ConnectionSettings, topic: str) -> AsyncIterator[TableReader]:
    async with admin_client(connection) as admin:
        count = (await partition_counts(admin)).get(topic)
    if not count:
        raise StreamLRError(
            f"The topic {topic} does not exist at {connection.bootstrap_servers}, or this user may not "
            "see it; check the model's name, or start `stream-lr run`, which creates it."
        )
    partitions = [TopicPartition(topic, partition) for partition in range(count)]
    consumer = AIOKafkaConsumer(
        **client_arguments(connection),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="none",
    )
    # Always ask for all topics' metadata: asking by name makes a broker create a deleted one, uncompacted.
    client = consumer._client
    client.set_topics = client.add_topic = lambda _: client.force_metadata_update()
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await consumer.start()
            consumer.assign(partitions)
            await consumer.seek_to_beginning()
        yield TableReader(consumer, partitions)
    finally:
        # In a task of its own: with a fetch under way, stop() can raise CancelledError before it has closed.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(consumer.stop(), return_exceptions=True), 2)
        await close_client(client)
