"""The horizon of a topic's models: the rows that each gets in a span of time."""

from itertools import pairwise

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key


class Pace:
    def __init__(self, seconds: float) -> None:
        self._width = min(max(1, round(1000 * seconds)), 1 << 50)

    def count(self, models: Models, rows: Rows, learned: Ints, times: Ints) -> None:
        """`times` are those of all the rows, in milliseconds. Kafka gives -1 for a record that has none."""
        if models.settings.model_per is None:
            keys: list[str | None] = [None]
            times = times if len(learned) == len(times) else times[learned]
            times = times[times > 0]
            owners = np.zeros(len(times), np.int8)
        else:
            counted = np.zeros(len(rows), np.bool_)
            counted[learned] = times[learned] > 0
            groups = split_by_key(rows, models.settings.model_per)[0]
            keys, order = list(groups), np.concatenate([np.arange(0), *groups.values()])
            owners = np.repeat(np.arange(len(keys)), list(map(len, groups.values())))[counted[order]]
            times = times[order[counted[order]]]
        if not len(times):
            return
        spans = times // self._width
        edges = np.flatnonzero(np.r_[True, (spans[1:] != spans[:-1]) | (owners[1:] != owners[:-1]), True])
        owners, spans, sizes = owners[edges[:-1]], spans[edges[:-1]].tolist(), np.diff(edges).tolist()
        firsts = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1], True])
        runs, places = pairwise(firsts.tolist()), pairwise(edges[firsts].tolist())
        for owner, (first, end), (start, stop) in zip(
            owners[firsts[:-1]].tolist(), runs, places, strict=True
        ):
            learner = models.learners[keys[owner]]
            learner.arrivals = learner.arrivals.in_spans_of(self._width)
            learner.arrivals.add(times[start:stop], spans[first:end], sizes[first:end])

    def __call__(self, learner: Learner) -> float:
        return learner.arrivals.in_spans_of(self._width).rows()
