"""The window's exact fit, as of the last scheduled solve."""

from stream_lr.arrays import Floats
from stream_lr.kernels import terms as t
from stream_lr.kernels.candidates.candidate import Candidate
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Memory
from stream_lr.kernels.vectors import WIDTH, load, load_part, splat, total


@kernel(inline=True)
def predict(memory: Memory, column: int, row: Floats) -> None:
    terms, sums = memory.terms, splat(0)
    for first in range(0, row.size, WIDTH):
        sums = sums + load(terms, t.EXACT, first) * (load_part(row, first) - load(terms, t.ORIGIN, first))
    memory.predictions[0, column] = memory.progress[0].exact_intercept + total(sums)


@kernel(inline=True)
def write(memory: Memory, column: int, bank: Floats) -> None:
    bank[0, column] = memory.progress[0].exact_intercept
    for j in range(len(bank) - 1):
        bank[j + 1, column] = memory.terms[t.EXACT, j]
        bank[0, column] -= memory.terms[t.EXACT, j] * memory.terms[t.ORIGIN, j]


CANDIDATE = Candidate(("exact",), predict=predict, write=write)
