"""Puts a checkpoint's models in the place of the present ones, and keeps what is not theirs to undo."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.pipeline.predictions.predicting import clear_predictions
from stream_lr.scoring.message import BY_ORDER

_OF_THE_INPUT = ("seen", "clock", "updates/")  # The parts that tell what has been read, not what was learned.


class Legacy(NamedTuple):
    """What a key's model passes on to the one that takes its place."""

    rejected: int  # Those records stay on their topic.
    skipped: int
    heard: tuple[float, ...]  # Or --key-ttl would count the time that was undone.
    is_held: bool

    @classmethod
    def of(cls, learner: Learner) -> "Legacy":
        return cls(learner.rejected, learner.skipped, tuple(learner.heard), bool(learner.hold))


def hollow(models: Models) -> Models:
    """All but the learners."""
    rest = Models(models.settings, models.name)
    rest.restore_parts(models.parts())
    rest.waiting, rest.withdrawn = models.waiting, models.withdrawn
    return rest


def lift_orders(models: Models) -> None:
    """A checkpoint does not bring back a hold that was ordered in its time."""
    models.held_for = ""
    if models.pool:
        models.pool.release()
    for learner in models.learners.values():
        if learner.hold:
            _lift(learner)


def take_over(
    earlier: Models, present: Models, legacies: Mapping[str | None, Legacy], *, replayed: bool
) -> None:
    """Make `earlier` fit to go on from the present offsets."""
    parts, now = earlier.parts(), present.parts()
    if not replayed:
        parts = {name: part for name, part in parts.items() if not name.startswith(_OF_THE_INPUT)}
        parts |= {name: part for name, part in now.items() if name.startswith(_OF_THE_INPUT)}
    earlier.restore_parts(parts | {"totals": now["totals"] | {"samples": earlier.samples}})
    earlier.held_for, earlier.withdrawn = present.held_for, dict(present.withdrawn)
    if not replayed:
        earlier.waiting = present.waiting
        _forget_predictions(earlier)
    for key, learner in earlier.learners.items():
        _succeed(learner, legacies.get(key), present.held_for)
    earlier.announce(earlier.learners)
    if earlier.pool and present.held_for:
        earlier.pool.begin_hold(BY_ORDER)
    elif earlier.pool:
        earlier.pool.release()


def transplant(earlier: Models, present: Models, key: str) -> None:
    """Of one key. If `earlier` lacks it, it goes."""
    new, old = earlier.learners.get(key), present.learners.get(key)
    present.samples += (new.samples if new else 0) - (old.samples if old else 0)
    if new and earlier.pool and present.pool:
        then, now = earlier.pool.pool.encoder.names, present.pool.pool.encoder.names
        if now[: len(then)] != then:  # Its sums are in the pool's terms.
            new.pooled = b""
            present.pool.pool.leave_to_own(new)
    if new:
        _succeed(new, Legacy.of(old) if old else None, present.held_for)
        present.install(new)
    else:
        present.remove(key)
    _forget_predictions(present)


def _succeed(new: Learner, old: Legacy | None, held_for: str) -> None:
    new.heard = list(old.heard) if old else []
    if old:
        new.rejected, new.skipped = old.rejected, old.skipped
    if old.is_held if old else held_for:
        new.begin_hold(BY_ORDER)
    elif new.hold:
        _lift(new)


def _lift(learner: Learner) -> None:
    """A shock's hold is part of the model, and stays."""
    learner.hold = None
    learner.note_turn()


def _forget_predictions(models: Models) -> None:
    """Those of the rows that wait were another model's, and say nothing of this one's cost or intervals."""
    if models.waiting:
        clear_predictions(models.waiting.rows.entries)
        models.waiting.rows.marks["amended"] = 0
