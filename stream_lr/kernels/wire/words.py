"""Reading and writing bytes in compiled code."""

from collections.abc import Callable
from typing import Any

from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from stream_lr.kernels.declare import kernel

WORD = 8


@kernel(inline=True)
def put_varint(out: Any, at: int, number: int) -> int:
    """A number from 0 up, seven bits to a byte. Returns the position after it."""
    while number > 127:
        out[at], at, number = number & 127 | 128, at + 1, number >> 7
    out[at] = number
    return at + 1


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _word_at(_: Any, data: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, data, *arguments)
        return builder.load(builder.bitcast(address, cgutils.intp_t.as_pointer()), align=1)

    return types.uint64(data, types.int64), emit


def _zero_bytes(_: Any, word: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.lshr(builder.cttz(arguments[0], cgutils.false_bit), cgutils.intp_t(3))

    return types.int64(types.uint64), emit


def _copy_bytes(_: Any, out: Any, at: Any, data: Any, start: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        to = _address(context, builder, out, *arguments[:2])
        source = _address(context, builder, data, *arguments[2:4])
        cgutils.raw_memcpy(builder, to, source, arguments[4], 1)
        return context.get_dummy_value()

    return types.void(out, types.int64, data, types.int64, types.int64), emit


word_at: Callable[[Any, int], uint64] = intrinsic(_word_at)  # The first byte is the lowest.
zero_bytes: Callable[[uint64], int] = intrinsic(_zero_bytes)  # How many of them a word begins with.
copy_bytes: Callable[[Any, int, Any, int, int], None] = intrinsic(_copy_bytes)
