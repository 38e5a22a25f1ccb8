"""Keeps a bounded backlog of a shard's input fetched, while the records before it are being learned."""

import asyncio
import logging
import time
from collections import Counter
from functools import partial

from aiokafka import errors

from stream_lr.kafka.client.failures import KAFKA_FAILURES, passes
from stream_lr.kafka.client.reader import FETCH_BYTES, LONG_POLL_MS, Reader
from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.client.topics import count_shards
from stream_lr.kafka.service.input.merging import Backlog, take_step
from stream_lr.kafka.service.input.positions import (
    DeletedError,
    check_same_records,
    describe_gaps,
    replaced_error,
    sources_of,
)
from stream_lr.kafka.service.input.records import NO_RECORDS, unpack
from stream_lr.pipeline.records import Step
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.state.format import Head

log = logging.getLogger(__name__)

LEAST_FETCH_BYTES = 64 << 10
LINGER_SECONDS = 0.02  # Once caught up, so that a steady stream comes in steps worth their fixed costs.
METADATA_SECONDS = 2
RETRIES = 1  # It rides out a failover by itself.
SILENT_SECONDS = 3 * LONG_POLL_MS / 1000
UNWATCHED_SECONDS = 1.0  # Without a fetch, in which the topic could have been made anew unnoticed.


