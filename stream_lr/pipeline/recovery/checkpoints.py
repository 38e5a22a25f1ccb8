"""When a shard takes a checkpoint, and what goes into it. None of it changes a fit."""

import logging
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from msgspec import convert
from msgspec.structs import replace

from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.learning.upsets import LATEST_ROWS, LATEST_WINDOWS
from stream_lr.pipeline.recovery.marking import Marker
from stream_lr.pipeline.recovery.orders import Directive
from stream_lr.settings.model import ModelSettings
from stream_lr.state.catalogue import Answer, Checkpoint, Occasion
from stream_lr.state.format import Head, stored_settings
from stream_lr.state.packing import pack
from stream_lr.state.restoring import Saved, model_part, restore
from stream_lr.state.vault import Contents, Part, Vault
from stream_lr.state.waiting import whole_room

log = logging.getLogger(__name__)

INTERVAL_SECONDS, LONGEST_INTERVAL_SECONDS = 600, 6 * 3600
INTERVAL_BYTES = 1 << 20  # More, and the interval grows in proportion.
FEW_MODELS = 16
LEAST_ROWS, LEAST_ROWS_OF_MANY, MOST_WINDOWS = 64, 256, 256  # Between checkpoints, for each model.
# Rows pay for the checkpoints that they cause, in units of one small model's snapshot.
ROWS_PER_UNIT, UNIT_BYTES, UNIT_WAITING_ROWS = 4000, 256 << 10, 500
FIXED_UNITS, FREE_UNITS = 16, 1024
FULL_BYTES = 32 << 20
_OF_PUBLISHING = ("version", "published", "held_at", "horizon", "shown")


