"""One model's hold: why and since when, what is served meanwhile, and what that costs."""

import math

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Floats
from stream_lr.kernels.costs import BLOCKS, LARGEST_SQUARE, LONGEST_BLOCK
from stream_lr.learning.holds.frozen import Frozen
from stream_lr.learning.saving import State
from stream_lr.scoring.message import Held, Message

RECENT_ROWS = (BLOCKS - 1) * LONGEST_BLOCK
FEWEST_ROWS = 32
WEIGHT, LEARNING = 1, 2  # Columns of the ring, after the held fit's squares.


class Hold:
    def __init__(self, why: str, samples: int, frozen: Frozen | None) -> None:
        """Nothing is frozen for a model that had nothing to serve. It is not published until released."""
        self.why, self.samples, self.frozen = why, samples, frozen
        self._rows = 0
        self._recent = np.zeros((BLOCKS, 3))  # A ring of blocks' squared errors and weights, as in costs.py.

    def add_errors(self, errors: Floats, weight: Floats, learning: Floats | None = None) -> None:
        """Those of what is held, and if they are known those of what is being learned."""
        learning = np.full(len(errors), np.nan) if learning is None else learning
        with np.errstate(all="ignore"):
            squares = np.fmin(weight * errors**2, LARGEST_SQUARE)
            terms = np.column_stack([squares, weight, np.minimum(weight * learning**2, LARGEST_SQUARE)])
        while len(terms):
            block, within = divmod(self._rows, LONGEST_BLOCK)
            part, terms = terms[: LONGEST_BLOCK - within], terms[LONGEST_BLOCK - within :]
            sums = self._recent[block % BLOCKS]
            # One at a time, so that batches make no difference to the last bits.
            sums[:] = np.vstack([np.where(within, sums, 0), part]).cumsum(axis=0)[-1]
            self._rows += len(part)

    def _cost(self, before: float | None) -> float | None:
        """The cost from before the hold stands for those of the recent rows that came before it."""
        if not self._rows:
            return before
        squares, weight, _ = self._recent.sum(axis=0).tolist()
        cost: float = min(squares / weight / 2, LARGEST_SQUARE)
        earlier = max(0, min(self.samples // 2, RECENT_ROWS) - self._rows)
        return cost if before is None else cost + earlier / (earlier + self._rows) * (before - cost)

    def _learning_cost(self, usual: float | None) -> float | None:
        """On the newest rows alone, since a model's first errors after a shock would swamp the rest."""
        block, within = divmod(self._rows - 1, LONGEST_BLOCK)
        blocks = [block, block - 1] if block > 0 and (block > 1 or within < FEWEST_ROWS) else [block]
        sums = self._recent[np.array(blocks) % BLOCKS].sum(axis=0).tolist()
        is_known = sums[WEIGHT] and not math.isnan(sums[LEARNING])
        return min(sums[LEARNING] / sums[WEIGHT] / 2, LARGEST_SQUARE) if is_known else usual

    def mark(self, message: Message, learning_cost: float | None, *, has_own_cost: bool) -> None:
        """With a join the message `has_own_cost`, that of the predictions that were published."""
        if not self.frozen:
            return
        self.frozen.mark(message)
        message.held = Held(self.why, self.samples, learning_cost=self._learning_cost(learning_cost))
        cost = self._cost(self.frozen.message.cost)
        if not has_own_cost:
            message.cost = cost
        if message.references:
            message.references = replace(message.references, published=cost)
        if fit := message.fits[message.served]:
            message.fits[message.served] = replace(fit, cost=cost)

    def state(self) -> State:
        frozen = self.frozen and self.frozen.message.to_json()
        about = {"why": self.why, "samples": self.samples, "frozen": frozen}
        return about | {"rows": self._rows, "recent": self._recent}

    @classmethod
    def restore(cls, state: State) -> "Hold":
        hold = cls(state["why"], state["samples"], state["frozen"] and Frozen.restore(state["frozen"]))
        hold._rows, hold._recent[:] = state["rows"], state["recent"]
        return hold
