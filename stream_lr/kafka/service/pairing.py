"""With --shards partition, a label must be in its row's partition, which equal counts do not prove."""

import logging

from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.input.positions import start_offsets
from stream_lr.kafka.service.input.records import unpack
from stream_lr.kafka.service.output.writer import group_offsets
from stream_lr.pipeline.predictions.pairing import Pairing
from stream_lr.pipeline.sources import Sources

log = logging.getLogger(__name__)

SAMPLE_BYTES = 1 << 20  # At each look, of all partitions together.
ENOUGH_PAIRS, ENOUGH_APART = 2000, 10


class PairingCheck:
    """Samples the next rows that the shards will read, and follows the labels until theirs have come."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sample: Pairing | None = Pairing(context.model) if context.service.label_topic else None
        self._positions: dict[int, int] = {}

    async def look(self) -> bool:
        """Whether there is no more to find out."""
        if not (sample := self._sample):
            return True
        await self._read(sample)
        pairs, apart = await self._context.work(sample.count)
        if found := apart >= max(ENOUGH_APART, pairs / 10):
            service = self._context.service
            log.warning(
                "%s and %s are not co-partitioned: %d of %d sampled labels are in another partition than "
                "their row, and will never meet it. Key both by %s with the same partitioner "
                "(murmur2_random in librdkafka matches Java's), or use --shards single under another --name.",
                *(
                    Sources.of(service).inputs,
                    service.label_topic,
                    apart,
                    pairs,
                    self._context.model.model_per,
                ),
            )
        if found or pairs >= ENOUGH_PAIRS or not sample.wants(-1):
            self._sample = None
        return self._sample is None

    async def _read(self, sample: Pairing) -> None:
        context, service = self._context, self._context.service
        reader = await open_reader(context.cluster, Sources.of(service))
        if new := reader.leaders.keys() - self._positions.keys():
            committed = await group_offsets(reader, Names.of(service.name).group, new)
            starts = await start_offsets(reader, new, service.start_offset)
            self._positions |= {source: starts[source] if at < 0 else at for source, at in committed.items()}
        spans, size = await reader.stable_spans(), max(1, SAMPLE_BYTES // len(reader.leaders))
        positions = {source: max(first, self._positions[source]) for source, (first, _) in spans.items()}
        wanted = [
            source for source, at in positions.items() if at < spans[source][1] and sample.wants(source)
        ]
        for leader, sources in reader.by_leader(wanted).items():
            answer = await reader.fetch(leader, {source: positions[source] for source in sources}, size, 0)
            for source, fetched in answer.items():
                records, self._positions[source], _ = unpack(
                    fetched, positions[source], size, headers=bool(context.schemas.registry)
                )
                await context.work(sample.add, source, records, await context.schemas.needed_by(records))
