"""Owns the table that tracks prediction intervals, and reads it for a horizon."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from stream_lr.arrays import aligned
from stream_lr.kernels.serving import intervals as k
from stream_lr.kernels.vectors import WIDTH
from stream_lr.learning.saving import State
from stream_lr.scoring.interval import Interval, bound_line

FARTHEST = 3.0  # Past so many times the oldest age that has errors, an interval widens no further.
LEAST_OF_YOUNGEST = 0.85
UNSETTLED = 100  # After a change of level, the steps are as long as after this many rows.
_NO_TRAIL = np.empty((0, 2))


class Intervals:
    def __init__(self, level: float, ages: Sequence[int] = (1,), periods: Sequence[float] = (1,)) -> None:
        """The first age is that of the rows' own predictions. A line is kept at each age's period."""
        self._level, self._ages = level, ages
        # Errors run in streaks, so a few of them tell little of an old age.
        self._least_rows = [max(k.FIRST_ROWS, age // 2) for age in ages]
        table = aligned(np.zeros((k.ROWS + (4 * k.SLOTS // WIDTH if ages[0] > 1 else 0), WIDTH)))
        table[k.TAIL], table[k.PACE] = (1 - level) / 2, math.sqrt(2 / (1 - level))
        table[k.PER_AGE, : len(ages)], table[k.PERIOD, : len(ages)] = np.divide(1, ages), periods
        table[k.PERIOD, len(ages) :] = math.inf
        table[k.CAUTION], table[k.LEAST_STRETCH] = 1, 0.8
        self.gauge = k.Gauge(table, _NO_TRAIL)
        self._clear(0)
        table[k.OPEN, 0], table[k.DUE, 0], table[k.ROWS :] = 1, math.inf, math.nan

    def start_afresh(self, samples: int) -> None:
        """After a change, errors of the fits from before it say nothing of how a new one will age."""
        table = self.gauge.table
        table[k.RENEWAL, 0] = samples + self._ages[0] + table[k.PERIOD, 0]
        self._clear(1)

    def _clear(self, first: int) -> None:
        table = self.gauge.table[: k.SAVED, first:]
        table[:] = 0
        table[k.STRETCH], table[k.QUANTILE : k.TILT] = 1, first_guess(self._level)
        table[k.LINE : k.SEEN] = table[k.WAITING : k.OPEN] = math.nan

    def interval(self, horizon: float = 1) -> Interval | None:
        """None until there have been enough errors."""
        columns = self.gauge.table[: k.SETTLED, : len(self._ages)].T.tolist()
        ready = [
            (age, column)
            for age, column, least in zip(self._ages, columns, self._least_rows, strict=True)
            if column[k.SEEN] >= least
        ]
        if not ready:
            return None
        ready = ready[:1] if ready[0][0] == horizon else sorted(ready)
        column = _at_age(horizon, ready)
        # An old age is slow to see the noise rise, but its errors cannot be much below a younger one's.
        widening = max(1.0, LEAST_OF_YOUNGEST * ready[0][1][k.SLOW] / (column[k.SLOW] or math.inf))
        return interval_of(self._level, column, widening)

    def state(self) -> State:
        table = self.gauge.table
        saved = {"level": self._level, "ages": self._ages, "table": table[: k.SAVED, : len(self._ages)]}
        return saved | ({"delayed": table[k.ROWS :]} if len(table) > k.ROWS else {})

    def restore(self, state: State) -> None:
        """An age that the state lacks starts afresh. Another level starts from the wider of two guesses."""
        table, saved, delayed = self.gauge.table, state["table"], state.get("delayed")
        for number, (age, was) in enumerate(zip(self._ages, state["ages"], strict=False)):
            if age == was and len(saved) == k.SAVED:
                table[: k.SAVED, number] = saved[:, number]
        if state["level"] != self._level:
            ratio = max(guess(self._level) / guess(state["level"]) for guess in (first_guess, _normal))
            table[k.LINE : k.SEEN] *= ratio
            table[k.QUANTILE : k.DUE] *= ratio
            table[k.JUDGED : k.SETTLED], table[k.WAITING : k.OPEN] = 0, math.nan
            table[k.SETTLED] = np.minimum(table[k.SETTLED], UNSETTLED)
        elif delayed is not None and state["ages"][0] == self._ages[0]:
            table[k.ROWS :] = delayed


def interval_of(level: float, column: list[float], widening: float = 1.0) -> Interval | None:
    low, low_slope, high, high_slope = line = [widening * value for value in column[k.LINE : k.SEEN]]
    if not math.isfinite(sum(line)):
        return None
    judged = column[k.JUDGED]
    about = column[k.CENTRE], column[k.SPREAD], column[k.SLOW]
    return Interval(
        level,
        bound_line(-low, -low_slope, *about),
        bound_line(high, high_slope, *about),
        round(1 - column[k.MISSED] / judged, 3) if judged >= k.FIRST_ROWS else None,
    )


def first_guess(level: float) -> float:
    """The quantile of logistic noise, in mean absolute errors."""
    return math.log((1 + level) / (1 - level)) / math.log(4)


def _normal(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def _at_age(horizon: float, ready: list[tuple[int, list[float]]]) -> list[float]:
    """Between two ages, a column lies between theirs. Past the oldest, its lines widen as the errors do."""
    upper = bisect_right([age for age, _ in ready], horizon)
    if not upper or len(ready) == 1:
        return ready[0][1]
    (young, near), (old, far) = ready[min(upper, len(ready) - 1) - 1 :][:2]
    if horizon < old:
        part = math.log(horizon / young) / math.log(old / young)
        return [a + part * (b - a) for a, b in zip(near, far, strict=True)]
    grows = old > young and far[k.SLOW] > near[k.SLOW] > 0
    power = min(math.log(far[k.SLOW] / near[k.SLOW], old / young), 1.0) if grows else 0.0
    widening = min(horizon / old, FARTHEST) ** power
    return [widening * value for value in far[: k.SEEN]] + far[k.SEEN :]
