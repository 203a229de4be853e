"""PyTorch's tensors as buffers. DLPack would cost several times as much for each call."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from .._buffers import type_code
from .._library import CUDA_MEMORY, CBuffer, api, get
from ..errors import Error
from ..step import Step
from ..variables import Tensor

_CODES = {
    getattr(torch, name): type_code(name)
    for name in ("float32", "float16", "bfloat16", "float64", "int64")
}


def lend(tensor: torch.Tensor) -> Any:
    """The tensor is contiguous. On a GPU it is used in the order of the current stream."""
    buffer = CBuffer(tensor.data_ptr(), tensor.numel(), _CODES[tensor.dtype])
    if tensor.is_cuda:
        buffer.memory = CUDA_MEMORY
        buffer.stream = torch.cuda.current_stream(tensor.device).cuda_stream
    elif not tensor.is_cpu:
        raise Error("usage", f"a tensor on {tensor.device} cannot travel. Use the CPU or CUDA")
    buffer.owner = tensor
    return buffer


def floats(tensor: torch.Tensor) -> Any:
    """Lends it if it is contiguous float32, and else a copy that is."""
    if tensor.dtype == torch.float32 and tensor.is_contiguous():
        return lend(tensor)
    return lend(tensor.detach().to(torch.float32).contiguous())


def bind(variable: Tensor, values: torch.Tensor) -> bool:
    """`Tensor::bind` of C++. If it returns true, the caller keeps `values` alive."""
    return bool(get(ctypes.c_bool, api.sw_tensor_bind, variable._pointer, lend(values)))


def push_in_place(step: Step, variable: Tensor, gradient: torch.Tensor) -> None:
    """`Step::push_in_place` of C++. The caller keeps `gradient` alive until the step is over."""
    api.sw_step_push_in_place(step._own(), variable._pointer, lend(gradient))


def pushed(step: Step, variable: Tensor) -> torch.Tensor | None:
    """`Step::pushed` of C++, as a view that lasts only as long as that says."""
    address = get(ctypes.c_void_p, api.sw_step_pushed, step._own(), variable._pointer)
    if address is None:
        return None
    values = (ctypes.c_float * variable.size).from_address(address)
    return torch.frombuffer(values, dtype=torch.float32).view(variable.shape)
