"""The C API, with the signatures that c.h declares. ctypes releases the GIL during each call."""

from __future__ import annotations

import atexit
import ctypes as c
import os
import re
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

_BY_VALUE: dict[str, Any] = {
    "void": None,
    "bool": c.c_bool,
    "double": c.c_double,
    "size_t": c.c_size_t,
    "int64_t": c.c_int64,
    "uint64_t": c.c_uint64,
    "sw_buffer": CBuffer,
    "sw_array": CArray,
    "sw_work": CWork,
    **dict.fromkeys(["int", "sw_status", "sw_reduction", "sw_saving"], c.c_int),
    **dict.fromkeys(["sw_options", "sw_body", "sw_visitor", "sw_function"], c.c_void_p),
}


def _ctype(declaration: str) -> Any:
    """The type of a parameter or a result, as c.h writes it."""
    if re.fullmatch(r"const char\*( \w+)?", declaration):
        return c.c_char_p
    return c.c_void_p if "*" in declaration else _BY_VALUE[declaration.split()[0]]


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
    header = " ".join(Path(__file__).with_name("c.h").read_text().split())
    for result, name, parameters in re.findall(r"_API ([^(]*) (sw_\w+)\((.*?)\);", header):
        function = getattr(library, name)
        function.restype = _ctype(result)
        function.argtypes = [_ctype(each) for each in parameters.split(", ") if each != "void"]
        if result == "sw_status" and name != "sw_fail":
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
