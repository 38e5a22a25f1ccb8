"""Owns the long memory's arrays, and what is kept of them from before a shock."""

import math
from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.ridge import solve_due
from stream_lr.kernels.layout import LONG, Memory
from stream_lr.kernels.long import shocks
from stream_lr.kernels.long.moments import HALF_LIVES, TOTALS, Memories, take_in
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.saving import State, fill
from stream_lr.learning.window.window import rows_kept
from stream_lr.settings.model import ModelSettings

SHARE, KEYED_SHARE, WIDE_SHARE = 1 / 32, 1 / 8, 1 / 3
BLOCK, RESTING_BLOCK, LONGEST_BLOCK = 64, 384, 1920
WAITING_ROWS = 128  # The window must also hold the rows that wait to be taken in.
LEAST_MISFIT = 4.0  # In noise variances for each row: what rows must add to the residuals to be a shock.

Refill = tuple[int, int, float]  # A term, its missing indicator, and how far its fill has moved.


def memory_count(terms: int) -> int:
    return sum(terms**2 / 64 <= rows for rows in HALF_LIVES.tolist())


def long_bytes(terms: int) -> int:
    """With a copy from before a shock, and room for a solve."""
    return (2 * memory_count(terms) + 1) * 8 * (terms + 2) ** 2


