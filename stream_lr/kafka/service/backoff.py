"""Waiting out a failure that a fresh start may cure."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable

from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.failures import KAFKA_FAILURES, UnreachableError, describe, refusal

log = logging.getLogger(__name__)

FIRST_SECONDS, LONGEST_SECONDS = 0.25, 8.0
CALM_SECONDS = 60


class Backoff:
    def __init__(self, cluster: Cluster, activity: str) -> None:
        self._cluster = cluster
        self._activity = activity
        self._seconds = FIRST_SECONDS
        self._resumed_at = time.monotonic()

    async def recover(self, error: BaseException) -> None:
        """Return when a broker answers again. Raise if it refuses us, which no retry would mend."""
        if refused := refusal(error):
            raise refused from error
        log.warning("%s was interrupted (%s); trying again.", self._activity, describe(error))
        if time.monotonic() - self._resumed_at > CALM_SECONDS:
            self._seconds = FIRST_SECONDS
        while True:
            await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
            self._seconds = min(2 * self._seconds, LONGEST_SECONDS)
            with contextlib.suppress(UnreachableError):
                await self._cluster.connect()
                self._resumed_at = time.monotonic()
                return


async def poll(
    cluster: Cluster, activity: str, seconds: float, done: Callable[[], Awaitable[object]]
) -> None:
    """Ask, through failures, until the answer is true."""
    backoff = Backoff(cluster, activity)
    while True:
        try:
            if await done():
                return
            await asyncio.sleep(seconds)
        except KAFKA_FAILURES as error:
            await backoff.recover(error)
