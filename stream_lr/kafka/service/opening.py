"""Taking over a shard: fence its last owner, and restore its state, its checkpoints and its orders."""

import logging
from collections.abc import Callable

from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.client.vaults import read_catalogues
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.input.positions import sources_of, start_offsets
from stream_lr.kafka.service.output.mending import mend
from stream_lr.kafka.service.output.writer import Transaction, Writer, open_writer
from stream_lr.kafka.service.recovery.inbox import Inbox, load_vault, open_inbox
from stream_lr.kafka.service.recovery.obeying import Obedience
from stream_lr.kafka.service.saved import blank_head, load_saved, next_version, old_models
from stream_lr.kafka.service.session import Session
from stream_lr.kafka.service.warm_start import warm_started
from stream_lr.pipeline.recovery.checkpoints import dismiss
from stream_lr.pipeline.recovery.steward import Steward
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.trainer import Trainer
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.state.format import HEAD_KEY, Head
from stream_lr.state.restoring import Saved
from stream_lr.state.standing import Standing
from stream_lr.state.vault import Vault

log = logging.getLogger(__name__)


async def open_session(context: Context, shard: int, on_progress: Callable[[], None]) -> Session:
    cluster, service = context.cluster, context.service
    writer = await open_writer(cluster, service, shard)
    unused_version = next_version(await mend(writer))
    reader = await open_reader(cluster, Sources.of(service))
    saved = await load_saved(cluster, service, context.model, shard, on_progress)
    inbox, vault = await open_inbox(writer, service.name), await load_vault(writer)
    if not saved:
        saved = Saved.blank(Head(standing=Standing(await _leftover_order(writer, inbox, vault))))
    if not (saved.parts or _keeps_start(saved.head, service)):
        saved = await _begin(context, shard, reader, writer, saved.head)
    if vault and not saved.parts:
        vault.catalogue.base = None
    saved.head.first_version = max(saved.head.first_version, vault.catalogue.last_version + 1 if vault else 1)
    saved.head.first_version = max(saved.head.first_version, unused_version)
    saved = await warm_started(context, writer, saved)
    trainer = await context.work(Trainer, context.model, service, shard, saved, context.proven.is_set)
    if handover := trainer.standing.handover:
        trainer.old = old_models(await writer.table(writer.coefficients), handover.version)
    obedience = None
    if inbox and vault:
        inbox.resume_after(trainer.standing.order)
        keeper = await context.work(trainer.keep_checkpoints, vault, len(writer.state.leaders))
        obedience = Obedience(context, shard, inbox, Steward(trainer, keeper, shard))
    context.monitor.update_shard(shard, await context.work(trainer.report))
    return Session(context, shard, trainer, context.feed(reader, saved.head, shard), writer, obedience)


async def _leftover_order(writer: Writer, inbox: Inbox | None, vault: Vault | None) -> str | None:
    """A shard with no state must not obey an earlier model of its name, but must if it was merely idle."""
    if not (inbox and vault and writer.checkpoints and inbox.pending):
        return None
    if not vault.catalogue.checkpoints and await read_catalogues(
        writer.checkpoints, await writer.checkpoints.stable_spans()
    ):
        return None
    last = inbox.last
    inbox.resume_after(vault.catalogue.last_order)
    dismiss(vault, inbox.pending, "It was meant for an earlier model of this name.")
    return last


def _keeps_start(blank: Head, service: ServiceSettings) -> bool:
    """Until something is learned, a saved start holds unless another topic or --start-offset is given."""
    same = blank.topic == Sources.of(service).inputs and blank.label_topic in (None, service.label_topic)
    if not (blank.start_offset and same):
        return False
    if service.start_offset is None:
        log.info(
            "Starting where --start-offset %s did; give the flag to start elsewhere.", blank.start_offset
        )
    return service.start_offset in (None, blank.start_offset)


async def _begin(context: Context, shard: int, reader: Reader, writer: Writer, blank: Head) -> Saved:
    service = context.service
    offsets = await start_offsets(reader, sources_of(shard, service, reader.leaders), service.start_offset)
    head = blank_head(service, offsets, blank.first_version)
    head.standing = blank.standing
    # Saved at once where a restart could not find it again: "latest" moves, and a shard may stay idle
    # while others learn.
    if service.start_offset == "latest" or (service.start_offset and service.shards == "partition"):
        state = Names.of(service.name).state
        await writer.commit(Transaction({state: [(HEAD_KEY, head.encode(), ())]}, head.offsets))
    return Saved.blank(head)
