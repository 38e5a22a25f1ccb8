"""numba's compiler, made to optimize each line once.

By itself it optimizes a function and makes machine code of it, and then again inside each caller, and inside
each of theirs. Here an inline kernel waits for its caller, and any other kernel is called where it lies.
"""

import hashlib
from typing import Any, NamedTuple

import llvmlite.binding
from numba import types
from numba.core import funcdesc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from stream_lr.garbage import collected_afterwards
from stream_lr.kernels import shortcuts


class Callee(NamedTuple):
    """A kernel whose machine code must be loaded before its caller's."""

    module: str
    name: str
    arguments: tuple[Any, ...]


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """A constant argument would have the kernel compiled once more, for its value."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def typeof_pyval(self, value: Any) -> Any:
        kind = shortcuts.grouped(super().typeof_pyval(value))
        self._types_active_call.add(kind)  # Or it might be collected before the call ends.
        return kind

    def add_overload(self, result: Any) -> None:
        function, arguments = self.py_func, result.signature.args
        if isinstance(result.library, _InlineLibrary):
            self.overloads[arguments] = result
        else:
            result.library.callee = Callee(function.__module__, function.__name__, arguments)
            super().add_overload(result)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: set[Callee] = set()
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _InlineLibrary):
            self.callees |= library.callees
        elif hasattr(library, "callee"):
            self.callees.add(library.callee)
            return
        super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        builder = self._codegen._pass_builder()
        passes = llvmlite.binding.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Most loops are over a few terms, for which unrolling and vectorizing cost more than they save."""
        tuning = llvmlite.binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvmlite.binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _InlineLibrary(_Library):
    """Never becomes machine code."""

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True


def _symbol(name: str, arguments: Any, **tags: Any) -> Any:
    """The same in every process, so that cached kernels find each other."""
    if not name.startswith(f"{__package__}."):
        return funcdesc.default_mangler(name, arguments, **tags)
    return funcdesc.default_mangler(f"{name}_{hashlib.sha256(str(arguments).encode()).hexdigest()[:16]}", ())


class KernelCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        return [shortcuts.passes()]

    def compile_extra(self, function: Any) -> Any:
        state, context = self.state, self.state.targetctx
        context.mangler, state.typingctx = _symbol, shortcuts.remembering(state.typingctx)
        context.get_preferred_array_alignment = lambda _: 64  # A vector then lies in one cache line.
        if state.flags.no_cpython_wrapper:
            state.library = _InlineLibrary(context.codegen(), function.__qualname__)
            context.get_executable = lambda *_: object()
        else:
            state.library = _Library(context.codegen(), function.__qualname__)
        # Looking for garbage among the compiler's many objects took a sixth of the time.
        return collected_afterwards(super().compile_extra)(function)

    # CPython maps and unmaps memory at each call that crosses the end of a chunk of frames, which took a
    # quarter of the time. After a frame this large, the chunk has room for all of the compiler's.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 15)
