"""Gathers the interval that went with each row's prediction."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.learning.fleet import Fleet, Groups
from stream_lr.learning.learner import Learned
from stream_lr.scoring.output import Output


class Trails:
    """Made before the fleet learns these groups."""

    def __init__(self, fleet: Fleet, groups: Groups) -> None:
        self._trails = []
        for learner, index in groups.items():
            fleet.release(learner)  # Its seat has the last trail.
            regression = learner.regression
            self._trails.append((index, regression.samples, regression.blending.new_trail(len(index))))

    def bounds(self, rows: int, runs: list[Learned], output: Output) -> Floats:
        """Low and high for each of the batch's rows; NaN where there was no interval."""
        bounds, is_learned = np.full((rows, 2), np.nan), np.zeros(rows, np.bool_)
        predictions = np.zeros(rows)
        for run in runs:
            is_learned[run.rows], predictions[run.rows] = True, run.predictions
        for index, start, trail in self._trails:
            learned = index[is_learned[index]]
            bounds[learned] = trail[(start + np.arange(len(learned))) % len(trail)]
        return np.column_stack(output.interval(bounds[:, 0], bounds[:, 1], predictions))
