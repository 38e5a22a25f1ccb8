"""Reading topics, a request at a time, and folding a compacted one into a table."""

import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from stream_lr.kafka.client.batches import Batch, split
from stream_lr.kafka.client.cluster import ANSWER_SECONDS, Cluster
from stream_lr.kafka.client.failures import check_code
from stream_lr.pipeline.sources import LABELS, PARTITION_MASK, Sources

Result = TypeVar("Result")
Table = dict[bytes, bytes | None]  # The newest value of each key. None is a tombstone.

FETCH_BYTES = 2 << 20
LONG_POLL_MS = 500

_EARLIEST, _LATEST = -2, -1
# "stable" is where the oldest open transaction begins, or else the end.
_BOUNDS = {"start": (_EARLIEST, False), "stable": (_LATEST, True), "end": (_LATEST, False)}


class Fetched(NamedTuple):
    data: bytes
    aborted: Sequence[tuple[int, int]] = ()
    stable: int = 0
    end: int = 0
    where: str = ""

    def batches(self) -> Iterator[Batch]:
        return split(self.data, self.aborted, self.where)


class Reader:
    """Where it has several topics, a partition is numbered as a source."""

    def __init__(self, cluster: Cluster, topics: str | Sources) -> None:
        self.sources = Sources({0: topics}) if isinstance(topics, str) else topics
        self.cluster, self.topic = cluster, self.sources.inputs
        self.leaders: dict[int, int] = {}  # For each partition, its broker.
        self.awaited = self.sources.topics.get(LABELS)  # A topic that need not exist yet.

    async def refresh(self) -> None:
        leaders: dict[int, int] = {}
        for code, topic, _, partitions in (await self.cluster.metadata(*self.sources.topics.values())).topics:
            if topic != self.awaited or code != errors.UnknownTopicOrPartitionError.errno:
                check_code(code, topic)
            leaders |= {self.sources.number(topic, part): leader for _, part, leader, *_ in partitions}
        self.leaders, self.awaited = leaders, None if min(leaders, default=0) < 0 else self.awaited

    def by_topic(self, fields: Mapping[int, tuple[object, ...]]) -> list[tuple[str, list[object]]]:
        """As requests list partitions, each with its fields, in the order given."""
        return [
            (topic, [(source & PARTITION_MASK, *fields[source]) for source in run])
            for topic, run in itertools.groupby(fields, self.sources.topic)
        ]

    async def persist(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat an attempt through a change of leaders."""
        return await self.cluster.persist(attempt, self.refresh)

    def by_leader(self, partitions: Iterable[int]) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for partition in partitions:
            if self.leaders.get(partition, -1) < 0:
                raise errors.LeaderNotAvailableError(
                    "{}, partition {}".format(*self.sources.place(partition))
                )
            groups[self.leaders[partition]].append(partition)
        return groups

    async def offsets(
        self, bound: Literal["start", "stable", "end"], partitions: Iterable[int]
    ) -> dict[int, int]:
        moment, committed = _BOUNDS[bound]

        async def attempt() -> dict[int, int]:
            offsets: dict[int, int] = {}
            for leader, group in self.by_leader(partitions).items():
                request = OffsetRequest(-1, committed, self.by_topic(dict.fromkeys(sorted(group), (moment,))))
                for topic, found in (await self.cluster.send(leader, request, self.topic)).topics:
                    offsets |= {self.sources.number(topic, part): offset for part, _, _, offset in found}
            return offsets

        return await self.persist(attempt)

    async def span(self, partition: int) -> tuple[int, int]:
        start, end = await self.offsets("start", [partition]), await self.offsets("end", [partition])
        return start[partition], end[partition]

    async def stable_spans(self) -> dict[int, tuple[int, int]]:
        """What can be read of each partition without waiting for an open transaction."""
        starts = await self.offsets("start", self.leaders)
        return {part: (starts[part], end) for part, end in (await self.offsets("stable", starts)).items()}

    async def fetch(
        self,
        leader: int,
        positions: Mapping[int, int],
        size: int = FETCH_BYTES,
        wait_ms: int = LONG_POLL_MS,
        *,
        committed: bool = True,
    ) -> dict[int, Fetched]:
        """About `size` bytes of each partition, without retries. Only the first with any may get more."""
        wanted = self.by_topic({partition: (offset, size) for partition, offset in positions.items()})
        request = FetchRequest(wait_ms, 1, size * len(positions), committed, wanted)
        return {
            self.sources.number(topic, part): Fetched(
                data or b"", aborted or (), stable, end, f"Partition {part} of {topic}"
            )
            for topic, partitions in (await self.cluster.send(leader, request, self.topic)).topics
            for part, _, end, stable, _, aborted, *_, data in partitions
        }

    async def read(
        self, partition: int, start: int, end: int, *, committed: bool = True
    ) -> AsyncIterator[Batch]:
        """The batches from offset `start` up to `end`. Waits a while for open transactions."""

        async def fetch() -> Fetched:
            (leader,) = self.by_leader([partition])
            fetched = await self.fetch(leader, {partition: start}, committed=committed)
            return fetched.get(partition, Fetched(b""))

        moved_at = time.monotonic()
        while start < end:
            for batch in (await self.persist(fetch)).batches():
                if batch.start >= end:
                    return
                yield batch
                start, moved_at = batch.end, time.monotonic()
            if time.monotonic() - moved_at > ANSWER_SECONDS:
                raise TimeoutError(f"an open transaction holds up {self.topic}, partition {partition}")

    async def table(
        self, partition: int, start: int, end: int, on_progress: Callable[[], None] = lambda: None
    ) -> Table:
        table: Table = {}
        async for batch in self.read(partition, start, end):
            table |= fold([batch])
            on_progress()
        return table


def fold(batches: Iterable[Batch]) -> Table:
    """What compaction would leave of them."""
    return {record.key: record.value for batch in batches if batch.wanted for record in batch.records()}


def spans_backwards(start: int, end: int, length: int) -> Iterator[tuple[int, int]]:
    """Ever longer spans from the end back, so that reading stops soon if what it seeks is recent."""
    while end > start:
        yield max(start, end - length), end
        end, length = end - length, 2 * length


async def open_reader(cluster: Cluster, topics: str | Sources) -> Reader:
    reader = Reader(cluster, topics)
    await cluster.persist(reader.refresh)
    return reader
