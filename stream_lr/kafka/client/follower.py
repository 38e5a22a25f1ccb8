"""Follows what a model publishes, and scores with it. It loads no compiler."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Self

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe, passes, refusal
from stream_lr.kafka.client.reader import Reader, Table, fold, open_reader
from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.client.topics import Names, partition_counts
from stream_lr.scoring.keyed import NoModelError, Scorer
from stream_lr.scoring.message import Message
from stream_lr.scoring.model import Model
from stream_lr.settings.kafka import ConnectionSettings, check_topic_name

__all__ = ["Follower", "NoModelError"]

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25
_LAST_RETRY_SECONDS = 5.0

Place = tuple[int, bytes]  # A partition and a record's key: what compaction keeps one value for.


class Follower(Scorer):
    """The latest committed coefficients of the model `name`, kept current in the background.

        async with Follower("localhost:9092", "prices") as prices:
            async for message in prices:
                print(message.version, prices.predict({"area": 71.5, "rooms": 3}))

    Entering returns once everything committed so far has been read, or raises a StreamLRError. After that
    an outage only makes `connected` false: scoring goes on with the last coefficients, from any thread.
    """

    def __init__(self, connection: ConnectionSettings | str, name: str) -> None:
        check_topic_name("The model's name", name)
        if isinstance(connection, str):
            connection = ConnectionSettings(bootstrap_servers=connection)
        super().__init__(name)
        self.connected = False
        self._cluster = Cluster(connection)
        self._topic = Names.of(name).coefficients
        self._models: dict[Place, Model] = {}
        self._listeners: dict[asyncio.Event, dict[Place, Message]] = {}
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        caught_up = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._follow(caught_up))
        self._task.add_done_callback(lambda _: self._wake_listeners())
        try:
            await asyncio.wait([caught_up, self._task], return_when=asyncio.FIRST_COMPLETED)
            if self._task.done():
                self._task.result()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._cluster.close()

    async def __aiter__(self) -> AsyncIterator[Message]:
        """Each model's latest message, then each new one. A slow reader gets only the newest of a model."""
        if self._task is None:
            raise StreamLRError("The follower has not started; use it in `async with`.")
        woken = asyncio.Event()
        unread = self._listeners[woken] = {place: model.message for place, model in self._models.items()}
        try:
            while not self._task.done():
                woken.clear()
                for place in list(unread):
                    if message := unread.pop(place, None):
                        yield message
                await woken.wait()
        finally:
            del self._listeners[woken]

    def messages(self) -> list[Message]:
        """The latest message of each model. A key that is in two shards has two."""
        return [model.message for model in list(self._models.values())]

    async def _follow(self, caught_up: asyncio.Future[None]) -> None:
        delay, logged = _FIRST_RETRY_SECONDS, None
        while True:
            try:
                await self._read(caught_up)
            # Whatever it is: if this task ended, `predict` would go on with stale coefficients for ever.
            except Exception as error:
                if not caught_up.done():
                    if isinstance(error, KAFKA_FAILURES):
                        raise self._explain(error) from error
                    raise
                if self.connected:
                    delay, logged = _FIRST_RETRY_SECONDS, None
                if (problem := str(self._explain(error))) != logged:
                    log.warning("Still scoring with the last coefficients of %s. %s", self.name, problem)
                    logged = problem
            finally:
                self.connected = False
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    def _explain(self, error: Exception) -> StreamLRError:
        # With a broker in reach, one that is not has the address that it advertises.
        if isinstance(error, StreamLRError) and not (self._cluster.brokers and passes(error)):
            return error
        return refusal(error) or StreamLRError(
            f"Cannot read {self._topic} at {self._cluster.settings.bootstrap_servers} "
            f"({describe(error)}); check that the brokers are up, and reachable at the addresses "
            "that they advertise."
        )

    async def _read(self, caught_up: asyncio.Future[None]) -> None:
        """Each connection reads the whole topic, so nothing is missed however long the outage was."""
        cluster = self._cluster
        await cluster.connect()
        if not await partition_counts(cluster, self._topic):
            raise StreamLRError(
                f"The topic {self._topic} does not exist at {cluster.settings.bootstrap_servers}, or this "
                "user may not see it; check the model's name, or start `stream-lr run`, which creates it."
            )
        reader = await open_reader(cluster, self._topic)
        changes: dict[Place, bytes | None] = dict.fromkeys(self._models)
        spans = await reader.stable_spans()
        for partition, span in spans.items():
            changes |= _placed(partition, await reader.table(partition, *span))
        await self._apply(changes)
        self.connected = True
        if caught_up.done():
            log.info("Following %s again.", self.name)
        else:
            caught_up.set_result(None)
        groups = reader.by_leader(spans).items()
        await first_to_end(
            *(self._keep_up(reader, leader, {p: spans[p][1] for p in own}) for leader, own in groups)
        )

    async def _keep_up(self, reader: Reader, leader: int, positions: dict[int, int]) -> None:
        while True:
            for partition, fetched in (await reader.fetch(leader, positions)).items():
                if batches := list(fetched.batches()):
                    positions[partition] = batches[-1].end
                    await self._apply(_placed(partition, fold(batches)))

    async def _apply(self, table: Mapping[Place, bytes | None]) -> None:
        """A record that cannot be read costs only its own update."""
        unreadable = None
        for count, (place, value) in enumerate(table.items(), 1):
            try:
                self._put(place, None if value is None else Model.from_json(value))
            except StreamLRError as error:
                unreadable = error
            if count % 200 == 0:  # Thousands of models must not hold the caller's event loop.
                await asyncio.sleep(0)
        if unreadable and not self._models:
            raise unreadable
        if unreadable:
            log.warning("Ignoring a record on %s. %s", self._topic, unreadable)

    def _put(self, place: Place, model: Model | None) -> None:
        old = self._models.get(place)
        if model is old or (model and old and model.message == old.message):
            return
        shards = self.replace(old, model)
        if model is None:
            del self._models[place]
            for unread in self._listeners.values():
                unread.pop(place, None)
            return
        self._models[place] = model
        for unread in self._listeners.values():
            unread[place] = model.message
        self._wake_listeners()
        if shards > 1 and not (old or model.message.is_pool):
            log.warning(
                "The key %r of %s is learned in more than one shard, and the model with more rows scores it; "
                "make every producer use the same partitioner.",
                model.message.key,
                self.name,
            )

    def _wake_listeners(self) -> None:
        for woken in self._listeners:
            woken.set()


def _placed(partition: int, table: Table) -> dict[Place, bytes | None]:
    return {(partition, key): value for key, value in table.items()}
