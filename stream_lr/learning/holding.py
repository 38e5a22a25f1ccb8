"""Takes held models through their rows: they learn as ever, but what they predict is what readers hold."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.waiting.matching import LEARN, SCORE
from stream_lr.learning.fleet import Fleet, Groups
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.learner import Learned, Learner
from stream_lr.learning.serving.frozen import Frozen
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
    if not any(learner.hold for learner in groups):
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
            turn.end(table, bounds)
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
    """As many of a model's rows as it can take without a look at its hold."""

    def __init__(self, learner: Learner, rows: Rows, index: Ints, tasks: Tasks | None) -> None:
        self.learner, self._hold = learner, learner.hold
        # The rows' weights are read from the window.
        count = max(learner.regression.settings.window_rows, LEAST_ROWS) if learner.hold else len(index)
        self.index, self.later = index[:count], index[count:]
        if not learner.hold:
            return
        frozen = learner.hold.frozen
        self._scores = frozen.scores(take_rows(rows, self.index)) if frozen else np.zeros(len(self.index))
        if tasks:
            self._enter(tasks, frozen)

    def _enter(self, tasks: Tasks, frozen: Frozen | None) -> None:
        """Score the rows in the kernel's place."""
        does, entries = tasks.does[self.index], tasks.entries
        tasks.does[self.index], scored = does & ~SCORE, does & SCORE > 0
        tickets, learns = tasks.tickets[self.index[scored]], does & LEARN > 0
        entries["samples"][tickets] = (self.learner.regression.samples + learns.cumsum() - learns)[scored]
        if frozen:
            scores = np.where(np.isfinite(self._scores), self._scores, np.nan)[scored]
            entries["prediction"][tickets] = scores
            entries["low"][tickets], entries["high"][tickets] = frozen.score_bounds(scores)
            entries["correction"][tickets] = link.correction if (link := frozen.message.link) else 0.0

    def end(self, table: Floats, bounds: Floats | None) -> None:
        if not self._hold:
            return
        regression, frozen = self.learner.regression, self._hold.frozen
        is_learned = ~np.isnan(table[1, self.index])
        learned, scores = self.index[is_learned], self._scores[is_learned]
        table[0, learned] = (
            frozen.output.prediction(scores) if frozen else output_of(regression.settings).bounded(scores)
        )
        if bounds is not None:
            bounds[learned] = frozen.bounds(scores).T if frozen and frozen.message.interval else np.nan
        errors = table[0, learned] - table[1, learned]
        self._hold.add_errors(errors, regression.window.recent(len(learned)).weight)
