"""A worker's way into the job."""

from __future__ import annotations

import ctypes as c
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._buffers import Array, Buffer, arrays, lend
from ._library import api, get, options, text
from .errors import Error
from .queues import Field, Queue
from .rules import Decay, Initializer, Optimizer
from .step import Step, WorkQueue
from .variables import Table, Tensor

Convention = Literal["pytorch", "keras"]

_REDUCTIONS = ("sum", "min", "max")


@dataclass(frozen=True, kw_only=True)
class Resumed:
    """The steps that have been made, and the bytes that were last remembered."""

    step: int
    bytes: bytes
    is_inherited: bool


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The seconds that a worker has spent since it joined."""

    compute: float
    push: float
    pull: float
    wait: float


@dataclass(frozen=True, kw_only=True)
class ShardStats:
    """What one ps holds and has moved."""

    bytes: int
    rows: int
    bytes_in: int
    bytes_out: int


@dataclass(frozen=True)
class Counter:
    """A 64-bit integer that all workers share. It changes at once, outside of steps."""

    _worker: Worker
    name: str

    def fetch_add(self, amount: int = 1) -> int:
        """Returns the value from before."""
        own = self._worker._own()
        return int(get(c.c_int64, api.sw_worker_fetch_add, own, text(self.name), amount))

    def value(self) -> int:
        return self.fetch_add(0)


def _resumed(parts: list[Array]) -> Resumed:
    return Resumed(step=int(parts[0]), bytes=parts[1].tobytes(), is_inherited=bool(parts[2]))


def _fields(kind: type, values: Array) -> dict[str, Any]:
    return dict(zip(kind.__annotations__, values.tolist(), strict=False))


def _reduction_of(values: Buffer, reduction: str) -> int:
    if reduction not in _REDUCTIONS:
        raise Error("usage", f"{reduction!r} is not one of: {', '.join(_REDUCTIONS)}")
    if reduction != "sum" and str(getattr(values, "dtype", "")).endswith("uint64"):
        raise Error("usage", f"the {reduction} of uint64 would be taken as if they were int64")
    return _REDUCTIONS.index(reduction)


def _rules(*rules: Initializer | Optimizer | Decay | None) -> dict[str, object]:
    return {name: value for rule in rules if rule for name, value in rule._options().items()}


class Worker:
    """Calls take effect in program order. It and all that it makes belong to one thread at a time.

    Each name is that of the C++ `Worker`, whose header has the whole contract.
    """

    def __init__(self, pointer: int, owner: object) -> None:
        self._pointer: int | None = pointer
        self._owner = owner
        self.index: int = api.sw_worker_index(pointer)
        self.count: int = api.sw_worker_count(pointer)
        self.is_chief: bool = self.index == 0
        self.ps_count: int = api.sw_worker_ps_count(pointer)
        self.is_colocated: bool = api.sw_worker_is_colocated(pointer)
        self.is_elastic: bool = api.sw_worker_is_elastic(pointer)
        self.has_checkpoints: bool = api.sw_worker_has_checkpoints(pointer)
        self.mode: str = api.sw_worker_mode(pointer).decode()
        self.transport: str = api.sw_worker_transport(pointer).decode()
        self.gpu: int | None = gpu if (gpu := api.sw_worker_gpu(pointer)) >= 0 else None
        self.resumed: Resumed = _resumed(arrays(api.sw_worker_resumed, pointer))

    def _own(self) -> int:
        if self._pointer is None:
            raise Error("usage", "the job has ended")
        return self._pointer

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        *,
        init: Initializer | Buffer | None = None,
        optimizer: Optimizer | None = None,
        decay: Decay | None = None,
        warmup_steps: int = 0,
        clip_value: float = 0,
        convention: Convention = "pytorch",
    ) -> Tensor:
        """Creates it if the name is new. It starts from zeros, a rule or worker 0's values."""
        rule = init if isinstance(init, Initializer) else None
        values = None if init is None or isinstance(init, Initializer) else lend(init)
        choices = {"warmup_steps": warmup_steps, "clip_value": clip_value, "convention": convention}
        words = options(_rules(rule, optimizer, decay) | choices)
        extents = (c.c_int64 * len(shape))(*shape)
        first = None if values is None else c.byref(values)
        declaration = self._own(), text(name), len(shape), extents, words, first
        return Tensor(name, api.sw_worker_tensor, *declaration)

    def table(
        self,
        name: str,
        width: int,
        *,
        init: Initializer | None = None,
        optimizer: Optimizer | None = None,
        decay: Decay | None = None,
        warmup_steps: int = 0,
        clip_value: float = 0,
        admit_after: int = 1,
        evict_after: int = 0,
        evict_when_full: bool = False,
        storage: Literal["float32", "float16", "bfloat16"] = "float32",
        convention: Convention = "pytorch",
        initial_rows: int = 0,
    ) -> Table:
        """Creates it if the name is new. By default rows start as `Uniform()` has them."""
        choices = {
            "warmup_steps": warmup_steps,
            "clip_value": clip_value,
            "admit_after": admit_after,
            "evict_after": evict_after,
            "evict_when_full": evict_when_full,
            "storage": storage,
            "initial_rows": initial_rows,
            "convention": convention,
        }
        words = options(_rules(init, optimizer, decay) | choices)
        return Table(name, api.sw_worker_table, self._own(), text(name), width, words)

    def find_tensor(self, name: str) -> Tensor | None:
        """Refers to a tensor that exists, and changes nothing about how it is trained."""
        tensor = Tensor(name, api.sw_worker_find_tensor, self._own(), text(name))
        return tensor if tensor._pointer else None

    def find_table(self, name: str) -> Table | None:
        table = Table(name, api.sw_worker_find_table, self._own(), text(name))
        return table if table._pointer else None

    def step(self, samples: int) -> Step:
        """Opens a step whose gradients are means over so many samples. One is open at a time."""
        return Step(self._own, samples)

    @property
    def generation(self) -> int:
        """A counter that rises whenever the weights that this worker pulled may have changed."""
        return int(get(c.c_uint64, api.sw_worker_generation, self._own()))

    def sit_out(self) -> None:
        """Tells the others not to wait for this worker until it next commits."""
        api.sw_worker_sit_out(self._own())

    def recall(self) -> Resumed:
        """Where the job stands now."""
        return _resumed(arrays(api.sw_worker_recall, self._own()))

    @property
    def should_stop(self) -> bool:
        return bool(get(c.c_bool, api.sw_worker_should_stop, self._own()))

    def interrupt(self) -> None:
        """Asks the job to stop after its next step, as SIGUSR1 does."""
        api.sw_worker_interrupt(self._own())

    def checkpoint(self, data: bytes = b"", *, to_the_end: bool = False) -> None:
        """Saves the job, once every worker that steps wait for has called this too."""
        api.sw_worker_checkpoint(self._own(), lend(data), to_the_end)

    def counter(self, name: str) -> Counter:
        return Counter(self, name)

    def work_queue(self, name: str) -> WorkQueue:
        return WorkQueue(self._own, name)

    def queue(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        capacity: int = 1024,
        overwrite: bool = False,
    ) -> Queue:
        """Creates it if the name is new. With `overwrite`, the oldest record makes room."""
        return Queue(self._own(), name, fields, {"capacity": capacity, "overwrite": overwrite})

    def barrier(self) -> None:
        api.sw_worker_barrier(self._own())

    def all_reduce(self, values: Buffer, reduction: Literal["sum", "min", "max"] = "sum") -> None:
        """In place, on float32, float64 or int64."""
        how = _reduction_of(values, reduction)
        api.sw_worker_all_reduce(self._own(), lend(values, is_written=True), how)

    def reduce_scatter(
        self, values: Buffer, block: Buffer, reduction: Literal["sum", "min", "max"] = "sum"
    ) -> None:
        """Reduces `values`, which has a block for each worker, and writes this worker's block."""
        how = _reduction_of(values, reduction)
        api.sw_worker_reduce_scatter(self._own(), lend(values), lend(block, is_written=True), how)

    def broadcast(self, values: Buffer, root: int = 0) -> None:
        """In place."""
        api.sw_worker_broadcast(self._own(), lend(values, is_written=self.index != root), root)

    def all_gather(self, values: Buffer | bytes) -> list[Array]:
        """Every worker's elements as a flat array, by index. Sizes may differ."""
        return arrays(api.sw_worker_all_gather, self._own(), lend(values))

    def timing(self) -> Timing:
        return Timing(**_fields(Timing, arrays(api.sw_worker_timing, self._own())[0]))

    def shards(self) -> list[ShardStats]:
        shards = arrays(api.sw_worker_shards, self._own())
        return [ShardStats(**_fields(ShardStats, ps)) for ps in shards]
