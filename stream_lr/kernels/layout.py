"""The records that the compiled kernel works on. Every field is a float64, so they store as plain arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Floats
from stream_lr.kernels.terms import FIELDS

Record = Any  # One element of an array below; numba reads its fields as attributes.
Records = NDArray[Any]

# The first columns of the bank. candidates/table.py has them all.
SGD, MINIBATCH, EXACT, MEAN, LAST, LONG = range(6)
FITS = ("sgd", "minibatch", "exact")  # Those that messages show, and that --serve can name.
AUTO = -1

STANDARD, RANGE, NONE = range(3)
SCALINGS = ("standard", "range", "none")


def record(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.float64) for name in names])


COLUMN = record(*FIELDS)  # The target; and a term, as Python sees and saves it.

FIT = record(
    "loss",  # Recent squared error, bounded.
    "rate",  # With a fixed rate: what is left of it after cuts.
    "rollbacks",
)

PROGRESS = record(
    "samples",
    "accepted",  # Rows that were not set aside.
    "outliers",
    "batch_rows",
    "best",  # The one of FITS that has lately predicted best.
    "solved",  # 1 once there is an exact fit.
    "trusted",  # 1 if that fit had rows to spare, and so may be the best.
    "exact_intercept",
    "streaks",  # The correlation of the long fit's error with its last one. Near 0, the stream is calm.
    "noise",  # The best fit's recent squared error, bounded.
    "latest_noise",  # The same over far fewer rows.
    "error_reach",
    "surge",  # How far a run of outliers has widened the limits.
    "block_rows",
    "block_cost",  # The served fit's, without outliers.
    "block_weight",
    "blocks",
    "history_length",
)

RULES = record("serve", "fixed_rate", "batch_size", "l2", "scaling")


class Memory(NamedTuple):
    """All that the kernel keeps for one model."""

    rules: Records
    progress: Records
    target: Records
    terms: Floats  # See terms.py.
    fits: Records
    lanes: Floats
    weights: Floats
    recent: Floats
    history: Floats
    bank: Floats  # A column for each candidate fit; see candidates/candidate.py.
    published: Floats  # The intercept and coefficients that readers have; NaN until there are any.
    predictions: Floats  # Of the row in hand, by each candidate; and a row of scratch.
