"""Reading a shard's saved state back from `NAME.state`."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiokafka import errors

from stream_lr.errors import StateError
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import DamagedError, Head, check_settings, explain
from stream_lr.state.restoring import Saved, peek_head, read_saved

FIRST_SPAN = 64


async def load_checkpoint(
    connection: ConnectionSettings,
    service: ServiceSettings,
    model: ModelSettings,
    shard: int,
    on_progress: Callable[[], None],
) -> Saved | None:
    """The checked state, or None for a new model. Fence the shard's last writer first."""
    names = Names.of(service.name)
    async with open_reader(connection, names.state) as reader:
        # The true end: reading only to the stable offset could miss the last commit.
        start, end = await reader.span(shard)
        try:
            checkpoint = await read_backwards(reader, shard, start, end, on_progress)
            if checkpoint is None and (start or await _has_records(connection, names.coefficients, shard)):
                raise DamagedError("is lost (the model has run before, but its records were deleted)")
            if checkpoint and checkpoint.parts:
                _check_head(checkpoint.head, service, model)
        except StateError as error:
            if await reader.span(shard) != (start, end):
                raise errors.KafkaError("another instance wrote the state while it was read") from error
            raise _explained(error, names.state, shard) from error
    return checkpoint


async def check_every_head(
    connection: ConnectionSettings, service: ServiceSettings, model: ModelSettings
) -> None:
    """Refuse settings that any shard's state contradicts, be it this instance's to learn or another's."""
    async with open_reader(connection, Names.of(service.name).state) as reader:
        starts, ends = (
            await reader.offsets("start", reader.leaders),
            await reader.offsets("stable", reader.leaders),
        )
        for shard, end in ends.items():
            try:
                head = await _last_head(reader, shard, starts[shard], end)
                if head and head.records:
                    _check_head(head, service, model)
            except StateError as error:
                raise _explained(error, reader.topic, shard) from error


async def _last_head(reader: Reader, shard: int, start: int, end: int) -> Head | None:
    newest: dict[bytes, bytes | None] = {}
    async for found in _spans_backwards(reader, shard, start, end, lambda: None):
        if head := peek_head(newest := found | newest):
            return head
    return None


def blank_head(service: ServiceSettings, offsets: dict[int, int], first_version: int) -> Head:
    """The head of a shard that has learned nothing."""
    return Head(
        topic=service.topic,
        offsets=offsets,
        start_offset=service.start_offset,
        first_version=first_version,
    )


def _explained(error: StateError, topic: str, shard: int) -> StateError:
    return explain(error, f"{topic}, partition {shard},", "start afresh with --reset or under another --name")


async def read_backwards(
    reader: Reader, shard: int, start: int, end: int, on_progress: Callable[[], None]
) -> Saved | None:
    """Read ever longer spans back from the end, until the records are those that the head vouches for.

    So a restore does not wade through old commits, however far behind the broker's compaction is.
    """
    newest: dict[bytes, bytes | None] = {}
    async for found in _spans_backwards(reader, shard, start, end, on_progress):
        newest = found | newest
        with contextlib.suppress(DamagedError):
            return read_saved(newest)
    return read_saved(newest) if newest else None


async def _spans_backwards(
    reader: Reader, shard: int, start: int, end: int, on_progress: Callable[[], None]
) -> AsyncIterator[dict[bytes, bytes | None]]:
    """The newest value of each key in ever longer spans, from the end back."""
    span = FIRST_SPAN
    while end > start:
        found: dict[bytes, bytes | None] = {}
        async for records in reader.read(shard, max(start, end - span), end):
            found.update(zip(records.keys, records.values, strict=True))
            on_progress()
        yield found
        end, span = end - span, span * 2


def _check_head(head: Head, service: ServiceSettings, model: ModelSettings) -> None:
    if head.topic != service.topic:
        raise StateError(
            f"was learned from the topic {head.topic}, not {service.topic}; go back to that topic"
        )
    check_settings(head, model)


async def _has_records(connection: ConnectionSettings, topic: str, partition: int) -> bool:
    async with open_reader(connection, topic) as reader:
        records = reader.read(partition, *await reader.span(partition))
        return await anext(records, None) is not None
