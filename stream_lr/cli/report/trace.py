"""What a report needs from a run, in bounded memory however long the file is."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.cli.summary import FITS
from stream_lr.scoring.message import Message

MAX_TRACED_MODELS = 4
_MAX_SNAPSHOTS = 400
_MAX_PAIRS = 2000


class Snapshot(NamedTuple):
    """Coefficients are in the order of the terms, after the intercept. What is unknown is NaN."""

    samples: int
    costs: Floats  # Of FITS, and then of predicting the mean.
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
        self._kept = pool[np.argsort(pool[:, 0])[:_MAX_PAIRS]]
        self.total += size

    def columns(self) -> tuple[Floats, Floats, Floats]:
        """Row counts, predictions and targets."""
        return self._kept[:, 1], self._kept[:, 2], self._kept[:, 3]


class Trace:
    def __init__(self) -> None:
        self.paths: dict[str | None, Path] = {}
        self.pairs = Pairs()

    def add(self, message: Message, *, final: bool = False) -> None:
        if message.key in self.paths or len(self.paths) < MAX_TRACED_MODELS:
            self.paths.setdefault(message.key, Path()).add(message, final=final)


def _snapshot(message: Message) -> Snapshot:
    names, exact = list(message.coefficients), message.fits.get("exact")
    costs = [fit.cost if (fit := message.fits.get(name)) else None for name in FITS]
    costs.append(message.references.mean if message.references else None)
    served = np.array([message.intercept, *message.coefficients.values()])
    values = errors = np.full(len(served), np.nan)
    if exact:
        values = np.array([exact.intercept, *map(exact.coefficients.get, names)], float)
        errors = np.array([exact.intercept_std_error, *map((exact.std_errors or {}).get, names)], float)
    return Snapshot(message.samples, np.array(costs, float), served, values, errors)
