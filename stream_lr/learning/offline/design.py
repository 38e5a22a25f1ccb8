"""Gathers the rows of a file as one matrix of terms."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.errors import StreamLRError
from stream_lr.features.derived import prepared
from stream_lr.features.diagnosis import Survey
from stream_lr.features.encoder import Encoder, Segment
from stream_lr.features.notices import notices_of
from stream_lr.formats.updates import Updates
from stream_lr.learning.serving.trend import wild_times
from stream_lr.rows.batch import Batch, Rejection
from stream_lr.rows.ranges import restated, screened
from stream_lr.scoring.seen import Seen
from stream_lr.settings.model import ModelSettings


class Design(NamedTuple):
    x: Floats
    y: Floats
    weight: Floats


class Intake:
    """Encodes batches, and keeps count of what they held besides usable rows."""

    def __init__(self, encoder: Encoder, settings: ModelSettings, survey: Survey | None) -> None:
        self.rejections: list[Rejection] = []
        self.skipped = 0
        # Rows whose target proved to be a code, or whose time wild, after they had been taken.
        self.voided = 0
        self.survey = survey or Survey(settings)
        self.seen = Seen()
        self._updates = Updates(settings)
        self._encoder = encoder
        self._settings = settings

    def segments(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Segment]]:
        for as_read in batches:
            rows, invalid = screened(prepared(as_read.rows, self._settings), self._settings)
            batch = replace(as_read, rows=rows)
            segments, refused = [], []
            for index in self._updates.sift(batch.rows, lambda _: self._encoder.fields, self._skip):
                encoded, rejected = self._encoder.encode(batch.rows, index)
                segments += encoded
                refused += rejected
            rejections = batch.rejections_with(restated(refused, invalid))
            self.rejections += rejections
            self.skipped += len(batch.skipped)
            self.seen.add(as_read.rows, (segment.index for segment in segments))
            self.survey.add(as_read, rejections)
            yield from ((batch, segment) for segment in segments)

    def _skip(self, key: str | None) -> None:
        self.skipped += 1

    def design(self, batches: Iterable[Batch]) -> Design:
        parts: list[Design] = []
        codes: list[float] = []
        for _, segment in self.segments(batches):
            if (change := segment.change) and parts:
                x, y, weight = _joined(parts)
                parts = [Design(change.extend(x), y, weight)]
                codes += change.code[:1] if change.code else []
            parts.append(Design(segment.x, segment.y, segment.weight))
        if not parts:
            raise StreamLRError(self.survey.nothing_learned())
        design = _joined(parts)
        coded = np.isin(design.y, codes)
        if (trend := self._encoder.trend) and (wild := wild_times(design.x[:, trend.column])).any():
            coded |= wild
            date = np.datetime64(int(design.x[wild, trend.column][0]), "D")
            notices_of(self._settings).warn(
                f"Left out {wild.sum():,} row(s) with a time far from all the others, such as {date}."
            )
        self.voided = int(coded.sum())
        return Design(*(array[~coded] for array in design)) if self.voided else design


def _joined(parts: list[Design]) -> Design:
    return Design(*map(np.concatenate, zip(*parts, strict=True)))
