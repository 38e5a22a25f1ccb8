"""Where a shard starts reading, and whether its saved offsets still mean what they did."""

from collections.abc import Collection, Iterable, Mapping

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.kafka.client.reader import Reader
from stream_lr.kafka.service.input.records import unpack
from stream_lr.pipeline.sources import PARTITION_MASK, Sources
from stream_lr.settings.kafka import ServiceSettings


class ReplacedError(StreamLRError):
    """An input topic is not the one that was read."""


class DeletedError(StreamLRError):
    def __init__(self, gaps: str) -> None:
        super().__init__(
            f"{gaps}; --accept-data-loss goes on without them, "
            "and a longer retention on the topic prevents this."
        )
        self.gaps = gaps


def sources_of(shard: int, service: ServiceSettings, sources: Iterable[int]) -> list[int]:
    """Those that this shard reads."""
    return sorted(each for each in sources if service.shards == "single" or each & PARTITION_MASK == shard)


async def start_offsets(reader: Reader, partitions: Collection[int], where: str | None) -> dict[int, int]:
    """A new model's offsets for a --start-offset. A number is brought within each partition's range.

    It says nothing of the label topic, which is then read from its beginning.
    """
    starts, ends = await reader.offsets("start", partitions), await reader.offsets("stable", partitions)
    if where is None or where in ("earliest", "latest"):
        return ends if where == "latest" else starts
    if "=" in where:
        pairs = (pair.split("=") for pair in where.split(","))
        asked = {int(partition): int(offset) for partition, offset in pairs}
    else:
        asked = {partition: int(where) for partition in partitions if partition >= 0}
    if unknown := asked.keys() - reader.leaders.keys():
        raise SettingsError(f"--start-offset names partition {min(unknown)}, which {reader.topic} lacks.")
    return {part: min(max(asked.get(part, 0), starts[part]), ends[part]) for part in partitions}


async def check_same_records(
    reader: Reader, partitions: Collection[int], last_read: Mapping[int, tuple[int, int]]
) -> None:
    """A topic that was deleted and made again differs from the old one only in its records."""
    if gone := set(partitions) - reader.leaders.keys():
        raise replaced_error(reader.sources, min(gone), "no longer exists")
    starts, ends = await reader.offsets("start", last_read), await reader.offsets("end", last_read)
    for partition, (offset, timestamp) in last_read.items():
        if starts[partition] <= offset < ends[partition]:
            (leader,) = reader.by_leader([partition])
            for fetched in (await reader.fetch(leader, {partition: offset}, size=1, wait_ms=0)).values():
                offsets, timestamps, _, _ = unpack(fetched, offset, 1).records
                if (timestamps[offsets == offset] != timestamp).any():  # Compaction may have removed it.
                    raise replaced_error(
                        reader.sources, partition, f"has another record at offset {offset:,}"
                    )


def replaced_error(sources: Sources, source: int, symptom: str) -> StreamLRError:
    topic, partition = sources.place(source)
    return ReplacedError(
        f"Partition {partition} of {topic} {symptom}, so the topic was made anew or cut short since the "
        "model read it; start afresh with --reset, or under another --name."
    )


def describe_gaps(sources: Sources, gaps: dict[int, range]) -> str:
    topics = sorted({sources.topic(source) for source in gaps})
    name = sources.describe if len(topics) > 1 else lambda source: f"partition {source & PARTITION_MASK}"
    places = [f"{name(source)}, offsets {gap[0]} to {gap[-1]}" for source, gap in gaps.items()]
    listed = "; ".join(places[:3]) + ("; and more" if len(places) > 3 else "")
    lost = sum(map(len, gaps.values()))
    return f"{lost:,} records of {' and '.join(topics)} were deleted before they were read ({listed})"
