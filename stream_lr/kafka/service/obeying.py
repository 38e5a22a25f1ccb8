"""Takes a shard through its orders, one to a commit."""

import time
from typing import NamedTuple

from stream_lr.kafka.client.tasks import first_to_end
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.inbox import Inbox
from stream_lr.kafka.service.rollback import rewind
from stream_lr.kafka.service.saved import note_proof
from stream_lr.pipeline.orders import Directive, RefusedError
from stream_lr.pipeline.rewinding import Rewind
from stream_lr.pipeline.steward import Steward


class Result(NamedTuple):
    is_answered: bool  # If not, the service is stopping, and the order stands for the next start.
    is_spent: bool = False  # The shard must be restored after the commit.


class Obedience:
    def __init__(self, context: Context, shard: int, inbox: Inbox, steward: Steward) -> None:
        self.inbox, self.is_busy = inbox, False
        self._context, self._shard, self._steward = context, shard, steward

    async def obey_next(self) -> Result:
        """The shard must not learn until it has committed."""
        order, work, self.is_busy = self.inbox.pending.pop(0), self._context.work, True
        try:
            if order.kind != "rollback":
                await self._end_idle_trial()
                await work(self._steward.obey, order, time.time())
                return Result(is_answered=True)
            if not (rewound := await first_to_end(self._rewind(order), self._stop())):
                return Result(is_answered=False)
            await work(self._steward.roll_back, order, rewound, time.time())
            return Result(is_answered=True, is_spent=True)
        except RefusedError as error:
            await work(self._steward.refuse, order, error)
            return Result(is_answered=True)
        finally:
            self.is_busy = False

    async def _end_idle_trial(self) -> None:
        """A shard with no rows must obey too, even before it has heard that another has learned."""
        context = self._context
        if context.service.shards == "partition" and not context.proven.is_set():
            await note_proof(context)

    async def _rewind(self, order: Directive) -> Rewind | None:
        return await rewind(self._context, self._shard, self._steward, order)

    async def _stop(self) -> None:
        await self._context.stopping.wait()
