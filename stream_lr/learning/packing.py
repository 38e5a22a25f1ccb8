"""Plain values and numpy arrays as MessagePack, exact to the bit."""

from typing import Any

import msgspec
import numpy as np

_ARRAY = 1


def _pack_array(value: object) -> msgspec.msgpack.Ext:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot store a {type(value).__name__}")
    return msgspec.msgpack.Ext(
        _ARRAY, msgspec.msgpack.encode((value.dtype.str, value.shape, value.tobytes()))
    )


def _unpack_array(_code: int, data: memoryview) -> object:
    dtype, shape, content = msgspec.msgpack.decode(data)
    return np.frombuffer(content, dtype).reshape(shape).copy()


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def unpack(data: bytes) -> Any:
    return msgspec.msgpack.decode(data, ext_hook=_unpack_array)
