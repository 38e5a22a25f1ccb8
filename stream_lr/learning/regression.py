"""One regression on numbered terms: the gradient fits, the window and its exact fit, the drift monitor."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import VOID, Change, Column
from stream_lr.kernels import advancing as a
from stream_lr.kernels.advancing import Core
from stream_lr.kernels.guard import FIRST_ROWS, wild_first_rows
from stream_lr.learning.drift.monitor import DriftMonitor
from stream_lr.learning.gradient.fits import OnlineFits
from stream_lr.learning.saving import State
from stream_lr.learning.window.window import Window
from stream_lr.settings.model import ModelSettings

ROWS_TO_SEED_A_TERM = 64


class Regression:
    def __init__(self, settings: ModelSettings) -> None:
        self.online = OnlineFits(settings)
        self.window = Window(settings)
        self.drift = DriftMonitor(settings)
        self._tally = np.zeros(a.TALLY_SIZE, np.int64)
        self._solve_rows = settings.solve_rows

    @property
    def samples(self) -> int:
        return self._tally.item(a.SAMPLES)

    @property
    def solved_at(self) -> int:
        return self._tally.item(a.SOLVED_AT)

    @property
    def solves(self) -> int:
        return self._tally.item(a.SOLVES)

    @property
    def solve_seconds(self) -> float:
        return self._tally.item(a.SOLVE_NANOSECONDS) / 1e9

    @property
    def rows_to_next_stop(self) -> int:
        return a.rows_to_next_stop(self.samples, self._solve_rows)

    @property
    def core(self) -> Core:
        """Good until the window grows, or `widen` or `attend` is called."""
        return Core(self.online.memory, self.window.blocks, self.drift.watch, self._solve_rows, self._tally)

    def widen(self, extend: Callable[[Floats], Floats], columns: Sequence[Column], first_row: Floats) -> None:
        """Admit new terms; `extend` gives earlier rows in the new terms."""
        self.online.widen(columns, extend(self.window.recent(ROWS_TO_SEED_A_TERM)[0]), first_row)
        self.window.widen(extend)
        self.drift.forget_estimates(len(columns))

    def relearn(self, change: Change, columns: Sequence[Column]) -> None:
        """Learn the rows that the window holds again, as they read now."""
        self.window.widen(change.extend)
        x, y, weight, outlier = self.window.recent(self.samples)
        y, weight = change.void(y, weight)
        real = weight > VOID
        self.online.relearn(columns, x[real], y[real], weight[real], outlier[real])
        self.window.retarget(y, weight, outlier | ~real)
        self.drift.start_afresh(len(columns))
        self._tally[a.SOLVE_DUE] = self.solved_at > 0

    def learn(self, x: Floats, y: Floats, weight: Floats, predictions: Floats) -> int:
        """Learn rows, fill `predictions`, and return how many: all, unless `attend` has work to do first."""
        self.window.make_room(*x.shape)
        return a.advance(self.core, x, y, weight, predictions)

    def attend(self) -> bool:
        """Do what the kernel has stopped for, if anything, and tell whether that found a change."""
        if self._tally.item(a.WILD_START):
            self._start_again()
        changes = self.drift.changes
        if self.drift.suspects:
            started = time.perf_counter_ns()
            self.drift.examine(self.window)
            self._tally[a.SOLVE_NANOSECONDS] += time.perf_counter_ns() - started
        return self.drift.changes > changes

    def _start_again(self) -> None:
        x, y, weight, _ = self.window.recent(FIRST_ROWS)
        wild = np.zeros(FIRST_ROWS, np.bool_)
        wild_first_rows(x, y, wild)
        self.online.learn_again(x, y, weight, wild)
        self.window.flag(wild)
        self.drift.forget_estimates(x.shape[1])
        self._tally[a.WILD_START] = 0
        self.learn(x[:0], y[:0], weight[:0], y[:0])  # For the solve that may be due.

    def state(self) -> State:
        return {
            "samples": self.samples,
            "solved_at": self.solved_at,
            "online": self.online.state(),
            "drift": self.drift.state(),
            "window": self.window.state(),
        }

    def restore(self, state: State) -> None:
        self._tally[a.SAMPLES], self._tally[a.SOLVED_AT] = state["samples"], state["solved_at"]
        self.online.restore(state["online"])
        self.drift.restore(state["drift"], len(self.online.memory.columns) - 1)
        self.window.restore(state["window"])
