"""Reads checkpoints, without a job."""

from __future__ import annotations

import ctypes as c
import functools
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ._buffers import Array
from ._library import CArray, CBuffer, Owner, api, get, text
from .errors import Error
from .variables import scan_rows


@dataclass(frozen=True)
class StoredVariable:
    shape: tuple[int, ...]
    """For a table, that of a row."""
    is_table: bool


class CheckpointReader(Owner):
    """A checkpoint, or the newest in a job's folder. It stands for one step."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(api.sw_reader_free, api.sw_reader_open, text(os.fspath(path)))
        self._describe()

    def _describe(self) -> None:
        path, step, content = c.c_char_p(), c.c_uint64(), CBuffer()
        places = map(c.byref, (path, step, content))
        count = get(c.c_size_t, api.sw_reader_describe, self._pointer, *places)
        self.path = Path(os.fsdecode(path.value or b""))
        self.step = step.value
        self.bytes = c.string_at(content.data, content.size)
        self.variables: dict[str, StoredVariable] = {}
        name, is_table = c.c_char_p(), c.c_bool()
        for index in range(count):
            array = get(
                CArray,
                api.sw_reader_variable,
                self._pointer,
                index,
                *map(c.byref, (name, is_table)),
            )
            self.variables[os.fsdecode(name.value or b"")] = StoredVariable(
                tuple(array.shape[: array.rank]), is_table.value
            )

    def newer(self) -> CheckpointReader | None:
        """The job's newest checkpoint, unless that is this one. They share unchanged rows."""
        reader = CheckpointReader.__new__(CheckpointReader)
        Owner.__init__(reader, api.sw_reader_free, api.sw_reader_newer, self._pointer)
        if reader._pointer is None:
            return None
        reader._describe()
        return reader

    def follow(self, interval: float = 0.1) -> Iterator[CheckpointReader]:
        """Yields this reader, and then without end the newest whenever there is another."""
        reader: CheckpointReader | None
        while True:
            yield self
            while (reader := self.newer()) is None:
                time.sleep(interval)
            self = reader  # So that the first one's files are closed too.

    def _shape(self, name: str, *, is_table: bool) -> tuple[int, ...]:
        variable = self.variables.get(name)
        if variable is None or variable.is_table != is_table:
            kind = "table" if is_table else "tensor"
            known = [key for key, each in self.variables.items() if each.is_table == is_table]
            raise Error(
                "usage", f"{self.path} has no {kind} {name!r}. Its {kind}s include {known[:10]}"
            )
        return variable.shape

    def read(self, tensor: str) -> Array:
        values = np.empty(self._shape(tensor, is_table=False), np.float32)
        api.sw_reader_read(self._pointer, text(tensor), 0, values.size, values.ctypes.data)
        return values

    def lookup(self, table: str, ids: ArrayLike) -> Array:
        """A row for each id, and zeros for an id that has none."""
        given = np.asarray(ids)
        if not hasattr(ids, "dtype") and given.dtype.kind == "f":
            # NumPy makes floats of a list that has ints both below and above 2^63.
            exact = np.array(ids, object)
            if all(isinstance(each, int) for each in exact.flat):
                given = (exact % 2**64).astype(np.uint64)
        if given.dtype.kind not in "iu" and given.size > 0:
            raise Error("usage", f"ids are whole numbers of 64 bits, not {given.dtype}")
        flat = given.astype(np.uint64).ravel()
        rows = np.empty((*given.shape, *self._shape(table, is_table=True)), np.float32)
        api.sw_reader_lookup(
            self._pointer, text(table), flat.size, flat.ctypes.data, rows.size, rows.ctypes.data
        )
        return rows

    def size(self, table: str) -> int:
        """How many rows there are."""
        return int(get(c.c_uint64, api.sw_reader_size, self._pointer, text(table)))

    def scan(self, table: str, visit: Callable[[Array, Array], object]) -> None:
        """Calls `visit(ids, rows)` with every row, a few thousand at a time."""
        (width,) = self._shape(table, is_table=True)
        scan_rows(functools.partial(api.sw_reader_scan, self._pointer, text(table)), width, visit)

    def prepare(self, table: str) -> None:
        """Verifies a table and loads its keys now, so that no lookup has to."""
        api.sw_reader_prepare(self._pointer, text(table))
