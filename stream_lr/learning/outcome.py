"""What the models made of a batch."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.learning.learner import Learned
from stream_lr.rows.batch import Rejection


@dataclass
class Outcome:
    """What became of a batch. Each learned row's prediction was made before it was learned."""

    rejections: list[Rejection]
    _runs: list[Learned]
    considered: list[Ints] | None = None  # If not all the rows: some only repeated a database's row.
    bounds: Floats | None = None  # With `keeps_bounds`: low and high for each row of the batch, or NaN.
    retired: dict[str, int] = field(default_factory=dict)  # Each key, and the row before which it last went.

    def add(self, index: Ints, part: "Outcome") -> None:
        """The outcome of these of its rows."""
        self.rejections += part.rejections
        self._runs += [run._replace(rows=index[run.rows]) for run in part._runs]
        self.retired |= {key: int(index[row]) for key, row in part.retired.items()}
        if self.bounds is not None:
            self.bounds[index] = part.bounds

    @cached_property
    def learned(self) -> Ints:
        index = np.concatenate([np.arange(0), *(run.rows for run in self._runs)])
        is_learned = np.zeros(index.max(initial=0) + 1, np.bool_)
        is_learned[index] = True
        return np.flatnonzero(is_learned)  # Several times quicker than a sort.

    @cached_property
    def predictions(self) -> Floats:
        return self._in_order(run.predictions for run in self._runs)

    @cached_property
    def targets(self) -> Floats:
        return self._in_order(run.targets for run in self._runs)

    def _in_order(self, columns: Iterable[Floats]) -> Floats:
        by_row = np.empty(self.learned.max(initial=0) + 1)
        for run, column in zip(self._runs, columns, strict=True):
            by_row[run.rows] = column
        return by_row[self.learned]
