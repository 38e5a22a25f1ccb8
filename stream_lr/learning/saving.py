"""What a model hands over to be saved: nested dicts of named plain values and arrays.

Its pieces have `state()` and, when fresh, `restore(state)`. Whatever the saved state lacks stays fresh.
"""

from collections.abc import Mapping
from typing import Any

State = dict[str, Any]


def fill(arrays: Any, saved: Any) -> None:
    """Copy into nested dicts of arrays what both have: the same names, record fields and leading entries."""
    if isinstance(arrays, Mapping):
        for name in arrays.keys() & saved.keys():
            fill(arrays[name], saved[name])
    elif arrays.dtype.names and arrays.dtype != saved.dtype:
        for name in {*arrays.dtype.names} & {*saved.dtype.names}:
            fill(arrays[name], saved[name])
    else:
        shared = tuple(map(slice, map(min, arrays.shape, saved.shape)))
        arrays[shared] = saved[shared]
