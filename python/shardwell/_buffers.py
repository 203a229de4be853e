"""From NumPy's and DLPack's arrays to the C API's, and back."""

from __future__ import annotations

import ctypes as c
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._library import CUDA_MEMORY, HOST_MEMORY, CArray, CBuffer, api, get
from .errors import Error


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> Any: ...


Array = NDArray[Any]
Buffer = Array | SupportsDLPack
"""Contiguous memory on the host or on this worker's GPU, which is used where it lies."""

TYPES = ("float32", "float64", "float16", "bfloat16", "int32", "int64", "uint8", "bool")
_CODES = {name: code for code, name in enumerate(TYPES)} | {"uint64": TYPES.index("int64")}
_NUMPY_CODES = {np.dtype(name): code for name, code in _CODES.items() if name != "bfloat16"}


class _DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


_DL_CPU, _DL_CUDA, _DL_CUDA_HOST = 1, 2, 3
_DL_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
_LEGACY_STREAM = 1
_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def type_code(name: str) -> int:
    if name not in _CODES:
        raise Error("usage", f"elements of {name} cannot travel. Choose from: {', '.join(TYPES)}")
    return _CODES[name]


def _refuse_gaps() -> Error:
    return Error("usage", "a buffer must be contiguous, in row-major order. Copy it first")


def _from_dlpack(source: Any) -> CBuffer:
    device = source.__dlpack_device__()[0]
    if device not in (_DL_CPU, _DL_CUDA, _DL_CUDA_HOST):
        raise Error("usage", "a buffer must be on the host or on a CUDA device")
    capsule = (
        source.__dlpack__(stream=_LEGACY_STREAM) if device == _DL_CUDA else source.__dlpack__()
    )
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tensor.shape[: tensor.ndim]
    size = math.prod(shape)
    if size > 0 and tensor.strides:
        for axis, extent in enumerate(shape):
            if extent > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :]):
                raise _refuse_gaps()
    kind = _DL_KINDS.get(tensor.code, "unknown") if tensor.lanes == 1 else "vector"
    code = type_code(kind if kind == "bool" else f"{kind}{tensor.bits}")
    memory, stream = (CUDA_MEMORY, _LEGACY_STREAM) if device == _DL_CUDA else (HOST_MEMORY, None)
    buffer = CBuffer((tensor.data or 0) + tensor.byte_offset, size, code, memory, stream)
    buffer.owner = capsule  # Nobody has consumed it, so it frees the tensor when it goes.
    return buffer


def lend(source: Buffer | CBuffer | bytes, *, is_written: bool = False) -> CBuffer:
    """Describes the memory without a copy, and keeps it alive."""
    if isinstance(source, CBuffer):
        return source
    if isinstance(source, bytes):
        source = np.frombuffer(source, np.uint8)
    if not isinstance(source, np.ndarray):
        if not hasattr(source, "__dlpack__"):
            raise Error("usage", f"a {type(source).__name__} is no NumPy or DLPack array")
        return _from_dlpack(source)
    if not source.flags.c_contiguous:
        raise _refuse_gaps()
    if is_written and not source.flags.writeable:
        raise Error("usage", "this call fills its buffer, which is read-only")
    code = _NUMPY_CODES.get(source.dtype)
    buffer = CBuffer(
        source.ctypes.data, source.size, type_code(str(source.dtype)) if code is None else code
    )
    buffer.owner = source
    return buffer


def copy_of(address: int | None, shape: Sequence[int], dtype: str) -> Array:
    """An array of its own with what lies in the library's memory."""
    array = np.empty(shape, dtype)
    if array.size > 0 and address is not None:
        c.memmove(array.ctypes.data, address, array.nbytes)
    return array


def describe(code: int, shape: Sequence[int], data: int | None = None) -> CArray:
    return CArray(code, len(shape), (c.c_int64 * len(shape))(*shape), data)


def arrays(function: Any, *arguments: Any) -> list[Array]:
    """Calls a function that makes arrays. NumPy has no bfloat16, so those come as their bits."""
    made = get(c.c_void_p, function, *arguments)
    try:
        each = (api.sw_arrays_at(made, index) for index in range(api.sw_arrays_count(made)))
        return [
            copy_of(one.data, one.shape[: one.rank], TYPES[one.type].replace("bfloat", "uint"))
            for one in each
        ]
    finally:
        api.sw_arrays_free(made)
