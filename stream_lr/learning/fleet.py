"""Many models learned in one compiled call, since with few rows each, a call costs more than its rows.

The call takes each model as far as it can go without Python, with the same kernels as a learner uses, and
the learner does the rest. So the fleet decides how fast a row is learned, and never what comes of it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.plan import Plan
from stream_lr.kernels.fleet import Seat, first_seat, learn_groups, put_seat
from stream_lr.learning.learner import Learned, Learner
from stream_lr.rows.columns import Rows


class Fleet:
    def __init__(self) -> None:
        self._seats: Any = None  # A compiled list. It shares its arrays with the learners.
        self._places: dict[Learner, int] = {}
        self._free: list[int] = []  # Places whose learners have gone.
        self._plans: dict[Learner, Plan] = {}  # Of the seats that are up to date.

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Fleet, ()  # Copied seats would share nothing with the copied learners.

    def learn(self, rows: Rows, groups: Mapping[Learner, Ints]) -> tuple[Learned, dict[Learner, Ints]]:
        """What was learned; and the rest of the rows of each learner that must go on by itself, now."""
        places = np.array([self._seat(learner, rows, len(index)) for learner, index in groups.items()])
        order = np.concatenate(list(groups.values()))
        ends = np.cumsum([len(index) for index in groups.values()])
        reached, stopped = np.append(0, ends[:-1]), np.zeros(len(ends), np.bool_)
        predictions, targets, hashes = np.empty(len(order)), np.empty(len(order)), rows.hashes(frozenset())
        events = np.zeros(len(ends), np.int64)
        learn_groups(
            self._seats,
            places,
            rows.numbers,
            hashes,
            order,
            reached,
            ends,
            stopped,
            events,
            predictions,
            targets,
        )
        learners, learned, rest = list(groups), np.ones(len(order), np.bool_), {}
        for group in np.flatnonzero(stopped).tolist():
            learners[group].attend(events.item(group))
            left = slice(reached[group], ends[group])
            rest[learners[group]], learned[left] = order[left], False
            del self._plans[learners[group]]  # Learning by itself may replace its arrays.
        return Learned(order[learned], predictions[learned], targets[learned]), rest

    def release(self, learner: Learner) -> None:
        self._plans.pop(learner, None)
        if learner in self._places:
            self._free.append(self._places.pop(learner))

    def _seat(self, learner: Learner, rows: Rows, count: int) -> int:
        plan = learner.encoder.plan_for(rows)
        rows.hashes(plan.labelled)
        grown = learner.regression.window.make_room(count, len(learner.encoder.columns))
        if grown or self._plans.get(learner) is not plan:
            self._plans[learner] = plan
            seat = Seat(learner.regression.core, learner.encoder.tables(plan))
            if self._seats is None:
                self._seats = first_seat(seat)
            if learner not in self._places:
                self._places[learner] = self._free.pop() if self._free else len(self._places)
            put_seat(self._seats, self._places[learner], seat)
        return self._places[learner]
