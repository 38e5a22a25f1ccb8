"""scipy's BLAS and LAPACK routines, for kernels. Every argument is an address."""

from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address


def _routine(library: str, name: str, arguments: int) -> types.ExternalFunction:
    """Bound by name: code that holds an address cannot be cached."""
    add_symbol(f"stream_lr_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"stream_lr_{name}", types.void(*[types.voidptr] * arguments))


UPPER, LOWER, PLAIN = b"ULN"  # Options: a triangle; and not transposed, or no unit diagonal.

dposv = _routine("lapack", "dposv", 8)
dtpqrt = _routine("lapack", "dtpqrt", 12)
dtrtri = _routine("lapack", "dtrtri", 6)