class Keeper:
    def __init__(self, vault: Vault, models: Models, head: Head, shard: int, shards: int) -> None:
        """It raises the head's `first_version` above each checkpoint's."""
        self.vault, self.catalogue = vault, vault.catalogue
        self.models, self._head, self._shard, self._shards = models, head, shard, shards
        self.marker = Marker(vault, shards, models.settings.model_per)
        self._changed: set[str | None] = set()  # The keys that have had rows since the last checkpoint.
        self._credit, self._paid_at = float(FREE_UNITS), models.samples
        self._origin = origin_of(models.settings, head)
        self._note_origin(head)
        for learner in models.learners.values():
            learner.upsets = ()  # They were dealt with when the log's rows were first learned.

    @property
    def full(self) -> bool:
        return self.vault.unwritten_bytes > FULL_BYTES

    def settle(self, now: float, place: Head) -> None:
        """Before a commit. The first one of restored models may come before any row."""
        self._note_origin(place)
        if self.catalogue.base is None:
            self.branch(self.take("start", now, place).version)

    def _note_origin(self, head: Head) -> None:
        """A label topic is not part of it until it has been found."""
        if (origin := replace(self._origin, label_topic=head.label_topic)) != self.catalogue.origin:
            self.catalogue.origin, self.vault.changed = origin, True

    def begin(self, now: float, place: Callable[[], Head]) -> None:
        """Before a step's rows, since after a quiet spell they are the likeliest to be bad."""
        if self.catalogue.base is None:
            self.settle(now, place())
        elif now >= (last := self.catalogue.checkpoints[-1]).time + INTERVAL_SECONDS:
            size = self._changed_bytes(last)
            if now >= last.time + min(INTERVAL_SECONDS * size / INTERVAL_BYTES, LONGEST_INTERVAL_SECONDS):
                self.take("interval", now, place())

    def rows_to_next(self) -> int:
        """They lie the farther apart the longer the stream has been calm, so none is far before a change."""
        models, catalogue = self.models, self.catalogue
        count, window = max(1, len(self._changed)), models.settings.window_rows
        last = min(models.samples, sum(each.samples for each in catalogue.lineage()[-1:]))
        calm = last - catalogue.upset_samples
        if count > FEW_MODELS:
            spacing = max(calm, count * LEAST_ROWS_OF_MANY)
        else:
            spacing = max(calm // 4, count * LEAST_ROWS, min(last // 4, count * window // 2))
        due = last + min(spacing, count * window * MOST_WINDOWS) - models.samples
        return max(due, math.ceil(-self._balance() * ROWS_PER_UNIT))

    def look(self, now: float, place: Callable[[], Head]) -> None:
        """After some rows."""
        self._changed.update(self.models.unsaved)
        self.marker.look(self.models, now)
        if self.rows_to_next() <= 0:
            self._take_on_credit("interval", now, place())

    def stop(self, now: float, place: Head) -> None:
        last = self.catalogue.lineage()[-1:]
        if self._balance() >= 0 and not (last and last[0].head.offsets == place.offsets):
            self._take_on_credit("stop", now, place)

    def _changed_bytes(self, last: Checkpoint) -> float:
        return last.size * min(1, len(self._changed) / max(1, last.models))

    def _balance(self) -> float:
        """The credit that a checkpoint now would leave."""
        models, last = self.models, self.catalogue.checkpoints[-1:]
        units = FIXED_UNITS + max(
            len(self._changed), self._changed_bytes(last[0]) / UNIT_BYTES if last else 0
        )
        units += len(models.learners) / 20  # Those that did not change are looked at.
        units += sum(map(len, models.waiting.shelves.values())) / UNIT_WAITING_ROWS if models.waiting else 0
        earned = (models.samples - self._paid_at) / ROWS_PER_UNIT
        return min(self._credit + earned, max(FREE_UNITS, units)) - units

    def _take_on_credit(self, reason: Occasion, now: float, place: Head) -> None:
        self._credit, self._paid_at = self._balance(), self.models.samples
        self.take(reason, now, place)

    def take(self, reason: Occasion, now: float, place: Head, order: str | None = None) -> Checkpoint:
        models, origin = self.models, origin_of(self.models.settings, place)
        checkpoint = Checkpoint(
            version=self._next_version(),
            reason=reason,
            time=now,
            samples=models.samples,
            models=len(models.learners),
            cost=None,
            head=replace(
                origin,
                tuning=stored_settings(models.settings, fixed=False),
                offsets=place.offsets,
                last_read=place.last_read,
            ),
            order=order,
        )
        self.vault.add(checkpoint, _parts(models, zlib.crc32(pack(checkpoint.head.settings))))
        reach = len(models.learners) * max(LATEST_WINDOWS * models.settings.window_rows, LATEST_ROWS)
        self.vault.thin(now, min(reach, models.samples))
        self._head.first_version = max(self._head.first_version, checkpoint.version + 1)
        self._changed = set()
        return checkpoint

    def _next_version(self) -> int:
        """That of the last message, if it is free and tells the same. No two shards use the same number."""
        learners = self.models.learners.values()
        unused = max(self._head.first_version, self.models.unused_version)
        published = max([unused - 1, *(learner.version for learner in learners)])
        published = max(published, self.models.pool.version if self.models.pool else 0)
        has_news = any(learner.is_due(fresh=False) for learner in learners)
        least = max(published + has_news, self.catalogue.last_version + 1)
        return least + (self._shard - least) % self._shards

    def branch(self, base: int) -> None:
        """From here on the models descend from that checkpoint, and from none of those since."""
        catalogue = self.catalogue
        catalogue.base, catalogue.branched_at = base, catalogue.last_version
        catalogue.upset_samples, catalogue.upset_time = self.models.samples, 0.0
        self._paid_at, self.vault.changed = self.models.samples, True


def put_away(
    vault: Vault,
    saved: Saved | None,
    settings: ModelSettings,
    blank: Head,
    shard: int,
    shards: int,
    now: float,
    order: str,
) -> Checkpoint | None:
    """At a reset: keep any models that were saved, and go on to those that `blank` and `settings` begin."""
    kept, catalogue = None, vault.catalogue
    if saved and saved.parts:
        stored = stored_settings(settings, fixed=False) | saved.head.settings | saved.head.tuning
        models = restore(saved, convert(stored, ModelSettings), "").models
        saved.head.first_version = max(saved.head.first_version, blank.first_version)
        kept = Keeper(vault, models, saved.head, shard, shards).take("reset", now, saved.head, order)
    catalogue.origin, catalogue.base, vault.changed = origin_of(settings, blank), None, True
    blank.first_version = max(blank.first_version, catalogue.last_version + 1)
    return kept


def dismiss(vault: Vault, orders: Iterable[Directive], why: str) -> None:
    for order in orders:
        log.warning("Dropped an order to %s. %s", order.verb, why)
        vault.tell(Answer(order.id, "refused", why))


def origin_of(settings: ModelSettings, head: Head) -> Head:
    return Head(
        settings=stored_settings(settings, fixed=True), topic=head.topic, label_topic=head.label_topic
    )


def _parts(models: Models, seed: int) -> Iterator[Part]:
    for key, learner in models.learners.items():
        # Any row that is learned moves the bank. A new version alone is no reason to store a model again.
        counts = {name: count for name, count in learner.counts().items() if name not in _OF_PUBLISHING}
        marks = learner.samples, learner.number, learner.hold and learner.hold.samples, learner.shocked
        bank = learner.regression.online.memory.bank.tobytes()
        yield (
            model_part(key),
            _fingerprint(pack([counts, marks]) + bank, seed),
            partial(_snapshot, learner),
        )
    for name, value in chain(models.parts().items(), whole_room(models.waiting) if models.waiting else ()):
        data = pack(value)
        yield name, _fingerprint(data, seed), partial(tuple, (data, 0, None))  # type: ignore[misc]


def _fingerprint(data: bytes, seed: int) -> int:
    return zlib.crc32(data, seed) << 32 | zlib.adler32(data)


def _snapshot(learner: Learner) -> Contents:
    regression = learner.regression
    cost = regression.read(1).cost if regression.samples else None
    return pack(learner.state() | {"log": 0}), regression.samples, cost
