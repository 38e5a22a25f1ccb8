"""Loads or compiles the kernels that only a model with many terms uses."""

import numpy as np

from stream_lr.kernels.window.qr import NARROW
from stream_lr.learning.models import Models
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings


def warm_up_wide() -> None:
    cells = np.random.default_rng(0).normal(size=(NARROW + 2, 1200))
    models = Models(ModelSettings(window=600, solve_every=32), "warm-up")
    models.learn(batch_from_columns({f"x{j}" if j else "y": column for j, column in enumerate(cells)}))
