"""scipy's LAPACK routines, for kernels. Every argument is an address."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

_LAPACK = "scipy.linalg.cython_lapack"


@contextmanager
def _loaded_alone() -> Iterator[None]:
    """Without the rest of scipy.linalg, which takes 11 MB. A later import finds all as usual."""
    if _LAPACK in sys.modules:
        yield
        return
    package: Any = find_spec("scipy.linalg")
    spec: Any = PathFinder.find_spec(_LAPACK, package.submodule_search_locations)
    sys.modules[_LAPACK] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[_LAPACK])
    yield
    del sys.modules[_LAPACK]


def _routine(name: str, arguments: int) -> types.ExternalFunction:
    """Bound by name: code that holds an address cannot be cached."""
    add_symbol(f"stream_lr_{name}", get_cython_function_address(_LAPACK, name))
    return types.ExternalFunction(f"stream_lr_{name}", types.void(*[types.voidptr] * arguments))


UPPER, LOWER, PLAIN = b"ULN"  # Options: a triangle; and not transposed, or no unit diagonal.

with _loaded_alone():
    dposv = _routine("dposv", 8)
    dtpqrt = _routine("dtpqrt", 12)
    dtrtri = _routine("dtrtri", 6)
