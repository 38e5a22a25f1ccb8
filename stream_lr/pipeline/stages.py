"""The stages that every row passes, whether it came from a topic, a file, the demo or the estimator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.diagnosis import Survey
from stream_lr.learning.models import Models, Outcome
from stream_lr.pipeline.pace import Pace
from stream_lr.rows.batch import Batch, Reason
from stream_lr.rows.times import DAY, EARLIEST, TIME, with_times
from stream_lr.scoring.message import Message


class Report(NamedTuple):
    """For the metrics: every model's message at first, and then those that changed, with the totals."""

    messages: Sequence[Message]
    samples: int
    skipped: int
    rejected: Mapping[Reason, int]
    solve_seconds: float
    solves: int


class Pipeline:
    def __init__(self, models: Models, horizon: float | Pace = 1, survey: Survey | None = None) -> None:
        """`horizon` is for messages, unless the settings give one in rows."""
        self.models = models
        self.survey = survey or Survey(models.settings)
        seconds = models.settings.horizon_seconds if models.settings.time else None
        self._horizon, self._is_timed = Pace(seconds) if seconds else horizon, bool(seconds)
        self._surveying = True

    def learn(self, batch: Batch, times: Ints | None = None) -> Outcome:
        """The stages, in order. `times` has each origin's timestamp, if the rows came in records."""
        outcome = self.models.learn(batch)
        if isinstance(self._horizon, Pace) and self._is_timed:
            self._horizon.count(self.models, batch.rows, outcome.learned, self._milliseconds(batch))
        elif isinstance(self._horizon, Pace) and times is not None:
            self._horizon.count(self.models, batch.rows, outcome.learned, times[batch.origins])
        if self._surveying or outcome.rejections:
            self.survey.add(batch, outcome.rejections)
        return outcome

    def _milliseconds(self, batch: Batch) -> Ints:
        """By --time, and above 0."""
        settings = self.models.settings
        timed = with_times(batch.rows, settings)
        seconds = np.nan_to_num(timed.numbers[:, timed.position[TIME]]) - (EARLIEST - 2 * DAY)
        return np.round(1000 * seconds).astype(np.int64)

    def absent_fields(self) -> list[str]:
        """Once there is a model, and only once: a sentence for each named field that no row has had."""
        if not (self._surveying and self.survey.rows and self.models.samples):
            return []
        self._surveying = False
        return self.survey.absent_fields()

    def publish(self, now: float | None = None, *, fresh: bool, first_version: int = 1) -> list[Message]:
        """A new version of each model that has changed. `now` is in seconds since the epoch."""
        messages = self.models.publish(fresh=fresh, first_version=first_version, horizon=self._horizon)
        return _stamped(messages, now)

    def messages(self, now: float | None = None, *, fresh: bool) -> list[Message]:
        """Every model as it stands."""
        return _stamped(self.models.messages(fresh=fresh, horizon=self._horizon), now)

    def report(self, messages: Sequence[Message]) -> Report:
        models = self.models
        counts = models.samples, models.skipped, dict(models.rejected)
        return Report(messages, *counts, models.solve_seconds, models.solves)


def _stamped(messages: list[Message], now: float | None) -> list[Message]:
    for message in messages:
        message.timestamp = now
    return messages
