"""The newest committed records of one of a model's topics, for `stream-lr watch --show predictions`."""

import asyncio
from collections.abc import Callable, Iterable

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import Batch
from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe, refusal
from stream_lr.kafka.client.reader import Reader, open_reader, spans_backwards
from stream_lr.kafka.client.topics import partition_counts
from stream_lr.settings.kafka import ConnectionSettings

LAST_RECORDS = 10  # Of each partition.
LOOK_SECONDS = 0.1


async def tail(
    connection: ConnectionSettings, topic: str, show: Callable[[list[bytes]], None], *, follow: bool
) -> None:
    async with Cluster(connection) as cluster:
        await cluster.connect()
        try:
            if not await partition_counts(cluster, topic):
                raise StreamLRError(
                    f"The topic {topic} does not exist, or this user may not see it; `stream-lr run` creates "
                    "it under --publish-predictions or --join-on."
                )
            reader = await open_reader(cluster, topic)
            spans = await reader.stable_spans()
            for partition, span in spans.items():
                show(await _last(reader, partition, *span))
            while follow:
                await asyncio.sleep(LOOK_SECONDS)
                before, spans = spans, await reader.stable_spans()
                for partition, (first, end) in spans.items():
                    start = max(first, before[partition][1] if partition in before else 0)
                    async for batch in reader.read(partition, start, end):
                        show(_values([batch], range(start, end)))
        except KAFKA_FAILURES as error:
            raise refusal(error) or StreamLRError(f"Cannot read {topic} ({describe(error)}).") from error


async def _last(reader: Reader, partition: int, start: int, end: int) -> list[bytes]:
    values: list[bytes] = []
    for span in spans_backwards(start, end, 2 * LAST_RECORDS):
        values = _values([batch async for batch in reader.read(partition, *span)], range(*span)) + values
        if len(values) >= LAST_RECORDS:
            break
    return values[-LAST_RECORDS:]


def _values(batches: Iterable[Batch], offsets: range) -> list[bytes]:
    records = (record for batch in batches if batch.wanted for record in batch.records())
    return [record.value for record in records if record.offset in offsets and record.value]
