"""One shard's pipeline with no broker, and a clock that the test advances.

It has one partition and every commit succeeds, so it proves nothing about delivery.
"""

import json

import numpy as np

from stream_lr.pipeline.cadence import Cadence
from stream_lr.pipeline.commits import LAST, Intent
from stream_lr.pipeline.records import Records, Step
from stream_lr.pipeline.trainer import Trainer
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices
from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved, read_saved
from tests.support.streams import encode

START = 1_700_000_000.0


class Driver:
    def __init__(self, **options):
        self.now, self.behind, self.snapshot_seconds = START, False, 0.0
        self.commits, self.orders, self._options = [], [], {}
        self._predicts = False
        self.start(**options)

    def start(self, publish_interval=1, predicts=False, **options):
        """From what was committed, as after a kill. The model's options add to those of earlier starts."""
        self._options |= options
        self._predicts = predicts or self._predicts
        self.service = ServiceSettings(
            topic=("input",),
            name="model",
            publish_interval=publish_interval,
            publish_predictions=self._predicts,
        )
        table = {key: value for key, value, _ in self.read("state")}
        saved = read_saved(table) if table else Saved.blank(Head(offsets={0: 0}))
        self.trainer = Trainer(ModelSettings(**self._options), self.service, 0, saved, lambda: False)
        self.cadence = Cadence(self.trainer, publish_interval)
        return self

    def send(self, values, *, keys=None, times=None, schemas=None):
        """As one step. `times` are the records' timestamps in seconds from START; by default, the present."""
        count, first = len(values), self.trainer.offsets[0]
        seconds = np.full(count, self.now) if times is None else START + np.asarray(times)
        stamps = (1000 * seconds).round().astype(np.int64)
        columns = Slices.of(keys or [None] * count), Slices.of(list(map(encode, values)))
        records = Records(first + np.arange(count), stamps, *columns)
        self._learn(Step(records, np.zeros(count, np.int64), {0: first + count}, {}, schemas))
        self.cadence.learned(self.now, count, 0.0)
        return self.advance(0)

    def _learn(self, step):
        self.trainer.learn(step, self.now)

    def advance(self, seconds):
        """Make each commit that falls due on the way."""
        end = self.now + seconds
        while True:
            due = self.cadence.next(self.now, caught_up=not self.behind, behind=self.behind)
            if isinstance(due, Intent):
                self._commit(due)
            elif self.now + due <= end:
                self.now += due
            else:
                self.now = end
                return self

    def stop(self):
        """As SIGTERM does. Returns the last message, if any."""
        self._commit(LAST)
        return self.latest()

    def _commit(self, order):
        if commit := self.trainer.commit(order, self.now):
            self.commits.append(commit)
            self.orders.append(order)
            self.cadence.committed(commit, self.snapshot_seconds)

    def read(self, topic):
        return [record for commit in self.commits for record in getattr(commit, topic)]

    def rejected(self, header):
        return [dict(headers)[header] for _, _, headers in self.read("rejected")]

    def predictions(self):
        """Each record's key and value."""
        return [
            (None if size < 0 else keys[at : at + size], json.loads(values[start : start + length]))
            for keys, values, spans in self.read("predictions")
            for at, size, start, length in spans.tolist()
        ]

    def published(self):
        return [json.loads(value) for _, value, _ in self.read("coefficients")]

    def latest(self):
        return (self.published() or [None])[-1]
