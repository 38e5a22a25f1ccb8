"""The step that takes nearly all the time: a small tile of a product of two matrices, summed in registers.

A matrix is cut into panels of PANEL columns, each an array of its own, so that the step reads straight on.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_lr.arrays import Floats
from stream_lr.kernels.vectors import WIDTH, address, repeated

PANEL = 2 * WIDTH
_NUMBER = ir.IntType(64)


def _tile_step(instruction: str) -> Callable[[Floats, int, int, Floats, int, Floats, int, int], None]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, row, column, left, at, right, first, last = arguments
        matrix = signature.args[0]

        def plus(start: Any, step: int) -> Any:
            return builder.add(start, _NUMBER(step))

        def cell(panel: Any, k: Any, j: Any) -> Any:
            data = context.make_array(matrix)(context, builder, panel).data
            return builder.gep(data, [builder.add(builder.mul(k, _NUMBER(PANEL)), j)])

        # With narrower registers the whole tile does not fit in them. Its parts give the same bits.
        has_room = "+avx512f" in context.codegen().magic_tuple()[2]
        height, breadth = (WIDTH, PANEL) if has_room else (WIDTH // 2, WIDTH)
        for top, side in product(range(0, WIDTH, height), range(0, PANEL, breadth)):
            rows, columns = range(top, top + height), range(side, side + breadth, WIDTH)
            places = {
                (i, j): address(context, builder, matrix, out, plus(row, i), plus(column, j))
                for i, j in product(rows, columns)
            }
            sums = {
                key: cgutils.alloca_once_value(builder, builder.load(it, align=8))
                for key, it in places.items()
            }
            with cgutils.for_range(builder, last, start=first) as loop:
                kind = places[top, side].type
                vectors = {
                    j: builder.load(builder.bitcast(cell(right, loop.index, _NUMBER(j)), kind), align=8)
                    for j in columns
                }
                for i in rows:
                    number = repeated(builder, builder.load(cell(left, loop.index, plus(at, i))))
                    for j in columns:
                        term = builder.fmul(number, vectors[j], flags=["contract"])
                        total = getattr(builder, instruction)(
                            builder.load(sums[i, j]), term, flags=["contract"]
                        )
                        builder.store(total, sums[i, j])
            for key, place in places.items():
                builder.store(builder.load(sums[key]), place, align=8)
        return context.get_dummy_value()

    def typed(
        _: Any, out: Any, row: Any, column: Any, left: Any, at: Any, right: Any, first: Any, last: Any
    ) -> Any:
        matrix, index = types.float64[:, ::1], types.int64
        return types.void(matrix, index, index, matrix, index, matrix, index, index), emit

    step: Callable[[Floats, int, int, Floats, int, Floats, int, int], None] = intrinsic(typed)
    return step


# With the arguments out, row, column, left, at, right, first and last, and with k = first:last, these do
# out[row : row + WIDTH, column : column + PANEL] ±= left[k, at : at + WIDTH].T @ right[k]
add_tile, subtract_tile = _tile_step("fadd"), _tile_step("fsub")
