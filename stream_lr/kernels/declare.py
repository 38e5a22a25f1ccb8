"""How functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import overload

from stream_lr.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The GIL is released, so the event loop's heartbeats go on."""
    return _cached(function)


def inlined(function: Function) -> Function:
    """Compile a step of the row loop. It cannot allocate, and so pays for no reference counts."""
    options = {"error_model": "numpy", "forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(no_cfunc_wrapper=True, **options)(function))


def row_loop(function: Function) -> Function:
    """Compile an entry point made of `inlined` steps."""
    return _cached(function, _nrt=False)


def internal(function: Function) -> Function:
    """Compile a function that allocates, and that only compiled code calls, which is quicker to compile."""
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def spliced(function: Function) -> Function:
    """Make a function part of its compiled callers. Each layer of calls would optimize all below it again."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def variable(constant: Value) -> Value:
    """In compiled code, hide that an argument is a constant, or its callee is compiled once more for it."""
    return constant


overload(variable)(lambda constant: lambda constant: constant)

_timespec_get = types.ExternalFunction("timespec_get", types.intc(types.voidptr, types.intc))
_TIME_UTC = 1


@internal
def nanoseconds() -> int:
    """The time of day, by the one clock that standard C has."""
    time = np.zeros(2, np.int64)
    _timespec_get(time.ctypes, _TIME_UTC)
    return int(time[0] * 1_000_000_000 + time[1])
