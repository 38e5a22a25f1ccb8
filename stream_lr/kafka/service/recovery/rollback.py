"""A rollback's reading: the checkpoint, and with --replay the input since. Readers see none of it."""

import logging
import time
from dataclasses import replace

from stream_lr.errors import StateError
from stream_lr.kafka.client.reader import Reader, open_reader
from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.client.vaults import read_parts
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.input.positions import (
    DeletedError,
    ReplacedError,
    check_same_records,
    sources_of,
)
from stream_lr.pipeline.recovery.orders import Directive, RefusedError, check_retention
from stream_lr.pipeline.recovery.rewinding import Rewind
from stream_lr.pipeline.recovery.skips import bounded
from stream_lr.pipeline.recovery.steward import Steward
from stream_lr.pipeline.sources import Sources
from stream_lr.state.format import Head

log = logging.getLogger(__name__)

STEP_RECORDS = 20_000


async def rewind(context: Context, shard: int, steward: Steward, order: Directive) -> Rewind:
    """The models that the order asks for. The shard must not learn meanwhile."""
    checkpoint, keys, present, held = await context.work(steward.plan, order)
    inputs = await open_reader(context.cluster, Sources.of(context.service))
    spans = await inputs.stable_spans()
    spans = {source: spans[source] for source in sources_of(shard, context.service, spans)}
    is_same_input = await _is_same_input(inputs, checkpoint.head, spans)
    if order.replay and not is_same_input:
        raise RefusedError(
            f"{inputs.topic} was made anew or cut short since checkpoint {checkpoint.version}; "
            "roll back without --replay."
        )
    # Only from before a reset can a checkpoint be ahead. Its rows must not be learned twice.
    ahead = {
        it: at for it, at in checkpoint.head.offsets.items() if is_same_input and at > present.get(it, 0)
    }
    skips = bounded(order.skips, {source: end for source, (_, end) in spans.items()})
    oldest = {source: first for source, (first, _) in spans.items()}
    start = check_retention(order, checkpoint, oldest, present) if order.replay else {}
    vaults = await open_reader(context.cluster, Names.of(context.service.name).checkpoints)
    try:
        parts = await read_parts(vaults, shard, await vaults.span(shard), keys)
    except StateError as error:
        raise RefusedError(f"Checkpoint {checkpoint.version} {error}; choose another.") from error
    await context.work(steward.make_way, order, time.time())
    settings = context.model, context.service
    result = await context.work(Rewind, *settings, checkpoint, parts, present | ahead, skips)
    if order.replay:
        records = sum(end - start.get(source, end) for source, end in result.offsets.items())
        log.info(
            "Replaying %s records of shard %d from checkpoint %d.", f"{records:,}", shard, checkpoint.version
        )
        await context.work(result.begin_replay, start, held)
        await _replay(context, inputs, shard, Head(offsets=start), result)
    return result


async def _is_same_input(inputs: Reader, head: Head, spans: dict[int, tuple[int, int]]) -> bool:
    try:
        await check_same_records(inputs, head.offsets, head.last_read)
    except ReplacedError:
        return False
    return all(offset <= spans[source][1] for source, offset in head.offsets.items())


async def _replay(context: Context, inputs: Reader, shard: int, start: Head, result: Rewind) -> None:
    feed = context.feed(inputs, start, shard, replace(context.service, accept_data_loss=False))

    async def learn() -> None:
        while not result.is_replayed:
            step = await feed.next_step(STEP_RECORDS)
            step = step.where(~result.beyond(step))
            await context.work(
                result.learn, step._replace(schemas=await context.schemas.needed_by(step.records))
            )

    try:
        await first_to_end(feed.run(), learn())
    except DeletedError as error:
        raise RefusedError(f"Retention overtook the replay: {error.gaps}.") from error
