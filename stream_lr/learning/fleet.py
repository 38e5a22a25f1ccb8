"""Takes models through their rows, in turns. A single model is a fleet of one.

In a turn each model's rows are encoded and then learned. With few rows each, calling those two kernels costs
more than the rows, so one compiled call takes all the models as far as they can go without Python. That
decides how fast a row is learned, and never what comes of it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.plan import Plan
from stream_lr.kernels.fleet import Seat, first_seat, learn_groups, put_seat
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.learner import Learned, Learner
from stream_lr.learning.serving.outlet import new_turn, raw_targets
from stream_lr.rows.batch import Refusal
from stream_lr.rows.columns import Rows

FEWEST_TOGETHER = 2  # For fewer models the shared call saves nothing, so it need not even be compiled.

Groups = dict[Learner, Ints]  # Each model's rows, in order.


@dataclass(slots=True)
class _Seated:
    """What a turn must know of a model. With many keys, each look at the model itself misses the cache."""

    place: int
    plan: Plan
    seat: Seat
    room: float  # In its window, at least.


class Fleet:
    def __init__(self) -> None:
        self.seats: Any = None  # A compiled list. It borrows its arrays from `_seated`.
        self._places: dict[Learner, int] = {}
        self._free: list[int] = []  # Places whose learners have gone.
        self._seated: dict[Learner, _Seated] = {}  # Those that have begun, and whose seats are up to date.

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Fleet, ()  # Copied seats would share nothing with the copied learners.

    def learn(
        self, rows: Rows, groups: Groups, tasks: Tasks | None = None
    ) -> tuple[list[Learned], list[Refusal]]:
        learned: list[Learned] = []
        refused: list[Refusal] = []
        while groups:
            turns, later, first = {}, {}, len(learned)
            for learner, index in groups.items():
                turns[learner] = index
                if len(index) > (count := learner.turn_rows):
                    turns[learner], later[learner] = index[:count], index[count:]
            if tasks:
                tasks.take_turns(self, rows, turns, learned, refused)
            else:
                self.learn_apart(rows, self._learn_together(rows, turns, learned), learned, refused)
            _settle(rows, turns, learned[first:], tasks)
            for learner in turns:
                learner.end_turn()
            groups = later
        return learned, refused

    def learn_apart(self, rows: Rows, turns: Groups, learned: list[Learned], refused: list[Refusal]) -> None:
        """Through Python. Each step is taken for all the models, so that its code stays in the cache."""
        encoded = [learner.encoder.encode(rows, index) for learner, index in turns.items()]
        for learner, (segments, refusals) in zip(turns, encoded, strict=True):
            self._seated.pop(learner, None)  # Its arrays may be replaced.
            learned += map(learner.learn_segment, segments)
            for refusal in refusals:
                learner.rejected += len(refusal.rows)
            refused += refusals

    def _learn_together(self, rows: Rows, turns: Groups, learned: list[Learned]) -> Groups:
        """Add to `learned` what needs no Python, and return the rest. A model's first row always does."""
        if len(turns) < FEWEST_TOGETHER:
            return turns
        left = {it: index for it, index in turns.items() if not (it in self._seated or it.regression.samples)}
        learners = [learner for learner in turns if learner not in left]
        if not learners:
            return left
        places = np.array([self.seat(learner, rows, len(turns[learner])) for learner in learners])
        groups = [turns[learner] for learner in learners]
        order, ends = np.concatenate(groups), np.cumsum(list(map(len, groups)))
        reached, events = np.append(0, ends[:-1]), np.zeros(len(ends), np.int64)
        run, hashes = Learned(order, *np.empty((2, len(order)))), rows.hashes(frozenset())
        learn_groups(
            self.seats,
            places,
            rows.numbers,
            hashes,
            order,
            reached,
            ends,
            events,
            run.predictions,
            run.targets,
        )
        done = np.ones(len(order), np.bool_)
        for group in np.flatnonzero((reached < ends) | (events > 0)).tolist():
            learners[group].attend(events.item(group))
            rest = slice(reached[group], ends[group])
            left[learners[group]], done[rest] = order[rest], False
        learned.append(run if done.all() else Learned._make(column[done] for column in run))
        return left

    def release(self, learner: Learner) -> None:
        self._seated.pop(learner, None)
        if learner in self._places:
            self._free.append(self._places.pop(learner))

    def seat(self, learner: Learner, rows: Rows, count: int) -> int:
        """Its place in `seats`, where it is ready for so many of these rows."""
        plan, seated = learner.encoder.plan_for(rows), self._seated.get(learner)
        if plan.labelled:
            rows.hashes(plan.labelled)
        if not seated or seated.plan is not plan or seated.room < count:
            seated = self._seat_anew(learner, plan, count)
        seated.room -= count
        return seated.place

    def _seat_anew(self, learner: Learner, plan: Plan, count: int) -> _Seated:
        regression = learner.regression
        if has_begun := regression.samples > 0:  # Its first row decides the window's width.
            regression.window.make_room(count, len(learner.encoder.columns))
        seat = Seat(regression.core, learner.encoder.tables(plan))
        if self.seats is None:
            self.seats = first_seat(seat)
        if learner not in self._places:
            self._places[learner] = self._free.pop() if self._free else len(self._places)
        seated = _Seated(self._places[learner], plan, seat, regression.window.room)
        put_seat(self.seats, seated.place, seat)
        if has_begun:
            self._seated[learner] = seated
        return seated


def _settle(rows: Rows, turns: Groups, runs: list[Learned], tasks: Tasks | None) -> None:
    """With a link or a bound, make a turn's scores predictions, and its targets raw."""
    if not (first := next(iter(turns)).outlet):
        return
    turn = new_turn(settings := first.settings, len(rows), tasks)
    table = turn.table
    table[:, np.concatenate(list(turns.values()))] = np.nan  # Not all were learned.
    for run in runs:
        table[0, run.rows], table[1, run.rows] = run.predictions, run.targets
        table[2, run.rows] = raw_targets(settings, rows, run.rows, run.targets)
    for learner, index in turns.items():
        (learner.outlet or first).settle(learner.regression, index, turn)
    for run in runs:
        run.predictions[:], run.targets[:] = table[0, run.rows], table[2, run.rows]
