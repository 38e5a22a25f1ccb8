"""A fleet's turn in which rows are scored as well, each by its model as the rows before have left it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Ints
from stream_lr.kernels.forecasting import TRACK_SIZE, Work, forecast_groups, judge_one
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.matching import LEARN
from stream_lr.learning.learner import Learned
from stream_lr.learning.serving.track import for_level, scratch_table
from stream_lr.rows.batch import Refusal
from stream_lr.rows.columns import Rows

if TYPE_CHECKING:
    from stream_lr.learning.fleet import Fleet, Groups


class Tasks(NamedTuple):
    """What to do with each row of a batch."""

    does: Ints  # SCORE, LEARN or both.
    tickets: Ints  # Its place in `entries`, where its prediction goes, or is from an earlier batch.
    entries: Records

    def select(self, index: Ints) -> "Tasks":
        return Tasks(self.does[index], self.tickets[index], self.entries)

    @property
    def learns(self) -> Flags:
        return self.does & LEARN > 0

    def take_turns(
        self, fleet: "Fleet", rows: Rows, turns: "Groups", learned: list[Learned], refused: list[Refusal]
    ) -> None:
        learners, learns = list(turns), self.learns
        settings, sizes = learners[0].regression.settings, list(map(len, turns.values()))
        level, order, ends = settings.interval_level, np.concatenate(list(turns.values())), np.cumsum(sizes)
        saved = bytearray().join(for_level(learner.track, level) for learner in learners)
        tracks, table = np.frombuffer(saved).reshape(-1, TRACK_SIZE), scratch_table(level)
        run, together = Learned(order, *np.empty((2, len(order)))), learns[order]
        reached, left, horizon = ends - sizes, np.arange(len(learners)), settings.horizon_rows or 0
        while len(left):
            counts = zip(left.tolist(), (ends - reached)[left].tolist(), strict=True)
            places = np.array([fleet.seat(learners[group], rows, count) for group, count in counts])
            found = (learners[group].encoder.trend for group in left)
            trends = np.array([rows.position[it.field] if it else -1 for it in found])
            undone = np.array([learners[group].undone.rows for group in left])
            events, stops = np.zeros((2, len(left)), np.int64)
            groups = (reached[left], ends[left], places, events, stops, tracks[left], trends, undone)
            work = Work(order, *groups, *self, run.predictions, run.targets, table, horizon)
            forecast_groups(fleet.seats, rows.numbers, rows.hashes(frozenset()), work)
            reached[left], tracks[left] = work.reached, work.tracks
            for place in np.flatnonzero(events | stops).tolist():
                learner, at = learners[group := left[place]], reached[group]
                learner.attend(events.item(place))
                samples = learner.samples
                fleet.learn_apart(rows, {learner: order[at : at + stops[place]]}, learned, refused)
                if stops[place]:
                    reached[group], together[at] = at + 1, False
                if learner.samples > samples:
                    newest = learner.regression.window.recent(1)
                    entry = self.entries[self.tickets[order[at]] :]
                    judge_one(tracks[group], table, entry, newest.y[0], newest.weight[0], samples)
            left = np.flatnonzero(reached < ends)
        learned.append(Learned._make(column[together] for column in run))
        for learner, track in zip(learners, tracks, strict=True):
            learner.track = track.tobytes()
