"""Ways round the slowest parts of numba's front end. They apply to this package's kernels alone."""

import copy
import operator
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.datamodel import models
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic, register_model
from numba.np.arrayobj import _empty_nd_impl, _parse_shape

from stream_lr.kernels.lowering import Lowering


class Group(types.NamedTuple):  # type: ignore[misc]
    """A named tuple that is passed whole. numba would take each of its arrays apart at every call."""

    def __init__(self, members: Any, named: Any) -> None:
        super().__init__(members, named)
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self.__dict__.get("_hash") or hash(self.key)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_hash"}

    def __unliteral__(self) -> "Group":
        return self


@register_model(Group)
class _GroupModel(models.TupleModel):  # type: ignore[misc]
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, _: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def grouped(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return Group([grouped(member) for member in kind], kind.instance_class)
    return kind


def _extreme(comparison: Any) -> Any:
    def declare(typing: Any, *values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            numbers = cgutils.unpack_tuple(builder, arguments[0])
            return do_minmax(context, builder, signature.args[0], numbers, comparison)

        plain = [types.unliteral(value) for value in values]
        return typing.unify_types(*plain)(types.StarArgTuple.from_types(plain)), emit

    return intrinsic(declare)


def _int(_: Any, value: Any) -> Any:
    result = types.unliteral(value) if isinstance(value, types.Integer) else types.int64
    return result(result), lambda _, __, ___, arguments: arguments[0]


def _allocator(zeroed: bool) -> Any:
    def declare(_: Any, shape: Any, dtype: Any = None) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            array = _empty_nd_impl(
                context, builder, kind, _parse_shape(context, builder, shape, arguments[0])
            )
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        dimensions = len(shape) if isinstance(shape, types.BaseTuple) else 1
        kind = types.Array(getattr(dtype, "instance_type", types.float64), dimensions, "C")
        return kind(shape, dtype or types.Omitted(None)), emit

    return intrinsic(declare)


# numba compiles its own versions like any other function, anew for each signature.
_BUILTINS = {"min": _extreme(operator.lt), "max": _extreme(operator.gt), "int": intrinsic(_int)}
_NUMPY = {"empty": _allocator(zeroed=False), "zeros": _allocator(zeroed=True)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _TakeShortcuts(FunctionPass):  # type: ignore[misc]
    _name = "stream_lr_shortcuts"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        numpy_names = set()
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                if isinstance(value, ir.Global) and value.value is np:
                    numpy_names.add(statement.target.name)
                elif isinstance(value, ir.Global):
                    value.value = _BUILTINS.get(value.name, value.value)
                elif getattr(value, "op", "") == "getattr" and value.value.name in numpy_names:
                    quick = _NUMPY.get(value.attr)
                    statement.value = ir.Global(value.attr, quick, value.loc) if quick else value
        return True


def passes() -> PassManager:
    """Kernels have no closures, `with`, comprehensions or whole-array arithmetic to look for."""
    manager = PassManager("kernel")
    manager._ENFORCING = False
    for step in (
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        _TakeShortcuts,
        untyped_passes.IRProcessing,
        untyped_passes.GenericRewrites,
        untyped_passes.ReconstructSSA,
        typed_passes.NopythonTypeInference,
        typed_passes.PreLowerStripPhis,
        typed_passes.IRLegalization,
        typed_passes.AnnotateTypes,
        Lowering,
        typed_passes.NoPythonBackend,
    ):
        manager.add_pass(step)
    manager.finalize()
    return manager


@cache
def remembering(typing: Any) -> Any:
    """A typing context that works out each call's signature once, not at every use."""
    resolve, known = typing.resolve_function_type, {}

    def resolve_once(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, str):
            return resolve(function, arguments, keywords)
        key = (function, *arguments)
        if key not in known:
            known[key] = resolve(function, arguments, keywords)
        return known[key]

    quicker = copy.copy(typing)
    quicker.resolve_function_type, quicker.resolve_getattr = resolve_once, cache(typing.resolve_getattr)
    return quicker
