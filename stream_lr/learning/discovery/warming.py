"""Compiles the search ahead of work that must not pause for it."""

import numpy as np

from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings


def warm_up_discovery() -> None:
    """Many fields, a category and a product take each kernel. A keyed model logs no terms."""
    x = np.random.default_rng(0).normal(size=(16, 900))
    columns = {f"x{at}": values for at, values in enumerate(x[1:])}
    columns |= {"k": np.zeros(900), "kind": np.where(x[0] > 0, "a", "b"), "y": x[0] + 3 * x[1] * x[2]}
    Models(ModelSettings(window=128, model_per="k", discover=True), "warm-up").learn(
        batch_from_columns(columns)
    )
