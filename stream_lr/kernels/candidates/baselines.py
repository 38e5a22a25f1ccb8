"""Fits with no slopes: the running mean, and the last target."""

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Memory


@kernel(inline=True)
def learn(memory: Memory, column: int, row: Floats, y: float, weight: float) -> None:
    memory.bank[0, column], memory.bank[0, column + 1] = memory.target[0].mean, y


CANDIDATE = Candidate(("mean", "last"), learn)
