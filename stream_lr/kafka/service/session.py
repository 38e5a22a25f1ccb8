"""One spell of owning a shard: learn, obey and commit until the end or the first failure."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.client.topics import Names, prepare_topics, takes_orders
from stream_lr.kafka.service.backoff import poll
from stream_lr.kafka.service.context import Context, Result
from stream_lr.kafka.service.input.feed import Feed
from stream_lr.kafka.service.output.writer import Transaction, Writer
from stream_lr.kafka.service.recovery.obeying import Obedience
from stream_lr.pipeline.cadence import Cadence
from stream_lr.pipeline.commits import LAST, Intent
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.trainer import Trainer

REPORT_SECONDS = 0.5
SLOW_REGISTRY_SECONDS = 2.0
MARKER_CHECK_SECONDS = 5.0
TOPIC_CHECK_SECONDS = 5.0


def _timed(clock: Callable[[], float], job: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    started = clock()
    return job(*arguments), clock() - started


class Session:
    """Fetching, learning and committing overlap. The worker thread orders steps and snapshots."""

    def __init__(
        self,
        context: Context,
        shard: int,
        trainer: Trainer,
        feed: Feed,
        writer: Writer,
        obedience: Obedience | None,
    ) -> None:
        self.trainer = trainer
        self.feed = feed
        self.sound_at = 0.0  # When all that had been read was last known to be committed.
        self._context, self._shard, self._writer = context, shard, writer
        self._cadence = Cadence(trainer, context.service.publish_interval)
        self._obedience, self._unhindered = obedience, asyncio.Event()  # By an order.
        self._finishing = False
        self._asked_at = math.inf  # For the next step's schemas.
        self._wake, self._drained = asyncio.Event(), asyncio.Event()

    @property
    def paused(self) -> bool:
        """For the schema registry."""
        return time.monotonic() - self._asked_at > SLOW_REGISTRY_SECONDS

    async def run(self) -> bool:
        """True after a last commit, when the service stops or the goal is reached. Else restore again."""
        jobs = self.feed.run(), self._commit_on_time(), self._learn_to_end(), self._report()
        is_finished = await first_to_end(*jobs, self._check_markers(), self._take_orders())
        await self._writer.settled()
        return bool(is_finished)

    async def _take_orders(self) -> None:
        """Returns only if their topics were missing, and have appeared."""
        while self._obedience:
            await self._obedience.inbox.receive()
            self._wake.set()
        cluster, service = self._context.cluster, self._context.service
        exist = partial(takes_orders, cluster, Names.of(service.name))
        await poll(cluster, "Looking for the topics of orders and checkpoints", TOPIC_CHECK_SECONDS, exist)
        await prepare_topics(cluster, service)

    async def _check_markers(self) -> None:
        """The next commit would notice a lost one too, but the stream may be idle."""
        while True:
            await asyncio.sleep(MARKER_CHECK_SECONDS)
            await self._writer.settled()

    async def _learn_to_end(self) -> None:
        await first_to_end(self._learn(), self._context.stopping.wait())
        self._finishing = True
        self._wake.set()
        await asyncio.Future()  # The last commit ends the session.

    async def _learn(self) -> None:
        trainer = self.trainer
        await self.feed.checked.wait()
        await self._unhindered.wait()
        while not self._reached_goal():
            step = await self.feed.next_step(self._cadence.step_limit)
            self._asked_at = time.monotonic()
            step = step._replace(schemas=await self._context.schemas.needed_by(step.records))
            self._asked_at = math.inf
            while not self._unhindered.is_set():
                await self._unhindered.wait()
            _, seconds = await self._context.work(_timed, time.monotonic, trainer.learn, step, time.time())
            self._cadence.learned(time.monotonic(), len(step.partitions), seconds)
            self._wake.set()
            if trainer.full:
                self._drained.clear()
                await self._drained.wait()
        await self._context.work(trainer.check_trial)

    def _reached_goal(self) -> bool:
        goal, offsets = self._context.goal, self.trainer.offsets
        return goal is not None and all(
            offsets.get(part, 0) >= goal.get(part, 0) for part in self.feed.partitions
        )

    async def _commit_on_time(self) -> bool:
        while not self._finishing:
            self._wake.clear()
            if self._obedience and self._obedience.inbox.pending:
                self._unhindered.clear()
                if not await self._obedience.obey_next(self._commit):
                    return self._context.stopping.is_set()
                continue
            self._unhindered.set()
            # Up to a goal it is all backlog, and a commit just before the last would be made in vain.
            behind = self.feed.behind or self._context.goal is not None
            due = self._cadence.next(time.monotonic(), caught_up=self.feed.caught_up, behind=behind)
            if isinstance(due, Intent):
                await self._commit(due)
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(due, 1.0)):
                    await self._wake.wait()
        await self._commit(LAST._replace(publish=self._unhindered.is_set()))
        return True

    async def _commit(self, intent: Intent) -> None:
        context, names = self._context, Names.of(self._context.service.name)
        commit, seconds = await context.work(
            _timed, time.thread_time, lambda: self.trainer.commit(intent, time.time())
        )
        self._drained.set()
        if commit:
            records = {
                names.state: commit.state,
                names.coefficients: commit.coefficients,
                names.rejected: commit.rejected,
                names.checkpoints: commit.checkpoints,
            }
            started = time.monotonic()
            offsets = {} if intent.hasty else commit.offsets
            await self._writer.commit(Transaction(records, offsets, commit.predictions))
            self.sound_at = time.monotonic()
            self._cadence.committed(commit, seconds)
            context.monitor.observe_commit(self.sound_at - started)
            context.monitor.update_shard(self._shard, commit.report)
            if commit.predictions and not self.feed.behind:  # Now, rather than while the next ones wait.
                await self._writer.settled()

    async def _report(self) -> None:
        trainer, monitor, place = self.trainer, self._context.monitor, Sources.of(self._context.service).place
        while True:
            offsets, ends = trainer.offsets, self.feed.ends
            lag = {place(source): max(0, end - offsets.get(source, 0)) for source, end in ends.items()}
            monitor.set_lag(self._shard, lag)
            if trainer.on_trial:  # No commit reports these rejections.
                monitor.update_shard(self._shard, await self._context.work(trainer.report))
            if trainer.on_trial or (self.feed.caught_up and self.feed.taken == self._cadence.offsets):
                self.sound_at = max(self.sound_at, self.feed.heard_at)
            if self.paused or (self._obedience and self._obedience.is_busy):  # A restart would not help.
                self.sound_at = time.monotonic()
            await asyncio.sleep(REPORT_SECONDS)
