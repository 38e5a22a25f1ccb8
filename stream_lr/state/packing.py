"""Plain values and numpy arrays as MessagePack, exact to the bit."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

_ARRAY = 1


def _pack_array(value: object) -> msgspec.msgpack.Ext:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot store a {type(value).__name__}")
    fields = _describe(value.dtype), value.shape, value.tobytes()
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(fields))


@cache
def _describe(dtype: np.dtype[Any]) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(dtype.descr if dtype.names else dtype.str))


def _unpack_array(_code: int, data: memoryview) -> object:
    dtype, shape, content = msgspec.msgpack.decode(data, type=tuple[Any, list[int], bytearray])
    return np.frombuffer(content, dtype if isinstance(dtype, str) else list(map(tuple, dtype))).reshape(shape)


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def unpack(data: bytes) -> Any:
    return msgspec.msgpack.decode(data, ext_hook=_unpack_array)
