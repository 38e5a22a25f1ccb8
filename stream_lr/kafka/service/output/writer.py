"""Writing a shard's transactions: all of one or none, and never after another writer has taken over."""

import asyncio
import itertools
import math
import operator
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka.protocol import transaction as requests
from aiokafka.protocol.commit import OffsetFetchRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import gzipped, pack
from stream_lr.kafka.client.cluster import GROUP, TRANSACTION, Cluster, Coordinator
from stream_lr.kafka.client.producer import TOO_LARGE, Producer, open_producer
from stream_lr.kafka.client.reader import Reader, Table, open_reader
from stream_lr.kafka.client.topics import Names, own_topics, takes_orders
from stream_lr.kafka.service.output.framing import frame
from stream_lr.pipeline.records import Lot
from stream_lr.pipeline.sources import Sources
from stream_lr.rows.framing import Record
from stream_lr.settings.kafka import ServiceSettings

BATCH_BYTES = 900_000  # A broker's default limit is 1,048,588.
MESSAGES_GZIP, FLOODS_GZIP = 6, 1  # Levels. State and checkpoints are compressed already.
SETTLED_SECONDS = 0.2  # For so long, a look at the markers serves the next commit.
MARKER_PAUSES = [0.002 * 2**step for step in range(9)]  # A second in all.


class Transaction(NamedTuple):
    records: Mapping[str, Sequence[Record]]  # By topic. If there are any, some are for NAME.state.
    offsets: Mapping[int, int]  # Of the input. Only lag tools use these; the true ones are in the state.
    predictions: Sequence[Lot] = ()


def as_batches(records: Iterable[Record], timestamp: int, gzip_level: int) -> Iterator[bytearray]:
    for batch in pack(((timestamp, record) for record in records), BATCH_BYTES):
        yield gzipped(batch, gzip_level) if gzip_level else batch


async def group_offsets(inputs: Reader, group: str, sources: Iterable[int]) -> dict[int, int]:
    """-1 where there is none."""
    places = itertools.groupby(map(inputs.sources.place, sorted(sources)), operator.itemgetter(0))
    request = OffsetFetchRequest(group, [(topic, [part for _, part in run]) for topic, run in places])
    response = await inputs.cluster.ask(Coordinator(GROUP, group), request)
    return {
        inputs.sources.number(topic, partition): offset
        for topic, found in response.topics
        for partition, offset, *_ in found
    }