class LongMemory:
    def __init__(self, settings: ModelSettings) -> None:
        self._longest_block = min(rows_kept(settings) - WAITING_ROWS, LONGEST_BLOCK)
        self._share = KEYED_SHARE if settings.model_per else SHARE
        self.memories = self._blank(0)
        kinds = np.zeros(1 << (self._longest_block + WAITING_ROWS - 1).bit_length(), np.uint8)
        self.lookout = shocks.Lookout(np.zeros(1, shocks.STATUS), kinds, np.zeros(1))
        self.status = self.lookout.status
        self.status["look_at"] = 1
        self.before: State | None = None  # The last shock.

    @property
    def first(self) -> int:
        return int(self.status["first"][0])

    def _blank(self, terms: int) -> Memories:
        """The more terms, the costlier a solve, and the less a short memory is worth."""
        count = memory_count(terms)
        ranges = np.array([[math.inf] * terms, [-math.inf] * terms])
        arrays = np.zeros((count, terms + 2, terms + 1)), np.zeros(count, TOTALS), ranges, np.zeros(terms)
        share = min(max(self._share, (terms / 256) ** 2), WIDE_SHARE)
        return Memories(
            *arrays, share, *(min(max(rows, terms), self._longest_block) for rows in (BLOCK, RESTING_BLOCK))
        )

    def widen(self, values: Floats, refills: Sequence[Refill]) -> None:
        """Add terms that had these values in every row so far."""
        self.memories = self._widened(self._arrays(self.memories), values, refills)
        self.lookout = self.lookout._replace(old_fit=widen_fits(self.lookout.old_fit, len(values), refills))
        if self.before:
            self.before |= self._arrays(self._widened(self.before, values, refills))

    def _widened(self, old: State, values: Floats, refills: Sequence[Refill]) -> Memories:
        terms = len(old["prior"])
        new = self._blank(terms + len(values))
        moments, count = new.moments, len(new.totals)
        moments[:, :terms, :terms] = old["moments"][:count, :terms, :terms]
        moments[:, -2:, :terms] = old["moments"][:count, -2:, :terms]
        moments[:, -2:, -1] = old["moments"][:count, -2:, -1]
        moments[:, -1, terms:-1] = values
        for term, indicator, move in refills:
            square = moments[:, :-1]
            square[:] = np.tril(square) + np.tril(square, -1).mT
            square[:, term] += move * square[:, indicator]
            moments[:, :, term] += move * moments[:, :, indicator]
        new.ranges[:, :terms] = old["ranges"]
        new.totals[:] = old["totals"][:count]
        new.totals["unsolved"] = math.inf
        new.prior[:] = widen_fits(np.append(0, old["prior"]), len(values), refills)[1:]
        return new

    def replace(self, arrays: State, aside: tuple[State, Floats] | None = None) -> None:
        """Go on in other terms. `aside` is what is kept from before a shock, and the map of its fit."""
        self.memories = self._widened(arrays, np.empty(0), ())
        if self.before and aside:
            before, mapping = aside
            self.before |= before
            self.lookout = self.lookout._replace(old_fit=mapping @ self.lookout.old_fit)
        else:
            self.forget_shock(len(arrays["prior"]))

    def arrays(self) -> State:
        return self._arrays(self.memories)

    def start_from(self, rows: Samples, end: int, prior: Floats) -> None:
        """Forget all but these rows, the last of which is before sample `end`."""
        memories = self.memories = self._blank(len(prior))
        memories.prior[:] = prior
        places = np.flatnonzero(~rows.outlier)
        for start in range(0, len(places), memories.block):
            take_in(memories, rows.x, rows.y, rows.weight, places[start : start + memories.block])
        self.status["first"], self.status["noise"], self.status["swing"] = end - len(rows.y), 0, 0
        self._go_on(end)

    def sum_again(self, rows: Samples, end: int) -> None:
        """These are its rows, as they read now. Its fit and its noise stand until the next solve."""
        noise, recent = self.memories.totals["noise"][0], self.status["noise"][0]
        self.start_from(rows, end, self.memories.prior)
        self.memories.totals["noise"][0], self.status["noise"] = noise, recent

    def _go_on(self, end: int) -> None:
        self.status["taken"], self.status["look_at"] = end, end + 1
        self.status["run_forced"] = 0
        self.memories.totals["unsolved"] = math.inf

    def solve(self, memory: Memory) -> None:
        if self.memories.totals["rows"][0]:
            for _ in range(3):  # The penalty settles.
                self.memories.totals["unsolved"] = math.inf
                solve_due(self.memories, memory)

    def is_shock(self, rows: Samples, memory: Memory, misfit: float = LEAST_MISFIT) -> bool:
        """Whether no fit suits both these rows and the earlier ones. One does if a new level is to blame."""
        totals = self.memories.totals
        trial = self.memories._replace(
            moments=self.memories.moments[:1].copy(),
            totals=totals[:1].copy(),
            ranges=self.memories.ranges.copy(),
        )
        take_in(trial, rows.x, rows.y, rows.weight, np.arange(len(rows.y)))
        trial.totals["unsolved"], trial.totals["penalty"] = math.inf, totals["penalty"][0] / 100
        solve_due(trial, memory._replace(bank=memory.bank.copy()))
        before, after = totals[0], trial.totals[0]
        added = after["noise"] * after["weight"] - before["noise"] * before["weight"]
        return bool(added > misfit * before["noise"] * rows.weight.sum())

    def suits_old_fit(self, rows: Samples) -> bool:
        """Whether these rows are as they were before the last shock."""
        errors = rows.y - self.lookout.old_fit[0] - rows.x @ self.lookout.old_fit[1:]
        return bool(
            math.hypot(*errors) < math.sqrt(shocks.AS_GOOD * self.status["old_noise"][0] * len(errors))
        )

    def accept(self, end: int) -> None:
        """Take the waiting rows for ordinary ones, and learn them at once."""
        self.lookout.kinds[:] = shocks.ORDINARY
        self.memories.totals["unsolved"] = math.inf
        self.status["look_at"], self.status["run_forced"] = end, 0

    def set_aside(self, start: int, memory: Memory, others: State) -> None:
        """Keep the memory as it was before the shock at sample `start`, with other things from then."""
        self.before = deepcopy(self._arrays(self.memories) | others) | {"first": self.first, "start": start}
        self.lookout.old_fit[:] = memory.bank[:, LONG]
        # On a calm stream the shock's first rows have passed as ordinary, and raised the recent noise.
        recent = self.status["noise"][0] * (memory.progress["streaks"][0] >= shocks.CALM)
        self.status["old_noise"] = max(recent, self.memories.totals["noise"][0], 1e-300)
        self.status["evidence"] = 0
        self.status["old_loss"] = shocks.WORST_LOSS

    def take_back(self, end: int, memory: Memory) -> State:
        """Go on from what was set aside, and return that."""
        before = self.before or {}
        self.memories = self._widened(before, np.empty(0), ())
        self.status["first"], self.status["noise"] = before["first"], self.status["old_noise"]
        self.forget_shock(len(before["prior"]))
        self._go_on(end)
        self.solve(memory)
        return before

    def forget_shock(self, terms: int) -> None:
        self.before, self.lookout = None, self.lookout._replace(old_fit=np.zeros(terms + 1))
        self.status["old_noise"] = self.status["evidence"] = self.status["review_at"] = 0

    @staticmethod
    def _arrays(memories: Memories) -> State:
        return {name: getattr(memories, name) for name in ("moments", "totals", "ranges", "prior")}

    def state(self) -> State:
        return self._arrays(self.memories) | self.lookout._asdict() | {"before": self.before}

    def restore(self, state: State) -> None:
        """Call with as many terms as the state has."""
        self.before = state["before"]
        fill(self._arrays(self.memories) | self.lookout._asdict(), state)
        if len(state["kinds"]) != len(self.lookout.kinds):  # Another --window.
            self.lookout.kinds[:] = shocks.ORDINARY


def widen_fits(fits: Floats, added: int, refills: Sequence[Refill], axis: int = 0) -> Floats:
    """Intercepts and coefficients along `axis`, with zeros for new terms, such that they predict the same."""
    wider = np.zeros([size + added * (at == axis) for at, size in enumerate(fits.shape)])
    by_term = wider.swapaxes(0, axis)
    by_term[: fits.shape[axis]] = fits.swapaxes(0, axis)
    for term, indicator, move in refills:
        by_term[1 + indicator] -= move * by_term[1 + term]
    return wider
