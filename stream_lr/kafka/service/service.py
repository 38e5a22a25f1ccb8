"""The service: prepares the topics, joins the group, and learns the shards that it is given."""

import asyncio
import contextlib
import logging
from functools import partial

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe, refusal
from stream_lr.kafka.client.producer import check_transactions
from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.client.tasks import cancel_all, first_to_end
from stream_lr.kafka.client.topics import (
    Names,
    count_shards,
    partition_counts,
    prepare_topics,
    shard_count_error,
)
from stream_lr.kafka.service.backoff import Backoff, poll
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.membership import Membership
from stream_lr.kafka.service.output.writer import group_offsets
from stream_lr.kafka.service.pairing import PairingCheck
from stream_lr.kafka.service.published import Published
from stream_lr.kafka.service.recovery.reset import reset
from stream_lr.kafka.service.saved import note_proof
from stream_lr.kafka.service.shard import Shard
from stream_lr.pipeline.sources import PARTITION_MASK, Sources

log = logging.getLogger(__name__)

STOP_SECONDS = 20
LAYOUT_SECONDS = 2
SETTINGS_SECONDS = 0.5


async def serve(context: Context) -> None:
    """Run until `context.stopping` is set or the goal is reached."""
    shards = 0

    async def start() -> None:
        nonlocal shards
        shards = await _prepare(context)

    async with context.cluster:
        await first_to_end(start(), context.stopping.wait())
        if not context.stopping.is_set():
            await Service(context, shards).run()


async def _prepare(context: Context) -> int:
    cluster, service = context.cluster, context.service
    await cluster.connect()
    await check_transactions(cluster, Names.of(service.name).transactional_id(0))
    try:
        shards = await prepare_topics(cluster, service)
        reader = await open_reader(cluster, Sources.of(service))
        if reader.awaited:
            log.warning(
                "The label topic %s does not exist; predicting, and looking out for it.", reader.awaited
            )
        if service.exit_when_caught_up:
            context.goal = await reader.offsets("stable", reader.leaders)
        if service.resets:
            await reset(context, shards)
        await note_proof(context)
    except KAFKA_FAILURES as error:
        raise refusal(error) or StreamLRError(
            f"Cannot start on Kafka at {cluster.settings.bootstrap_servers} ({describe(error)}); "
            "check that its brokers are up, and reachable from here at their advertised.listeners."
        ) from error
    return shards


