"""Lends arrays to a kernel that counts references, which takes an atomic operation for each array."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.extending import intrinsic

Value = TypeVar("Value")


def _without_owners(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for at, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        inner = _without_owners(context, builder, member, builder.extract_value(value, at))
        value = builder.insert_value(value, inner, at)
    return value


def _borrowed(_: Any, kind: Any) -> Any:
    return kind(kind), lambda context, builder, _, values: _without_owners(context, builder, kind, values[0])


# An array, or a tuple with some, whose references nobody counts. The caller's own must outlive it.
borrowed: Callable[[Value], Value] = intrinsic(_borrowed)