class Feed:
    def __init__(
        self,
        reader: Reader,
        head: Head,
        service: ServiceSettings,
        shard: int,
        *,
        long_steps: bool,
        headers: bool = False,
    ) -> None:
        offsets = head.offsets
        self._last_read = dict(head.last_read)
        self.ends: dict[int, int] = {}
        self.taken = dict(offsets)
        self.behind = False  # More than a fetch of records was left to learn, at the last look.
        self.checked = asyncio.Event()  # The offsets are known to be in the topic.
        self._reader, self._unpack = reader, partial(unpack, headers=headers)
        self._service, self._shard = service, shard
        self._fetches_ahead = 8 if long_steps else 1
        # Labels last, so that a row goes before a label of the same millisecond.
        self._backlogs = {
            part: Backlog(offsets[part]) for part in sorted(offsets, key=lambda at: (at < 0, at))
        }
        self._heard = dict.fromkeys(offsets, time.monotonic())
        self._changed = asyncio.Event()
        self._failures = 0

    @property
    def partitions(self) -> list[int]:
        return list(self._backlogs)

    @property
    def caught_up(self) -> bool:
        return not any(backlog.more or len(backlog.records.offsets) for backlog in self._backlogs.values())

    @property
    def heard_at(self) -> float:
        """When the broker of every partition had last answered."""
        return min(self._heard.values())

    @property
    def failing(self) -> bool:
        return self._failures > 0

    async def next_step(self, limit: int) -> Step:
        """Wait until there are records to learn, or at least offsets to pass."""
        while True:
            self._doubt_the_silent()
            waiting = sum(backlog.size for backlog in self._backlogs.values())
            self.behind = waiting > FETCH_BYTES or any(backlog.more for backlog in self._backlogs.values())
            step = take_step(self._backlogs, limit)
            if step.offsets != self.taken:
                self.taken = step.offsets
                self._notify()
                return step
            await self._changed.wait()

    def _doubt_the_silent(self) -> None:
        """Or the rest would run ahead of a partition on a slow broker, and rows would miss their labels."""
        for partition, backlog in self._backlogs.items():
            if not backlog.more and time.monotonic() - self._heard[partition] > SILENT_SECONDS:
                backlog.more = True
                self._notify()

    async def run(self) -> None:
        """Fetch until cancelled. Rides out a change of leader; a longer failure is the caller's."""
        while True:
            try:
                await self._reader.cluster.persist(self._reader.refresh)
                await check_same_records(self._reader, self._backlogs, self._last_read)
                layout = self._reader.leaders
                await self._add_new_partitions()
                await self._check_offsets()
                self.checked.set()
                groups = self._reader.by_leader(self._backlogs)
                pumps = [self._pump(leader, partitions) for leader, partitions in groups.items()]
                await first_to_end(*pumps, self._wait_for_new_layout(layout))
            except KAFKA_FAILURES as error:
                self._failures += 1
                passing = passes(error) or isinstance(error, errors.OffsetOutOfRangeError)
                if not passing or self._failures > RETRIES:
                    raise
                await asyncio.sleep(0.05 * 2**self._failures)

    async def _pump(self, leader: int, partitions: list[int]) -> None:
        backlogs = self._backlogs
        size = max(FETCH_BYTES // len(backlogs), LEAST_FETCH_BYTES)
        asked_at = time.monotonic()
        while True:
            wanted = self._with_room(partitions, size)
            if not wanted:
                await self._changed.wait()
                continue
            if time.monotonic() - asked_at > UNWATCHED_SECONDS:
                last_read = {part: self._last_read[part] for part in partitions if part in self._last_read}
                await check_same_records(self._reader, partitions, last_read)
            asked_at = time.monotonic()
            positions = {part: backlogs[part].next_offset for part in wanted}
            wait_ms = LONG_POLL_MS if len(wanted) == len(partitions) and self.ends else 0
            for partition, fetched in (await self._reader.fetch(leader, positions, size, wait_ms)).items():
                records, next_offset, unpacked = self._unpack(fetched, positions[partition], 2 * size)
                backlogs[partition].add(records, next_offset, unpacked, more=next_offset < fetched.stable)
                self.ends[partition] = fetched.end
                offsets, timestamps, _, _ = records
                if len(offsets):
                    self._last_read[partition] = int(offsets[-1]), int(timestamps[-1])
                self._heard[partition] = time.monotonic()
                if unpacked >= 2 * size:  # Unpacking may have taken a while, and heartbeats are due.
                    await asyncio.sleep(0.001)
            self._failures = 0
            self._notify()
            if not any(backlogs[part].more for part in partitions):
                await asyncio.sleep(LINGER_SECONDS)
            elif not any(backlogs[part].more for part in self._with_room(partitions, size)):
                await self._changed.wait()  # Those with more are full, until a step is taken.

    def _with_room(self, partitions: list[int], size: int) -> list[int]:
        """Emptiest first: the merge waits for those, and only the first is sure to get a large batch."""
        needs = {
            part: 0 if self._backlogs[part].starved else self._backlogs[part].size for part in partitions
        }
        return sorted(
            (part for part in needs if needs[part] <= size * self._fetches_ahead), key=needs.__getitem__
        )

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _wait_for_new_layout(self, leaders: dict[int, int]) -> None:
        while self._reader.leaders == leaders:
            await asyncio.sleep(METADATA_SECONDS)
            await self._reader.refresh()

    async def _add_new_partitions(self) -> None:
        reader, service = self._reader, self._service
        count_shards(service, Counter(map(reader.sources.topic, reader.leaders)))
        new = sources_of(self._shard, service, reader.leaders.keys() - self._backlogs.keys())
        # A label topic that is new to the model may be old. What it no longer has is no loss.
        starts = await reader.offsets("start", new) if min(self._backlogs) >= 0 else {}
        for partition in new:
            log.info("Also reading %s.", reader.sources.describe(partition))
            self._backlogs[partition] = Backlog(starts.get(partition, 0) if partition < 0 else 0)
            self._heard[partition] = time.monotonic()

    async def _check_offsets(self) -> None:
        sources, backlogs = self._reader.sources, self._backlogs
        starts = await self._reader.offsets("start", backlogs)
        ends = await self._reader.offsets("end", backlogs)
        gaps = {}
        for partition, backlog in backlogs.items():
            if backlog.next_offset > ends[partition]:
                symptom = f"ends at offset {ends[partition]:,}, before the saved {backlog.next_offset:,}"
                raise replaced_error(sources, partition, symptom)
            if backlog.next_offset < starts[partition]:
                gaps[partition] = range(backlog.next_offset, starts[partition])
        if gaps:
            if not self._service.accept_data_loss:
                raise DeletedError(describe_gaps(sources, gaps))
            log.warning("%s; going on without them.", describe_gaps(sources, gaps))
            for partition, gap in gaps.items():
                backlogs[partition].add(NO_RECORDS, gap.stop, 0, more=True)
