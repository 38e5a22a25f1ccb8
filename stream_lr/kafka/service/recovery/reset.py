"""`--reset`: put every shard's models away as a checkpoint, and start afresh. One command does it once."""

import asyncio
import hashlib
import logging
import random
import time

import msgspec

from stream_lr.errors import StateError, StreamLRError
from stream_lr.kafka.client.failures import KAFKA_FAILURES, is_fenced
from stream_lr.kafka.client.ordering import has_members
from stream_lr.kafka.client.reader import Reader, Table, open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.input.positions import sources_of, start_offsets
from stream_lr.kafka.service.output.mending import mend
from stream_lr.kafka.service.output.writer import Transaction, Writer, open_writer
from stream_lr.kafka.service.recovery.inbox import load_vault, open_inbox
from stream_lr.kafka.service.saved import blank_head, last_head, next_version, old_models
from stream_lr.pipeline.recovery.checkpoints import dismiss, put_away
from stream_lr.pipeline.recovery.handover import deadline
from stream_lr.pipeline.sources import Sources
from stream_lr.rows.framing import Record
from stream_lr.state.format import HEAD_KEY, Head, decode_head, stored_settings
from stream_lr.state.initial import initial_models
from stream_lr.state.restoring import read_saved
from stream_lr.state.standing import Handover, Standing

log = logging.getLogger(__name__)

ATTEMPTS = 8


async def reset(context: Context, shards: int) -> None:
    """Instances that start together fence each other, until one has done it for all."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return await _reset_once(context, shards)
        except KAFKA_FAILURES as error:
            if attempt == ATTEMPTS or not is_fenced(error):
                raise
            await asyncio.sleep(random.uniform(0, attempt))


async def _reset_once(context: Context, shards: int) -> None:
    cluster, service = context.cluster, context.service
    if not (due := await _wait_until_alone(context, shards)):
        cause = f"--reset-id {service.reset_id}" if service.reset_id else "this command"
        log.info(
            "Not resetting %s again: it was already reset by %s. For another reset, give a new --reset-id.",
            *(service.name, cause),
        )
        return
    if service.init_state:  # A bad file must show while the old model still stands.
        await context.work(initial_models, service.init_state, context.model, service.name)
    reader = await open_reader(cluster, Sources.of(service))
    offsets = await start_offsets(reader, reader.leaders, service.start_offset)
    ends = await reader.offsets("stable", reader.leaders)
    version, writers = 1, [await open_writer(cluster, service, shard) for shard in due]
    for writer in writers:
        was_open, published = await mend(writer), await writer.table(writer.coefficients)
        version = max(version, next_version(was_open), next_version(published))
    order = f"reset at {time.time_ns()}"
    for writer in writers:
        own = sources_of(writer.shard, service, offsets)
        head = blank_head(service, {source: offsets[source] for source in own}, version)
        await _reset_shard(context, writer, head, {source: ends[source] for source in own}, order)
    for writer in writers:
        await writer.settled()
    log.info(
        "Reset the model %s. Readers keep any old one until the new one is fit to serve, and starting "
        "again with this command will not reset it again.",
        service.name,
    )


async def _reset_shard(
    context: Context, writer: Writer, head: Head, ends: dict[int, int], order: str
) -> None:
    service, names, shard = context.service, Names.of(context.service.name), writer.shard
    saved = await writer.table(writer.state)
    before = _head(saved)
    if _is_done(context, before):  # By another instance, just before it was fenced.
        return
    head.first_version = max(head.first_version, before.first_version)
    inbox, vault, records = await open_inbox(writer, service.name), await load_vault(writer), {}
    last_order = before.standing.order
    if inbox and vault:
        last_order = inbox.last or last_order
        inbox.resume_after(before.standing.order or vault.catalogue.last_order)
        dismiss(vault, inbox.pending, "It was given before --reset, which came first.")
        try:
            state = read_saved(saved) if any(saved.values()) else None
        except StateError as error:
            log.warning("The state of shard %d %s, so no checkpoint of it is kept.", shard, error)
            state = None
        place = shard, len(writer.state.leaders)
        if kept := await context.work(
            put_away, vault, state, context.model, head, *place, time.time(), order
        ):
            log.info("Kept the old model as checkpoint %d, of %s samples.", kept.version, f"{kept.samples:,}")
        records[names.checkpoints] = [(*record, ()) for record in vault.records()]
    elif before.records:
        log.warning("There is no topic %s, so no checkpoint of the old model is kept.", names.checkpoints)
    old = old_models(await writer.table(writer.coefficients), head.first_version)
    handover = Handover(head.first_version, ends, deadline(old.values())) if old else None
    head.standing = Standing(
        last_order, _command(context), service.reset_id or before.standing.reset_id, handover
    )
    gone: list[Record] = [(key, None, ()) for key, value in saved.items() if value and key != HEAD_KEY]
    await writer.commit(
        Transaction({names.state: [*gone, (HEAD_KEY, head.encode(), ())]} | records, head.offsets)
    )


def _command(context: Context) -> str:
    """Stands for all that decides what a reset leads to."""
    service = context.service
    start = Sources.of(service).inputs, service.label_topic, service.start_offset, str(service.init_state)
    settings = {name: value for name, value in stored_settings(context.model, fixed=True).items() if value}
    return hashlib.blake2b(msgspec.json.encode([settings, start], order="sorted"), digest_size=8).hexdigest()


def _is_done(context: Context, head: Head) -> bool:
    if label := context.service.reset_id:
        return head.standing.reset_id == label
    return head.standing.reset == _command(context)


async def _wait_until_alone(context: Context, shards: int) -> list[int]:
    """Returns the shards to reset. A killed instance stays a member for its session timeout."""
    service, names = context.service, Names.of(context.service.name)
    reader = await open_reader(context.cluster, names.state)
    latest = time.monotonic() + service.session_timeout + 2
    while True:
        is_alone = not await has_members(context.cluster, names.group)
        spans = await reader.stable_spans()
        due = [at for at in range(shards) if not _is_done(context, await _stable_head(reader, at, spans[at]))]
        if is_alone or not due:
            return due
        if time.monotonic() > latest:
            raise StreamLRError(
                f"The model {service.name} is being learned by another instance; stop every instance "
                "before --reset."
            )
        await asyncio.sleep(0.2)


async def _stable_head(reader: Reader, shard: int, span: tuple[int, int]) -> Head:
    try:
        return await last_head(reader, shard, *span) or Head()
    except StateError:  # Damage is a reason to reset.
        return Head()


def _head(saved: Table) -> Head:
    try:
        return decode_head(saved.get(HEAD_KEY) or b"")[0]
    except StateError:
        return Head()
