"""With --key-ttl: when each key was last heard from, and at which rows keys are to be retired."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.retiring import IN_USE, WATCH, find_overdue
from stream_lr.kernels.waiting.clock import CLOCK, VOTERS, YEAR
from stream_lr.learning.learner import Learners
from stream_lr.learning.saving import State
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.settings.model import ModelSettings


class Moments(NamedTuple):
    """When each row of a batch came."""

    times: Floats  # Milliseconds, or NaN.
    records: Floats  # The same for the rows of one record, which have one vote; NaN for a vote each.

    @classmethod
    def of(cls, times: Ints, offsets: Ints | None = None) -> "Moments":
        records = np.full(len(times), math.nan) if offsets is None else offsets.astype(np.float64)
        return cls(np.where(times < 0, math.nan, times), records)

    def select(self, index: Ints) -> "Moments":
        return Moments(self.times[index], self.records[index])


class Departures:
    """A batch's overdue keys, each with the row before which it goes."""

    def __init__(self, found: list[tuple[int, str]], groups: Mapping[str, Ints], *, crowded: bool) -> None:
        self._waiting = deque(sorted(found))
        self.groups = groups
        # Cutting a batch is slow, and matters only if the key comes back or another needs its place.
        self._stops = deque(
            row for row, key in self._waiting if crowded or (key in groups and groups[key][-1] >= row)
        )

    def next_stop(self, start: int, end: int) -> int:
        while self._stops and self._stops[0] <= start:
            self._stops.popleft()
        return min(self._stops[0], end) if self._stops else end

    def until(self, row: int) -> Iterator[tuple[int, str]]:
        while self._waiting and self._waiting[0][0] <= row:
            yield self._waiting.popleft()


class Retirement:
    """The learners keep their stamps, so that those are saved with them. This has them in one table."""

    def __init__(self, settings: ModelSettings, state: State | None = None) -> None:
        self._settings, ttl = settings, 1000 * (settings.key_seconds or 0.0)
        self._clock, self._recent, self._watch = np.zeros(1, CLOCK), np.zeros((2, VOTERS)), np.zeros(1, WATCH)
        self._clock["now"] = self._watch[["began", "record", "time"]] = math.nan
        for name, saved in (state or {}).items():
            array = self._arrays()[name]
            array.flat = np.frombuffer(saved, array.dtype)
        self._clock[["timeout", "wild"]] = ttl, max(YEAR, 10 * ttl)
        self._stamps = np.zeros((0, IN_USE + 1))
        self._slots: dict[str, int] = {}
        self._keys: list[str] = []  # By slot.
        self._free: list[int] = []
        self._knows_all = False

    def _arrays(self) -> State:
        return {"clock": self._clock, "recent": self._recent, "watch": self._watch}

    def state(self) -> State:
        watch = self._watch.copy()
        watch["next_look"] = 0
        return {name: array.tobytes() for name, array in (self._arrays() | {"watch": watch}).items()}

    def _slot(self, key: str) -> int:
        if key not in self._slots:
            if not self._free:
                size = len(self._keys)
                self._free = list(range(2 * size, size - 1, -1))
                self._keys += [""] * (size + 1)
                self._stamps = np.vstack([self._stamps, np.zeros((size + 1, IN_USE + 1))])
            self._slots[key] = slot = self._free.pop()
            self._keys[slot] = key
        return self._slots[key]

    def look_again(self) -> None:
        """For models that are not in the table, as after a restore. A key that is keeps its stamp."""
        self._knows_all = False

    def take_in(self, learners: Learners) -> list[str | None]:
        """Before a batch. A key with no stamp has the whole time from now; returns those, to be saved."""
        if self._knows_all:
            return []
        unstamped = [key for key, learner in learners.items() if not learner.heard]
        for key, learner in learners.items():
            learner.heard = learner.heard or [math.nan, self._clock["now"].item()]
            if key is not None and key not in self._slots:
                slot = self._slot(key)
                self._stamps[slot] = *learner.heard, 1
        self._knows_all, self._watch["next_look"] = True, -math.inf
        return unstamped

    def foresee(self, rows: Rows, moments: Moments, learners: Learners, *, exact: bool) -> Departures:
        """Call `settle` once the rows are learned. With `exact`, no key goes later than at its row."""
        groups, slots = split_by_key(rows, self._settings.model_per)[0], np.full(len(rows), -1)
        for key, index in groups.items():
            slots[index] = self._slot(key)
        found = np.empty((len(self._slots) + len(rows), 2), np.int64)
        count = find_overdue(self._clock, self._recent, self._watch, self._stamps, slots, *moments, found)
        overdue = [(row, self._keys[slot]) for row, slot in found[:count].tolist()]
        for _, key in overdue:
            if key not in groups:
                self._forget(key)
        crowded = len(learners) + sum(key not in learners for key in groups) > self._settings.max_keys
        return Departures(overdue, groups, crowded=crowded or exact)

    def settle(self, departures: Departures, learners: Learners) -> None:
        for key in departures.groups:
            *stamp, is_in_use = self._stamps[self._slots[key]].tolist()
            if learner := learners.get(key):
                learner.heard = stamp
            if not (learner and is_in_use):
                self._forget(key)

    def _forget(self, key: str) -> None:
        self._free.append(slot := self._slots.pop(key))
        self._stamps[slot], self._keys[slot] = 0, ""
