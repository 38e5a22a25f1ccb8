"""One regression on numbered terms: the gradient fits, the window and its exact fit, the drift monitor."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import VOID, Change, Column
from stream_lr.kernels import advancing as a
from stream_lr.kernels.advancing import Core, Event
from stream_lr.kernels.guard import FIRST_ROWS, wild_first_rows
from stream_lr.kernels.layout import LONG
from stream_lr.kernels.row_loop import Serving
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.drift.lasting import OUTDOES, staleness
from stream_lr.learning.drift.monitor import DriftMonitor
from stream_lr.learning.gradient.fits import UNJUDGED, OnlineFits
from stream_lr.learning.long import incidents
from stream_lr.learning.long.memory import LongMemory
from stream_lr.learning.saving import State
from stream_lr.learning.serving.blending import Blending
from stream_lr.learning.serving.reading import Reading, read
from stream_lr.learning.upsets import Upset, Upsets
from stream_lr.learning.window.window import Window
from stream_lr.settings.model import ModelSettings

ROWS_TO_SEED_A_TERM = 64
RESTLESS_WINDOWS = 4


class Regression:
    def __init__(self, settings: ModelSettings) -> None:
        self.online = OnlineFits(settings)
        self.long = LongMemory(settings)
        self.blending = Blending(settings)
        self.window = Window(settings)
        self.drift = DriftMonitor(settings)
        self._tally = np.zeros(a.TALLY_SIZE, np.int64)
        self.settings = settings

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
    def rows_to_next_solve(self) -> int:
        return a.next_solve(self.samples, self.settings.solve_rows) - self.samples

    @property
    def core(self) -> Core:
        """Good until the window grows, the terms change, or there is an event."""
        arrays = (self.online.memory, self._serving, self.window.blocks, self.drift.watch)
        return Core(*arrays, self.settings.solve_rows, self._tally)

    @property
    def _serving(self) -> Serving:
        return Serving(self.long.memories, self.long.lookout, self.blending.blend, self.blending.readers)

    def read(self, horizon: float) -> Reading:
        return read(self.online.memory, self.long.memories, self.blending, horizon)

    def widen(self, extend: Callable[[Floats], Floats], columns: Sequence[Column], first_row: Floats) -> None:
        """Admit new terms; `extend` gives earlier rows in the new terms."""
        old, long, window = self.online.terms, self.long, self.window
        window.widen(extend)
        added = window.values_from(old) if self.samples else first_row[None, old:]
        refills = self.online.widen(columns, added[-ROWS_TO_SEED_A_TERM:][: self.samples], first_row)
        long.widen(added[0], refills)
        self.blending.widen(added.shape[1], refills)
        self.blending.find_trend(columns)
        self.drift.forget_estimates(len(columns))
        if long.first >= window.oldest and np.count_nonzero(added != added[0]):
            long.sum_again(self._since(long.first), self.samples)

    def relearn(self, change: Change, columns: Sequence[Column]) -> None:
        """Learn the rows that the window holds again, as they read now."""
        last = self.window.recent(1).x
        self.window.widen(change.extend)
        x, y, weight, outlier = self.window.recent(self.samples)
        y, weight = change.void(y, weight)
        real = weight > VOID
        self.window.retarget(y, weight, outlier | ~real)
        self.blending.narrow(change.kept, last.sum(axis=0))
        self.blending.widen(len(columns) - len(change.kept), ())
        self.blending.find_trend(columns)
        self.online.relearn(
            self._blank_serving(len(columns)), columns, x[real], y[real], weight[real], outlier[real]
        )
        self.long.forget_shock(len(columns))
        self.start_serving_from(self._since(self.long.first), np.zeros(len(columns)))
        self.drift.start_afresh(len(columns))
        self._tally[a.SOLVE_DUE] = self.solved_at > 0

    def learn(self, x: Floats, y: Floats, weight: Floats, predictions: Floats) -> tuple[int, int]:
        """Learn rows up to an event, and fill `predictions`. Returns how many, and the event."""
        self.window.make_room(*x.shape)
        return a.advance(self.core, x, y, weight, predictions)

    def attend(self, event: int) -> Upsets:
        """Deal with an event, and with any other before the next row."""
        upsets: Upsets = ()
        while event:
            started = time.perf_counter_ns()
            upsets += _HANDLERS[Event(event)](self) or ()
            self._tally[a.SOLVE_NANOSECONDS] += time.perf_counter_ns() - started
            x, y, weight, _ = self.window.recent(0)
            event = self.learn(x, y, weight, y)[1]
        return upsets

    def _since(self, start: int) -> Samples:
        return self.window.recent(self.samples - start)

    def start_serving_from(self, rows: Samples, prior: Floats, *, keep_scores: bool = False) -> None:
        """Let the long memory hold only these, the newest rows, and forget how the candidates have done."""
        self.long.start_from(rows, self.samples, prior)
        self.long.solve(self.online.memory)
        if not keep_scores:
            self.blending.start_afresh(self.samples)

    def _drop_wild_start(self) -> None:
        x, y, weight, _ = self.window.recent(FIRST_ROWS)
        wild = np.zeros(FIRST_ROWS, np.bool_)
        if not wild_first_rows(x * (self.online.columns["reach"][1:] < UNJUDGED), y, wild):
            return
        self.online.learn_again(self._blank_serving(x.shape[1]), x, y, weight, wild)
        self.start_serving_from(Samples(x, y, weight, wild), np.zeros(x.shape[1]))
        self.window.flag(wild)
        self.drift.forget_estimates(x.shape[1])

    def _blank_serving(self, terms: int) -> Serving:
        """For rows that are learned again, which no reader scores again."""
        long, blending = LongMemory(self.settings), Blending(self.settings)
        long.widen(np.zeros(terms), ())
        blending.widen(terms, ())
        return Serving(long.memories, long.lookout, blending.blend, blending.readers)

    def _examine_drift(self) -> Upsets:
        """After a real change, the long memory starts again from the rows that surely follow it."""
        lately = max(0, self.samples - RESTLESS_WINDOWS * self.settings.window_rows)
        is_restless, changes = self.drift.has_changed_since(lately), self.drift.changes
        if change := self.drift.examine(self.window):
            fit = self.online.memory.bank[:, LONG].copy()
            stale, stands_out = staleness(*change, fit)
            if stands_out and stale > OUTDOES * self.long.status["swing"][0]:
                # Where changes keep coming, what the blend has learned of them holds.
                rows = self.window.recent(self.settings.window_rows // 2)
                self.start_serving_from(rows, fit[1:], keep_scores=is_restless)
            else:
                self.long.status["swing"] = max(stale, self.long.status["swing"][0])
        return (Upset("change", self.samples),) * (self.drift.changes > changes)

    def state(self) -> State:
        pieces = ("online", "long", "blending", "drift", "window")
        counts = {"samples": self.samples, "solved_at": self.solved_at}
        return counts | {name: getattr(self, name).state() for name in pieces}

    def __getstate__(self) -> tuple[ModelSettings, State]:
        """For pickling. Kernels check no bounds, so they must never get the arrays of another release.

        Like a restart, it drops what only the service reads: counts of solves, and the last publication.
        """
        return self.settings, self.state()

    def __setstate__(self, pickled: tuple[ModelSettings, State]) -> None:
        Regression.__init__(self, pickled[0])
        self.restore(pickled[1])

    def restore(self, state: State) -> None:
        self._tally[a.SAMPLES], self._tally[a.SOLVED_AT] = state["samples"], state["solved_at"]
        self.online.restore(state["online"])
        terms = self.online.terms
        self.drift.restore(state["drift"], terms)
        self.window.restore(state["window"])
        self.long.widen(np.zeros(terms), ())
        self.blending.widen(terms, ())
        self.long.restore(state["long"])
        if not self.blending.restore(state["blending"]):
            self.blending.start_afresh(self.samples)


_HANDLERS: dict[Event, Callable[[Regression], Upsets | None]] = {
    Event.WILD_START: Regression._drop_wild_start,
    Event.SHOCK: incidents.follow_shock,
    Event.REVIEW: incidents.review_shock,
    Event.RETURN: incidents.end_incident,
    Event.BURST: incidents.note_burst,
    Event.SUSPECTED_DRIFT: Regression._examine_drift,
}
