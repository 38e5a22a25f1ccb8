"""A seated model and one row, in calls that cost little more than the row.

numba takes longer to look at a few arrays, and to unwrap them, than a row takes to learn. So all the
arguments are laid on a desk once, and each call gets only its address.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import encoding as k
from stream_lr.kernels.advancing import advance
from stream_lr.kernels.borrowing import borrowed
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import Records
from stream_lr.kernels.readout import read_out

NOT_TAKEN = -1


class Scratch(NamedTuple):
    numbers: Floats  # The row, like the next.
    hashes: Ints
    index: Ints  # type: ignore[assignment]
    x: Floats
    results: Floats  # The target, the weight and the prediction.
    served: Floats  # The coefficients, after `peek_row`.
    horizon: float
    fits: Floats  # For `read_out`, like the next.
    figures: Records


def _size_of(_: Any, kind: Any) -> Any:
    def emit(context: Any, *_: Any) -> Any:
        return context.get_constant(types.intp, context.get_abi_sizeof(context.get_value_type(kind)))

    return types.intp(kind), emit


def _store(_: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(address, kind), emit


def _load(_: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        held = context.get_value_type(kind.instance_type)
        return builder.load(builder.inttoptr(values[0], held.as_pointer()), typ=held)

    return kind.instance_type(address, kind), emit


size_of, store, load = intrinsic(_size_of), intrinsic(_store), intrinsic(_load)


@kernel(allocates=True)
def lay_desk(seats: Any, place: int, scratch: Scratch) -> Any:
    contents = borrowed((seats[place], scratch))
    desk = np.empty(size_of(contents), np.uint8)
    store(desk.ctypes.data, contents)
    return desk


@kernel(inline=True)
def _encode(tables: k.Tables, scratch: Scratch, mode: int) -> int:
    numbers, hashes, index, x, results = scratch[:5]
    return k.encode_afresh(numbers, hashes, index, mode, tables, x, results, results[1:])


@kernel()
def learn_row(desk: int, kind: Any) -> int:
    """Returns the event; or NOT_TAKEN, and the encoder is left as `learn_groups` would leave it."""
    (core, tables), scratch = load(desk, kind)
    if not _encode(tables, scratch, k.ASK):
        return NOT_TAKEN
    results = scratch.results
    return advance(core, scratch.x, results[:1], results[1:2], results[2:])[1]


@kernel()
def peek_row(desk: int, kind: Any) -> float:
    """Write the row's terms and the served coefficients, and return the intercept."""
    (core, tables), scratch = load(desk, kind)
    serving, fits = core.serving, scratch.fits
    served = read_out(core.memory, serving.blend, serving.readers, scratch.horizon, fits, scratch.figures)
    for term in range(len(scratch.served)):
        scratch.served[term] = fits[served, term + 1]
    _encode(tables, scratch, k.PEEK)
    return float(fits[served, 0])


_entries: dict[Any, list[Callable[..., Any]]] = {}  # By the seats' type. They do not check their arguments.


class Desk:
    """Good for as long as the seat is."""

    learn: Callable[[], int]
    peek: Callable[[], float]

    def __init__(self, seats: Any, place: int, scratch: Scratch) -> None:
        if (kind := seats._numba_type_) not in _entries:
            given = tuple(map(lay_desk.typeof_pyval, (seats, place, scratch)))  # type: ignore[attr-defined]
            signature = types.intp, types.TypeRef(types.Tuple((kind.item_type, given[2])))
            kernels: Any = (lay_desk, given), (learn_row, signature), (peek_row, signature)
            _entries[kind] = [each.compile(arguments) for each, arguments in kernels]
        lay, learn, peek = _entries[kind]
        self._borrowed = scratch, (memory := lay(seats, place, scratch))
        address = memory.ctypes.data
        # river sizes a model by all that it refers to, but for functions. These lead to the whole compiler.
        self.learn, self.peek = lambda: learn(address, None), lambda: peek(address, None)
