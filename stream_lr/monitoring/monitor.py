"""Takes reports from the learning side, and serves them to Prometheus and to health probes."""

import heapq
import threading
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector, disable_created_metrics

from stream_lr.monitoring.metrics import PREFIX, Scrape, add_keys, add_model, add_shard
from stream_lr.monitoring.server import Probe, Server
from stream_lr.monitoring.summary import ShardSummary, summarize
from stream_lr.pipeline.stages import Report
from stream_lr.scoring.message import Message
from stream_lr.settings.model import ModelSettings

# Models with series of their own. The others count in their shard's means and totals.
MAX_DETAILED_MODELS = 10


class Monitor:
    """Any thread may report. A scrape holds the lock only to copy references."""

    def __init__(self, name: str, model: ModelSettings | None = None) -> None:
        self._name, self._model = name, model
        self._lock = threading.Lock()
        self._shards: dict[int, ShardSummary] = {}
        self._lag: dict[int, Mapping[tuple[str, int], int]] = {}
        self._detailed: dict[tuple[int, str | None], Message] = {}
        self._split_keys = 0
        self._probes: dict[str, Probe] = {
            "/healthz": lambda: None,
            "/readyz": lambda: None if self._shards else "starting",
        }
        self._server: Server | None = None

        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._commits = Histogram(
            PREFIX + "commit_duration_seconds",
            "Time taken to commit a transaction.",
            ["model"],
            registry=self.registry,
        ).labels(name)

    def serve(self, host: str, port: int) -> int:
        """Start serving /metrics, /healthz and /readyz, and return the port; 0 takes a free one."""
        self._server = Server(host, port, self.registry, self._probes)
        return self._server.server_address[1]

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def set_probes(self, healthy: Probe, ready: Probe) -> None:
        """Each returns None when all is well, else the reason. They run in the server's threads."""
        self._probes.update({"/healthz": healthy, "/readyz": ready})

    def update_shard(self, shard: int, report: Report) -> None:
        with self._lock:
            self._shards[shard] = summarize(report, self._shards.get(shard))
            for key in report.withdrawn:
                self._detailed.pop((shard, key), None)
            self._keep_details(shard, report.messages)

    def _keep_details(self, shard: int, messages: Sequence[Message]) -> None:
        """Free places go to the models with most rows, which then keep them, so that series do not churn."""
        others = []
        for message in messages:
            if (shard, message.key) in self._detailed:
                self._detailed[shard, message.key] = message
            else:
                others.append(message)
        free = MAX_DETAILED_MODELS - len(self._detailed)
        for message in heapq.nlargest(free, others, key=lambda message: message.samples):
            self._detailed[shard, message.key] = message

    def set_lag(self, shard: int, lag: Mapping[tuple[str, int], int]) -> None:
        """Report the records still to be read in each topic and partition of a shard."""
        with self._lock:
            self._lag[shard] = dict(lag)

    def drop_shard(self, shard: int) -> None:
        """Remove a shard's series, since another instance may be exporting them now."""
        with self._lock:
            self._shards.pop(shard, None)
            self._lag.pop(shard, None)
            self._detailed = {place: kept for place, kept in self._detailed.items() if place[0] != shard}

    def observe_commit(self, seconds: float) -> None:
        self._commits.observe(seconds)

    def set_split_keys(self, count: int) -> None:
        self._split_keys = count

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            shards, lags, detailed = dict(self._shards), dict(self._lag), dict(self._detailed)
        scrape = Scrape(self._name)
        for shard, summary in shards.items():
            add_shard(scrape, str(shard), summary)
        add_keys(scrape, shards)
        for (shard, _), message in detailed.items():
            add_model(scrape, str(shard), message)
        for shard, lag in lags.items():
            for (topic, part), records in lag.items():
                scrape.add(
                    "consumer_lag_records", records, shard=str(shard), topic=topic, partition=str(part)
                )
        if self._model and self._model.join_on:
            scrape.add("max_waiting_rows", self._model.max_waiting)
            scrape.add("label_timeout_seconds", self._model.label_seconds)
        if self._model and self._model.model_per:
            scrape.add("max_keys", self._model.max_keys)
        scrape.add("split_keys", self._split_keys)
        scrape.add("healthy", self._probes["/healthz"]() is None)
        scrape.add("ready", self._probes["/readyz"]() is None)
        return scrape.families()
