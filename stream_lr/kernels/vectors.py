"""Eight numbers as one value in compiled code. numba would not vectorize loops this short by itself.

Vectors take + − × ÷ < > with each other and with plain numbers. A comparison gives a mask, which takes & | ~.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
Vector = Any
Mask = Any

_LLVM_TYPE = ir.VectorType(ir.DoubleType(), WIDTH)
_LLVM_MASK = ir.VectorType(ir.IntType(1), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_TYPE, _MASK = _VectorType("Vector"), _VectorType("Mask")
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_TYPE if kind == _TYPE else _LLVM_MASK)
)


def address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError(f"Vectors lie in C-ordered matrices, not in {array_type}.")
    view = context.make_array(array_type)(context, builder, array)
    start = builder.add(builder.mul(row, builder.extract_value(view.shape, 1)), column)
    return builder.bitcast(builder.gep(view.data, [start]), _LLVM_TYPE.as_pointer())


def _load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, array, *arguments), align=8)

    return _TYPE(array, types.int64, types.int64), emit


def _load_part(_: Any, array: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        left = repeated(builder, builder.sub(view.nitems, arguments[1]))
        within = builder.icmp_signed("<", left.type(list(range(WIDTH))), left)
        operands = [builder.gep(view.data, [arguments[1]]), _INDEX(8), within, _LLVM_TYPE(None)]
        signature = ir.FunctionType(_LLVM_TYPE, [operand.type for operand in operands])
        masked_load = builder.module.declare_intrinsic("llvm.masked.load.v8f64.p0", fnty=signature)
        return builder.call(masked_load, operands)

    return (_TYPE(array, types.int64), emit) if array.layout == "C" else None


def _store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[3], address(context, builder, array, *arguments[:3]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, _TYPE), emit


def _store_at(_: Any, array: Any, first: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        builder.store(arguments[2], builder.bitcast(start, _LLVM_TYPE.as_pointer()), align=8)
        return context.get_dummy_value()

    return (types.void(array, types.int64, _TYPE), emit) if array.layout == "C" else None


def _prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = address(context, builder, array, *arguments)
        signature = ir.FunctionType(ir.VoidType(), [place.type, _INDEX, _INDEX, _INDEX])
        for_reading, keep_near, data = _INDEX(0), _INDEX(3), _INDEX(1)
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        builder.call(prefetch, [place, for_reading, keep_near, data])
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


def repeated(builder: Any, value: Any) -> Any:
    if value.type == _LLVM_TYPE:
        return value
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _repeat(_: Any, value: Any) -> Any:
    return _TYPE(types.float64), lambda _, builder, __, arguments: repeated(builder, arguments[0])


def _where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], *(repeated(builder, argument) for argument in arguments[1:]))

    return _TYPE(_MASK, *_signature(chosen, other).args), emit


def _any_of(_: Any, mask: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_MASK), emit


def _size_of(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        signature = ir.FunctionType(_LLVM_TYPE, [_LLVM_TYPE])
        return builder.call(builder.module.declare_intrinsic("llvm.fabs.v8f64", fnty=signature), arguments)

    return _TYPE(_TYPE), emit


def _signature(left: Any, right: Any) -> Any:
    return _TYPE(*(kind if kind == _TYPE else types.float64 for kind in (left, right)))


def _limiter(comparison: str) -> Callable[[Vector, Vector], Vector]:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value, limit = (repeated(builder, argument) for argument in arguments)
        return builder.select(builder.fcmp_ordered(comparison, value, limit), value, limit)

    limiter: Callable[[Vector, Vector], Vector] = intrinsic(
        lambda _, value, limit: (_signature(value, limit), emit)
    )
    return limiter


def _define(symbol: Any, result: Any, step: Callable[..., Any]) -> None:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return step(builder, *(repeated(builder, argument) for argument in arguments))

    type_callable(symbol)(
        lambda _: (
            lambda left, right: result(*_signature(left, right).args) if _TYPE in (left, right) else None
        )
    )
    for operands in ((_TYPE, _TYPE), (_TYPE, types.float64), (types.float64, _TYPE)):
        lower_builtin(symbol, *operands)(emit)


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    # "contract" lets a × b + c be one step.
    _define(symbol, _TYPE, lambda builder, *pair: getattr(builder, instruction)(*pair, flags=["contract"]))


def _define_comparison(symbol: Any, sign: str) -> None:
    _define(symbol, _MASK, lambda builder, *pair: builder.fcmp_ordered(sign, *pair))


def _define_logic(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda mask, other=None: _MASK if mask == _MASK else None)
    lower_builtin(symbol, types.VarArg(_MASK))(
        lambda _, builder, __, masks: getattr(builder, instruction)(*masks)
    )


# The eight numbers of a C-ordered matrix that start at a row and a column.
load: Callable[[Any, int, int], Vector] = intrinsic(_load)
load_part: Callable[[Any, int], Vector] = intrinsic(_load_part)  # Of a plain array; 0 beyond its end.
store: Callable[[Any, int, int, Vector], None] = intrinsic(_store)
store_at: Callable[[Any, int, Vector], None] = intrinsic(_store_at)  # In a plain array, which has room.
prefetch: Callable[[Any, int, int], None] = intrinsic(_prefetch)  # Starts a load, and does not wait.
lane: Callable[[Vector, int], float] = intrinsic(_lane)
total: Callable[[Vector], float] = intrinsic(_total)  # The sum over the lanes.
# Where the first is NaN, these give the second.
at_most, at_least = _limiter("<"), _limiter(">")
size_of: Callable[[Vector], Vector] = intrinsic(_size_of)  # The absolute values.
splat: Callable[[float], Vector] = intrinsic(_repeat)  # The number in every lane.
where: Callable[[Mask, Vector, Vector], Vector] = intrinsic(_where)
any_of: Callable[[Mask], bool] = intrinsic(_any_of)

_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_logic(operator.and_, "and_")
_define_logic(operator.or_, "or_")
_define_logic(operator.invert, "not_")
