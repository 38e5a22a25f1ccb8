"""The stage that scores each row before it is learned, and what comes out of it."""

from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.matching import LEARN, SCORE
from stream_lr.kernels.waiting.shelf import ENTRY
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.keys.retirement import Moments
from stream_lr.learning.models import Models
from stream_lr.learning.outcome import Outcome
from stream_lr.learning.serving.outlet import as_published
from stream_lr.pipeline.predictions.ids import Id
from stream_lr.pipeline.predictions.predicted import Predictions
from stream_lr.rows.batch import Batch, Reason, Rejection
from stream_lr.rows.columns import Rows
from stream_lr.rows.keys import split_by_key
from stream_lr.rows.missing import holds_code, named_codes
from stream_lr.rows.times import milliseconds
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices


class Places(NamedTuple):
    """Where and when each origin of a batch came from."""

    times: Ints  # Milliseconds; below 0 for none.
    sources: Ints  # Below 0 for the labels' own topic or file.
    offsets: Ints
    keys: Slices


class Dropped(NamedTuple):
    """A row or label that was rejected after its record had been taken."""

    source: int
    offset: int
    key: bytes | None
    value: bytes  # What was kept of it, as JSON.
    reason: Reason
    detail: str


class Lesson(NamedTuple):
    """Rows that went to the models, of which the outcome tells the learned ones."""

    rows: Rows
    outcome: Outcome
    times: Ints  # For each row, when it went.
    entries: Records  # For each learned row, its place and what was predicted for it.
    origins: Ints  # For each row, the record that sent it there.


class Passed(NamedTuple):
    """What became of a batch."""

    rejections: list[Rejection]
    predictions: Predictions
    dropped: list[Dropped]
    lessons: list[Lesson]


def predict_and_learn(models: Models, batch: Batch, places: Places) -> Passed:
    """Without a join: a row with no target is only scored."""
    count, origins = len(batch.rows), batch.origins
    entries = np.zeros(count, ENTRY)
    clear_predictions(entries)
    does = SCORE + LEARN * ~np.isnan(targets_of(batch.rows, models))
    moments = moments_of(batch, models.settings, places.times, places.offsets)
    outcome = models.learn(batch, Tasks(does, np.arange(count), entries), moments)
    scored = np.arange(count) if outcome.considered is None else np.concatenate(outcome.considered)
    models.taken += len(scored)
    predictions = predictions_of(models, batch, scored, entries[scored], None)
    lesson = Lesson(batch.rows, outcome, places.times[origins], entries[outcome.learned], origins)
    return Passed(outcome.rejections, predictions, [], [lesson])


def moments_of(
    batch: Batch, settings: ModelSettings, times: Ints | None, offsets: Ints | None
) -> Moments | None:
    """For --key-ttl, from each origin's timestamp and offset, unless --time names the rows' own times."""
    if settings.key_ttl and settings.time:
        return Moments.of(milliseconds(batch.rows, settings))
    if not settings.key_ttl or times is None:
        return None
    return Moments.of(times[batch.origins], None if offsets is None else offsets[batch.origins])


def clear_predictions(entries: Records) -> None:
    entries["prediction"] = entries["low"] = entries["high"] = np.nan
    entries["samples"] = entries["correction"] = 0


def targets_of(rows: Rows, models: Models) -> Floats:
    """NaN where there is none."""
    column = rows.position.get(models.settings.target)
    if column is None:
        return np.full(len(rows), np.nan)
    numbers, codes = rows.numbers[:, column], named_codes(models.settings.missing, models.settings.target)
    return np.where(holds_code(rows, column, numbers, codes), np.nan, numbers)


def predictions_of(
    models: Models, batch: Batch, index: Ints, entries: Records, ids: list[Id] | None
) -> Predictions:
    """For these rows of the batch, which have been scored."""
    groups, versions = split_by_key(batch.rows, models.settings.model_per)[0], np.zeros(len(batch.rows), int)
    keys = np.full(len(batch.rows) if models.settings.model_per else 0, None)
    for key, own in groups.items():
        versions[own] = learner.version if (learner := models.learners.get(key)) else 0
        if key is not None:
            keys[own] = key
    values, lows, highs = as_published(models.settings, entries)
    has_model: Flags = ~np.isnan(values)
    if models.pool:  # It has scored the rows of keys that had no model, or none that readers could have.
        unserved = [key for key in groups if key in models.learners and not models.learners[key].serves]
        is_unknown = (entries["samples"] == 0) | np.isin(keys[index], np.array(unserved, object))
        keys[index[is_unknown & has_model]], versions[index[is_unknown]] = None, models.pool.version
    named = keys[index].tolist() if models.settings.model_per else None
    return Predictions(batch.origins[index], ids, values, lows, highs, versions[index] * has_model, named)
