"""Reading one topic's committed records, a request at a time, over aiokafka's connections."""

import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.batches import Records, unpack
from stream_lr.kafka.client.connection import ANSWER_SECONDS, close_client, live_arguments
from stream_lr.settings.kafka import ConnectionSettings

FETCH_BYTES = 4 << 20
LONG_POLL_MS = 500

_UNCOMMITTED, _COMMITTED = 0, 1
_EARLIEST, _LATEST = -2, -1
# "stable" is where the oldest open transaction begins, or else the end.
_BOUNDS = {
    "start": (_EARLIEST, _UNCOMMITTED),
    "stable": (_LATEST, _COMMITTED),
    "end": (_LATEST, _UNCOMMITTED),
}


class Fetched(NamedTuple):
    records: Records
    next_offset: int
    size: int
    stable: int
    end: int


class Reader:
    """Errors are aiokafka's, and nothing is retried here."""

    def __init__(self, client: AIOKafkaClient, topic: str) -> None:
        self.topic = topic
        self.leaders: dict[int, int] = {}  # For each partition, its broker.
        self._client = client

    async def refresh(self) -> None:
        request = MetadataRequest([self.topic], allow_auto_topic_creation=False)
        response = await self._ask(self._client.get_random_node(), request)
        ((code, _, _, partitions),) = response.topics
        self._check(code)
        self._client.cluster.update_metadata(response)
        self.leaders = {partition: leader for _, partition, leader, *_ in partitions}

    def by_leader(self, partitions: Iterable[int]) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for partition in partitions:
            if self.leaders.get(partition, -1) < 0:
                raise errors.LeaderNotAvailableError(f"{self.topic}, partition {partition}")
            groups[self.leaders[partition]].append(partition)
        return groups

    async def offsets(
        self, bound: Literal["start", "stable", "end"], partitions: Iterable[int]
    ) -> dict[int, int]:
        moment, isolation = _BOUNDS[bound]
        offsets = {}
        for leader, group in self.by_leader(partitions).items():
            request = OffsetRequest(
                -1, isolation, [(self.topic, [(partition, moment) for partition in group])]
            )
            for partition, code, _, offset in (await self._ask(leader, request)).topics[0][1]:
                self._check(code)
                offsets[partition] = offset
        return offsets

    async def fetch(
        self, leader: int, positions: Mapping[int, int], size: int = FETCH_BYTES, wait_ms: int = LONG_POLL_MS
    ) -> dict[int, Fetched]:
        """About `size` bytes of each partition. Only the first with any is sure to get a larger batch."""
        wanted = [(partition, offset, size) for partition, offset in positions.items()]
        request = FetchRequest(wait_ms, 1, size * len(wanted), _COMMITTED, [(self.topic, wanted)])
        response = await self._client.send(leader, request)
        fetched = {}
        for _, partitions in response.topics:
            for partition, code, end, stable, _, aborted, *_, data in partitions:
                self._check(code)
                try:
                    unpacked = unpack(data or b"", positions[partition], aborted or (), 2 * size)
                except errors.CorruptRecordException as error:
                    raise StreamLRError(
                        f"Partition {partition} of {self.topic} is damaged on the broker "
                        f"({error.args[0]}); repair it from another replica."
                    ) from error
                fetched[partition] = Fetched(*unpacked, stable, end)
        return fetched

    async def read(self, partition: int, start: int, end: int) -> AsyncIterator[Records]:
        """The committed records from offset `start` up to `end`. Waits a while for open transactions."""
        moved_at = time.monotonic()
        while start < end:
            if time.monotonic() - moved_at > ANSWER_SECONDS:
                raise TimeoutError(f"an open transaction holds up {self.topic}, partition {partition}")
            (leader,) = self.by_leader([partition])
            if fetched := (await self.fetch(leader, {partition: start})).get(partition):
                if count := fetched.records.offsets.searchsorted(end):
                    yield fetched.records.select(slice(count))
                if fetched.next_offset > start:
                    start, moved_at = fetched.next_offset, time.monotonic()

    async def span(self, partition: int) -> tuple[int, int]:
        start, end = await self.offsets("start", [partition]), await self.offsets("end", [partition])
        return start[partition], end[partition]

    async def _ask(self, broker: int, request: Any) -> Any:
        # On a second connection, because a broker answers in order and a fetch may be waiting.
        return await self._client.send(broker, request, group=ConnectionGroup.COORDINATION)

    def _check(self, code: int) -> None:
        if code:
            raise errors.for_code(code)(self.topic)


@contextlib.asynccontextmanager
async def open_reader(connection: ConnectionSettings, topic: str) -> AsyncIterator[Reader]:
    client = AIOKafkaClient(**await live_arguments(connection), request_timeout_ms=ANSWER_SECONDS * 1000)
    try:
        await client.bootstrap()
        reader = Reader(client, topic)
        await reader.refresh()
        yield reader
    finally:
        await close_client(client)
