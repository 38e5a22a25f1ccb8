"""A shard's learners with the offsets that they reflect. Synchronous, and run off the event loop."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from stream_lr.errors import StreamLRError
from stream_lr.features.diagnosis import Survey
from stream_lr.formats.decoder import Decoder
from stream_lr.kafka.client.batches import Record
from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.merging import Step
from stream_lr.kafka.service.records import MAX_BATCH_BYTES, OVERSIZED
from stream_lr.kafka.service.rejected import Rejected
from stream_lr.kafka.service.writer import Transaction
from stream_lr.rows.batch import Batch, Reason, Rejection, Unusable
from stream_lr.scoring.message import Message
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.restoring import Saved
from stream_lr.state.store import Store

log = logging.getLogger(__name__)

TRIAL_RECORDS = 1000
STEP_SECONDS = 0.25  # A commit or a shutdown waits for the step in hand.
MAX_STEP_RECORDS = 100_000
SECONDS_PER_KEY, LONGEST_STEP_SECONDS = 5e-4, 2.0
_TOO_LARGE = Unusable(Reason.OVER_LIMIT, f"its batch decompresses to more than {MAX_BATCH_BYTES >> 20} MiB")


class NothingLearnedError(StreamLRError):
    """Every record so far was rejected, which points to a wrong setting rather than to bad data."""


class Snapshot(NamedTuple):
    transaction: Transaction
    report: dict[str, Any]  # Arguments for Monitor.update_shard.


class Trainer:
    """Only one thread may call the methods; others may read the attributes."""

    def __init__(
        self,
        model: ModelSettings,
        service: ServiceSettings,
        shard: int,
        checkpoint: Saved,
        proven: Callable[[], bool],
    ) -> None:
        """`proven` tells whether another shard has learned a row with these settings."""
        head, self._store = checkpoint.head, Store(checkpoint, model, service.name)
        self.models = self._store.models
        self.offsets = head.offsets
        self.rejected = Rejected(service.topic)
        self.step_limit = 64
        self.snapshot_seconds = 0.0
        self._head = msgspec.structs.replace(head, topic=service.topic)
        self._name, self._names, self._shard = service.name, Names.of(service.name), shard
        self._proven = proven
        self._decoder = Decoder(model)
        self._survey: Survey | None = Survey(model)
        self._surveyed = 0
        self._logged: set[Reason] = set()
        self._failure: BaseException | None = None

    @property
    def on_trial(self) -> bool:
        """Until a row is learned nothing is committed, so that a corrected restart loses no row."""
        return not self.models.samples and not self._proven()

    def learn(self, step: Step) -> None:
        started = time.monotonic()
        try:
            self._learn_step(step)
        except BaseException as error:
            self._failure = error
            raise
        self._adapt(len(step.partitions), time.monotonic() - started)

    def _learn_step(self, step: Step) -> None:
        values, first = step.records.values.tolist(), 0
        while first < len(values) and self.on_trial:  # Singly, so that where a step ends decides nothing.
            self._learn(step, first, values[first : first + 1])
            first += 1
            if self.models.rejected.total() >= TRIAL_RECORDS:
                self.check_trial()
        if first < len(values):
            self._learn(step, first, values[first:] if first else values)
        self.offsets = step.offsets
        self._head.last_read = self._head.last_read | step.last_read

    def _learn(self, step: Step, first: int, values: Sequence[bytes | None]) -> None:
        for batch in self._decoder.decode(values, step.records.keys[first:]):
            batch.rejections = [
                _TOO_LARGE.at(each.origin) if values[each.origin] is OVERSIZED else each
                for each in batch.rejections
            ]
            rejections = self.models.learn(batch).rejections
            self._add_to_survey(batch, rejections)
            if rejections:
                self.rejected.add(step, first, rejections)
                self._log_new_reasons(step, first, rejections)

    def _adapt(self, records: int, seconds: float) -> None:
        """A record may be one short row or a million long ones, so steps are sized by their time."""
        # Each model in a step has a fixed cost, so short steps over many keys would only be slower.
        allowed = min(STEP_SECONDS + SECONDS_PER_KEY * len(self.models.learners), LONGEST_STEP_SECONDS)
        if seconds > allowed:
            self.step_limit = max(1, self.step_limit // 4, int(records * allowed / seconds))
        elif records == self.step_limit and seconds < allowed / 2:
            self.step_limit = min((8 if seconds < allowed / 8 else 2) * records, MAX_STEP_RECORDS)

    def _add_to_survey(self, batch: Batch, rejections: list[Rejection]) -> None:
        if self._survey:
            self._survey.add(batch, rejections)
            self._surveyed += len(batch.rows)
            if self._surveyed >= TRIAL_RECORDS:
                self.report_absent_fields()

    def report_absent_fields(self) -> None:
        if self._survey and self._surveyed and not self.on_trial:
            for sentence in self._survey.absent_fields():
                log.warning("%s", sentence)
            self._survey = None

    def check_trial(self) -> None:
        if self._survey and self.on_trial and self.models.rejected.total():
            raise NothingLearnedError(
                f"{self._survey.nothing_learned()} Nothing was committed; if only the topic's beginning "
                "is bad, skip it with --start-offset."
            )

    def _log_new_reasons(self, step: Step, first: int, rejections: list[Rejection]) -> None:
        for origin, reason, detail in rejections:
            if reason in self._logged:
                continue
            self._logged.add(reason)
            source = (
                f"partition {step.partitions[first + origin]}, offset {step.records.offsets[first + origin]}"
            )
            if self._survey and self.on_trial:
                log.warning(
                    "Rejected %s, and committing nothing yet. %s", source, self._survey.nothing_learned()
                )
            else:
                log.warning(
                    "Rejected %s (%s: %s). Such records go to %s, and are not logged again.",
                    *(source, reason, detail, self._names.rejected),
                )

    def snapshot(self, *, publish: bool, fresh: bool, last: bool) -> Snapshot:
        """Everything that changed since the last one. If it is not committed, this trainer is spent."""
        if self._failure:  # Half a step was learned, which no offsets describe.
            raise self._failure
        started = time.thread_time()
        messages = self.models.publish(fresh=fresh, first_version=self._head.first_version) if publish else []
        self._stamp(messages)
        self._head.offsets = self.offsets
        records: dict[str, list[Record]] = {
            self._names.state: [(*record, ()) for record in self._store.commit(self._head, last=last)],
            self._names.coefficients: [(self._key(m), m.to_json(), ()) for m in messages],
            self._names.rejected: self.rejected.drain(),
        }
        self.snapshot_seconds = time.thread_time() - started
        return Snapshot(Transaction(records, self.offsets), self.report(messages))

    def report(self, messages: Sequence[Message] | None = None) -> dict[str, Any]:
        """The totals, with these messages or else every model's."""
        models = self.models
        return {
            "messages": models.messages(fresh=False) if messages is None else messages,
            "samples": models.samples,
            "skipped": models.skipped,
            "rejected": dict(models.rejected),
            "solve_seconds": models.solve_seconds,
            "solves": models.solves,
        }

    def _stamp(self, messages: Sequence[Message]) -> None:
        offsets, now = {str(partition): offset for partition, offset in self.offsets.items()}, time.time()
        for message in messages:
            message.shard, message.offsets, message.timestamp = self._shard, offsets, now

    def _key(self, message: Message) -> bytes:
        return (self._name if message.key is None else f"{self._name}/{message.key}").encode()
