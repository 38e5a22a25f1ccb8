import subprocess
import sys

import pytest
from numba import types
from numba.core.caching import NullCache

from stream_lr.kernels.declare import kernel
from stream_lr.kernels.deferring import deferred


@kernel()
def halve(number):
    if number % 2:
        raise ValueError("odd")
    return number // 2


_halve, _mistyped = deferred(halve, types.int64), deferred(halve, types.float64)


@kernel()
def caller(number):
    if number < 0:
        return int(_mistyped(number))
    return _halve(number) if number > 10 else number


halve._cache = caller._cache = NullCache()  # The cache would not notice an edit outside the package.


def test_a_kernel_is_loaded_when_its_call_is_reached_and_its_errors_get_through():
    assert (caller(4), len(halve.overloads)) == (4, 0)
    assert (caller(12), caller(14), len(halve.overloads)) == (6, 7, 1)
    with pytest.raises(ValueError, match="odd"):
        caller(13)
    with pytest.raises(TypeError, match="halve returns int64"):
        caller(-2)


def test_only_a_wide_model_loads_the_wide_kernels_and_the_image_has_them_all():
    program = """
import gc
from stream_lr.kernels.compiler import Kernel
from stream_lr.learning.warming import warm_up, warm_up_wide

wide = [it for it in gc.get_objects() if type(it) is Kernel and ".kernels.wide." in it.__module__]
for step in (lambda: warm_up(keyed=False), warm_up_wide):
    step()
    print({bool(it.overloads) for it in wide if not it.targetoptions["no_cpython_wrapper"]})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "{False}",
        "{True}",
    ]
