"""Rows and labels through the join and its saved state, and a plain join to hold that against."""

import json
import statistics
from typing import NamedTuple

import numpy as np

from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline.pace import Pace
from stream_lr.pipeline.predictions.predicting import Places
from stream_lr.pipeline.stages import Pipeline
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices
from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved, read_saved
from stream_lr.state.store import Store
from tests.support.streams import encode

START = 1_700_000_000


class Sent(NamedTuple):
    value: object
    time: float | None = 0  # Seconds from START.
    source: int = 0
    key: bytes | None = None


def label(value, time=0, key=None):
    return Sent(value, time, -1, key)


class Joiner:
    """A record's offset is its place among all that were sent."""

    def __init__(self, **options):
        self.table, self.written, self.sent = {}, 0, 0
        self.predictions, self.rejected, self.dropped, self.learned = [], {}, [], []
        self._options = {"join_on": "id"}
        self.restart(**options)

    def restart(self, **options):
        self._options |= options
        settings = ModelSettings(**self._options)
        self.store = Store(read_saved(self.table) if self.table else Saved.blank(Head()), settings, "model")
        self.models, self._decoder = self.store.models, Decoder(settings)
        self.pipeline = Pipeline(self.models, Pace(1))
        return self

    def send(self, records):
        records = [each if isinstance(each, Sent) else Sent(each) for each in records]
        places = Places(
            np.array([-1 if each.time is None else round(1000 * (START + each.time)) for each in records]),
            np.array([each.source for each in records]),
            self.sent + np.arange(len(records)),
            Slices.of([each.key for each in records]),
        )
        for batch in self._decoder.decode([encode(each.value) for each in records], places.keys):
            rejections, scored, dropped, lessons = self.pipeline.predict(batch, places)
            columns = (
                np.where(np.isnan(own), None, own) for own in (scored.values, scored.lows, scored.highs)
            )
            self.predictions += zip((self.sent + scored.origins).tolist(), scored.ids, *columns, strict=True)
            self.rejected |= {self.sent + each.origin: each.reason for each in rejections}
            self.rejected |= {each.offset: each.reason for each in dropped}
            self.dropped += dropped
            for each in lessons:
                self.learned += zip(
                    each.entries["offset"].tolist(), each.outcome.targets.tolist(), strict=True
                )
        self.sent += len(records)
        return self

    def commit(self):
        for key, value in self.store.commit(Head()):
            self.written += len(key) + len(value or b"")
            self.table[key] = value
            if value is None:
                del self.table[key]
        return self

    def stored(self):
        """The bytes and records of the waiting room, once compacted."""
        sizes = [len(value) for key, value in self.table.items() if key.startswith(b"waiting/")]
        return sum(sizes), len(sizes)

    def messages(self):
        return [json.loads(message.to_json()) for message in self.pipeline.messages(fresh=True)]

    def counts(self):
        return self.models.waiting.counts()


def late_stream(count, delay, seed=0, wander=0.0, keys=0):
    """A row a second, whose label comes `delay` seconds later. The intercept takes a random walk."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    y = 3 * x[:, 0] - 2 * x[:, 1] + random.normal(0, wander, count).cumsum() + random.normal(size=count)
    extra = [{"shop": f"s{at % keys}"} if keys else {} for at in range(count)]
    rows = [Sent({"id": at, "a": a, "b": b} | extra[at], at) for at, (a, b) in enumerate(x.tolist())]
    delays = np.broadcast_to(delay, count).tolist()
    labels = [label({"id": at, "y": value}, at + delays[at]) for at, value in enumerate(y.tolist())]
    return sorted(rows + labels, key=lambda each: each.time), y


def plain_join(records, timeout, most):
    """The manual's rules, for records with ids and times in order. Gives what is learned and rejected."""
    rows, labels, done, learned, rejected, clock = {}, {}, {}, [], {}, None

    def drop(shelf, name):
        rejected[shelf.pop(name)[0]] = "expired" if shelf is rows else "unmatched"
        if shelf is rows:
            done[name] = clock, "expired"

    for offset, (value, time, source, _) in enumerate(records):
        name = str(value["id"]).removesuffix(".0")
        if offset >= 2:
            clock = statistics.median_low(each.time for each in records[max(0, offset - 4) : offset + 1])
        if name in done and time - (time if done[name][0] is None else done[name][0]) > timeout:
            del done[name]
        for shelf in (rows, labels):
            if name in shelf and time - shelf[name][1] > timeout:
                drop(shelf, name)
        if "y" not in value and name in rows:
            rejected[offset] = "duplicate_id"
        elif "y" not in value and name in labels:
            learned.append((offset, labels.pop(name)[2]))
            done[name] = clock, "joined"
        elif "y" not in value:
            rows[name] = offset, time
            done.pop(name, None)
        elif name in rows:
            learned.append((rows.pop(name)[0], value["y"]))
            done[name] = clock, "joined"
        elif source == 0 and "a" in value and done.get(name, (0, "whole"))[1] == "whole":
            learned.append((offset, value["y"]))
            done[name] = clock, "whole"
            if name in labels:
                drop(labels, name)
        elif name in done or name in labels:
            rejected[offset] = "unmatched"
        else:
            labels[name] = offset, time, value["y"]
        for shelf in (rows, labels):
            for name, (_, since, *_) in list(shelf.items()):
                if len(shelf) > most or (clock is not None and clock - since > timeout):
                    drop(shelf, name)
    return learned, rejected, len(rows), len(labels)
