"""This instance's place in the consumer group, which only hands out the shards.

Being right does not rest on it: a shard's transactional id fences all writers but the latest.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Collection
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, errors
from aiokafka.admin import AIOKafkaAdminClient

from stream_lr.kafka.client.connection import ANSWER_SECONDS, close_client, live_arguments
from stream_lr.kafka.client.recovery import KAFKA_FAILURES, Backoff, broker_answers
from stream_lr.kafka.client.tasks import first_to_end, task_scope
from stream_lr.kafka.client.topics import Names, admin_client
from stream_lr.kafka.service.assignor import Assignor
from stream_lr.kafka.service.context import Context

CHECK_SECONDS = 1.0
LEAVE_SECONDS = 2


async def group_members(admin: AIOKafkaAdminClient, group: str) -> list[str]:
    """Their client ids."""
    (response,) = await admin.describe_consumer_groups([group])
    code, _, _, _, _, members, *_ = response.groups[0]
    if code:
        raise errors.for_code(code)(group)
    return [client_id for _, client_id, *_ in members]


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, context: Context, shards: int, on_assigned: Callable[[set[int]], None]) -> None:
        self.settled = False  # Has an assignment, and no rebalance is under way.
        self._context = context
        self._names = Names.of(context.service.name)
        self._assignor = Assignor(self._names.state, shards)
        self._on_assigned = on_assigned
        self._consumer: Any = None
        self._confirmed = asyncio.Event()
        self._confirmed_at = time.monotonic()

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        # Every rebalance revokes everything. Shards work on until we know which have really moved.
        self.settled = False

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        self.settled, self._confirmed_at = True, time.monotonic()
        self._on_assigned({place.partition for place in assigned})

    async def confirmation(self) -> None:
        """Wait until the broker next says that we are a member."""
        await self._confirmed.wait()

    def not_ready(self) -> str | None:
        silent = time.monotonic() - self._confirmed_at > self._context.service.session_timeout + CHECK_SECONDS
        return "not in the consumer group" if silent or not self.settled else None

    def stuck(self) -> str | None:
        seconds = time.monotonic() - self._confirmed_at
        return (
            f"out of the consumer group for {seconds:.0f} s"
            if seconds > self._context.stuck_seconds
            else None
        )

    async def run(self) -> None:
        """Be a member until cancelled, then leave."""
        backoff = Backoff(self._context.connection, "Membership of the consumer group")
        while True:
            try:
                async with task_scope():
                    await self._take_part(f"stream-lr-{uuid.uuid4().hex[:12]}")
            except KAFKA_FAILURES as error:
                await backoff.recover(error)

    async def _take_part(self, client_id: str) -> None:
        timeout_ms = int(self._context.service.session_timeout * 1000)
        self._consumer = consumer = AIOKafkaConsumer(
            **await live_arguments(self._context.connection) | {"client_id": client_id},
            group_id=self._names.group,
            enable_auto_commit=False,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=min(timeout_ms // 4, 1000),
            request_timeout_ms=timeout_ms + ANSWER_SECONDS * 1000,
            consumer_timeout_ms=5000,  # How often its idle fetcher wakes.
        )
        try:
            await asyncio.wait_for(consumer.start(), ANSWER_SECONDS)
            consumer.subscribe([self._names.state], listener=self)
            await first_to_end(self._poll(), self._watch(client_id))
        finally:
            self.settled = False
            # As a task, since it may hang, or end with a cancellation that is not ours.
            await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=LEAVE_SECONDS)
            await close_client(consumer._client)

    async def _poll(self) -> None:
        while True:  # No records come, but this is how errors do.
            await self._consumer.getmany(timeout_ms=5000)

    async def _watch(self, client_id: str) -> None:
        """A consumer that has dropped out for good gives no sign of it, so ask the broker."""
        began = time.monotonic()
        async with admin_client(self._context.connection) as admin:
            while time.monotonic() - max(began, self._confirmed_at) < self._context.stuck_seconds:
                asked_at = time.monotonic()
                members = await self._members(admin)
                if client_id in members and self.settled and time.monotonic() - asked_at < CHECK_SECONDS:
                    self._confirmed_at = time.monotonic()
                    self._confirmed.set()
                    self._confirmed.clear()
                await asyncio.sleep(CHECK_SECONDS)
        raise TimeoutError(
            "the group does not list this instance; if the cluster has fewer than three "
            "brokers, lower its offsets.topic.replication.factor"
        )

    async def _members(self, admin: AIOKafkaAdminClient) -> list[str]:
        try:
            # This is the watchdog, and a failed shard waits for it, so it must never hang itself.
            async with asyncio.timeout(self._context.stuck_seconds):
                return await group_members(admin, self._names.group)
        except errors.KafkaError as error:
            # The consumer rides out an outage itself, and keeps its place if it is short.
            if not error.retriable:
                raise
            await broker_answers(self._context.connection)  # Raises if it is our login that fails.
            return []
