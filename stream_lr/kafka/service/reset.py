"""`--reset`: discard every shard's state in one transaction, keeping only the count of versions."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

import msgspec

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client.reader import open_reader
from stream_lr.kafka.client.topics import Names, admin_client
from stream_lr.kafka.client.writer import Record, Transaction, open_writer
from stream_lr.kafka.service.checkpoint import blank_head
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.membership import group_members
from stream_lr.kafka.service.positions import start_offsets
from stream_lr.state.format import HEAD_KEY, decode_head

log = logging.getLogger(__name__)


class _Versioned(msgspec.Struct):
    version: int


async def reset(context: Context, shards: int) -> None:
    connection, service = context.connection, context.service
    names = Names.of(service.name)
    await _wait_until_alone(context)
    async with contextlib.AsyncExitStack() as stack:
        reader = await stack.enter_async_context(open_reader(connection, service.topic))
        offsets = await start_offsets(reader, reader.leaders, service.start_offset)
        writers = [
            await stack.enter_async_context(open_writer(connection, service, n)) for n in range(shards)
        ]
        published = await _live_keys(context, names.coefficients, shards, _message_version)
        saved = await _live_keys(context, names.state, shards, _head_version)
        last_version = max((version for keys in published + saved for version in keys.values()), default=0)

        # A single model's message stays until the next replaces it. A key might never come again.
        kept = None if context.model.model_per else service.name.encode()
        records: dict[tuple[str, int], list[Record]] = {}
        for shard in range(shards):
            own = {shard: offsets[shard]} if service.shards == "partition" else offsets
            head = blank_head(service, own, last_version + 1)
            records[names.coefficients, shard] = [(key, None, ()) for key in published[shard] if key != kept]
            records[names.state, shard] = [(key, None, ()) for key in saved[shard] if key != HEAD_KEY]
            records[names.state, shard].append((HEAD_KEY, head.encode(), ()))
        await writers[0].commit(Transaction(records, offsets))
    log.info("Reset the model %s; its next version is %d.", service.name, last_version + 1)


async def _wait_until_alone(context: Context) -> None:
    """A killed instance stays a member for its session timeout."""
    service = context.service
    deadline = time.monotonic() + service.session_timeout + 2
    async with admin_client(context.connection) as admin:
        while await group_members(admin, Names.of(service.name).group):
            if time.monotonic() > deadline:
                raise StreamLRError(
                    f"The model {service.name} is being learned by another instance; stop every instance "
                    "before --reset, and start further ones without it."
                )
            await asyncio.sleep(0.2)


async def _live_keys(
    context: Context, topic: str, shards: int, version: Callable[[bytes, bytes], int]
) -> list[dict[bytes, int]]:
    """For each shard, the keys that hold a value, with the version that this shows to have been used."""
    found: list[dict[bytes, int]] = [{} for _ in range(shards)]
    async with open_reader(context.connection, topic) as reader:
        for shard, keys in enumerate(found):
            async for records in reader.read(shard, *await reader.span(shard)):
                for key, value in zip(records.keys, records.values, strict=True):
                    if value is None:
                        keys.pop(key, None)
                    else:
                        keys[key] = max(keys.get(key, 0), version(key, value))
    return found


def _message_version(_key: bytes, value: bytes) -> int:
    try:
        return msgspec.json.decode(value, type=_Versioned).version
    except msgspec.DecodeError:
        return 0


def _head_version(key: bytes, value: bytes) -> int:
    try:
        return decode_head(value)[0].first_version - 1 if key == HEAD_KEY else 0
    except StateError:  # Damage is a reason to reset.
        return 0
