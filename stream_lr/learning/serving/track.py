"""Reads what a model knows of the predictions that were published for it, once their labels came."""

import math
from functools import cache

import msgspec
import numpy as np

from stream_lr.kernels import forecasting as k
from stream_lr.kernels.costs import LARGEST_SQUARE
from stream_lr.kernels.serving import intervals
from stream_lr.learning.serving.intervals import Intervals
from stream_lr.scoring.message import Message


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
        """Give it the cost and the coverage that the predictions really had."""
        values = self._values
        squares, weight = sum(values[k.SQUARES : k.WEIGHTS]), sum(values[k.WEIGHTS : k.GAUGE])
        message.cost = min(squares / weight / 2, LARGEST_SQUARE) if weight else None
        judged, missed = values[k.GAUGE + intervals.JUDGED], values[k.GAUGE + intervals.MISSED]
        if message.interval:
            coverage = round(1 - missed / judged, 3) if judged >= intervals.FIRST_ROWS else None
            message.interval = msgspec.structs.replace(message.interval, coverage=coverage)
