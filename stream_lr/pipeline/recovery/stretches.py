"""From the rows of a shock to their offsets, so that an operator knows what to skip."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.learning.learner import Learner
from stream_lr.learning.upsets import Upset
from stream_lr.pipeline.records import Course
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.state.catalogue import Stretch

KEPT_BATCHES, KEPT_ROWS = 1024, 30_000  # With keys, a few megabytes.
MOST_STRETCHES = 16  # After one checkpoint. Later ones widen the last.

Offsets = dict[int, int]


class _Learned(NamedTuple):
    course: Course
    records: Ints  # For each row, its record's place in the step.
    groups: dict[str | None, Ints] | None
    learned: Ints


class Recent:
    """The records of the rows that were learned last. After a restart, stretches may be wider."""

    def __init__(self, model_per: str | None) -> None:
        self._model_per, self._rows = model_per, 0
        self._batches: deque[_Learned] = deque()

    def add(self, course: Course, records: Ints, rows: Rows, learned: Ints) -> None:
        if len(learned):
            groups = split_by_key(rows, self._model_per)[0] if self._model_per else None
            self._batches.append(_Learned(course, records, groups, learned))
            self._rows += len(records)

    def trim(self) -> None:
        batches = self._batches
        while len(batches) > KEPT_BATCHES or (batches and self._rows - len(batches[0].records) > KEPT_ROWS):
            self._rows -= len(batches.popleft().records)

    def locate(self, learner: Learner, upset: Upset) -> Offsets:
        """The offsets before a shock's first row, or none if that is too long ago; or after its last."""
        if upset.kind == "return":
            oldest = self._batches[0].course, int(self._batches[0].records[0])
            course, record = self._find(learner, upset.end - 1 + upset.undone) or oldest
            return course.reached(record + 1)[0]
        found = self._find(learner, upset.samples + upset.undone)
        return found[0].reached(found[1])[0] if found else {}

    def _find(self, learner: Learner, sample: int) -> tuple[Course, int] | None:
        back = max(1, learner.samples - sample)
        for course, records, groups, learned in reversed(self._batches):
            if groups is not None and learner.key not in groups:
                continue
            own = learned if groups is None else _among(groups[learner.key], learned)
            if back <= len(own):
                return course, int(records[own[-back]])
            back -= len(own)
        return None


def _among(rows: Ints, learned: Ints) -> Ints:
    return np.asarray(rows[learned.take(learned.searchsorted(rows), mode="clip") == rows])


def note_shock(stretches: list[Stretch], since: Offsets) -> bool:
    """Returns whether it begins a stretch of its own."""
    last = stretches[-1] if stretches else None
    is_apart = last and not last.lasts and all(since.get(at, 0) >= end for at, end in last.until.items())
    if not last or (is_apart and len(stretches) < MOST_STRETCHES):
        stretches.append(Stretch(dict(since), shocks=1))
        return True
    last.since = {at: min(offset, last.since.get(at, offset)) for at, offset in (last.since | since).items()}
    last.shocks += 1
    return False


def end_all(stretches: Iterable[Stretch], until: Offsets) -> None:
    """A rollback has dropped their rows, so no model is left to tell of their end."""
    for stretch in stretches:
        stretch.until, stretch.passed = dict(until) if stretch.lasts else stretch.until, stretch.shocks


def note_return(stretches: list[Stretch], until: Offsets) -> Stretch | None:
    """Returns the stretch that this has ended."""
    stretch = next((each for each in reversed(stretches) if each.passed < each.shocks), None)
    if not stretch:
        return None
    lasted, stretch.passed = stretch.lasts, stretch.passed + 1
    stretch.until = stretch.until | {at: max(end, stretch.until.get(at, 0)) for at, end in until.items()}
    return stretch if lasted and not stretch.lasts else None
