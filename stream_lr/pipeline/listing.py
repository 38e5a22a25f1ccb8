"""Checkpoints as an operator is shown them, with the ranges to skip. It loads no learner."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from stream_lr.pipeline.recovery.orders import sources_in
from stream_lr.state.catalogue import Catalogue, Checkpoint, Stretch
from stream_lr.state.format import Head


def shown_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def skips_of(stretch: Stretch, head: Head, shards: int) -> list[str]:
    """As --skip takes them. A row whose label is skipped is not learned, so labels are enough."""
    sources, is_plain = sources_in(head), shards == 1 and list(stretch.since) == [0] and not head.label_topic
    ranges = {
        source: f"{first}..{'' if stretch.lasts else stretch.until[source] - 1}"
        for source, first in sorted(stretch.since.items())
        if stretch.lasts or stretch.until.get(source, first) > first
    }
    texts = []
    for source in [source for source in ranges if source < 0] or ranges:
        topic, partition = sources.place(source)
        texts.append(
            f"{topic}:" * (len(sources.topics) > 1) + f"{partition}:" * (not is_plain) + ranges[source]
        )
    return texts


def ways_back(catalogues: Mapping[int, Catalogue], shards: int) -> list[str]:
    """A rollback's flags for each shock, the latest last. They cover all shards, and later shocks."""
    shocked = [(shard, it) for shard, own in catalogues.items() for it in own.lineage() if it.stretches]
    shocked.sort(key=lambda pair: pair[1].last_row_time)
    ways, together = [], set[int]()
    for first, (shard, _) in enumerate(shocked):
        if not together or shard in together:
            to, together = dict(reversed(shocked[first:])), set()
            versions = ",".join(str(to[each].version) for each in sorted(to))
            skips = (it for each in sorted(to) for it in _skips_since(to[each], catalogues[each], shards))
            ways.append(f"--to {versions} --replay --skip {' --skip '.join(dict.fromkeys(skips))}")
        together.add(shard)
    return ways


def _skips_since(start: Checkpoint, catalogue: Catalogue, shards: int) -> Iterator[str]:
    """Also of the shocks that a rollback has left out, since a replay would read them again."""
    for kept in catalogue.checkpoints:
        for stretch in kept.stretches if kept.head.topic == start.head.topic else ():
            if all(at >= start.head.offsets.get(source, 0) for source, at in stretch.since.items()):
                yield from skips_of(stretch, kept.head, shards)


def as_json(checkpoint: Checkpoint, shard: int, shards: int) -> dict[str, Any]:
    offsets = sources_in(checkpoint.head).by_topic(checkpoint.head.offsets)
    return {
        "version": checkpoint.version,
        "samples": checkpoint.samples,
        "time": shown_time(checkpoint.time),
        "timestamp": checkpoint.time,
        "cost": checkpoint.cost,
        "why": checkpoint.why,
        "shard": shard,
        "models": checkpoint.models,
        "bytes": checkpoint.size,
        "offsets": next(iter(offsets.values())),
        "skip": [text for each in checkpoint.stretches for text in skips_of(each, checkpoint.head, shards)],
    } | ({"topic_offsets": offsets} if len(offsets) > 1 else {})
