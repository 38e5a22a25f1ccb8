"""What the parts of a running service share."""

import asyncio
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.reader import Reader
from stream_lr.kafka.service.input.feed import Feed
from stream_lr.kafka.service.input.schemas import SchemaStore
from stream_lr.pipeline.stages import Report
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import Head

Result = TypeVar("Result")


class Monitor(Protocol):
    def update_shard(self, shard: int, report: Report) -> None: ...
    def drop_shard(self, shard: int) -> None: ...
    def set_lag(self, shard: int, lag: Mapping[tuple[str, int], int]) -> None: ...
    def set_split_keys(self, count: int) -> None: ...
    def set_probes(self, healthy: Callable[[], str | None], ready: Callable[[], str | None]) -> None: ...
    def observe_commit(self, seconds: float) -> None: ...


@dataclass
class Context:
    model: ModelSettings
    connection: ConnectionSettings
    service: ServiceSettings
    monitor: Monitor
    schemas: SchemaStore
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    proven: asyncio.Event = field(default_factory=asyncio.Event)  # Of several shards, one has committed.
    goal: dict[int, int] | None = None  # With --exit-when-caught-up, the input's ends at the start.
    refusals: dict[tuple[int, str], str] = field(default_factory=dict)  # By shard and order, until committed.
    # One thread, so that jobs run in the order given and a snapshot never sees half a step.
    worker: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "learner"))

    @functools.cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.connection)

    @property
    def stuck_seconds(self) -> float:
        """Longer than a takeover and the next commit take."""
        return 3 * self.service.session_timeout + 5

    def feed(self, reader: Reader, head: Head, shard: int, service: ServiceSettings | None = None) -> Feed:
        """Each model in a step has a fixed cost, and so has the join, so those take long steps."""
        long_steps, headers = bool(self.model.model_per or self.model.join_on), bool(self.schemas.registry)
        return Feed(reader, head, service or self.service, shard, long_steps=long_steps, headers=headers)

    async def work(self, job: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self.worker, job, *arguments)
