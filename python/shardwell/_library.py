"""The C API. ctypes releases the GIL for as long as a call lasts."""

from __future__ import annotations

import atexit
import ctypes as c
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from . import _signals
from .errors import CATEGORIES, Error

HOST_MEMORY, CUDA_MEMORY = range(2)


class CBuffer(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("size", c.c_size_t),
        ("type", c.c_int),
        ("memory", c.c_int),
        ("stream", c.c_void_p),
    )
    owner: object  # Keeps the memory alive.


class CArray(c.Structure):
    _fields_ = (
        ("type", c.c_int),
        ("rank", c.c_size_t),
        ("shape", c.POINTER(c.c_int64)),
        ("data", c.c_void_p),
    )


class CWork(c.Structure):
    _fields_ = (("begin", c.c_uint64), ("end", c.c_uint64))


class CStepResult(c.Structure):
    _fields_ = (
        ("number", c.c_uint64),
        ("samples", c.c_uint64),
        ("gradient_norm", c.c_double),
        ("reason", c.c_char_p),
        ("workers", c.c_int),
        ("accepted", c.c_bool),
        ("wants_checkpoint", c.c_bool),
        ("should_stop", c.c_bool),
    )


Body = c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)
Visitor = c.CFUNCTYPE(c.c_int, c.c_size_t, c.c_void_p, c.c_void_p, c.c_void_p)
Function = c.CFUNCTYPE(c.c_int, CBuffer, c.POINTER(CBuffer), c.c_void_p)

_TYPES: dict[str, Any] = {
    "pointer": c.c_void_p,
    "text": c.c_char_p,
    "int": c.c_int,
    "status": c.c_int,
    "bool": c.c_bool,
    "size": c.c_size_t,
    "int64": c.c_int64,
    "uint64": c.c_uint64,
    "double": c.c_double,
    "buffer": CBuffer,
    "array": CArray,
    "work": CWork,
    "void": None,
}

# Each function of shardwell/c.h that this package calls: its result, and then its parameters.
SIGNATURES = {
    "error_message": "text",
    "fail": "int int text",
    "version": "text",
    "arrays_count": "size pointer",
    "arrays_at": "array pointer size",
    "arrays_free": "void pointer",
    "handle_wait": "status pointer",
    "handle_done": "status pointer pointer",
    "handle_free": "void pointer",
    "run": "int pointer pointer pointer pointer",
    "job_new": "status pointer pointer pointer",
    "job_role": "text pointer",
    "job_worker": "status pointer pointer",
    "job_next_checkpoint": "status pointer pointer",
    "job_finish": "status pointer",
    "job_abort": "void pointer int text",
    "job_abort_and_remember": "void pointer int text buffer",
    "set_interrupt_check": "void pointer",
    "job_free": "void pointer",
    "worker_index": "int pointer",
    "worker_count": "int pointer",
    "worker_ps_count": "int pointer",
    "worker_gpu": "int pointer",
    "worker_mode": "text pointer",
    "worker_transport": "text pointer",
    "worker_is_colocated": "bool pointer",
    "worker_is_elastic": "bool pointer",
    "worker_has_checkpoints": "bool pointer",
    "worker_resumed": "status pointer pointer",
    "worker_recall": "status pointer pointer",
    "worker_checkpoint": "status pointer buffer int",
    "worker_should_stop": "status pointer pointer",
    "worker_interrupt": "status pointer",
    "worker_sit_out": "status pointer",
    "worker_barrier": "status pointer",
    "worker_all_reduce": "status pointer buffer int",
    "worker_broadcast": "status pointer buffer int",
    "worker_all_gather": "status pointer buffer pointer",
    "worker_fetch_add": "status pointer text int64 pointer",
    "worker_take": "status pointer text uint64 uint64 pointer",
    "worker_timing": "status pointer pointer",
    "worker_shards": "status pointer pointer",
    "worker_tensor": "status pointer text size pointer pointer pointer pointer",
    "tensor_pull": "status pointer buffer pointer",
    "tensor_pull_exact": "status pointer buffer",
    "tensor_optimizer_state": "status pointer pointer",
    "tensor_set_optimizer_state": "status pointer uint64 size pointer",
    "tensor_free": "void pointer",
    "worker_table": "status pointer text size pointer pointer",
    "table_pull": "status pointer buffer buffer pointer",
    "table_lookup": "status pointer buffer buffer pointer",
    "table_size": "status pointer pointer",
    "table_scan": "status pointer pointer pointer",
    "table_free": "void pointer",
    "worker_step": "status pointer size pointer",
    "step_push": "status pointer pointer buffer pointer",
    "step_assign": "status pointer pointer buffer",
    "step_add": "status pointer pointer buffer",
    "step_push_rows": "status pointer pointer buffer buffer pointer",
    "step_assign_rows": "status pointer pointer buffer buffer",
    "step_add_rows": "status pointer pointer buffer buffer",
    "step_set_learning_rate": "status pointer pointer pointer double",
    "step_clip_norm": "status pointer double",
    "step_remember": "status pointer buffer",
    "step_complete": "status pointer text work",
    "step_commit": "status pointer pointer",
    "step_commit_async": "status pointer",
    "step_done": "status pointer pointer",
    "step_free": "void pointer",
    "worker_queue": "status pointer text size pointer pointer pointer pointer",
    "queue_push": "status pointer size pointer double pointer",
    "queue_pop": "status pointer double pointer",
    "queue_sample": "status pointer size size double pointer",
    "queue_size": "status pointer pointer",
    "queue_close": "status pointer",
    "queue_clear": "status pointer",
    "queue_free": "void pointer",
    "tasks_new": "status pointer text pointer",
    "tasks_define": "status pointer text pointer pointer",
    "tasks_serve": "status pointer size pointer",
    "tasks_schedule": "status pointer text buffer pointer pointer",
    "tasks_join": "status pointer",
    "tasks_close": "status pointer",
    "tasks_free": "void pointer",
    "future_get": "status pointer pointer",
    "future_done": "status pointer pointer",
    "future_free": "void pointer",
}


