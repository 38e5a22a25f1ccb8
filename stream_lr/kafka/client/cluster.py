"""Sends each request to the right broker, and again when the cluster has changed under it.

aiokafka's own clients wait out a broker that accepts connections and never answers, and retry for ever in
tasks of their own. So only its connections and its encoding of the protocol are used.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple, Self, TypeVar

from aiokafka import errors
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.connection import Connection, RefusedTokenError, explaining, log_in
from stream_lr.kafka.client.failures import KAFKA_FAILURES, check_response, passes
from stream_lr.kafka.client.issuers import issuer
from stream_lr.kafka.client.tasks import cancel_all, first_to_end
from stream_lr.kafka.client.tokens import Tokens
from stream_lr.settings.kafka import ConnectionSettings

Result = TypeVar("Result")

CONNECT_SECONDS = 10
ANSWER_SECONDS = 20  # For one answer, and for retries after a first failure.
ENDING_SECONDS = 60  # For a transaction to end. Its coordinator waits 30 s for a frozen broker.
SUSPECT_SECONDS = 1.0  # Without an answer, after which the others are asked whether its broker is gone.
HEAD_START_SECONDS = 0.5
GROUP, TRANSACTION = 0, 1


class Coordinator(NamedTuple):
    kind: int
    key: str


class Cluster:
    """A broker answers a connection's requests in order, so each request has a connection to itself."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        self.brokers: dict[int, str] = {}  # The addresses of those that the cluster counts as alive.
        self.requests: set[int] = set()  # The API keys that they offer.
        self._tokens = Tokens(issuer(settings)) if settings.uses_tokens else None
        self._known: dict[int, str] = {}
        self._contact = ""  # The address to ask what any broker can answer.
        self._coordinators: dict[Coordinator, int] = {}
        self._idle: defaultdict[str, list[Connection]] = defaultdict(list)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        if closing := [connection.close() for group in idle.values() for connection in group]:
            await asyncio.wait(closing, timeout=1)  # A silent broker never ends a TLS session.

    async def connect(self) -> None:
        """Log in anew, or raise an error with the cause."""
        await self.close()
        await self.metadata()

    async def metadata(self, *topics: str) -> Any:
        """From the first broker to answer. It never creates a topic."""
        request = MetadataRequest(list(topics), allow_auto_topic_creation=False)

        async def ask(address: str) -> tuple[str, Any]:
            await asyncio.sleep(0 if self._contact in ("", address) else HEAD_START_SECONDS)
            return address, await self._exchange(address, request, CONNECT_SECONDS)

        others = random.sample(list(self._known.values()), min(5, len(self._known)))
        addresses = {*self.settings.addresses, *others, self._contact} - {""}
        attempts = [asyncio.create_task(ask(address)) for address in addresses]
        failures = []
        try:
            for attempt in asyncio.as_completed(attempts):
                try:
                    self._contact, response = await attempt
                except StreamLRError as error:
                    failures.append(error)
                    continue
                self.brokers = {
                    node: f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                    for node, host, port, *_ in response.brokers
                }
                self._known |= self.brokers
                return response
        finally:
            await cancel_all(attempts)
        raise min(failures, key=passes)

    async def send(
        self,
        broker: int | None,
        request: Any,
        subject: str,
        *,
        wait: float = 0,
        accepted: Collection[int] = (),
    ) -> Any:
        """Ask this broker, or any, once. It may take `wait` seconds more than usual."""
        address = self._contact if broker is None else self.brokers.get(broker)
        if not address:
            raise errors.NodeNotReadyError(f"broker {broker} is not in the cluster")

        async def give_up_when_gone() -> None:
            while address == (self._contact if broker is None else self.brokers.get(broker)):
                await asyncio.sleep(SUSPECT_SECONDS)
                await self.metadata()
            raise errors.NodeNotReadyError(f"the broker at {address} does not answer")

        answer = self._exchange(address, request, wait + ANSWER_SECONDS)
        response = await first_to_end(answer, give_up_when_gone())
        check_response(response, subject, accepted)
        return response

    async def persist(
        self, attempt: Callable[[], Awaitable[Result]], refresh: Callable[[], Awaitable[Any]] | None = None
    ) -> Result:
        """Repeat an attempt through failures that pass, each time with fresh metadata."""
        pause, failed_at = 0.01, None
        while True:
            try:
                if failed_at:
                    await (refresh or self.metadata)()
                return await attempt()
            except KAFKA_FAILURES as error:
                failed_at = failed_at or time.monotonic()
                patience = (
                    ENDING_SECONDS if isinstance(error, errors.ConcurrentTransactions) else ANSWER_SECONDS
                )
                if not passes(error) or time.monotonic() > failed_at + patience:
                    raise
            await asyncio.sleep(pause := min(2 * pause, 0.5))
            # One that is cut off from the controller would give the same stale answer for ever.
            self._contact = random.choice(list(self.brokers.values()) or [""])

    async def ask(self, whom: Coordinator | None, request: Any, subject: str = "", **options: Any) -> Any:
        """Ask a coordinator, or any broker, until it answers. The options are those of `send`."""

        async def attempt() -> Any:
            if whom is None:
                return await self.send(None, request, subject, **options)
            if (broker := self._coordinators.pop(whom, None)) is None:
                broker = await self.find(whom)
            response = await self.send(broker, request, whom.key, **options)
            self._coordinators[whom] = broker
            return response

        return await self.persist(attempt)

    async def find(self, whom: Coordinator) -> int:
        return int(
            (await self.send(None, FindCoordinatorRequest(whom.key, whom.kind), whom.key)).coordinator_id
        )

    async def _exchange(self, address: str, request: Any, seconds: float) -> Any:
        idle = self._idle[address]
        for spent in [each for each in idle if not each.usable]:
            idle.remove(spent)
            spent.close()
        try:
            connection = idle.pop() if idle else await self._log_in(address)
        except RefusedTokenError:  # It may have been revoked, or its key retired. A new one tells.
            connection = await self._log_in(address)
        with explaining(self.settings, address):
            try:
                async with asyncio.timeout(seconds):
                    response = await connection.send(request)
            except BaseException:
                connection.close()
                raise
        self._idle[address].append(connection)
        return response

    async def _log_in(self, address: str) -> Connection:
        token = await self._tokens.current() if self._tokens else None
        try:
            with explaining(self.settings, address):
                async with asyncio.timeout(CONNECT_SECONDS):
                    connection = await log_in(self.settings, address, token)
        except RefusedTokenError:
            if self._tokens:
                self._tokens.discard(token)
            raise
        self.requests = connection.requests
        return connection


async def check_connection(settings: ConnectionSettings) -> None:
    async with Cluster(settings) as cluster:
        await cluster.connect()
