"""This instance's place in the consumer group, which only hands out the shards.

Being right does not rest on it: a shard's transactional id fences all writers but the latest.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

from aiokafka import errors
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.cluster import GROUP, Coordinator
from stream_lr.kafka.client.failures import KAFKA_FAILURES
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.assignor import Assignor
from stream_lr.kafka.service.backoff import Backoff
from stream_lr.kafka.service.context import Context

HEARTBEAT_SECONDS = 1.0
LEAVE_SECONDS = 2


class Membership:
    def __init__(self, context: Context, shards: int, on_assigned: Callable[[set[int]], None]) -> None:
        self.settled = False  # Has an assignment, and no rebalance is under way.
        names = Names.of(context.service.name)
        self._context, self._group = context, names.group
        self._assignor = Assignor(names.state, shards)
        self._on_assigned = on_assigned
        self._member = ""
        self._confirmed = asyncio.Event()
        self._confirmed_at = time.monotonic()

    async def confirmation(self) -> None:
        """Wait until the broker next says that we are a member."""
        await self._confirmed.wait()

    def not_ready(self) -> str | None:
        silent = time.monotonic() - self._confirmed_at > self._context.service.session_timeout + 1
        return "not in the consumer group" if silent or not self.settled else None

    def stuck(self) -> str | None:
        if (seconds := time.monotonic() - self._confirmed_at) > self._context.stuck_seconds:
            return f"out of the consumer group for {seconds:.0f} s"
        return None

    async def run(self) -> None:
        """Be a member until cancelled, then leave. In a rebalance, shards work on until they have moved."""
        backoff = Backoff(self._context.cluster, "Membership of the consumer group")
        try:
            while True:
                self.settled = False
                try:
                    await self._stay(await self._join())
                except errors.UnknownMemberIdError:
                    self._member = ""
                except (errors.RebalanceInProgressError, errors.IllegalGenerationError):
                    pass
                except KAFKA_FAILURES as error:
                    self.settled = False
                    await backoff.recover(error)
        finally:
            with contextlib.suppress(*KAFKA_FAILURES, StreamLRError):
                async with asyncio.timeout(LEAVE_SECONDS):
                    await self._ask(LeaveGroupRequest(self._group, self._member))

    async def _join(self) -> int:
        seconds, assignor = self._context.service.session_timeout, self._assignor
        timeouts, offer = [int(seconds * 1000)] * 2, [(assignor.name, assignor.claim())]
        while True:
            request = JoinGroupRequest(self._group, *timeouts, self._member, None, "consumer", offer)
            joined = await self._ask(request, wait=seconds, accepted=[errors.MemberIdRequired.errno])
            self._member = joined.member_id
            if not joined.error_code:
                break
        # Only the member that leads the round is told of the others.
        claims = {member: claim for member, *_, claim in joined.members}
        shares = assignor.assign(claims) if claims else []
        sync = SyncGroupRequest(self._group, joined.generation_id, self._member, None, shares)
        shards = assignor.accept((await self._ask(sync, wait=seconds)).member_assignment)
        self.settled, self._confirmed_at = True, time.monotonic()
        self._on_assigned(set(shards))
        return int(joined.generation_id)

    async def _stay(self, generation: int) -> None:
        while True:
            await asyncio.sleep(min(self._context.service.session_timeout / 4, HEARTBEAT_SECONDS))
            asked_at = time.monotonic()
            await self._ask(HeartbeatRequest(self._group, generation, self._member))
            self._confirmed_at = time.monotonic()
            # Or this process may have been frozen since.
            if self._confirmed_at - asked_at < HEARTBEAT_SECONDS:
                self._confirmed.set()
                self._confirmed.clear()

    async def _ask(self, request: Any, **options: Any) -> Any:
        return await self._context.cluster.ask(Coordinator(GROUP, self._group), request, **options)
