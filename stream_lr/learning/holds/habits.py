"""The marks of a wrong unit or sign, or of a stuck source, in a number's own values.

On a noisy stream such rows may err no more than others, and yet teach a slope that is 100 times too large.
"""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints

FEWEST_ROWS, MOST_ROWS = 128, 2048  # To learn habits from.
LEAST_TURNS = 0.1  # Of its steps, up and down alike. A counter or a date may start again, or stand still.
FAR = 10.0  # Times beyond its range.
CLEAR_OF_ZERO = 0.1  # Its first percentile over its median, if a tenth of that is to be out of range.
JUMP = 0.5  # Of its median, or of the new value if that is larger.
STILL = 1 / 20  # Of its median step.
RUN_ROOM, SHORTEST_RUN, LONGEST_RUN = 4, 6, 64  # A run of such steps must be so many times its longest.
LEAST_EFFECT = 0.25  # Of a field that is not to stand still, in deviations of the error.


class Habits(NamedTuple):
    """Each array has an entry for each number."""

    low: Floats
    high: Floats
    median: Floats  # Its size.
    step: Floats  # A smaller one is none.
    patience: Floats  # So many of those in a row are odd.
    last: Floats
    run: Ints  # Of those, up to the last value.

    @classmethod
    def of(cls, values: Floats, effects: Floats) -> "Habits":
        """`values` has a row for each number, and `effects` its slope in deviations of the error."""
        count, steps = values.shape[1], np.diff(values)
        is_lively = np.minimum((steps > 0).mean(axis=1), (steps < 0).mean(axis=1)) >= LEAST_TURNS
        ends = np.sort(values)[:, [0, count // 100, count // 2, -1 - count // 100, -1]].T
        is_negative = ends[2] < 0
        least, first, median, _, most = np.where(is_negative, -ends[::-1], ends)
        high = FAR * np.maximum(most, -least)
        low = np.where(least < 0, -high, -median / FAR)
        is_clear = (first > CLEAR_OF_ZERO * median) & (least > first / FAR) & (least > 0)
        low = np.where(is_clear, first / FAR, low)
        low, high = np.where(is_negative, [-high, -low], [low, high])
        is_bounded = is_lively & (median > 0)

        step = STILL * np.sort(np.abs(steps))[:, count // 2]
        runs = _runs(np.abs(steps) < step[:, None], np.zeros(len(step), np.int64))
        patience = np.maximum(RUN_ROOM * runs.max(axis=1), SHORTEST_RUN)
        matters = np.abs(effects) * (ends[3] - ends[1]) / 4 >= LEAST_EFFECT
        return cls(
            np.where(is_bounded, low, -np.inf),
            np.where(is_bounded, high, np.inf),
            median,
            step,
            np.where(is_lively & matters & (patience <= LONGEST_RUN), patience, np.inf),
            values[:, -1].copy(),
            runs[:, -1].copy(),
        )

    def are_odd(self, values: Floats) -> tuple[Flags, Ints]:
        """For each of the next rows; and the runs up to it. A missing value is never odd."""
        runs = _runs(np.abs(np.diff(values, prepend=self.last[:, None])) < self.step[:, None], self.run)
        odd = (values < self.low[:, None]) | (values > self.high[:, None]) | (runs >= self.patience[:, None])
        return np.asarray(odd.any(axis=0)), runs

    def is_sudden(self, values: Floats, runs: Ints) -> bool:
        """Whether the next row is odd, and not only as a temperature is that falls through 0 step by step."""
        is_outside = (values < self.low) | (values > self.high)
        has_jumped = ~(np.abs(values - self.last) < JUMP * np.maximum(self.median, np.abs(values)))
        return bool(((is_outside & has_jumped) | (runs >= self.patience)).any())


def _runs(flags: Flags, before: Ints) -> Ints:
    places = np.arange(flags.shape[1])
    return np.asarray(places - np.maximum.accumulate(np.where(flags, -1 - before[:, None], places), axis=1))
