"""The window's exact fit, as of the last scheduled solve."""

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Memory


@kernel(inline=True)
def predict(memory: Memory, column: int, row: Floats) -> None:
    prediction = memory.progress[0].exact_intercept
    for j in range(row.size):
        term = memory.columns[j + 1]
        prediction += term.exact * (row[j] - term.origin)
    memory.predictions[0, column] = prediction


@kernel(inline=True)
def write(memory: Memory, column: int, bank: Floats) -> None:
    bank[0, column] = memory.progress[0].exact_intercept
    for j in range(1, len(bank)):
        term = memory.columns[j]
        bank[j, column] = term.exact
        bank[0, column] -= term.exact * term.origin


CANDIDATE = Candidate(("exact",), predict=predict, write=write)
