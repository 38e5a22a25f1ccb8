"""What `hold`, `release` and `rollback` share: giving the order, and telling what came of it."""

import logging
import uuid
from collections.abc import Awaitable, Callable

from stream_lr.cli.signals import run_until_terminated
from stream_lr.cli.text import printable
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.ordering import Desk, open_desk
from stream_lr.pipeline.recovery.orders import Directive
from stream_lr.rows.cells import read_label
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.orders import OrderSettings
from stream_lr.state.catalogue import Answer

log = logging.getLogger(__name__)

QUIET_SECONDS = 3.0

Complete = Callable[[Desk, Directive], Awaitable[None]]


def give(
    kind: str, settings: OrderSettings, connection: ConnectionSettings, complete: Complete | None = None
) -> None:
    run_until_terminated(_give(kind, settings, connection, complete))


async def _give(
    kind: str, settings: OrderSettings, connection: ConnectionSettings, complete: Complete | None
) -> None:
    order = Directive(id=uuid.uuid4().hex, kind=kind, only=settings.only and read_label(settings.only))
    if settings.only and not order.only:
        raise StreamLRError(f"--only {settings.only} stands for a missing value, which is no key.")
    async with open_desk(connection, settings.name) as desk:
        if order.only and not any(own.origin.settings.get("model_per") for own in desk.catalogues.values()):
            raise StreamLRError(f"{settings.name} is one model, without keys; leave out --only.")
        if complete:
            await complete(desk, order)
        await desk.give(order)
        outcomes = await desk.outcomes(order, min(settings.wait, QUIET_SECONDS))
        if len(outcomes) < desk.shards and settings.wait > QUIET_SECONDS and await desk.is_running():
            log.info("The order is given; waiting for the service. It stands if you stop waiting.")
            outcomes = await desk.outcomes(order, settings.wait - QUIET_SECONDS)
        _tell(outcomes, desk.shards)
        if len(outcomes) >= desk.shards:
            return
        if not await desk.is_running():
            print(
                f"{settings.name} is not running. The order to {order.verb} is queued, and acts at the next "
                "start, before anything else is learned or published."
            )
        elif not settings.wait:
            print(f"The order to {order.verb} is given; `stream-lr checkpoints` will show the outcome.")
        else:
            raise StreamLRError(
                f"The order stands, but {settings.name} has not carried it out within {settings.wait:g} s; "
                "see its log, and `stream-lr checkpoints` for the outcome."
            )


def _tell(outcomes: dict[int, Answer], shards: int) -> None:
    """A key is in one shard, so the others' word counts only if all say the same."""
    own = {shard: outcome for shard, outcome in outcomes.items() if outcome.verdict != "elsewhere"}
    if not own and len(outcomes) == shards:
        raise StreamLRError(outcomes[min(outcomes)].text)
    lines = {shard: f"Shard {shard}: " * (shards > 1) + outcome.text for shard, outcome in own.items()}
    for shard in lines:
        if own[shard].verdict == "done":
            print(printable(lines[shard]))
    if refusals := [lines[shard] for shard in lines if own[shard].verdict == "refused"]:
        raise StreamLRError(" ".join(refusals))