def _raise_on_error(status: Any, _function: Any, _arguments: Any) -> None:
    _signals.raise_pending()
    if status != 0:
        category = CATEGORIES[status - 1] if status <= len(CATEGORIES) else "internal"
        raise Error(category, api.sw_error_message().decode(errors="replace"))


def _prefer_pythons_own_libraries() -> None:
    """A process has one library of each name, and conda's packages need conda's newer ones."""
    folder = Path(sys.base_prefix, "lib")
    for name in "libgcc_s.so.1", "libcrypto.so.3", "libssl.so.3":
        if (folder / name).exists():
            c.CDLL(str(folder / name))
    for path in folder.glob("libstdc++.so.6.0.[3-9]?"):  # That of GCC 12 or later.
        c.CDLL(str(path))


def _load() -> Any:
    _prefer_pythons_own_libraries()
    own = Path(__file__).with_name("libshardwell.so")
    library = c.CDLL(str(own) if own.exists() else "libshardwell.so.0.1")
    for name, signature in SIGNATURES.items():
        function = getattr(library, f"sw_{name}")
        function.restype, *function.argtypes = (_TYPES[word] for word in signature.split())
        if signature.startswith("status"):
            function.errcheck = _raise_on_error
    library.sw_set_interrupt_check(_signals.check)
    atexit.register(library.sw_set_interrupt_check, None)
    return library


api = _load()


def get(kind: Any, function: Callable[..., None], *arguments: Any) -> Any:
    """Calls a function whose last argument is the place for its result."""
    result = kind()
    function(*arguments, c.byref(result))
    return result if isinstance(result, c.Structure) else result.value


def text(value: str) -> bytes:
    if "\0" in value:
        raise Error("usage", f"{value!r} has a null character")
    return os.fsencode(value)


def texts(values: Iterable[str]) -> Any:
    """A C array, which ends with a null."""
    encoded = [text(value) for value in values]
    return (c.c_char_p * (len(encoded) + 1))(*encoded)


def options(values: Mapping[str, object]) -> Any:
    """Leaves out those that are None."""
    return texts(
        word
        for name, value in values.items()
        if value is not None
        for word in (name, str(value).lower() if isinstance(value, bool) else str(value))
    )


def status_of(error: BaseException) -> int:
    return 1 + CATEGORIES.index(error.category if isinstance(error, Error) else "program")


def fail(error: BaseException, message: str) -> int:
    """What a callback returns in place of raising."""
    return int(api.sw_fail(status_of(error), message.encode(errors="replace")))


class Owner:
    """Frees an object of the C API when it goes."""

    _pointer: int | None = None

    def __init__(self, free: Callable[[int], None], make: Any, *arguments: Any) -> None:
        self._free = free
        self._pointer = get(c.c_void_p, make, *arguments)

    def _release(self) -> None:
        pointer, self._pointer = self._pointer, None
        if pointer is not None:
            self._free(pointer)

    def __del__(self) -> None:
        self._release()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} belongs to its job, and cannot be copied")