class Writer:
    """The only writer of the shard's partition in each of the model's topics.

    After any error, open a new one and restore: the failed transaction may or may not have committed.
    """

    def __init__(
        self, producer: Producer, service: ServiceSettings, shard: int, readers: list[Reader]
    ) -> None:
        self.producer, self.shard, self.readers = producer, shard, readers
        self.state, self.coefficients = readers[:2]
        self._cluster = self.state.cluster
        self._inputs = Reader(self._cluster, Sources.of(service))
        names, by_topic = Names.of(service.name), {reader.topic: reader for reader in readers}
        self.checkpoints, self._predictions = by_topic.get(names.checkpoints), by_topic.get(names.predictions)
        self._levels = {names.coefficients: MESSAGES_GZIP, names.rejected: FLOODS_GZIP}
        self._group = names.group
        self._identity = producer.name, producer.number, producer.epoch
        self._stable: dict[Reader, int] = {}  # What readers can reach once the markers are written.
        self._offsets: Mapping[int, int] = {}
        self._time = 0
        self._settled_at = -math.inf
        self._committed = False  # How the last transaction ended.
        self._turn = asyncio.Lock()

    async def table(self, reader: Reader) -> Table:
        """All that the shard has in one of its topics."""
        return await reader.table(self.shard, *await reader.span(self.shard))

    async def commit(self, transaction: Transaction) -> None:
        """The records share a timestamp, by which `mending` tells that they belong together."""
        self._time = now = max(time.time_ns() // 1_000_000, self._time + 1)
        batches: dict[Reader, Iterable[bytearray]] = {
            reader: as_batches(records, now, self._levels.get(reader.topic, 0))
            for reader in self.readers
            if (records := transaction.records.get(reader.topic))
        }
        if transaction.predictions and self._predictions:
            # In a thread, since compressing them costs as much as making them.
            framed = frame(transaction.predictions, now, BATCH_BYTES)
            packed = (gzipped(each, FLOODS_GZIP) for each in framed)
            batches[self._predictions] = await asyncio.to_thread(list, packed)
        await self.commit_batches(batches, transaction.offsets)

    async def commit_batches(
        self, batches: Mapping[Reader, Iterable[bytearray]], offsets: Mapping[int, int]
    ) -> None:
        async with self._turn:
            if time.monotonic() > self._settled_at + SETTLED_SECONDS:
                await self._settle()  # Or this transaction's end would also decide the last one's fate.
            await self._begin(batches, with_offsets=bool(offsets))
            written = {
                reader: await self._write(reader, batch) for reader in batches for batch in batches[reader]
            }
            if offsets:
                name, number, epoch = self._identity
                places = self._inputs.by_topic({source: (offsets[source], "") for source in sorted(offsets)})
                request = requests.TxnOffsetCommitRequest(name, self._group, number, epoch, places)
                await self._cluster.ask(Coordinator(GROUP, self._group), request)
            await self._end(commit=True)
            self._stable, self._offsets = self._stable | written, offsets or self._offsets

    async def abort(self, ends: Mapping[Reader, int]) -> None:
        """Abort what this id has open in the group's offsets, and in these partitions up to these ends."""
        await self._begin(ends, with_offsets=True)
        await self._end(commit=False)
        self._stable = dict(ends)

    async def settled(self) -> None:
        """Wait until readers see all that was committed. Kafka can fail to write a transaction's markers."""
        async with self._turn:
            await self._settle()
            self._settled_at = time.monotonic()

    async def _settle(self) -> None:
        for pause in MARKER_PAUSES:
            if not await self._held_up():
                return
            await asyncio.sleep(pause)
        await self._end(commit=self._committed)  # A repeat is answered once the coordinator is done with it.
        if held_up := await self._held_up():
            raise TimeoutError(f"an open transaction holds up {held_up}")

    async def _held_up(self) -> str | None:
        for reader, offset in self._stable.items():
            if (await reader.offsets("stable", [self.shard]))[self.shard] < offset:
                return f"{reader.topic}, partition {self.shard}"
        if wanted := self._offsets:
            found = await group_offsets(self._inputs, self._group, wanted)
            if any(found[partition] < offset for partition, offset in wanted.items()):
                return f"the offsets of the group {self._group}"
        return None

    async def _begin(self, readers: Iterable[Reader], *, with_offsets: bool) -> None:
        self._settled_at = -math.inf
        if places := [(reader.topic, [self.shard]) for reader in readers]:
            await self._ask(requests.AddPartitionsToTxnRequest, places)
        if with_offsets:
            await self._ask(requests.AddOffsetsToTxnRequest, self._group)

    async def _end(self, *, commit: bool) -> None:
        await self._ask(requests.EndTxnRequest, commit)
        self._committed = commit

    async def _write(self, reader: Reader, batch: bytearray) -> int:
        try:
            return (await self.producer.send(reader, {self.shard: batch}))[self.shard] + 1
        except TOO_LARGE as error:
            raise StreamLRError(
                f"The topic {reader.topic} refuses a batch of {len(batch):,} bytes as too large, so nothing "
                f"was committed; raise its max.message.bytes to {max(len(batch), 1 << 20):,} or more."
            ) from error

    async def _ask(self, request: Any, argument: object) -> None:
        coordinator = Coordinator(TRANSACTION, str(self.producer.name))
        await self._cluster.ask(coordinator, request(*self._identity, argument))


async def open_writer(cluster: Cluster, service: ServiceSettings, shard: int) -> Writer:
    """Fence every earlier writer of this shard. Call `mend` before anything else."""
    names = Names.of(service.name)
    topics = [*own_topics(service), *[names.checkpoints] * await takes_orders(cluster, names)]
    readers = [await open_reader(cluster, topic) for topic in topics]
    return Writer(await open_producer(cluster, names.transactional_id(shard)), service, shard, readers)
