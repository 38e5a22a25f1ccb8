"""An operator's side of the orders: what is kept, giving one, and waiting for its outcomes."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from aiokafka import errors
from aiokafka.protocol.admin import DescribeGroupsRequest

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client.batches import pack
from stream_lr.kafka.client.cluster import GROUP, Cluster, Coordinator
from stream_lr.kafka.client.failures import KAFKA_FAILURES, describe, refusal
from stream_lr.kafka.client.producer import open_producer
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.topics import Names, partition_counts, topic_names
from stream_lr.kafka.client.vaults import read_catalogues, read_directives
from stream_lr.pipeline.recovery.orders import Directive, after, sources_in
from stream_lr.settings.kafka import ConnectionSettings, check_topic_name
from stream_lr.settings.values import suggestion
from stream_lr.state.catalogue import Answer, Catalogue
from stream_lr.state.format import Head

LOOK_SECONDS = 0.2


async def has_members(cluster: Cluster, group: str) -> bool:
    response = await cluster.ask(Coordinator(GROUP, group), DescribeGroupsRequest([group]))
    _, _, _, _, _, members, *_ = response.groups[0]
    return bool(members)


class Desk:
    def __init__(self, names: Names, checkpoints: Reader, orders: Reader, shards: int) -> None:
        self.catalogues: dict[int, Catalogue] = {}
        self.shards = shards
        self._names, self._checkpoints, self._orders = names, checkpoints, orders
        self._cluster = orders.cluster
        self._spans: dict[int, tuple[int, int]] = {}

    async def look(self) -> None:
        spans = await self._checkpoints.stable_spans()
        moved = {shard: span for shard, span in spans.items() if span != self._spans.get(shard)}
        self.catalogues = dict(
            sorted((self.catalogues | await read_catalogues(self._checkpoints, moved)).items())
        )
        self._spans = spans

    async def waiting(self) -> list[Directive]:
        """The orders that some shard has yet to deal with."""
        given = await read_directives(self._orders, *(await self._orders.stable_spans())[0])
        return max((after(given, own.last_order) for own in self.catalogues.values()), key=len)

    async def input_spans(self, origin: Head) -> dict[int, tuple[int, int]] | None:
        """None if they are not this user's to see, and so left to the service to check."""
        sources = sources_in(origin)
        if len(await partition_counts(self._cluster, *sources.topics.values())) < len(sources.topics):
            return None
        with contextlib.suppress(errors.TopicAuthorizationFailedError):
            return await (await open_reader(self._cluster, sources)).stable_spans()
        return None

    async def is_running(self) -> bool:
        return await has_members(self._cluster, self._names.group)

    async def give(self, directive: Directive) -> None:
        await self.is_running()  # So that a missing ACL shows before the order is out.
        record = directive.id.encode(), directive.encode(), ()
        (batch,) = pack([(time.time_ns() // 1_000_000, record)], 0)
        await (await open_producer(self._cluster)).send(self._orders, {0: batch})

    async def outcomes(self, directive: Directive, seconds: float) -> dict[int, Answer]:
        """Those that there are once every shard has answered, no instance runs, or the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            is_running = await self.is_running()
            await self.look()
            found = {
                shard: outcome
                for shard, catalogue in self.catalogues.items()
                for outcome in catalogue.outcomes
                if outcome.order == directive.id
            }
            if len(found) >= self.shards or not is_running or time.monotonic() > deadline:
                return found
            await asyncio.sleep(LOOK_SECONDS)


@contextlib.asynccontextmanager
async def open_desk(connection: ConnectionSettings, name: str) -> AsyncIterator[Desk]:
    check_topic_name("--name", name, longest=200)
    names = Names.of(name)
    async with Cluster(connection) as cluster:
        await cluster.connect()
        try:
            counts = await partition_counts(cluster, names.state, names.checkpoints, names.directives)
            if not counts.keys() >= {names.checkpoints, names.directives}:
                raise await _missing_error(cluster, name, is_model=names.state in counts)
            checkpoints = await open_reader(cluster, names.checkpoints)
            shards = counts.get(names.state, counts[names.checkpoints])
            desk = Desk(names, checkpoints, await open_reader(cluster, names.directives), shards)
            await desk.look()
            if not any(catalogue.checkpoints for catalogue in desk.catalogues.values()):
                raise StreamLRError(
                    f"{name} has no checkpoint yet; start `stream-lr run`, and send it rows. If release "
                    "0.1.0 still learns it, stop that instance."
                )
            yield desk
        except StateError as error:
            raise StreamLRError(f"The list of the checkpoints of {name} {error}.") from error
        except KAFKA_FAILURES as error:
            raise refusal(error) or StreamLRError(
                f"Kafka at {connection.bootstrap_servers} failed ({describe(error)}); once it is back, "
                "`stream-lr checkpoints` shows which orders stand."
            ) from error


async def _missing_error(cluster: Cluster, name: str, *, is_model: bool) -> StreamLRError:
    names = Names.of(name)
    if is_model:
        return StreamLRError(
            f"The topics {names.checkpoints} and {names.directives} do not both exist, or this user may "
            "not see them; `stream-lr run` creates them if it may, and docs/operations.md says how else."
        )
    models = [
        it.removesuffix(".coefficients") for it in await topic_names(cluster) if it.endswith(".coefficients")
    ]
    near = suggestion(name, [model for model in models if model != name])
    return StreamLRError(
        f"There is no model {name} at {cluster.settings.bootstrap_servers}, or this user may not see it; "
        + (f"did you mean {near}?" if near else "--name is the one given to `stream-lr run`.")
    )
