"""For `produce --demo`: each sale goes without its price, which follows later as a label."""

import asyncio
import heapq
import random
import secrets
import time
from collections.abc import AsyncIterator

import msgspec
import numpy as np

from stream_lr.arrays import Ints
from stream_lr.cli.sales import TARGET, Columns

ID = "sale_id"
_LOOK_SECONDS = 0.02


class LateLabels:
    """A label comes after half to one and a half times the delay, so they come out of order."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._ended = seconds, False
        self._run, self._count = secrets.token_hex(3), 0  # A second run must not repeat the ids.
        self._withheld: list[bytes] = []
        self._due: list[tuple[float, bytes, bytes | None]] = []

    def withhold(self, sales: Columns) -> Columns:
        """The sales with an id in place of their price. Send them all before the next."""
        prices = sales.pop(TARGET).tolist()
        ids = [f"sale-{self._run}-{self._count + at}" for at in range(len(prices))]
        self._count += len(ids)
        self._withheld = [msgspec.json.encode({ID: ids[at], TARGET: prices[at]}) for at in range(len(ids))]
        return {ID: np.array(ids), **sales}

    def schedule(self, key: bytes | None, rows: Ints) -> None:
        """These of the last sales have been sent, under this key."""
        for row in rows.tolist():
            moment = time.monotonic() + self._seconds * random.uniform(0.5, 1.5)
            heapq.heappush(self._due, (moment, self._withheld[row], key))

    def end(self) -> None:
        self._ended = True

    async def records(self, hurry: asyncio.Event) -> AsyncIterator[tuple[bytes | None, bytes]]:
        while self._due or not self._ended:
            if self._due and (hurry.is_set() or self._due[0][0] <= time.monotonic()):
                _, label, key = heapq.heappop(self._due)
                yield key, label
            else:
                await asyncio.sleep(_LOOK_SECONDS)
