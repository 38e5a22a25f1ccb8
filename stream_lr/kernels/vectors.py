"""Eight numbers as one value in compiled code. numba would not vectorize loops this short by itself.

Vectors take + − × ÷ with each other and with plain numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
Vector = Any

_LLVM_TYPE = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_TYPE))


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError(f"Vectors lie in C-ordered matrices, not in {array_type}.")
    view = context.make_array(array_type)(context, builder, array)
    start = builder.add(builder.mul(row, builder.extract_value(view.shape, 1)), column)
    return builder.bitcast(builder.gep(view.data, [start]), _LLVM_TYPE.as_pointer())


def _load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _TYPE(array, types.int64, types.int64), emit


def _store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, array, *arguments[:3]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, _TYPE), emit


def _prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        for_reading, keep_near, data = _INDEX(0), _INDEX(3), _INDEX(1)
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(prefetch, [address, for_reading, keep_near, data])
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), emit


def _lane(_: Any, vector: Any, index: Any) -> Any:
    return types.float64(_TYPE, types.int64), lambda _, builder, __, arguments: builder.extract_element(
        *arguments
    )


def _total(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        (sums,) = arguments
        for half in (4, 2, 1):
            places = ir.VectorType(_INDEX, WIDTH)([index ^ half for index in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, places))
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(_TYPE), emit


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _LLVM_TYPE:
        return value
    first = builder.insert_element(_LLVM_TYPE(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _signature(*kinds: Any) -> Any:
    return _TYPE(*(kind if kind == _TYPE else types.float64 for kind in kinds))


def _limiter(comparison: str) -> Callable[[Vector, Vector], Vector]:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value, limit = (_as_vector(builder, argument) for argument in arguments)
        return builder.select(builder.fcmp_ordered(comparison, value, limit), value, limit)

    limiter: Callable[[Vector, Vector], Vector] = intrinsic(
        lambda _, value, limit: (_signature(value, limit), emit)
    )
    return limiter


def _choose(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vectors = [_as_vector(builder, argument) for argument in arguments]
        return builder.select(builder.fcmp_ordered(">", *vectors[:2]), *vectors[2:])

    return _signature(left, right, then, otherwise), emit


def _define(symbol: Any, instruction: str) -> None:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vectors = (_as_vector(builder, argument) for argument in arguments)
        return getattr(builder, instruction)(*vectors, flags=["contract"])  # Lets a × b + c be one step.

    type_callable(symbol)(
        lambda _: lambda left, right: _signature(left, right) if _TYPE in (left, right) else None
    )
    for operands in ((_TYPE, _TYPE), (_TYPE, types.float64), (types.float64, _TYPE)):
        lower_builtin(symbol, *operands)(emit)


# The eight numbers of a C-ordered matrix that start at a row and a column.
load: Callable[[Any, int, int], Vector] = intrinsic(_load)
store: Callable[[Any, int, int, Vector], None] = intrinsic(_store)
prefetch: Callable[[Any, int, int], None] = intrinsic(_prefetch)  # Starts a load, and does not wait.
lane: Callable[[Vector, int], float] = intrinsic(_lane)
total: Callable[[Vector], float] = intrinsic(_total)  # The sum over the lanes.
# Where the first is NaN, these give the second.
at_most, at_least = _limiter("<"), _limiter(">")
# The third where the first is above the second; the fourth elsewhere, and where either is NaN.
choose: Callable[[Vector, Vector, Vector, Vector], Vector] = intrinsic(_choose)

_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
