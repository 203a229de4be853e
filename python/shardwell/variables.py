"""Tensors and tables. Make them with a `Worker`."""

from __future__ import annotations

import ctypes as c
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from ._buffers import Array, Buffer, arrays, copy_of, lend
from ._library import CBuffer, Owner, Visitor, api, fail, get

B = TypeVar("B", bound=Buffer)


class Handle(Owner):
    """A transfer that goes on while the caller computes. Dropping it waits for it."""

    def __init__(self, start: Any, *arguments: Any) -> None:
        super().__init__(api.sw_handle_free, start, *arguments)
        self._borrowed = arguments

    def wait(self) -> None:
        api.sw_handle_wait(self._pointer)

    def done(self) -> bool:
        return bool(get(c.c_bool, api.sw_handle_done, self._pointer))


@dataclass(frozen=True)
class OptimizerState:
    updates: int
    slots: Sequence[Array]


class Tensor(Owner):
    """A dense variable of float32 that lives on the ps ranks."""

    def __init__(self, name: str, make: Any, *arguments: Any) -> None:
        super().__init__(api.sw_tensor_free, make, *arguments)
        self.name = name
        self.shape: tuple[int, ...] = (
            tuple(arrays(api.sw_tensor_shape, self._pointer)[0].tolist()) if self._pointer else ()
        )
        self.size = math.prod(self.shape)

    @overload
    def pull(self, *, exact: bool = False) -> Array: ...
    @overload
    def pull(self, out: B, *, exact: bool = False) -> B: ...
    def pull(self, out: Any = None, *, exact: bool = False) -> Any:
        """The current values, in `out` or in a new array. `exact` sets compression aside."""
        if out is None:
            out = np.empty(self.shape, np.float32)
        if exact:
            api.sw_tensor_pull_exact(self._pointer, lend(out, is_written=True))
        else:
            api.sw_tensor_pull(self._pointer, lend(out, is_written=True), None)
        return out

    def pull_async(self, out: Buffer) -> Handle:
        return Handle(api.sw_tensor_pull, self._pointer, lend(out, is_written=True))

    def view(self) -> Array:
        """The current values, read-only. They are a copy, so they outlast the step and the job."""
        values = self.pull()
        values.flags.writeable = False
        return values

    def optimizer_state(self) -> OptimizerState:
        updates, *slots = arrays(api.sw_tensor_optimizer_state, self._pointer)
        return OptimizerState(int(updates), slots)

    def set_optimizer_state(self, state: OptimizerState) -> None:
        slots = [lend(slot) for slot in state.slots]
        api.sw_tensor_set_optimizer_state(
            self._pointer, state.updates, len(slots), (CBuffer * len(slots))(*slots)
        )


@dataclass(frozen=True)
class Bags:
    """Bags of ids, one after the other. Each stands for the weighted sum of its ids' rows."""

    ids: Buffer
    lengths: Buffer
    weights: Buffer | None = None

    def _arguments(self) -> tuple[CBuffer, CBuffer, Any]:
        weights = None if self.weights is None else c.byref(lend(self.weights))
        return lend(self.ids), lend(self.lengths), weights


def scan_rows(
    scan: Callable[[Any, None], None], width: int, visit: Callable[[Array, Array], object]
) -> None:
    """Runs a scan of the C API, and raises what `visit` has raised."""
    raised: list[BaseException] = []

    def forward(count: int, ids: int, rows: int, _context: None) -> int:
        try:
            visit(
                copy_of(ids, [count], "int64"),
                copy_of(rows, [count, width], "float32"),
            )
        except BaseException as error:
            raised.append(error)
            return fail(error, "")
        return 0

    try:
        scan(Visitor(forward), None)
    finally:
        if raised:
            raise raised.pop() from None


class Table(Owner):
    """A row of float32 for each 64-bit id that has been pushed. Ids may repeat."""

    def __init__(self, name: str, make: Any, *arguments: Any) -> None:
        super().__init__(api.sw_table_free, make, *arguments)
        self.name = name
        self.width: int = api.sw_table_width(self._pointer)

    def _read(self, function: Any, ids: Any, out: Any) -> Any:
        lent = lend(ids)
        if out is None:
            out = np.empty((*getattr(ids, "shape", [lent.size]), self.width), np.float32)
        function(self._pointer, lent, lend(out, is_written=True), None)
        return out

    @overload
    def pull(self, ids: Buffer) -> Array: ...
    @overload
    def pull(self, ids: Buffer, out: B) -> B: ...
    def pull(self, ids: Buffer, out: Any = None) -> Any:
        """The rows, in `out` or in a new array. A new id reads as its initial values."""
        return self._read(api.sw_table_pull, ids, out)

    @overload
    def lookup(self, ids: Buffer) -> Array: ...
    @overload
    def lookup(self, ids: Buffer, out: B) -> B: ...
    def lookup(self, ids: Buffer, out: Any = None) -> Any:
        """For evaluation: like `pull`, but an id without a row reads as zeros."""
        return self._read(api.sw_table_lookup, ids, out)

    def pull_async(self, ids: Buffer, out: Buffer) -> Handle:
        return Handle(api.sw_table_pull, self._pointer, lend(ids), lend(out, is_written=True))

    def lookup_async(self, ids: Buffer, out: Buffer) -> Handle:
        return Handle(api.sw_table_lookup, self._pointer, lend(ids), lend(out, is_written=True))

    @overload
    def pull_bags(self, bags: Bags) -> Array: ...
    @overload
    def pull_bags(self, bags: Bags, out: B) -> B: ...
    def pull_bags(self, bags: Bags, out: Any = None) -> Any:
        """The sum of each bag, in `out` or in a new array."""
        ids, lengths, weights = bags._arguments()
        if out is None:
            out = np.empty((lengths.size, self.width), np.float32)
        sums = lend(out, is_written=True)
        api.sw_table_pull_bags(self._pointer, ids, lengths, weights, sums, None)
        return out

    def pull_bags_async(self, bags: Bags, out: Buffer) -> Handle:
        sums = lend(out, is_written=True)
        return Handle(api.sw_table_pull_bags, self._pointer, *bags._arguments(), sums)

    def size(self) -> int:
        """How many rows there are."""
        return int(get(c.c_uint64, api.sw_table_size, self._pointer))

    def scan(self, visit: Callable[[Array, Array], object]) -> None:
        """Calls `visit(ids, rows)` with every row, a few thousand at a time."""
        scan_rows(functools.partial(api.sw_table_scan, self._pointer), self.width, visit)
