"""The one way to declare a kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from stream_lr.kernels.cache import KernelCache
from stream_lr.kernels.compiler import Kernel, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(*, inline: bool = False, allocates: bool = False) -> Callable[[Function], Function]:
    """Compile on first use, and cache on disk. The GIL is released, so the event loop's heartbeats go on.

    An `inline` kernel becomes part of the kernels that call it, and Python cannot call it. Only one that
    `allocates` may make arrays, or take them from another kernel; it pays for counting references.
    """

    def declare(function: Function) -> Function:
        options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        options |= {"_nrt": allocates, "no_cpython_wrapper": inline, "forceinline": inline and not allocates}
        dispatcher = Kernel(function, targetoptions=options, pipeline_class=KernelCompiler)
        if not inline:
            dispatcher._cache = KernelCache(function)
        return cast(Function, dispatcher)

    return declare
