"""All that a join remembers: three shelves, a clock and some counts."""

import math
from typing import NamedTuple

import numpy as np

from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting import matching as k
from stream_lr.kernels.waiting.clock import CLOCK, VOTERS, YEAR
from stream_lr.learning.saving import State
from stream_lr.learning.waiting.parcels import Parcels
from stream_lr.learning.waiting.shelves import Shelving
from stream_lr.scoring.message import LabelCounts
from stream_lr.settings.model import ModelSettings

_SAVED_OF_CLOCK = ("now", "ticks", "doubts", "checked")


class JoinCounts(NamedTuple):
    waiting: int
    early: int  # Labels that wait for their rows.
    joined: int
    timed_out: int  # Rows, like the next, which --max-waiting pushed out.
    evicted: int
    unmatched: int  # Labels that were rejected.
    delay_seconds: float | None  # The mean of the recent labels'.

    def for_message(self) -> LabelCounts:
        return LabelCounts(
            self.waiting, self.timed_out + self.evicted, self.unmatched + self.early, self.early
        )


class WaitingRoom:
    def __init__(self, settings: ModelSettings) -> None:
        self.rows, self.labels, self.done = Shelving(), Shelving(), Shelving()
        self.shelves = {"rows": self.rows, "labels": self.labels, "done": self.done}
        self.parcels = Parcels()
        self.usual: list[str] = []  # The features of the last row that had no target.
        self.tally = np.zeros(1, k.COUNTS)
        self._clock, self._recent = np.zeros(1, CLOCK), np.zeros((2, VOTERS))
        timeout = 1000 * settings.label_seconds
        self._clock[["now", "timeout", "wild"]] = math.nan, timeout, max(YEAR, 10 * timeout)
        self._most = settings.max_waiting

    @property
    def arrivals(self) -> int:
        return int(self.tally["arrivals"][0])

    def stop_timeouts(self) -> None:
        self._clock[["timeout", "wild"]] = math.inf, math.inf

    def counts(self) -> JoinCounts:
        tally = self.tally[0]
        totals = (int(tally[name]) for name in ("joined", "timed_out", "evicted", "unmatched"))
        delay = float(tally["delay"]) / 1000 if tally["delays"] else None
        return JoinCounts(len(self.rows), len(self.labels), *totals, delay)  # type: ignore[call-arg]

    def match(self, arrivals: Records) -> tuple[Records, Records]:
        """The tasks and the drops. The arrivals get their verdicts."""
        count = len(arrivals)
        leaving = min(len(self.rows) + len(self.labels), k.BURST + k.REFILL * count) + 2 * count
        finishing = min(len(self.rows), k.BURST + k.REFILL * count) + 2 * count
        self.done.make_room(finishing, 0)
        lent = self.rows.lend(leaving), self.labels.lend(leaving), self.done.lend(len(self.done) + finishing)
        tasks, drops = np.empty(2 * count, k.TASK), np.empty(leaving, k.DROP)
        room = k.Room(*lent, self._clock, self._recent, self.tally, self._most)
        tasked, dropped = k.match(room, arrivals, tasks, drops)
        for owner, shelf in zip(self.shelves.values(), lent, strict=True):
            owner.take_back(shelf)
        return tasks[:tasked], drops[:dropped]

    def state(self) -> State:
        """Apart from the shelves and the fields' names."""
        clock = {name: self._clock[name].item() for name in _SAVED_OF_CLOCK}
        counts = {name: int(value) if value.is_integer() else value for name, value in self._named_counts()}
        return clock | counts | {"recent": self._recent.tolist(), "unchecked": self._first_unchecked()}

    def _named_counts(self) -> zip:  # type: ignore[type-arg]
        return zip(k.COUNTS.names or (), self.tally.item(), strict=True)

    def _first_unchecked(self) -> list[int | None]:
        places = ((shelf, shelf.marks["unchecked"]) for shelf in self.shelves.values())
        return [int(shelf.entries["number"][at]) if at < shelf.end else None for shelf, at in places]

    def restore(self, state: State) -> None:
        """Once the shelves are filled."""
        for record, names in ((self._clock, _SAVED_OF_CLOCK), (self.tally, k.COUNTS.names or ())):
            for name in names:
                record[name] = state.get(name, 0)
        self._recent[:] = state["recent"]
        for shelf, number in zip(self.shelves.values(), state["unchecked"], strict=True):
            shelf.marks["unchecked"] = shelf.end if number is None else shelf.place_of(number)
            shelf.reindex()
