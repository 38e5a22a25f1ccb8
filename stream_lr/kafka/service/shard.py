"""A shard that this instance owns: a session after a session, for as long as it is assigned."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from aiokafka import errors

from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe
from stream_lr.kafka.client.topics import prepare_topics
from stream_lr.kafka.service.backoff import Backoff
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.opening import open_session
from stream_lr.kafka.service.session import Session
from stream_lr.pipeline.trainer import NothingLearnedError

log = logging.getLogger(__name__)

OTHER_SHARDS_SECONDS = 10


class Shard:
    def __init__(self, context: Context, number: int, still_member: Callable[[], Awaitable[None]]) -> None:
        self.number = number
        self.finished = False
        self._context = context
        self._still_member = still_member
        self._session: Session | None = None
        self._sound_at = time.monotonic()
        self._failure: str | None = None

    @property
    def learning(self) -> bool:
        session = self._session
        return session is not None and not session.feed.failing and not self.stuck()

    def not_ready(self) -> str | None:
        if (session := self._session) and session.paused:
            symptom = self._context.schemas.trouble or "slow"
            return f"shard {self.number}: waiting for the schema registry ({symptom})"
        if self.learning or self.finished:
            return None
        doing = "cannot fetch or commit" if self._session else self._failure or "restoring"
        return f"shard {self.number}: {doing}"

    def stuck(self) -> str | None:
        session = self._session
        seconds = time.monotonic() - max(self._sound_at, session.sound_at if session else 0)
        if self.finished or seconds < self._context.stuck_seconds:
            return None
        return f"shard {self.number} has made no progress for {seconds:.0f} s"

    async def run(self) -> None:
        backoff = Backoff(self._context.cluster, f"Shard {self.number}")
        topic_missing = False
        while not self.finished:
            try:
                self.finished, topic_missing = await self._learn(topic_missing), False
            except NothingLearnedError:
                if not await self._learned_elsewhere():
                    raise
            except KAFKA_FAILURES as error:
                self._failure = describe(error)
                topic_missing = isinstance(error, errors.UnknownTopicOrPartitionError)
                if self._context.stopping.is_set():
                    raise
                await backoff.recover(error)
                # An instance that wakes from a freeze must not fence the one that took over.
                await self._still_member()

    async def _learn(self, topic_missing: bool) -> bool:
        """Whether it has finished. If not, it is to be restored again."""
        try:
            if topic_missing:  # One of our own is made again, and a missing input is named.
                await prepare_topics(self._context.cluster, self._context.service)
            session = await open_session(self._context, self.number, self._note_restoring)
            samples = session.trainer.models.samples
            log.info("Learning shard %d, from %s samples on.", self.number, f"{samples:,}")
            self._session = session
            self._note_restoring()
            if not await session.run():
                return False
            models = session.trainer.models
            counts = (f"{count:,}" for count in (models.samples, models.rejected.total(), models.skipped))
            log.info("Shard %d stopped with %s learned, %s rejected and %s skipped.", self.number, *counts)
            return True
        finally:
            if self._session and self._session.sound_at:
                self._sound_at, self._failure = self._session.sound_at, None
            self._session = None
            self._context.monitor.drop_shard(self.number)

    def _note_restoring(self) -> None:
        if self._failure is None:  # Restoring again and again is no progress.
            self._sound_at = time.monotonic()

    async def _learned_elsewhere(self) -> bool:
        """One partition of garbage among good ones is bad data, not a wrong setting."""
        if self._context.service.shards == "partition":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._context.proven.wait(), OTHER_SHARDS_SECONDS)
        return self._context.proven.is_set()
