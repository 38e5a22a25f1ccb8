"""Keeps compiled kernels on disk, each under a name that stands for all that went into it.

numba's own cache looks only at the file of the outermost function, so it would run old code after an
upgrade, and it refuses to work where it cannot write.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import _nrt_python
from numba.core.serialize import dumps


def _folders() -> list[Path]:
    """All are read, and the first that allows it is written. None is open to other users, as /tmp is."""
    beside_source = Path(__file__).with_name("__pycache__")
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "stream-lr", "kernels")
    chosen = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else []
    return chosen or [beside_source, *[users] * users.is_absolute()]


@cache
def portable_processors() -> list[str]:
    """Families of processors whose code runs on this one, fastest first. An image has kernels for each."""
    features = llvmlite.binding.get_host_cpu_features()
    is_level_3 = all(map(features.get, ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")))
    return ["x86-64-v3"] * is_level_3 + ["generic"]


def _ingredients(value: object, seen: set[str]) -> Iterator[bytes]:
    """A constant's value; or the source of a kernel's module, and the ingredients of all that it names."""
    if isinstance(value, int | float | str | bytes):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen)
    else:
        home = value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        if home.startswith(f"{__package__}.") and home not in seen:
            seen.add(home)
            names = vars(sys.modules[home])
            yield Path(names["__file__"]).read_bytes()
            for name in sorted(name for name in names if name.isidentifier() and not name.startswith("__")):
                yield from _ingredients(names[name], seen)


@cache
def _fingerprint(module: str) -> str:
    return hashlib.sha256(b"\0".join(_ingredients(sys.modules[module], set()))).hexdigest()


@cache
def _link_runtime() -> None:
    """All that a cached kernel needs. numba's own start also compiles, which would keep 30 MB in use."""
    for name, address in _nrt_python.c_helpers.items():
        llvmlite.binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class KernelCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _file(self, signature: object, processor: object) -> str:
        name, module = self._function.__name__, self._function.__module__
        key = repr((_fingerprint(module), name, str(signature), processor, numba.__version__, sys.version))
        return f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def load_overload(self, signature: object, context: Any) -> Any:
        _link_runtime()
        own = context.codegen().magic_tuple()
        processors = [
            own,
            *((own[0], name, "") for name in portable_processors() if not numba.config.CPU_NAME),
        ]
        for processor, folder in product(processors, _folders()):
            file = self._file(signature, processor)
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                callees, stored = pickle.loads((folder / file).read_bytes())
                for module, name, arguments in callees:
                    getattr(sys.modules[module], name).compile(arguments)
                return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        file = self._file(signature, result.codegen.magic_tuple())
        for folder in _folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                scratch = folder / f"{uuid.uuid4().hex}.tmp"
                scratch.write_bytes(dumps((result.library.callees, result._reduce())))
                scratch.replace(folder / file)
                return
