"""Turns a kernel into LLVM's code as numba does, but in a few instructions where that takes dozens."""

from typing import Any

from numba import types
from numba.core import cgutils, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

_DATA, _SHAPE = 4, 5  # Members of numba's array.


class _Lower(lowering.Lower):  # type: ignore[misc]
    def _is_element(self, array: Any, index: Any) -> bool:
        """Whether this is one element of a plain array."""
        kind, where = self.typeof(array.name), index and self.typeof(index.name)
        parts = list(where) if isinstance(where, types.BaseTuple) else [where]
        is_plain = isinstance(kind, types.Array) and kind.layout == "C" and kind.aligned
        return is_plain and len(parts) == kind.ndim and all(isinstance(part, types.Integer) for part in parts)

    def _address(self, array: Any, index: Any) -> Any:
        builder, view, where = self.builder, self.loadvar(array.name), self.typeof(index.name)
        places, offset = [(where, self.loadvar(index.name))], None
        if isinstance(where, types.BaseTuple):
            places = list(zip(where, cgutils.unpack_tuple(builder, places[0][1]), strict=True))
        for axis, (kind, place) in enumerate(places):
            size = builder.extract_value(view, [_SHAPE, axis])
            place = self.context.cast(builder, place, kind, types.intp)
            if kind.signed:
                is_negative = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(is_negative, builder.add(place, size), place)
            offset = place if offset is None else builder.add(builder.mul(offset, size), place)
        return builder.gep(builder.extract_value(view, _DATA), [offset])

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op in ("getitem", "static_getitem"):
            array = expression.value
            index = expression.index if expression.op == "getitem" else expression.index_var
            if self._is_element(array, index):
                element = self.typeof(array.name).dtype
                value = self.context.unpack_value(self.builder, element, self._address(array, index))
                return self.context.cast(self.builder, value, element, result)
        return super().lower_expr(result, expression)

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            if self._is_element(statement.target, index):
                element = self.typeof(statement.target.name).dtype
                value = self._cast_var(statement.value, element)
                address = self._address(statement.target, index)
                self.context.pack_value(self.builder, element, value, address)
                return
        if self.context.enable_nrt or not isinstance(statement, ir.Del):  # Deleting only drops a reference.
            super().lower_inst(statement)


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "stream_lr_lowering"
    lowering_class = _Lower
