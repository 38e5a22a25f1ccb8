"""`stream-lr rollback`: refuses at once what it can see would be refused, and gives the order."""

import time
from functools import partial

from stream_lr.cli.ordering import give
from stream_lr.kafka.client.ordering import Desk
from stream_lr.pipeline.recovery.orders import (
    Directive,
    RefusedError,
    check,
    check_retention,
    choose,
    sources_in,
)
from stream_lr.pipeline.recovery.skips import bounded, parse_skip
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.orders import OrderSettings, RollbackSettings


def rollback(order: OrderSettings, settings: RollbackSettings, connection: ConnectionSettings) -> None:
    give("rollback", order, connection, partial(_complete, settings))


async def _complete(settings: RollbackSettings, desk: Desk, order: Directive) -> None:
    chosen = choose(desk.catalogues, list(map(int, settings.to)))
    origin = next(iter(desk.catalogues.values())).origin
    spans = await desk.input_spans(origin)
    known = spans or {
        source
        for own in desk.catalogues.values()
        for it in own.checkpoints[-1:]
        for source in it.head.offsets
    }
    order.to, order.replay = {shard: each.version for shard, each in chosen.items()}, settings.replay
    order.skips = [parse_skip(text, sources_in(origin), known, time.time()) for text in settings.skip]
    for skip in order.skips:
        if spans and skip.source is not None and skip.first >= (end := spans[skip.source][1]):
            raise RefusedError(f"--skip {skip.text} begins after its partition's last offset, {end - 1}.")
    if spans:  # The order may wait, and rows that are sent meanwhile must not be skipped.
        ends = {source: end for source, (_, end) in spans.items()}
        order.skips = [
            it for skip in order.skips for it in (bounded([skip], ends) if skip.is_by_offset else [skip])
        ]
    if not (order.replay or any(each.samples for each in chosen.values())):
        raise RefusedError(
            f"Checkpoint {settings.to[0]} has learned no row; choose a later one, or add --replay."
        )
    for shard, checkpoint in chosen.items():
        check(order, checkpoint, desk.catalogues[shard])
        if spans and order.replay:
            check_retention(order, checkpoint, {source: first for source, (first, _) in spans.items()}, {})
