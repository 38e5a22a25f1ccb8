"""What a report needs from a run, in bounded memory however long the file is."""

from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.cli.summary import costs
from stream_lr.learning.discovery.effects import Effects, effects
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.rows.keys import split_by_key
from stream_lr.scoring.message import Message
from stream_lr.scoring.model import Model
from stream_lr.settings.model import ModelSettings

MAX_TRACED_MODELS = 4
_MAX_SNAPSHOTS = 400
MAX_PAIRS = 2000
_HELD_IN_A_HORIZON = 16
_HORIZON_GROWTH = 10  # The most that a file's horizon grows by at a time.


class Snapshot(NamedTuple):
    """Coefficients are in the order of the terms, after the intercept. What is unknown is NaN."""

    samples: int
    places: dict[str, int]
    costs: Floats  # Of what was served, of the three fits, and of predicting the mean.
    served: Floats
    exact: Floats
    errors: Floats


class Path:
    """One model's course. When it is full, every other snapshot goes."""

    def __init__(self) -> None:
        self.snapshots: list[Snapshot] = []
        self.changes: dict[int, list[str]] = {}
        self._seen = 0
        self._stride = 1

    def add(self, message: Message, *, final: bool = False) -> None:
        if message.drift and (change := message.drift.last_change):
            self.changes[change.samples] = change.terms
        if final or self._seen % self._stride == 0:
            self.snapshots.append(_snapshot(message))
        self._seen += 1
        if len(self.snapshots) > _MAX_SNAPSHOTS and not final:
            self.snapshots, self._stride = self.snapshots[::2], self._stride * 2


class Pairs:
    """A uniform sample of predictions with their targets. Every nth row could miss a cycle."""

    def __init__(self) -> None:
        self.total = 0
        self._kept = np.empty((0, 4))
        self._random = np.random.default_rng(0)

    def add(self, predictions: Floats, targets: Floats) -> None:
        size = len(targets)
        rows = np.arange(self.total + 1, self.total + size + 1)
        pool = np.vstack(
            [self._kept, np.column_stack([self._random.random(size), rows, predictions, targets])]
        )
        pool = pool[np.isfinite(pool[:, 2])]
        self._kept = pool[np.argsort(pool[:, 0])[:MAX_PAIRS]]
        self.total += size

    def columns(self) -> tuple[Floats, Floats, Floats]:
        """Row counts, predictions and targets."""
        return self._kept[:, 1], self._kept[:, 2], self._kept[:, 3]


class AgedReader:
    """Scores rows as the printed RMSE does: with messages that are at least the present horizon old."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._horizons: list[tuple[int, int]] = [(0, 1)]  # From each count of rows on.

    def add(self, message: Message) -> None:
        horizon = message.horizon or 1
        if horizon != self._horizons[-1][1]:
            self._horizons.append((message.samples, horizon))
        if (
            not self._messages
            or message.samples >= self._messages[-1].samples + horizon // _HELD_IN_A_HORIZON
        ):
            self._messages.append(msgspec.structs.replace(message, fits={}))

    def score(self, rows: Rows, index: Ints, samples: int) -> Floats:
        """For the rows that took the model to `samples`. NaN where no message was old enough."""
        numbers, (starts, horizons) = np.arange(samples - len(index), samples) + 1, np.array(self._horizons).T
        newest = numbers - horizons[starts.searchsorted(numbers, "right") - 1]
        held = np.array([message.samples for message in self._messages])
        chosen, predictions = held.searchsorted(newest, "right") - 1, np.full(len(index), np.nan)
        edges = np.flatnonzero(np.r_[True, chosen[1:] != chosen[:-1], True])
        for first, end in pairwise(edges.tolist()):
            if chosen[first] >= 0:
                model = Model(self._messages[chosen[first]])
                predictions[first:end] = model.score(take_rows(rows, index[first:end]))
        del self._messages[: max(0, held.searchsorted(samples - _HORIZON_GROWTH * horizons[-1]) - 1)]
        return predictions


class Trace:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.paths: dict[str | None, Path] = {}
        self.pairs = Pairs()
        self.effects: dict[str | None, Effects] = {}
        self._readers: defaultdict[str | None, AgedReader] = defaultdict(AgedReader)

    def add(self, message: Message, *, final: bool = False) -> None:
        if message.key in self.paths or len(self.paths) < MAX_TRACED_MODELS:
            self.paths.setdefault(message.key, Path()).add(message, final=final)
            if not (self.settings.horizon_rows or self.settings.join_on or self.settings.pool):
                self._readers[message.key].add(message)

    def finish(self, messages: list[Message], models: Models) -> None:
        for message in (each for each in messages if not each.is_pool):
            self.add(message, final=True)
            learner = models.learners[message.key]
            if message.key in self.paths and learner.discovery:
                sample = learner.discovery.sample(learner.regression)
                self.effects[message.key] = effects(message, learner.encoder, sample)

    def add_rows(self, rows: Rows, outcome: Outcome, models: Models) -> None:
        """With --horizon or --pool, the learner's own predictions are the reader's."""
        predictions = outcome.predictions
        for key in outcome.retired:
            self.paths.pop(key, None)
            self._readers.pop(key, None)
        if not (self.settings.horizon_rows or self.settings.pool):
            predictions, learned = np.full(len(predictions), np.nan), take_rows(rows, outcome.learned)
            for key, index in split_by_key(learned, self.settings.model_per)[0].items():
                if key in self._readers and key not in outcome.retired and len(index):
                    samples = models.learners[key].samples
                    predictions[index] = self._readers[key].score(learned, index, samples)
        self.pairs.add(predictions, outcome.targets)


@lru_cache(maxsize=MAX_TRACED_MODELS)  # Snapshots with the same terms share it.
def _places(names: tuple[str, ...]) -> dict[str, int]:
    return {name: place for place, name in enumerate(names)}


def _snapshot(message: Message) -> Snapshot:
    names, exact = list(message.coefficients), message.fits.get("exact")
    recent = [*costs(message).values(), message.references.mean if message.references else None]
    served = np.array([message.intercept, *message.coefficients.values()])
    values = errors = np.full(len(served), np.nan)
    if exact:
        values = np.array([exact.intercept, *map(exact.coefficients.get, names)], float)
        errors = np.array([exact.intercept_std_error, *map((exact.std_errors or {}).get, names)], float)
    return Snapshot(
        message.samples, _places(("intercept", *names)), np.array(recent, float), served, values, errors
    )
