"""The stages that every row passes, whether it came from a topic, a file, the demo or the estimator."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.diagnosis import Survey
from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.learning.serving.track import Track
from stream_lr.learning.waiting.room import JoinCounts
from stream_lr.pipeline.pace import Pace
from stream_lr.pipeline.predictions.joining import Join
from stream_lr.pipeline.predictions.predicting import Passed, Places, moments_of, predict_and_learn
from stream_lr.rows.batch import Batch, Reason, batch_from_columns
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.rows.times import milliseconds
from stream_lr.scoring.message import Message
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices


class Report(NamedTuple):
    """For the metrics: every model's message at first, and then those that changed, with the totals."""

    messages: Sequence[Message]
    samples: int
    skipped: int
    rejected: Mapping[Reason, int]
    solve_seconds: float
    solves: int
    labels: JoinCounts | None = None
    predictions: int = 0  # Since the shard was restored.
    retired: int = 0
    withdrawn: Sequence[str | None] = ()  # The keys whose models have gone since the last report.


class Pipeline:
    def __init__(self, models: Models, horizon: float | Pace = 1, survey: Survey | None = None) -> None:
        """`horizon` is for messages, unless the settings give one in rows."""
        self.models = models
        self.survey = survey or Survey(models.settings)
        seconds = models.settings.horizon_seconds if models.settings.time else None
        self._horizon, self._is_timed = Pace(seconds) if seconds else horizon, bool(seconds)
        self._join = Join(models, models.waiting) if models.waiting else None
        self._surveying = True

    def learn(self, batch: Batch, times: Ints | None = None, offsets: Ints | None = None) -> Outcome:
        """The stages, in order. `times` and `offsets` have each origin's, if the rows came in records."""
        outcome = self.models.learn(batch, None, moments_of(batch, self.models.settings, times, offsets))
        self._count(batch.rows, outcome, None if times is None else times[batch.origins])
        if self._surveying or outcome.rejections:
            self.survey.add(batch, outcome.rejections)
        return outcome

    def predict(self, batch: Batch, places: Places) -> Passed:
        """In place of `learn`: each row is scored first, and with --join-on may then wait for its label."""
        take = self._join.take if self._join else partial(predict_and_learn, self.models)
        passed = take(batch, places)
        for number, (rows, outcome, times, *_) in enumerate(passed.lessons, 1):
            later = (key for lesson in passed.lessons[number:] for key in lesson.outcome.retired)
            self._count(rows, outcome, times, later)
        if self._surveying or passed.rejections:
            self.survey.add(batch, passed.rejections)
        return passed

    def _count(self, rows: Rows, outcome: Outcome, times: Ints | None, later: Iterable[str] = ()) -> None:
        """`later` are the keys that have been retired since."""
        times = milliseconds(rows, self.models.settings) if self._is_timed else times
        if isinstance(self._horizon, Pace) and times is not None:
            if retired := outcome.retired | dict.fromkeys(later, len(rows)):
                groups, times = split_by_key(rows, self.models.settings.model_per)[0], times.copy()
                for key in retired.keys() & groups.keys():  # Those rows went to a model that is no more.
                    times[groups[key][groups[key] < retired[key]]] = -1
            self._horizon.count(self.models, rows, outcome.learned, times)

    def horizon_of(self, learner: Learner) -> float:
        """With late labels, the rows that a model has learned are that much older to begin with."""
        if not isinstance(self._horizon, Pace):
            return self._horizon
        rows, settings = self._horizon(learner), self.models.settings
        if settings.join_on and not settings.horizon_seconds:
            return rows + Track(learner.track, settings.interval_level).delay
        return rows

    def absent_fields(self) -> list[str]:
        """Once a row has been of use, and only once: a sentence for each named field that no row has had."""
        if not (self._surveying and self.survey.rows and (self.models.samples or self.models.taken)):
            return []
        self._surveying = False
        return self.survey.absent_fields(target=not self.models.samples)

    def publish(self, now: float | None = None, *, fresh: bool, first_version: int = 1) -> list[Message]:
        """A new version of each model that has changed. `now` is in seconds since the epoch."""
        messages = self.models.publish(fresh=fresh, first_version=first_version, horizon=self.horizon_of)
        for message in messages:
            if now and message.held and not message.held.timestamp:
                holder = self.models.pool if message.is_pool else self.models.learners[message.key]
                message.held.timestamp = holder.held_at = now  # type: ignore[union-attr]
        return _stamped(messages, now)

    def messages(self, now: float | None = None, *, fresh: bool) -> list[Message]:
        """Every model as it stands."""
        return _stamped(self.models.messages(fresh=fresh, horizon=self.horizon_of), now)

    def report(self, messages: Sequence[Message]) -> Report:
        models = self.models
        counts = models.samples, models.skipped, dict(models.rejected)
        return Report(
            messages,
            *counts,
            models.solve_seconds,
            models.solves,
            models.waiting.counts() if models.waiting else None,
            retired=models.retired,
        )


def _stamped(messages: list[Message], now: float | None) -> list[Message]:
    for message in messages:
        message.timestamp = now
    return messages


def warm_up_join() -> None:
    """Load or compile the kernels that score rows and let them wait."""
    models, row = Models(ModelSettings(join_on="id"), "warm-up"), np.arange(20)
    columns = {"id": row // 2, "x": np.where(row % 2, np.nan, row), "y": np.where(row % 2, row, np.nan)}
    Pipeline(models).predict(
        batch_from_columns(columns), Places(row, 0 * row, row, Slices.of([b"k"] * len(row)))
    )
    if models.waiting:
        models.waiting.done.copy(0, 1)
