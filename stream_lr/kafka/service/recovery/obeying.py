"""Takes a shard through its orders, one to a commit."""

import time
from collections.abc import Awaitable, Callable

from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.recovery.inbox import Inbox
from stream_lr.kafka.service.recovery.rollback import rewind
from stream_lr.kafka.service.saved import note_proof
from stream_lr.pipeline.commits import ANSWER, Intent
from stream_lr.pipeline.recovery.orders import Directive, RefusedError
from stream_lr.pipeline.recovery.rewinding import Rewind
from stream_lr.pipeline.recovery.steward import Steward


class Obedience:
    def __init__(self, context: Context, shard: int, inbox: Inbox, steward: Steward) -> None:
        self.inbox, self.is_busy = inbox, False
        self._context, self._shard, self._steward = context, shard, steward

    async def obey_next(self, commit: Callable[[Intent], Awaitable[None]]) -> bool:
        """The shard must not learn meanwhile. Returns whether it can go on; if not, it is to be restored."""
        order, steward, work = self.inbox.pending.pop(0), self._steward, self._context.work
        self.is_busy = True
        try:
            if cause := self._context.refusals.pop((self._shard, order.id), None):
                raise RefusedError(cause)
            if order.kind != "rollback":
                await self._end_idle_trial()
                await work(steward.obey, order, time.time())
            else:
                await commit(Intent(publish=False, fresh=False))  # Or predictions would wait for a replay.
                if not (rewound := await first_to_end(self._rewind(order), self._stop())):
                    return False  # The order stands for the next start.
                await work(steward.roll_back, order, rewound)
        except RefusedError as error:
            if steward.is_spent:  # Only a restored shard can commit the refusal.
                self._context.refusals[self._shard, order.id] = str(error)
                return False
            await work(steward.refuse, order, error)
        await commit(ANSWER)
        self.is_busy = False
        if steward.is_spent:
            await work(steward.let_go)
        return not steward.is_spent

    async def _end_idle_trial(self) -> None:
        """A shard with no rows must obey too, even before it has heard that another has learned."""
        context = self._context
        if context.service.shards == "partition" and not context.proven.is_set():
            await note_proof(context)

    async def _rewind(self, order: Directive) -> Rewind | None:
        return await rewind(self._context, self._shard, self._steward, order)

    async def _stop(self) -> None:
        await self._context.stopping.wait()
