"""Seeded streams, and the learner's verdicts on them."""

import numpy as np
from scipy.signal import lfilter

from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings


def autocorrelated(random, shape, correlation=0.9):
    """AR(1) along the rows, with variance 1."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], random.normal(size=shape), axis=0)


NOISES = {
    "gaussian": lambda random, rows: random.normal(size=rows),
    "student": lambda random, rows: random.standard_t(3, size=rows) / np.sqrt(3),
    "autocorrelated": autocorrelated,
}


def stationary(seed, rows, terms=4, noise="gaussian"):
    """x and y, where the terms and the noise have deviation 1, and term j has the slope j + 1."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, terms))
    return x, 3 + x @ np.arange(1.0, terms + 1) + NOISES[noise](random, rows)


def as_batch(x, y, **more):
    return batch_from_columns({f"x{j}": column for j, column in enumerate(x.T)} | {"y": y} | more)


def verdicts(batch, **settings):
    """The message's drift at each scheduled solve, by the samples then."""
    found = {}
    models = Models(
        ModelSettings(**settings),
        "m",
        on_solve=lambda message: found.update({message.samples: message.drift}),
    )
    models.learn(batch)
    return found


def final_drift(batch, **settings):
    models = Models(ModelSettings(**settings), "m")
    models.learn(batch)
    return models.messages(fresh=True)[0].drift


def changed_at(found):
    return [samples for samples, drift in found.items() if drift.verdict == "changed"]