class Service:
    def __init__(self, context: Context, shards: int) -> None:
        self._context = context
        self._count = shards
        self._membership = Membership(context, shards, self._assign)
        self._published, self._pairing = Published(context), PairingCheck(context)
        self._shards: dict[Shard, asyncio.Task[None]] = {}  # Replaced, never changed: probes read it.
        self._wanted: set[int] | None = None
        self._changed = asyncio.Event()

    async def run(self) -> None:
        context = self._context
        context.monitor.set_probes(self._stuck, self._not_ready)
        log.info("Joining the consumer group %s.", Names.of(context.service.name).group)
        jobs = [self._membership.run(), self._work(), self._hold_settings(), context.schemas.check()]
        if context.service.shards == "partition":
            jobs += [self._published.run(), self._hold_partition_count(), self._check_pairing()]
        await first_to_end(*jobs)
        if context.service.shards == "partition" and not context.stopping.is_set():
            with contextlib.suppress(*KAFKA_FAILURES):
                await self._published.look()
                await self._pairing.look()

    def _stuck(self) -> str | None:
        reasons = [self._membership.stuck(), *(shard.stuck() for shard in self._shards)]
        return "; ".join(filter(None, reasons)) or None

    def _not_ready(self) -> str | None:
        if self._context.stopping.is_set():
            return "stopping"
        reasons = [self._membership.not_ready(), *(shard.not_ready() for shard in self._shards)]
        if self._wanted and self._wanted - {shard.number for shard in self._shards}:
            reasons.append("taking over")
        return "; ".join(filter(None, reasons)) or self._stuck()

    def _assign(self, numbers: set[int]) -> None:
        if numbers != self._wanted and not numbers:
            log.info("Standing by: other instances have every shard.")
        self._wanted = numbers
        self._changed.set()

    async def _work(self) -> None:
        ends = [self._follow_assignments(), self._context.stopping.wait()]
        try:
            await first_to_end(*ends, *([self._reach_goal()] if self._context.goal is not None else []))
            await self._finish()
        finally:
            await self._drop(list(self._shards))

    async def _follow_assignments(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            for task in self._shards.values():
                if task.done():
                    task.result()
            wanted = self._wanted or set()
            # What a lost shard has not committed, its new owner learns from the topic.
            if lost := [shard for shard in self._shards if shard.number not in wanted]:
                log.info("Handing over shard %s.", ", ".join(str(shard.number) for shard in lost))
                await self._drop(lost)
            for number in sorted(wanted - {shard.number for shard in self._shards}):
                shard = Shard(self._context, number, self._membership.confirmation)
                task = asyncio.create_task(shard.run())
                task.add_done_callback(lambda _: self._changed.set())
                self._shards = self._shards | {shard: task}

    async def _drop(self, shards: list[Shard]) -> None:
        tasks = [self._shards[shard] for shard in shards]
        self._shards = {shard: task for shard, task in self._shards.items() if shard not in shards}
        await cancel_all(tasks)

    async def _finish(self) -> None:
        """Give the shards that can commit the time to do so."""
        if ending := [task for shard, task in self._shards.items() if shard.learning]:
            await asyncio.wait(ending, timeout=STOP_SECONDS)
        for shard, task in self._shards.items():
            if task.done() and not isinstance(task.exception(), KAFKA_FAILURES):
                task.result()
            if not shard.finished:
                log.warning(
                    "Shard %d stopped without a last commit; it resumes from the one before.", shard.number
                )

    async def _reach_goal(self) -> None:
        backoff = Backoff(self._context.cluster, "Reading the group's offsets")
        while True:
            await asyncio.sleep(0.05 if len(self._shards) == self._count else 0.5)
            own = {shard.number for shard in self._shards if shard.finished}
            if len(own) == self._count:
                return
            if self._membership.settled and own == self._wanted:
                try:
                    if await self._others_are_done(own):
                        return
                except KAFKA_FAILURES as error:
                    await backoff.recover(error)

    async def _others_are_done(self, own: set[int]) -> bool:
        cluster, service, goal = self._context.cluster, self._context.service, self._context.goal or {}
        inputs = await open_reader(cluster, Sources.of(service))
        starts = await inputs.offsets("start", goal)
        committed = await group_offsets(inputs, Names.of(service.name).group, goal)
        return all(
            part & PARTITION_MASK in own or max(starts[part], committed[part]) >= end
            for part, end in goal.items()
        )

    async def _hold_settings(self) -> None:
        """A model's first commit fixes its settings. That may be another instance's, and still to come."""
        context = self._context
        await poll(
            context.cluster, "Checking the saved settings", SETTINGS_SECONDS, partial(note_proof, context)
        )
        await asyncio.Future()

    async def _check_pairing(self) -> None:
        await poll(self._context.cluster, "Sampling the labels", LAYOUT_SECONDS, self._pairing.look)
        await asyncio.Future()

    async def _hold_partition_count(self) -> None:
        """No shard would read an added partition."""
        cluster, service = self._context.cluster, self._context.service
        sources = Sources.of(service)

        async def check() -> None:
            counts = await partition_counts(cluster, *sources.topics.values())
            if counts and (count := count_shards(service, counts)) > self._count:
                raise shard_count_error(service, self._count, count)

        await poll(cluster, f"Counting the partitions of {sources.inputs}", LAYOUT_SECONDS, check)
