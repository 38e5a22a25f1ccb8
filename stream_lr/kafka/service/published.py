"""Watching what all shards have published, to find keys that more than one of them has a model for."""

import logging
from collections import defaultdict

from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.backoff import poll
from stream_lr.kafka.service.context import Context

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
MAX_LOGGED_KEYS = 5


class Published:
    """A shard writes to the partition of its own number, so the record keys are enough."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._topic = Names.of(context.service.name).coefficients
        self._positions: dict[int, int] = {}
        self._shards: defaultdict[bytes, set[int]] = defaultdict(set)
        self._logged: set[bytes] = set()

    async def run(self) -> None:
        await poll(self._context.cluster, f"Reading {self._topic}", LOOK_SECONDS, self.look)

    async def look(self) -> None:
        reader = await open_reader(self._context.cluster, self._topic)
        for shard, (first, end) in (await reader.stable_spans()).items():
            start = max(first, self._positions.get(shard, 0))
            for key, value in (await reader.table(shard, start, end)).items():
                (self._shards[key].discard if value is None else self._shards[key].add)(shard)
                if not self._shards[key] or b"/" not in key:  # It was retired, or is each shard's pool.
                    del self._shards[key]
            self._positions[shard] = end
        self._report([key for key, shards in self._shards.items() if len(shards) > 1])

    def _report(self, split: list[bytes]) -> None:
        self._context.monitor.set_split_keys(len(split))
        for key in split[:MAX_LOGGED_KEYS]:
            if key not in self._logged and len(self._logged) < MAX_LOGGED_KEYS:
                self._logged.add(key)
                log.warning(
                    "The key %r has a model in each of the shards %s (split keys so far: %d); make every "
                    "producer key its records by %s with the same partitioner (murmur2_random in librdkafka "
                    "matches Java's) and --reset, or use --shards single under another --name.",
                    key.decode(errors="replace").partition("/")[2],
                    " and ".join(map(str, sorted(self._shards[key]))),
                    len(split),
                    self._context.model.model_per,
                )
