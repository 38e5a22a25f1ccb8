"""After a reset, readers keep each old model until the new one is fit to serve."""

from collections.abc import Iterable, Mapping

import msgspec

from stream_lr.learning.learner import Learner
from stream_lr.learning.models import Models
from stream_lr.state.standing import Handover

LEAST_ROWS, ROWS_PER_TERM = 100, 10
LEAST_DEADLINE, DEADLINE_PER_MODEL = 10_000, 1000


class Old(msgspec.Struct):
    """Of a model's last message."""

    key: str | None
    version: int
    samples: int
    model_per: str | None = None


def deadline(published: Iterable[Old]) -> int:
    """The rows after which no old model stays."""
    every = list(published)
    samples = [old.samples for old in every if old.key is not None] or [old.samples for old in every]
    return min(sum(samples), max(LEAST_DEADLINE, DEADLINE_PER_MODEL * len(samples)))


def due_keys(
    handover: Handover, old: Mapping[str | None, Old], models: Models, offsets: Mapping[int, int]
) -> list[str | None] | None:
    """The old models to replace or withdraw now. None if not even a new key's model may be published."""
    is_alike = all(each.model_per == models.settings.model_per for each in old.values())
    if any(offsets.get(source, end) < end for source, end in handover.offsets.items()):
        return [] if is_alike else None
    learners, is_late = models.learners, models.samples >= handover.deadline
    if not is_alike:  # A reader cannot score with some of each.
        is_ready = is_late or all(_is_fit(learner, handover.deadline) for learner in learners.values())
        return list(old) if is_ready and any(learner.serves for learner in learners.values()) else None
    return [key for key, each in old.items() if _is_replaced(models, key, 0 if is_late else each.samples)]


def _is_replaced(models: Models, key: str | None, enough: int) -> bool:
    """With no row needed, a key that has no new model is withdrawn."""
    if learner := models.learners.get(key):
        return _is_fit(learner, enough)
    if key is None and models.pool:
        pool = models.pool.pool
        return not pool.hold and pool.samples >= _needed(len(pool.encoder.columns), enough)
    return not enough


def _is_fit(learner: Learner, enough: int) -> bool:
    """A hold would have frozen it before it was."""
    needed = _needed(len(learner.encoder.columns), enough)
    return learner.serves and not learner.hold and learner.regression.samples >= needed


def _needed(terms: int, enough: int) -> int:
    return min(enough, max(LEAST_ROWS, ROWS_PER_TERM * terms))
