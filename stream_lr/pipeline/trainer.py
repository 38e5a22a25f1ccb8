"""A shard's pipeline, with the offsets that it reflects: records in, and what to commit out."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from stream_lr.errors import StreamLRError
from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline import predicted, rejected
from stream_lr.pipeline.pace import Pace
from stream_lr.pipeline.predicting import Places
from stream_lr.pipeline.records import MAX_BATCH_BYTES, OVERSIZED, Lot, Step
from stream_lr.pipeline.schemas import plain_keys
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.stages import Pipeline, Report
from stream_lr.rows.batch import Batch, Reason, Rejection, Unusable
from stream_lr.rows.framing import Record
from stream_lr.scoring.message import Message
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.restoring import Saved
from stream_lr.state.store import Store

log = logging.getLogger(__name__)

TRIAL_RECORDS = 1000
_TOO_LARGE = Unusable(Reason.OVER_LIMIT, f"its batch decompresses to more than {MAX_BATCH_BYTES >> 20} MiB")


class NothingLearnedError(StreamLRError):
    """Every record so far was rejected, which points to a wrong setting rather than to bad data."""


class Order(NamedTuple):
    """What a commit is to do."""

    publish: bool
    fresh: bool  # The exact fit is to reach the newest row.
    last: bool = False
    hasty: bool = False  # Only for predictions' sake, so lag tools need not be told of it.


LAST = Order(publish=True, fresh=True, last=True)


class Commit(NamedTuple):
    """To be stored all or none. If it is not stored, its trainer is spent."""

    state: list[Record]
    coefficients: list[Record]
    rejected: list[Record]
    predictions: list[Lot]
    offsets: dict[int, int]
    report: Report


class Trainer:
    """Only one thread may call the methods; others may read the attributes and properties."""

    def __init__(
        self,
        model: ModelSettings,
        service: ServiceSettings,
        shard: int,
        saved: Saved,
        proven: Callable[[], bool],
    ) -> None:
        """`proven` tells whether another shard has learned a row with these settings."""
        self._store = Store(saved, model, service.name)
        self.models, self.offsets = self._store.models, saved.head.offsets
        self._decoder = Decoder(model)
        self._pipeline = Pipeline(self.models, Pace(model.horizon_seconds or service.publish_interval))
        self._sources = Sources.of(service)
        self._rejected, self._predicted = rejected.Rejected(self._sources), predicted.Predicted(self._sources)
        self._head = msgspec.structs.replace(saved.head, topic=self._sources.inputs)
        self._name, self._shard, self._proven = service.name, shard, proven
        self._predicts = service.publish_predictions or bool(model.join_on)
        self._logged: set[Reason] = set()
        self._failure: BaseException | None = None

    @property
    def on_trial(self) -> bool:
        """Until a row is of use nothing is committed, so that a corrected restart loses no row."""
        return not (self.models.samples or self.models.taken or self._proven())

    @property
    def full(self) -> bool:
        """It should commit before it takes more records."""
        over = self._rejected.size > rejected.FULL_BYTES or self._predicted.size > predicted.FULL_BYTES
        return over and not self.on_trial

    @property
    def awaited(self) -> bool:
        """It holds predictions, which someone is waiting for."""
        return self._predicted.size > 0

    def learn(self, step: Step) -> None:
        values, first = step.records.values, 0
        try:
            while first < len(values) and self.on_trial:  # Singly, so that a step's end decides nothing.
                self._learn(step, first, values[first : first + 1])
                first += 1
                if self.models.rejected.total() >= TRIAL_RECORDS:
                    self.check_trial()
            self._learn(step, first, values[first:])
        except BaseException as error:
            self._failure = error
            raise
        self.offsets = step.offsets
        self._head.last_read = self._head.last_read | step.last_read

    def _learn(self, step: Step, first: int, values: Sequence[bytes | None]) -> None:
        for batch in self._decoder.decode(values, step.records.keys[first:], step.schemas):
            batch.rejections = [
                _TOO_LARGE.at(each.origin) if values[each.origin] is OVERSIZED else each
                for each in batch.rejections
            ]
            if rejections := self._pass(step, first, batch):
                self._rejected.add(step, first, rejections)
                self._log_new_reasons(step, first, rejections)
            if self._pipeline.survey.rows >= TRIAL_RECORDS:
                self._log_absent_fields()

    def _pass(self, step: Step, first: int, batch: Batch) -> list[Rejection]:
        offsets, times, keys, _ = step.records.select(slice(first, None))
        if not self._predicts:
            return self._pipeline.learn(batch, times, offsets).rejections
        keys = plain_keys(batch, self.models.settings.join_on, keys, step.schemas)
        passed = self._pipeline.predict(batch, Places(times, step.partitions[first:], offsets, keys))
        self._predicted.add(step, first, passed.predictions)
        self._rejected.add_dropped(passed.dropped)
        for source, offset, _, _, reason, detail in passed.dropped:
            self._log_if_new(source, offset, reason, detail)
        return passed.rejections

    def check_trial(self) -> None:
        if self.on_trial and self.models.rejected.total():
            raise NothingLearnedError(
                f"{self._pipeline.survey.nothing_learned()} Nothing was committed; if only the topic's "
                "beginning is bad, skip it with --start-offset."
            )

    def _log_absent_fields(self) -> None:
        for sentence in self._pipeline.absent_fields():
            log.warning("%s", sentence)

    def _log_new_reasons(self, step: Step, first: int, rejections: list[Rejection]) -> None:
        for origin, reason, detail in rejections:
            if reason not in self._logged:
                at = first + origin
                self._log_if_new(int(step.partitions[at]), int(step.records.offsets[at]), reason, detail)

    def _log_if_new(self, source: int, offset: int, reason: Reason, detail: str) -> None:
        if reason in self._logged:
            return
        self._logged.add(reason)
        place = f"{self._sources.describe(source)}, offset {offset}"
        if self.on_trial:
            cause = self._pipeline.survey.nothing_learned()
            log.warning("Rejected %s, and committing nothing yet. %s", place, cause)
        else:
            log.warning(
                "Rejected %s (%s: %s). Such records go to %s.rejected, and are not logged again.",
                *(place, reason, detail, self._name),
            )

    def commit(self, order: Order, now: float) -> Commit | None:
        """All that changed since the last one; nothing while on trial. `now` is seconds since the epoch."""
        if self._failure:  # Half a step was learned, which no offsets describe.
            raise self._failure
        if self.on_trial:
            return None
        if order.last:
            self._log_absent_fields()
        head, messages = self._head, []
        if order.publish:
            messages = self._pipeline.publish(now, fresh=order.fresh, first_version=head.first_version)
        head.first_version = max(head.first_version, self.models.unused_version)
        withdrawn, self.models.withdrawn = list(self.models.withdrawn), {}
        returned = {message.key for message in messages} if withdrawn else set()
        tombstones = [(record_key(self._name, key), None, ()) for key in withdrawn if key not in returned]
        head.offsets, head.label_topic = self.offsets, self._sources.label_topic(self.offsets)
        return Commit(
            [(*record, ()) for record in self._store.commit(head, last=order.last)],
            [
                *tombstones,
                *coefficient_records(messages, self._name, self._shard, self._sources, self.offsets),
            ],
            self._rejected.drain(),
            self._predicted.drain(),
            self.offsets,
            self._pipeline.report(messages)._replace(
                predictions=self._predicted.drained, withdrawn=withdrawn
            ),
        )

    def report(self) -> Report:
        """With every model's message."""
        return self._pipeline.report(self._pipeline.messages(fresh=False))


def coefficient_records(
    messages: Sequence[Message], name: str, shard: int, sources: Sources, offsets: dict[int, int]
) -> list[Record]:
    """The messages get their shard and offsets."""
    by_topic = sources.by_topic(offsets)
    for message in messages:
        message.shard, message.offsets = shard, by_topic[sources.topics[0]]
        message.topic_offsets = by_topic if len(by_topic) > 1 else None
    return [(record_key(name, message.key), message.to_json(), ()) for message in messages]


def record_key(name: str, key: str | None) -> bytes:
    return (name if key is None else f"{name}/{key}").encode()
