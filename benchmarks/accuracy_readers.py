"""The errors that readers of stream-lr get, and those that peers were recorded with on the public streams."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.accuracy_streams import progressive_rmse
from stream_lr import Model
from stream_lr.learning.models import Models
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings

AGES = (1, 10, 100, 1000)


def ages_of(stream):
    return [age for age in AGES if age <= len(stream.frame) / 20]


def tenths(stream):
    edges = np.linspace(0, len(stream.frame), 11).astype(int)
    return [slice(*pair) for pair in pairwise(edges)]


def models_for(stream, **options):
    # Named, so that times are features here as they are for the peers.
    fields = {"features": tuple(stream.numeric), "categorical": tuple(stream.categorical)}
    return Models(ModelSettings(target=stream.target, **fields, **options), "accuracy")


def our_errors(stream):
    """By age, and for the model that `learn` would save after each tenth, scored by a `Model` on the next."""
    frame, targets = stream.frame, stream.frame[stream.target].to_numpy()
    batch, errors = batch_from_columns(frame), {}
    for age in ages_of(stream):
        errors[age] = progressive_rmse(models_for(stream, horizon=age).learn(batch).predictions, targets)
    return errors | {"frozen": frozen_error(stream)}


def frozen_error(stream, **options):
    frame, models, predictions = stream.frame, models_for(stream, **options), np.zeros(len(stream.frame))
    for learned, scored in pairwise(tenths(stream)):
        models.learn(batch_from_columns(frame[learned]))
        saved = Model(*models.messages(fresh=True, horizon=FROZEN))
        predictions[scored] = saved.predict_many(frame[scored].drop(columns=stream.target))
    return progressive_rmse(predictions, frame[stream.target].to_numpy())


def recorded_errors(folder):
    """For each public stream, the best peer's error at each age, and those of refitted ridge and trees."""
    fresh, by_age, refitted = (
        json.loads((Path(folder) / "streams" / f"{name}.json").read_text())
        for name in ("peers", "peers_by_age", "peers_refitted")
    )
    return {
        name: {int(age): min(filter(None, errors.values())) for age, errors in by_age[name].items()}
        | {1: min(about["learners"].values()), "frozen": refitted[name]["ridge"]}
        | refitted[name]
        for name, about in fresh.items()
    }
