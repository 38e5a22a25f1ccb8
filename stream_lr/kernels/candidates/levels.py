"""The long fit, with its level moved by its recent errors. The bank holds only the move."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import LONG, Memory

HALF_LIVES = (1, 10, 100, 1000)
PACES = 1 - 0.5 ** (1 / np.array(HALF_LIVES))


@kernel(inline=True)
def learn(memory: Memory, column: int, row: Floats, y: float, weight: float) -> None:
    progress = memory.progress[0]
    if progress.accepted > 1:
        relative_weight = weight * progress.accepted / memory.target[0].weight
        for fit in range(len(PACES)):
            error = y - memory.predictions[0, column + fit]
            move = memory.bank[0, column + fit] + min(PACES[fit] * relative_weight, 1.0) * error
            memory.bank[0, column + fit] = move if abs(move) < 1e300 else 0.0


@kernel(inline=True)
def predict(memory: Memory, column: int, row: Floats) -> None:
    for fit in range(column, column + len(PACES)):
        memory.predictions[0, fit] += memory.predictions[0, LONG]


@kernel(inline=True)
def write(memory: Memory, column: int, bank: Floats) -> None:
    for term in range(len(bank)):
        for fit in range(column, column + len(PACES)):
            bank[term, fit] += bank[term, LONG]


CANDIDATE = Candidate(tuple(f"level {rows}" for rows in HALF_LIVES), learn, predict, write)
