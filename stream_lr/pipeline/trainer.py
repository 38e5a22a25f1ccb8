"""A shard's pipeline, with the offsets that it reflects: records in, and what to commit out."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Ints
from stream_lr.errors import StreamLRError
from stream_lr.formats.decoder import Decoder
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.pipeline import rejected
from stream_lr.pipeline.commits import Commit, Intent, coefficient_records, record_key
from stream_lr.pipeline.pace import Pace
from stream_lr.pipeline.predictions import predicted
from stream_lr.pipeline.predictions.predicting import Places
from stream_lr.pipeline.records import MAX_BATCH_BYTES, OVERSIZED, Course, Step
from stream_lr.pipeline.recovery.checkpoints import Keeper
from stream_lr.pipeline.recovery.handover import Old, due_keys
from stream_lr.pipeline.recovery.skips import covered, still_ahead
from stream_lr.pipeline.schemas import plain_keys
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.stages import Pipeline, Report
from stream_lr.rows.batch import Batch, Reason, Rejection, Unusable
from stream_lr.rows.columns import Rows
from stream_lr.rows.framing import Record
from stream_lr.scoring.message import Message
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.state.format import HEAD_KEY, Head
from stream_lr.state.restoring import Saved
from stream_lr.state.store import Store
from stream_lr.state.vault import Vault

log = logging.getLogger(__name__)

TRIAL_RECORDS = 1000
LEAST_YIELD = 1 / 8  # What records that teach nothing count as, in rows, so that ever more are taken at once.
_TOO_LARGE = Unusable(Reason.OVER_LIMIT, f"its batch decompresses to more than {MAX_BATCH_BYTES >> 20} MiB")


class NothingLearnedError(StreamLRError):
    """Every record so far was rejected, which points to a wrong setting rather than to bad data."""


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
        self._pace = Pace(model.horizon_seconds or service.publish_interval)
        self._pipeline = Pipeline(self.models, self._pace)
        self._sources = Sources.of(service)
        self._rejected, self._predicted = rejected.Rejected(self._sources), predicted.Predicted(self._sources)
        self._head = replace(saved.head, topic=self._sources.inputs)
        self._name, self._shard, self._proven = service.name, shard, proven
        self._predicts = service.publish_predictions or bool(model.join_on)
        self._logged: set[Reason] = set()
        self._failure: BaseException | None = None
        self._is_saved = bool(saved.parts)
        self._keeper: Keeper | None = None
        self._course: Course  # Of the step that is being learned.
        self._rows_per_record = math.inf
        self.old: dict[str | None, Old] = {}  # The models from before a reset that readers still have.
        self.standing = saved.head.standing
        if not service.resets:  # So that a later --reset is a new one.
            self.standing = replace(self.standing, reset=None)

    def keep_checkpoints(self, vault: Vault, shards: int) -> Keeper:
        self._head.label_topic = self._sources.label_topic(self.offsets)
        self._keeper = Keeper(vault, self.models, self._head, self._shard, shards)
        return self._keeper

    @property
    def on_trial(self) -> bool:
        """Until a row is of use nothing is committed, so that a corrected restart loses no row."""
        return not (self.models.samples or self.models.taken or self._is_saved or self._proven())

    @property
    def full(self) -> bool:
        """It should commit before it takes more records."""
        over = self._rejected.size > rejected.FULL_BYTES or self._predicted.size > predicted.FULL_BYTES
        return (over or bool(self._keeper and self._keeper.full)) and not self.on_trial

    @property
    def awaited(self) -> bool:
        """It holds predictions, which someone is waiting for."""
        return self._predicted.size > 0

    def learn(self, step: Step, now: float = 0.0) -> None:
        """`now` only dates checkpoints."""
        try:
            step = self._without_skipped(step)
            values, first, keeper = step.records.values, 0, self._keeper
            self._course = Course(step)
            if keeper and len(values):
                keeper.begin(now, self.place)
            while first < len(values):
                end, samples = min(first + self._records_at_once(), len(values)), self.models.samples
                self._learn(step, first, values[first:end])
                self._rows_per_record = max(self.models.samples - samples, LEAST_YIELD) / (end - first)
                first = end
                if self.models.rejected.total() >= TRIAL_RECORDS:
                    self.check_trial()
                if keeper and not self.on_trial:
                    keeper.look(now, partial(self._place_in, end))
        except BaseException as error:
            self._failure = error
            raise
        self.offsets = step.offsets
        self._head.last_read = self._head.last_read | step.last_read

    def _records_at_once(self) -> int:
        if self.on_trial:  # Singly, so that a step's end decides nothing.
            return 1
        if not self._keeper:
            return MAX_BATCH_BYTES
        return max(1, math.ceil(self._keeper.rows_to_next() / self._rows_per_record))

    def _without_skipped(self, step: Step) -> Step:
        if not (skips := self.standing.skips):
            return step
        columns = step.partitions, step.records.offsets, step.records.timestamps
        left_out = np.any([covered(skip, *columns) for skip in skips], axis=0)
        self.models.note_refused((), int(left_out.sum()))
        self.standing = replace(self.standing, skips=still_ahead(skips, step.offsets))
        return step.where(~left_out)

    def place(self) -> Head:
        """What it has read."""
        return replace(self._head, offsets=self.offsets, label_topic=self._sources.label_topic(self.offsets))

    def _place_in(self, end: int) -> Head:
        """With the step's records before this one."""
        offsets, last_read = self._course.reached(end)
        place = replace(self._head, offsets=offsets, last_read=self._head.last_read | last_read)
        return replace(place, label_topic=self._sources.label_topic(offsets))

    def drop_outputs(self) -> None:
        self._rejected.drain()
        self._predicted.drain()

    def go_on_with(self, models: Models, offsets: dict[int, int], origin: Head) -> None:
        """After a rollback. Where the offsets leap, it is to those of the checkpoint with this head."""
        leapt = [source for source, offset in offsets.items() if offset != self.offsets.get(source)]
        self._head.last_read = self._head.last_read | {
            at: origin.last_read[at] for at in leapt if at in origin.last_read
        }
        if models is not self.models or models.waiting:
            self._store.start_over(models)
        self.models, self.offsets, self._is_saved = models, offsets, True
        self._pipeline = Pipeline(models, self._pace)

    def hand_over(self, keys: Collection[str | None], withdrawn: Collection[str | None]) -> None:
        """Readers are to get the present models of these keys, and to drop those."""
        self.models.withdrawn |= dict.fromkeys(withdrawn)
        if self.models.pool and None in withdrawn:  # Its message, if it has one, takes the tombstone's place.
            self.models.pool.outdate()
        for key in keys:
            self.old.pop(key, None)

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
            outcome = self._pipeline.learn(batch, times, offsets)
            self._note_learned(first + batch.origins, batch.rows, outcome)
            return outcome.rejections
        keys = plain_keys(batch, self.models.settings.join_on, keys, step.schemas)
        passed = self._pipeline.predict(batch, Places(times, step.partitions[first:], offsets, keys))
        for lesson in passed.lessons:
            self._note_learned(first + lesson.origins, lesson.rows, lesson.outcome)
        self._predicted.add(step, first, passed.predictions)
        self._rejected.add_dropped(passed.dropped)
        for source, offset, _, _, reason, detail in passed.dropped:
            self._log_if_new(source, offset, reason, detail)
        return passed.rejections

    def _note_learned(self, records: Ints, rows: Rows, outcome: Outcome) -> None:
        if self._keeper:
            self._keeper.marker.recent.add(self._course, records, rows, outcome.learned)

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

    def commit(self, intent: Intent, now: float) -> Commit | None:
        """All that changed since the last one; nothing while on trial. `now` is seconds since the epoch."""
        if self._failure:  # Half a step was learned, which no offsets describe.
            raise self._failure
        self._head.standing = self.standing
        if self.on_trial:
            return self._answer_alone() if intent.answers else None
        if intent.last:
            self._log_absent_fields()
        head, messages = self._head, []
        if keeper := self._keeper:
            keeper.settle(now, self.place())
        if intent.publish:
            messages = self._publish(now, fresh=intent.fresh)
        if keeper and intent.last:
            keeper.stop(now, self.place())
        head.standing = self.standing
        head.first_version = max(head.first_version, self.models.unused_version)
        withdrawn, self.models.withdrawn = list(self.models.withdrawn), {}
        returned = {message.key for message in messages} if withdrawn else set()
        tombstones = [(record_key(self._name, key), None, ()) for key in withdrawn if key not in returned]
        head.offsets, head.label_topic = self.offsets, self._sources.label_topic(self.offsets)
        return Commit(
            [(*record, ()) for record in self._store.commit(head, last=intent.last)],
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
            self._checkpoints(),
        )

    def _answer_alone(self) -> Commit:
        """The head is still the blank one, with the offsets of the start."""
        blank: list[Record] = [(HEAD_KEY, self._head.encode(), ())]
        return Commit(blank, [], [], [], self._head.offsets, self.report(), self._checkpoints())

    def _checkpoints(self) -> list[Record]:
        return [(*record, ()) for record in self._keeper.vault.records()] if self._keeper else []

    def _publish(self, now: float, *, fresh: bool) -> list[Message]:
        self.hand_over(self.models.withdrawn, withdrawn=())
        if self.old and (handover := self.standing.handover):
            if (due := due_keys(handover, self.old, self.models, self.offsets)) is None:
                return []
            self.models.announce(key for key in due if key in self.models.learners)
            self.hand_over(due, withdrawn=[key for key in due if key not in self.models.learners])
        if self.standing.handover and not self.old:
            log.info("Readers of shard %d have no model from before the reset any more.", self._shard)
            self.standing = replace(self.standing, handover=None)
        messages = self._pipeline.publish(now, fresh=fresh, first_version=self._head.first_version)
        return [message for message in messages if message.key not in self.old]

    def report(self) -> Report:
        """With every model's message."""
        return self._pipeline.report(self._pipeline.messages(fresh=False))
