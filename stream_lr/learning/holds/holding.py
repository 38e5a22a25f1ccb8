"""Takes held models through their rows: they learn as ever, but what they predict is what readers hold."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.waiting.matching import LEARN, SCORE
from stream_lr.learning.fleet import Fleet, Groups
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.holds.sentry import Sighting
from stream_lr.learning.learner import Learned, Learner
from stream_lr.learning.serving.outlet import output_of
from stream_lr.learning.trails import Trails
from stream_lr.learning.window.window import LEAST_ROWS
from stream_lr.rows.batch import Refusal
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.scoring.output import Output


class Taken(NamedTuple):
    runs: list[Learned]
    refused: list[Refusal]
    bounds: Floats | None  # Low and high for each of the batch's rows, or NaN.


def take_through(fleet: Fleet, rows: Rows, groups: Groups, tasks: Tasks | None, keeps_bounds: bool) -> Taken:
    if not any(learner.hold or learner.sentry for learner in groups):
        return _learn(fleet, rows, groups, tasks, keeps_bounds)
    taken = Taken([], [], np.full((len(rows), 2), np.nan) if keeps_bounds else None)
    tasks = tasks and tasks._replace(does=tasks.does.copy())
    while groups:
        turns = [_Turn(learner, rows, index, tasks) for learner, index in groups.items()]
        runs, refused, bounds = _learn(
            fleet, rows, {it.learner: it.index for it in turns}, tasks, keeps_bounds
        )
        table = np.empty((2, len(rows)))  # Predictions and targets.
        for turn in turns:
            table[1, turn.index] = np.nan
        for run in runs:
            table[:, run.rows] = run.predictions, run.targets
        for turn in turns:
            turn.end(fleet, table, bounds)
            if bounds is not None and taken.bounds is not None:
                taken.bounds[turn.index] = bounds[turn.index]
        taken.runs.extend(run._replace(predictions=table[0, run.rows]) for run in runs)
        taken.refused.extend(refused)
        groups = {turn.learner: turn.later for turn in turns if len(turn.later)}
    return taken


def _learn(fleet: Fleet, rows: Rows, groups: Groups, tasks: Tasks | None, keeps_bounds: bool) -> Taken:
    trails = Trails(fleet, groups) if keeps_bounds else None
    runs, refused = fleet.learn(rows, groups, tasks)
    if not trails:
        return Taken(runs, refused, None)
    output = next((output_of(it.regression.settings) for it in groups), Output())
    return Taken(runs, refused, trails.bounds(len(rows), runs, output))


class _Turn:
    """As many of a model's rows as it can take before its holds need a look."""

    def __init__(self, learner: Learner, rows: Rows, index: Ints, tasks: Tasks | None) -> None:
        self.learner, regression, sentry = learner, learner.regression, learner.sentry
        count = sentry.most_rows(regression.samples) if sentry else len(index)
        self._holds = [hold for hold in (learner.shock_hold, learner.hold) if hold]
        if self._holds:  # The rows' weights are read from the window.
            count = min(count, max(regression.settings.window_rows, LEAST_ROWS))
        self._frozen = learner.hold.frozen if learner.hold else sentry.stand_in() if sentry else None
        if sentry:
            self._sighting = sentry.sight(learner, rows, index[:count])
            count = len(self._sighting.kinds)
        self.index, self.later = index[:count], index[count:]
        self._stands_in = bool(self._frozen or learner.hold)
        if self._stands_in:
            self._rows = take_rows(rows, self.index)
            self._scores = self._frozen.scores(self._rows) if self._frozen else np.zeros(count)
            if tasks:
                self._enter(tasks)

    def _enter(self, tasks: Tasks) -> None:
        """Score the rows in the kernel's place."""
        does, entries, frozen = tasks.does[self.index], tasks.entries, self._frozen
        tasks.does[self.index], scored = does & ~SCORE, does & SCORE > 0
        tickets, learns = tasks.tickets[self.index[scored]], does & LEARN > 0
        entries["samples"][tickets] = (self.learner.samples + learns.cumsum() - learns)[scored]
        if frozen:
            frozen.enter(entries, tickets, self._scores[scored])

    def end(self, fleet: Fleet, table: Floats, bounds: Floats | None) -> None:
        learner, regression = self.learner, self.learner.regression
        is_learned = ~np.isnan(table[1, self.index])
        if self._stands_in:
            self._serve(is_learned, table, bounds)
        if learner.sentry:
            learner.sentry.judge(learner, Sighting._make(column[is_learned] for column in self._sighting))
        if learner.regression is not regression:
            fleet.release(learner)

    def _serve(self, is_learned: Flags, table: Floats, bounds: Floats | None) -> None:
        learner, frozen, regression = self.learner, self._frozen, self.learner.regression
        learned, scores = self.index[is_learned], self._scores[is_learned]
        output = frozen.output if frozen else output_of(regression.settings)._replace(link=None)
        for hold in self._holds:
            own = hold.frozen
            if own:
                made = own.output.prediction(scores if own is frozen else own.scores(self._rows)[is_learned])
                learning, targets = table[:, learned]
                hold.add_errors(
                    made - targets, regression.window.recent(len(learned)).weight, learning - targets
                )
        if learner.sentry and not learner.hold:
            # Coefficients that are a --horizon old are from before the doubt, and older than the copy's.
            early = max(0, (regression.settings.horizon_rows or 1) - learner.sentry.rows_since)
            learned, scores = learned[early:], scores[early:]
        table[0, learned] = output.prediction(scores)
        if bounds is not None:
            bounds[learned] = frozen.bounds(scores).T if frozen and frozen.message.interval else np.nan
