"""Cuts rows where the pool's terms change, and where a label's row has only just been scored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.features.encoder import Encoder, Segment
from stream_lr.kernels.pool import following as f
from stream_lr.kernels.waiting.matching import LEARN, SCORE
from stream_lr.learning.fleet import Groups
from stream_lr.learning.forecasting import Tasks
from stream_lr.rows.columns import Rows


class Piece(NamedTuple):
    """The rows from `start` to `end`, in one set of terms. The arrays have only those."""

    start: int
    end: int
    x: Floats
    lines: Floats  # As kernels/pool/following.py has them.
    is_encoded: Flags
    first: Segment | None  # If its first row changed the terms.


def encode(encoder: Encoder, rows: Rows, learns: Flags, reach: tuple[float, float]) -> Iterator[Piece]:
    """Rows that are not learned are read as the rows before them have left the encoder."""
    segments, width = [], len(encoder.columns)
    for index in np.split(np.arange(len(rows)), np.flatnonzero(learns[1:] != learns[:-1]) + 1):
        if learns[index[0]]:
            segments += encoder.encode(rows, index)[0]
        else:
            x, nothing = encoder.peek(rows, index, reach), np.full(len(index), np.nan)
            segments.append(Segment(index, x, nothing, nothing, None, encoder.columns))
    cuts = [at for at, segment in enumerate(segments) if segment.change]
    starts = [0, *(int(segments[at].index[0]) for at in cuts), len(rows)]
    for number, (at, until) in enumerate(zip([0, *cuts], [*cuts, len(segments)], strict=True)):
        start, end, first = starts[number], starts[number + 1], segments[at] if number else None
        x = np.zeros((end - start, len(first.columns) if first else width))
        lines, is_encoded = np.full((end - start, f.COLUMNS), np.nan), np.zeros(end - start, np.bool_)
        for segment in segments[at:until]:
            own = segment.index - start
            x[own], is_encoded[own] = segment.x, True
            lines[own, f.TARGET], lines[own, f.WEIGHT] = segment.y, segment.weight
        if end > start:
            yield Piece(start, end, x, lines, is_encoded, first)


def within(groups: Groups, start: int, end: int) -> Groups:
    cut = ((learner, index[slice(*index.searchsorted((start, end)))]) for learner, index in groups.items())
    return {learner: index for learner, index in cut if len(index)}


def scored_at(tasks: Tasks) -> Ints:
    """For each row that is only learned, the row of the batch at which it was scored; else -1."""
    scored, found = np.flatnonzero(tasks.does & SCORE), np.full(len(tasks.does), -1)
    if len(scored) and len(late := np.flatnonzero(tasks.does == LEARN)):
        scored = scored[np.argsort(tasks.tickets[scored])]
        places = scored[tasks.tickets[scored].searchsorted(tasks.tickets[late]) % len(scored)]
        found[late] = np.where(tasks.tickets[places] == tasks.tickets[late], places, -1)
    return found


def turn_rows(index: Ints, scored: Ints) -> int:
    """A model judges a prediction as it learns the label, and by then that must be the published one."""
    waits = scored[index] >= index[0]
    return int(waits.argmax()) if waits.any() else len(index)
