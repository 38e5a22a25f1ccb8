"""Reading a shard's saved state back from `NAME.state`."""

import contextlib
from collections.abc import Callable

import msgspec
from aiokafka import errors

from stream_lr.errors import StateError
from stream_lr.kafka.client.cluster import Cluster
from stream_lr.kafka.client.reader import Reader, Table, open_reader, spans_backwards
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.context import Context
from stream_lr.pipeline.recovery.handover import Old
from stream_lr.pipeline.sources import Sources
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import DamagedError, Head, check_settings, explain
from stream_lr.state.restoring import Saved, peek_head, read_saved

FIRST_SPAN = 64


async def load_saved(
    cluster: Cluster,
    service: ServiceSettings,
    model: ModelSettings,
    shard: int,
    on_progress: Callable[[], None],
) -> Saved | None:
    """The checked state, or None for a new model. Fence the shard's last writer first."""
    names = Names.of(service.name)
    reader = await open_reader(cluster, names.state)
    # The true end: reading only to the stable offset could miss the last commit.
    start, end = await reader.span(shard)
    try:
        saved = await read_backwards(reader, shard, start, end, on_progress)
        if saved is None and (start or await _has_records(cluster, names.coefficients, shard)):
            raise DamagedError("is lost (the model has run before, but its records were deleted)")
        if saved and saved.parts:
            _check_head(saved.head, service, model)
    except StateError as error:
        if await reader.span(shard) != (start, end):
            raise errors.KafkaError("another instance wrote the state while it was read") from error
        raise _explained(error, names.state, shard) from error
    return saved


async def check_every_head(cluster: Cluster, service: ServiceSettings, model: ModelSettings) -> bool:
    """Refuse settings that any shard's state contradicts. Returns whether any shard has learned yet."""
    reader, learned = await open_reader(cluster, Names.of(service.name).state), False
    for shard, span in (await reader.stable_spans()).items():
        try:
            if (head := await last_head(reader, shard, *span)) and head.records:
                _check_head(head, service, model)
                learned = True
        except StateError as error:
            raise _explained(error, reader.topic, shard) from error
    return learned


async def note_proof(context: Context) -> bool:
    """Check every head, and let idle shards know if another has learned. Returns whether any has."""
    learned = await check_every_head(context.cluster, context.service, context.model)
    if learned and context.service.shards == "partition":
        context.proven.set()
    return learned


async def last_head(reader: Reader, shard: int, start: int, end: int) -> Head | None:
    newest: Table = {}
    for span in spans_backwards(start, end, FIRST_SPAN):
        if head := peek_head(newest := await reader.table(shard, *span) | newest):
            return head
    return None


def blank_head(service: ServiceSettings, offsets: dict[int, int], first_version: int) -> Head:
    """The head of a shard that has learned nothing."""
    return Head(
        topic=Sources.of(service).inputs,
        label_topic=Sources.of(service).label_topic(offsets),
        offsets=offsets,
        start_offset=service.start_offset,
        first_version=first_version,
    )


class _Versioned(msgspec.Struct):
    version: int


def next_version(published: Table) -> int:
    """The first that is above those of these messages."""
    highest = 0
    for value in published.values():
        with contextlib.suppress(msgspec.DecodeError):
            highest = max(highest, msgspec.json.decode(value or b"", type=_Versioned).version)
    return highest + 1


def old_models(published: Table, version: int) -> dict[str | None, Old]:
    """Those whose messages are below this version."""
    found = []
    for value in published.values():
        with contextlib.suppress(msgspec.DecodeError):
            found.append(msgspec.json.decode(value or b"", type=Old))
    return {old.key: old for old in found if old.version < version}


def _explained(error: StateError, topic: str, shard: int) -> StateError:
    return explain(error, f"{topic}, partition {shard},", "start afresh with --reset or under another --name")


async def read_backwards(
    reader: Reader, shard: int, start: int, end: int, on_progress: Callable[[], None]
) -> Saved | None:
    """Read ever longer spans back from the end, until the records are those that the head vouches for.

    So a restore does not wade through old commits, however far behind the broker's compaction is.
    """
    newest: Table = {}
    for span in spans_backwards(start, end, FIRST_SPAN):
        newest = await reader.table(shard, *span, on_progress) | newest
        with contextlib.suppress(DamagedError):
            return read_saved(newest)
    return read_saved(newest) if newest else None


def _check_head(head: Head, service: ServiceSettings, model: ModelSettings) -> None:
    if head.topic != (inputs := Sources.of(service).inputs):
        raise StateError(f"was learned from the topic {head.topic}, not {inputs}; go back to that topic")
    if head.label_topic not in (None, service.label_topic):
        raise StateError(f"has taken labels from {head.label_topic}; go back to that --label-topic")
    check_settings(head, model)


async def _has_records(cluster: Cluster, topic: str, partition: int) -> bool:
    reader = await open_reader(cluster, topic)
    async for batch in reader.read(partition, *await reader.span(partition)):
        if batch.wanted:
            return True
    return False
