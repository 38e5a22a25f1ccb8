"""What a fit must provide to take part in the blend."""

from collections.abc import Callable
from typing import NamedTuple

from stream_lr.arrays import Floats
from stream_lr.kernels.layout import Memory


class Candidate(NamedTuple):
    """One or more linear fits, each with a column of `memory.bank`: its intercept, then its coefficients.

    The bank is saved, and grows by a row of zeros for each new term. A fit that keeps its coefficients
    there needs only `learn`. One that keeps them elsewhere needs `predict` and `write` too. All three are
    `@kernel(inline=True)`, and their second argument is the first of the fits' columns.
    """

    names: tuple[str, ...]
    # Given each row that is no outlier, its target and its weight. The scaler has taken the row in.
    learn: Callable[[Memory, int, Floats, float, float], None] | None = None
    # Given a row, sets the fits' entries of `memory.predictions[0]`.
    predict: Callable[[Memory, int, Floats], None] | None = None
    # Given a copy of the bank, sets the fits' columns in it.
    write: Callable[[Memory, int, Floats], None] | None = None
