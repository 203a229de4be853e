"""PyTorch's tensors as buffers. DLPack would cost several times as much for each call."""

from __future__ import annotations

from typing import Any

import torch

from .._buffers import type_code
from .._library import CUDA_MEMORY, CBuffer
from ..errors import Error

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
