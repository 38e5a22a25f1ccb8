"""Reads what a model knows of the predictions that were published for it, once their labels came."""

import math
from functools import cache

import msgspec
import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels import forecasting as k
from stream_lr.kernels.costs import LARGEST_SQUARE
from stream_lr.kernels.serving import intervals
from stream_lr.learning.serving.intervals import Intervals, interval_of
from stream_lr.scoring.message import Message

# The first delay's rows get a young age's interval, and each later delay brings one independent error.
CAUTION = 5.0
LEAST_STRETCH = 0.6  # Takes that back where streaks prove much shorter than the delay.
SAME_AGE = 1.1  # A reader up to so many times as old as the predictions errs as they do.


def scratch_table(level: float) -> Floats:
    """The table into which the kernel loads a track's intervals."""
    table = Intervals(level).gauge.table
    table[intervals.CAUTION], table[intervals.LEAST_STRETCH] = CAUTION, LEAST_STRETCH
    return table


@cache
def _blank(level: float) -> bytes:
    track = np.zeros(k.TRACK_SIZE)
    track[k.LEVEL], track[k.GAUGE :] = level, Intervals(level).gauge.table[: intervals.SAVED, 0]
    return track.tobytes()


def for_level(track: bytes, level: float) -> bytes:
    """A model's track, which starts empty. The intervals of another level are forgotten."""
    blank, start, end = _blank(level), 8 * k.LEVEL, 8 * k.LEVEL + 8
    if len(track) != len(blank):
        return blank
    if track[start:end] == blank[start:end]:
        return track
    return track[:start] + blank[start:end] + track[end : 8 * k.GAUGE] + blank[8 * k.GAUGE :]


class Track:
    def __init__(self, track: bytes, level: float) -> None:
        self._values: list[float] = np.frombuffer(for_level(track, level)).tolist()

    @property
    def delay(self) -> float:
        """The rows that are usually learned while one waits for its label."""
        return math.expm1(self._values[k.LOG_AGE])

    def mark(self, message: Message) -> None:
        """Give it the cost that the predictions really had, and their interval if its reader is as old."""
        values = self._values
        squares, weight = sum(values[k.SQUARES : k.WEIGHTS]), sum(values[k.WEIGHTS : k.GAUGE])
        message.cost = min(squares / weight / 2, LARGEST_SQUARE) if weight else None
        if (message.horizon or 1) > SAME_AGE * (self.delay + 1) + 1:
            return
        if interval := interval_of(values[k.LEVEL], values[k.GAUGE :]):
            message.interval = interval
        elif message.interval:  # Its coverage is that of younger readers than there can be.
            message.interval = msgspec.structs.replace(message.interval, coverage=None)
