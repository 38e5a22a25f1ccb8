"""A seated model and one row, in a call that costs little more than the row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import encoding as k
from stream_lr.kernels.advancing import advance
from stream_lr.kernels.borrowing import borrowed
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import FITS, Records
from stream_lr.kernels.readout import read_out

NOT_TAKEN = -1
_FITS = len(FITS) + 1


@kernel(allocates=True)
def learn_row(seats: Any, place: int, numbers: Floats, hashes: Ints) -> int:
    """Returns the event; or NOT_TAKEN, and the encoder is left as `learn_groups` would leave it."""
    core, tables = borrowed(seats[place])
    x, cells = np.zeros((1, core.blocks.held.x.shape[1])), np.empty(3)
    tables.tally[k.WRITTEN] = 0
    if not k.encode_rows(numbers, hashes, np.zeros(1, np.int64), 0, k.ASK, tables, x, cells, cells[1:]):
        return NOT_TAKEN
    return advance(core, x, cells[:1], cells[1:2], cells[2:])[1]


@kernel(allocates=True)
def peek_row(
    seats: Any, place: int, numbers: Floats, hashes: Ints, horizon: float, figures: Records, out: Floats
) -> float:
    """Write the row's terms and the served coefficients to the two rows of `out`. Returns the intercept."""
    core, tables = borrowed(seats[place])
    fits, unused = np.empty((_FITS, out.shape[1] + 1)), np.empty(1)
    serving = core.serving
    served = read_out(core.memory, serving.blend, serving.readers, horizon, fits, figures)
    for term in range(out.shape[1]):
        out[0, term], out[1, term] = 0.0, fits[served, term + 1]
    tables.tally[k.WRITTEN] = 0
    k.encode_rows(numbers, hashes, np.zeros(1, np.int64), 0, k.PEEK, tables, out, unused, unused)
    return float(fits[served, 0])


_entries: dict[Any, Callable[..., Any]] = {}


def with_arguments(function: Any, *arguments: Any) -> Callable[[], Any]:
    """One of these kernels, past numba's look at its arguments' types, which takes longer than it does."""
    if function not in _entries:
        _entries[function] = function.compile(tuple(map(function.typeof_pyval, arguments)))
    return partial(_entries[function], *arguments)
