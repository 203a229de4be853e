"""One worker's share of an update."""

from __future__ import annotations

import ctypes as c
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from ._buffers import Array, Buffer, copy_of, lend
from ._library import CStepResult, CWork, Owner, api, get, text
from .errors import Error
from .variables import Bags, Handle, Table, Tensor


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What became of a commit. A step with a value that is not finite is not `accepted`."""

    number: int
    accepted: bool
    reason: str
    samples: int
    gradient_norm: float
    wants_checkpoint: bool
    should_stop: bool
    workers: int


@dataclass(frozen=True)
class WorkQueue:
    """Hands out the numbers from 0 up, so that each is done once, whichever workers come and go."""

    _worker: Callable[[], int]  # Returns the C worker, or raises once the job has ended.
    name: str

    def take(self, end: int, most: int = 1) -> range | None:
        """Up to `most` numbers below `end`, for `Step.complete`. None once all are done."""
        if end < 0 or most < 0:
            raise Error("usage", "a work queue has no negative numbers")
        work = get(CWork, api.sw_worker_take, self._worker(), text(self.name), end, most)
        return range(work.begin, work.end) or None


def _counted(variables: Sequence[Tensor | Table]) -> tuple[int, Any]:
    return len(variables), (c.c_void_p * len(variables))(*(each._pointer for each in variables))


class Step(Owner):
    """Nothing takes effect before `commit`. As a context manager, it commits unless that raises."""

    def __init__(self, worker: Callable[[], int], samples: int) -> None:
        super().__init__(api.sw_step_free, api.sw_worker_step, worker(), samples)
        self._worker = worker
        self._gradients: dict[Tensor, Array] = {}

    def __enter__(self) -> Step:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._pointer is not None:
            self.commit()
        else:
            self.drop()

    def _own(self) -> int:
        if self._pointer is None:
            raise Error("usage", "this step has been dropped. Open another")
        return self._pointer

    def _arguments(self, variable: Tensor | Table, buffers: tuple[Buffer, ...]) -> list[Any]:
        if len(buffers) != (2 if isinstance(variable, Table) else 1):
            raise TypeError("a tensor takes its values, and a table takes ids and their rows")
        return [self._own(), variable._pointer, *map(lend, buffers)]

    @overload
    def push(self, tensor: Tensor, gradient: Buffer, /) -> None: ...
    @overload
    def push(self, table: Table, ids: Buffer, gradients: Buffer, /) -> None: ...
    def push(self, variable: Tensor | Table, /, *buffers: Buffer) -> None:
        """Copies a gradient, the mean over this step's samples. Several pushes add up."""
        function = api.sw_step_push_rows if isinstance(variable, Table) else api.sw_step_push
        function(*self._arguments(variable, buffers), None)

    @overload
    def push_async(self, tensor: Tensor, gradient: Buffer, /) -> Handle: ...
    @overload
    def push_async(self, table: Table, ids: Buffer, gradients: Buffer, /) -> Handle: ...
    def push_async(self, variable: Tensor | Table, /, *buffers: Buffer) -> Handle:
        function = api.sw_step_push_rows if isinstance(variable, Table) else api.sw_step_push
        return Handle(function, *self._arguments(variable, buffers))

    def push_bags(self, table: Table, bags: Bags, gradients: Buffer) -> None:
        """Pushes the gradient of `Table.pull_bags`, with a row for each bag."""
        api.sw_step_push_bags(self._own(), table._pointer, *bags._arguments(), lend(gradients))

    @overload
    def assign(self, tensor: Tensor, values: Buffer, /) -> None: ...
    @overload
    def assign(self, table: Table, ids: Buffer, rows: Buffer, /) -> None: ...
    def assign(self, variable: Tensor | Table, /, *buffers: Buffer) -> None:
        """Replaces values. Of several workers in a sync step the lowest wins."""
        function = api.sw_step_assign_rows if isinstance(variable, Table) else api.sw_step_assign
        function(*self._arguments(variable, buffers))

    @overload
    def add(self, tensor: Tensor, values: Buffer, /) -> None: ...
    @overload
    def add(self, table: Table, ids: Buffer, rows: Buffer, /) -> None: ...
    def add(self, variable: Tensor | Table, /, *buffers: Buffer) -> None:
        """Adds to a variable that has no optimizer. What several workers add is summed."""
        function = api.sw_step_add_rows if isinstance(variable, Table) else api.sw_step_add
        function(*self._arguments(variable, buffers))

    def erase(self, table: Table, ids: Buffer) -> None:
        """Removes rows, whose ids then read as new."""
        api.sw_step_erase_rows(self._own(), table._pointer, lend(ids))

    def gradient(self, tensor: Tensor) -> Array:
        """An array of zeros to write the gradient into, which the commit pushes."""
        self._own()
        if tensor not in self._gradients:
            self._gradients[tensor] = np.zeros(tensor.shape, np.float32)
        return self._gradients[tensor]

    def _push_gradients(self) -> None:
        while self._gradients:
            self.push(*self._gradients.popitem())

    def set_learning_rate(self, lr: float, *, variable: Tensor | Table | None = None) -> None:
        """From this step on, for one variable or for all that this worker has declared."""
        if not isinstance(variable, Tensor | Table | None):
            raise TypeError(f"the variable must be a Tensor or a Table, not {variable!r}")
        tensor = variable._pointer if isinstance(variable, Tensor) else None
        table = variable._pointer if isinstance(variable, Table) else None
        api.sw_step_set_learning_rate(self._own(), tensor, table, lr)

    def clip_norm(self, norm: float) -> None:
        """Scales this step's averaged gradients down to at most this joint L2 norm."""
        api.sw_step_clip_norm(self._own(), norm)

    def remember(self, data: bytes) -> None:
        """Bytes of your own for every checkpoint from this step on."""
        api.sw_step_remember(self._own(), lend(data))

    def complete(self, queue: WorkQueue, work: range) -> None:
        self._worker()
        api.sw_step_complete(self._own(), text(queue.name), CWork(work.start, work.stop))

    def mean_gradients(self, tensors: Sequence[Tensor]) -> list[Array | None]:
        """The means over all workers, once each has called this too or has committed.

        A mean is None if no worker has pushed to its tensor. The step stays open, and arrays from
        `gradient` are pushed first.
        """
        self._push_gradients()
        means = (c.c_void_p * len(tensors))()
        api.sw_step_mean_gradients(self._own(), *_counted(tensors), means)
        return [
            copy_of(mean, tensor.shape, "float32") if mean else None
            for tensor, mean in zip(tensors, means, strict=True)
        ]

    def gradient_norms(
        self, tensors: Sequence[Tensor], tables: Sequence[Table] = ()
    ) -> list[float]:
        """The L2 norms of those means: the tensors', and then the tables'."""
        self._push_gradients()
        norms = (c.c_double * (len(tensors) + len(tables)))()
        api.sw_step_gradient_norms(self._own(), *_counted(tensors), *_counted(tables), norms)
        return list(norms)

    def scale_gradients(self, factor: float) -> None:
        """Multiplies all of this worker's gradients in the step by a factor from 0 to 1."""
        api.sw_step_scale_gradients(self._own(), factor)

    def commit(self) -> StepResult:
        """Ends the step unless `commit_async` has, and waits until every ps has applied it."""
        self._push_gradients()
        own = CStepResult.from_address(get(c.c_void_p, api.sw_step_commit, self._own()))
        return StepResult(
            number=own.number,
            accepted=own.accepted,
            reason=own.reason.decode(errors="replace"),
            samples=own.samples,
            gradient_norm=own.gradient_norm,
            wants_checkpoint=own.wants_checkpoint,
            should_stop=own.should_stop,
            workers=own.workers,
        )

    def commit_async(self) -> None:
        self._push_gradients()
        api.sw_step_commit_async(self._own())

    def done(self) -> bool:
        """Whether `commit` would return at once."""
        return bool(get(c.c_bool, api.sw_step_done, self._own()))

    def drop(self) -> None:
        """Ends a step that has not been committed, without any effect."""
        self._gradients.clear()
        self._release()
