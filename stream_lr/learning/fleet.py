"""Many models learned in one compiled call, since with few rows each, a call costs more than its rows.

The call takes each model as far as it can go without Python, with the same kernels as a learner uses, and
the learner does the rest. So the fleet decides how fast a row is learned, and never what comes of it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.compiled import compiled, variable
from stream_lr.features import kernel as k
from stream_lr.features.plan import Plan
from stream_lr.learning.advancing import SAMPLES, Core, advance, needs_attention, rows_to_next_stop
from stream_lr.learning.layout import MINIBATCH, SGD
from stream_lr.learning.learner import Learned, Learner
from stream_lr.learning.vectors import WIDTH, prefetch
from stream_lr.model.rows import Rows


class Seat(NamedTuple):
    core: Core
    tables: k.Tables


class Fleet:
    def __init__(self) -> None:
        self._seats: Any = None  # A compiled list. It shares its arrays with the learners.
        self._places: dict[Learner, int] = {}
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
        _learn_groups(
            self._seats, places, rows.numbers, hashes, order, reached, ends, stopped, predictions, targets
        )
        learners, learned, rest = list(groups), np.ones(len(order), np.bool_), {}
        for group in np.flatnonzero(stopped).tolist():
            left = slice(reached[group], ends[group])
            rest[learners[group]], learned[left] = order[left], False
            del self._plans[learners[group]]  # Learning by itself may replace its arrays.
        return Learned(order[learned], predictions[learned], targets[learned]), rest

    def _seat(self, learner: Learner, rows: Rows, count: int) -> int:
        plan = learner.encoder.plan_for(rows)
        rows.hashes(plan.labelled)
        grown = learner.regression.window.make_room(count, len(learner.encoder.columns))
        if grown or self._plans.get(learner) is not plan:
            self._plans[learner] = plan
            seat = Seat(learner.regression.core, learner.encoder.tables(plan))
            if self._seats is None:
                self._seats = _first_seat(seat)
            _put(self._seats, self._places.setdefault(learner, len(self._places)), seat)
        return self._places[learner]


# The list's own methods would be compiled anew in each process.
@compiled
def _first_seat(seat: Seat) -> Any:
    seats = List()
    seats.append(seat)
    return seats


@compiled
def _put(seats: Any, place: int, seat: Seat) -> None:
    if place < len(seats):
        seats[place] = seat
    else:
        seats.append(seat)


@compiled
def _learn_groups(
    seats: Any,
    places: Ints,
    numbers: Floats,
    hashes: Ints,
    order: Ints,
    reached: Ints,
    ends: Ints,
    stopped: Flags,
    predictions: Floats,
    targets: Floats,
) -> None:
    """Group g's rows are `order[reached[g]:ends[g]]`. Move `reached` on, and mark those that need Python."""
    for group in range(len(places)):
        core, tables = seats[places[group]]
        held, fits, at = core.blocks.held, core.memory.fits, reached[group]
        rollbacks = fits[SGD].rollbacks + fits[MINIBATCH].rollbacks
        stop = False
        while at < ends[group] and not stop:
            # No further than to the next solve, so that no row is encoded and then not learned.
            wanted = min(ends[group] - at, rows_to_next_stop(core.tally[SAMPLES], core.solve_rows))
            x, y, weight = np.zeros((wanted, held.x.shape[1])), targets[at:], np.empty(wanted)
            for place in range(at, at + wanted):  # A key's rows lie far apart.
                for column in range(0, numbers.shape[1] + WIDTH - 1, WIDTH):
                    prefetch(numbers, order[place], column)
            tables.tally[k.WRITTEN] = 0
            count = k.encode_rows(
                numbers, hashes, order[at : at + wanted], variable(0), variable(k.ASK), tables, x, y, weight
            )
            at += advance(core, x[:count], y[:count], weight[:count], predictions[at : at + count])
            stop = count < wanted or needs_attention(core)
        reached[group] = at
        stopped[group] = stop or fits[SGD].rollbacks + fits[MINIBATCH].rollbacks > rollbacks
