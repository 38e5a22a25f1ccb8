"""Loads or compiles the learner's kernels ahead of work that must not pause, by small made-up streams."""

import numpy as np

from stream_lr.kernels.window.qr import NARROW
from stream_lr.learning.keys.retirement import Moments
from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings


def warm_up_for(settings: ModelSettings) -> None:
    """Only what these settings use, since each kernel adds to a first run's wait."""
    warm_up(keyed=bool(settings.model_per))
    if settings.pool or settings.key_ttl:
        _warm_up_keys(pool=settings.pool, ttl=settings.key_ttl)
    if settings.discover:
        warm_up_discovery()
    if settings.has_output:
        Models(ModelSettings(floor=0), "warm-up").learn(batch_from_columns({"y": [1]}))


def warm_up(*, keyed: bool = True) -> None:
    """The kernels that every model uses."""
    models = Models(ModelSettings(window=128, model_per="k" if keyed else None), "warm-up")
    for row in np.arange(400).reshape(2, -1):
        models.learn(batch_from_columns({"k": row % 2 * keyed, "x": row % 7, "y": row % 7 + row % 3 / 9}))
    models.messages(fresh=True)


def _warm_up_keys(*, pool: bool, ttl: str | None) -> None:
    models = Models(ModelSettings(model_per="k", pool=pool, key_ttl=ttl), "warm-up")
    rows = {"k": [0, 1, 0, 1], "x": [0, 1, 2, 4], "y": [1, 2, 4, 3]}
    models.learn(batch_from_columns(rows), moments=Moments.of(np.arange(4)))
    models.learn(batch_from_columns(rows | {"z": [0, 2, 1, 5]}))  # A new term has the rows summed again.
    models.messages(fresh=True)


def warm_up_discovery() -> None:
    """Many fields, a category and a product take each kernel. A keyed model logs no terms."""
    x = np.random.default_rng(0).normal(size=(16, 900))
    columns = {f"x{at}": values for at, values in enumerate(x[1:])}
    columns |= {"k": np.zeros(900), "kind": np.where(x[0] > 0, "a", "b"), "y": x[0] + 3 * x[1] * x[2]}
    Models(ModelSettings(window=128, model_per="k", discover=True), "warm-up").learn(
        batch_from_columns(columns)
    )


def warm_up_wide() -> None:
    """The kernels that only a model with many terms uses."""
    cells = np.random.default_rng(0).normal(size=(NARROW + 2, 1200))
    models = Models(ModelSettings(window=600, solve_every=32), "warm-up")
    models.learn(batch_from_columns({f"x{j}" if j else "y": column for j, column in enumerate(cells)}))
