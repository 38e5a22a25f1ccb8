"""Lets a kernel call another that is compiled only if the call is ever reached."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def _address(module: str, name: str, arguments: tuple[Any, ...], returns: Any) -> int:
    callee = getattr(sys.modules[module], name)
    callee.compile(arguments)
    result = callee.overloads[arguments]
    if result.signature.return_type != returns:
        raise TypeError(f"{name} returns {result.signature.return_type}, not {returns}.")
    return int(result.library.get_pointer_to_function(result.fndesc.mangled_name))


def _found(context: Any, builder: Any, find: Callable[[], int]) -> Any:
    """What `find` returns. Only the first call asks Python."""
    known = cgutils.add_global_variable(builder.module, ir.IntType(64), "deferred")
    known.linkage, known.initializer = "internal", ir.IntType(64)(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(known))):
        python = context.get_python_api(builder)
        held = python.gil_ensure()
        finder = python.unserialize(python.serialize_object(find))
        address = python.call_function_objargs(finder, [])
        python.decref(finder)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            python.gil_release(held)
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_longlong(address), known)
        python.decref(address)
        python.gil_release(held)
    return builder.load(known)


def deferred(callee: Function, returns: Any) -> Function:
    """The kernel, for other kernels to call. Its result's type must be known beforehand."""

    def call(_: Any, *given: Any) -> Any:
        kinds = tuple(map(types.unliteral, given))

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address = _found(
                context, builder, partial(_address, callee.__module__, callee.__name__, kinds, returns)
            )
            function = builder.inttoptr(
                address, context.call_conv.get_function_type(returns, kinds).as_pointer()
            )
            arguments = cgutils.unpack_tuple(builder, values[0])
            status, result = context.call_conv.call_function(builder, function, returns, kinds, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return result

        return returns(types.StarArgTuple.from_types(kinds)), emit

    return cast(Function, intrinsic(call))
