"""What stands on the ps ranks for a parameter, and for the buffers of a model."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..errors import Error
from ..rules import Optimizer
from ..step import Step
from ..variables import Handle, Table
from ..worker import Worker
from ._memory import bind, floats, lend, push_in_place, pushed
from ._modules import modules_in
from ._names import Place
from ._pending import Averager, PendingGradient, mark_as_view, own
from ._session import TableOwner

_FEWEST_FOR_A_VIEW = 1 << 15  # Below 128 KiB, malloc keeps what is freed.

_watchers: defaultdict[int, list[Dense]] = defaultdict(list)  # By the id of the parameter.


class WatchedParameter(nn.Parameter):
    """Tells of each use of `.data`, since a write through that leaves no other trace."""

    @property
    def data(self) -> torch.Tensor:
        alias = torch.Tensor.data.__get__(self)
        for dense in _watchers.get(id(self), ()):
            dense.watch_closely(alias)
        return alias

    @data.setter
    def data(self, values: torch.Tensor) -> None:
        for dense in _watchers.get(id(self), ()):
            dense.watch_closely(values)
        torch.Tensor.data.__set__(self, values)


def fingerprint(tensor: torch.Tensor) -> tuple[float, float]:
    values = tensor.detach().flatten()
    return float(values.sum(dtype=torch.float64)), float(values[::3].sum(dtype=torch.float64))


class Dense:
    """A parameter, and its tensor on the ps ranks, which is float32 whatever the parameter is."""

    def __init__(self, worker: Worker, name: str, parameter: nn.Parameter, rule: Optimizer) -> None:
        self.parameter = parameter
        found = worker.find_tensor(name) if worker.is_elastic else None
        if found is None or found.shape != parameter.shape:
            found = worker.tensor(name, parameter.shape, init=floats(parameter), optimizer=rule)
        self.variable = found
        self.is_shard = False  # Whether the ps applies the optimizer to the parameter itself.
        self._is_alone = worker.transport == "in-process"
        self._bound: torch.Tensor | None = None  # The memory that commits write to.
        self._address = 0  # Of the parameter, when that was chosen.
        self._view: weakref.ref[PendingGradient] | None = None
        self._version = 0
        self._fingerprint: tuple[float, float] | None = None
        self._aliases: list[weakref.ref[torch.Tensor]] = []
        if type(parameter) is nn.Parameter:
            parameter.__class__ = WatchedParameter
        self._is_always_watched = not isinstance(parameter, WatchedParameter)
        _watchers[id(parameter)].append(self)

    def retune(self, worker: Worker, rule: Optimizer) -> None:
        worker.tensor(self.variable.name, self.variable.shape, optimizer=rule)

    @staticmethod
    def lend(gradient: torch.Tensor) -> Any:
        return lend(gradient.to_dense().contiguous())

    def push(self, step: Step) -> None:
        """The step must be over before the script goes on."""
        if (gradient := self.parameter.grad) is None:
            return
        self.end_view()
        gradient = own(gradient)
        if gradient.layout == torch.strided and gradient.is_contiguous():
            push_in_place(step, self.variable, gradient)
        else:
            step.push(self.variable, self.lend(gradient))

    def suits_a_view(self) -> bool:
        gradient = self.parameter.grad
        return (
            self.variable.size >= _FEWEST_FOR_A_VIEW
            and gradient.is_cpu
            and gradient.dtype == torch.float32
            and gradient.is_contiguous()
            and not gradient.requires_grad
        )

    def move_to_buffer(self, step: Step, averager: Averager) -> None:
        """Pushes the gradient, and frees it: `.grad` becomes a view of the step's buffer.

        The next layer's gradient then reuses the memory. Gradients that all live until `zero_grad`
        are given back to the system there, and cost a page fault for every 4 KiB in each step.
        """
        step.push(self.variable, lend(own(self.parameter.grad)))
        if (buffer := pushed(step, self.variable)) is None:
            return
        if self._view is None:
            self.parameter.register_hook(lambda _: self.end_view())
        self._view = weakref.ref(mark_as_view(self.parameter, averager, buffer))

    def end_view(self) -> None:
        """Call it before anything writes to the buffer, or adds to the gradient."""
        if self._view is not None and (view := self._view()) is not None:
            view.leave_buffer()

    def bind(self) -> None:
        """Has commits write to the parameter's own memory, where the layout allows that."""
        values = self.parameter.detach()
        self._address = values.data_ptr()
        fits = values.is_cuda and values.dtype == torch.float32 and values.is_contiguous()
        if fits and bind(self.variable, values):
            self._bound, self.is_shard = values, self._is_alone
        elif self._bound is not None:  # What the parameter has left is the script's again.
            spare = self._bound.clone()
            bind(self.variable, spare)
            if self.is_shard:  # Nobody has been watching for writes.
                self._version, self._is_always_watched = -1, True
            self._bound, self.is_shard = spare, False

    def follow(self) -> None:
        """Binds again if the script has given the parameter other memory."""
        if self._bound is not None and self._address != self.parameter.data_ptr():
            self.bind()

    def start_pull(self) -> tuple[Handle, torch.Tensor]:
        target = self.parameter
        if target.dtype != torch.float32 or not target.is_contiguous():
            target = torch.empty(target.shape, dtype=torch.float32, device=target.device)
        return self.variable.pull_async(lend(target)), target

    def end_pull(self, handle: Handle, target: torch.Tensor) -> None:
        handle.wait()
        if target is self.parameter:
            torch.autograd.graph.increment_version(target)
        else:
            self.parameter.copy_(target)
        self._version, self._fingerprint = self.parameter._version, None
        if self._aliases:
            self._aliases = [each for each in self._aliases if each() is not None]
        if self._aliases or self._is_always_watched:
            self.watch_closely()

    def watch_closely(self, alias: torch.Tensor | None = None) -> None:
        """Notices any change of the values: until the next pull, and while the alias lives."""
        if self.is_shard:
            return
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.parameter)
        if alias is not None:
            self._aliases.append(weakref.ref(alias))

    def was_changed(self) -> bool:
        """Whether the program has written to the parameter, and the ps ranks lack that."""
        if self.is_shard:
            return False
        return self.parameter._version != self._version or (
            self._fingerprint is not None and self._fingerprint != fingerprint(self.parameter)
        )

    def note_unannounced_write(self) -> None:
        """A change that no use of `.data` has preceded came through an older alias."""
        self._is_always_watched |= self.parameter._version == self._version and not self._aliases


class Sparse:
    """The same for the anchor of an embedding, and its table."""

    def __init__(self, module: TableOwner) -> None:
        self.parameter = module.anchor
        self._module = module

    @property
    def variable(self) -> Table:
        return self._module._variable

    def retune(self, worker: Worker, rule: Optimizer) -> None:
        self._module._retune(worker, rule)

    def push(self, step: Step) -> None:
        self._module._push(step)

    @staticmethod
    def check_use(operation: str) -> None:
        """Scaling the anchor's gradient scales the rows'. Other clipping would miss them."""
        if "clamp" in operation or "clip" in operation or "vector_norm" in operation:
            raise Error("usage", "a table's gradient can be clipped only by its L2 norm")


Member = Dense | Sparse


def pull(parameters: Iterable[Dense]) -> None:
    with torch.no_grad():
        for each, started in [
            (each, each.start_pull()) for each in parameters if not each.is_shard
        ]:
            each.end_pull(*started)


_buffers_of: WeakKeyDictionary[nn.Module, Buffers] = WeakKeyDictionary()


def buffers_in(models: Iterable[nn.Module]) -> list[Buffers]:
    """Whichever optimizer they were made for."""
    return list(dict.fromkeys(_buffers_of[module] for module in modules_in(models)))


def has_served_buffers(module: nn.Module) -> bool:
    return module in _buffers_of


class Buffers:
    """Batch-norm statistics and the like. Each step adds the mean of the workers' changes.

    Counts, which all workers keep alike, only go into checkpoints. Masks with infinities, and what
    is not in the `state_dict`, stay as they are.
    """

    def __init__(self, worker: Worker, name: str, models: Iterable[nn.Module]) -> None:
        self._floats: list[tuple[nn.Module, str]] = []
        self._counts: list[tuple[nn.Module, str]] = []
        for module in modules_in(models):
            if module in _buffers_of:
                continue
            _buffers_of[module] = self
            for key, value in module.named_buffers(recurse=False):
                if key in module._non_persistent_buffers_set or value.numel() == 0:
                    continue
                if value.is_floating_point() and value.dtype != torch.float64:
                    if value.isfinite().all():
                        self._floats.append((module, key))
                elif value.numel() == 1:
                    self._counts.append((module, key))
        if self._floats:
            self._last = self._joined()
            self._variable = worker.tensor(name, self._last.shape, init=lend(self._last))

    def __bool__(self) -> bool:
        return bool(self._floats or self._counts)

    def places(self) -> Iterator[tuple[torch.Tensor, Place]]:
        first = 0
        for value in (getattr(*place) for place in self._floats):
            yield value, (self._variable.name, first)
            first += value.numel()

    def _joined(self) -> torch.Tensor:
        values = [getattr(*place).detach() for place in self._floats]
        return torch.cat([value.to(values[0].device, torch.float32).flatten() for value in values])

    def was_changed(self) -> bool:
        return bool(self._floats) and not self._joined().cpu().equal(self._last.cpu())

    def assign(self, step: Step) -> None:
        step.assign(self._variable, lend(self._joined()))

    def push(self, step: Step, workers: int) -> None:
        if self._floats:
            now = self._joined()
            step.add(self._variable, lend((now - self._last.to(now.device)) / workers))

    def pull(self) -> None:
        if not self._floats:
            return
        self._variable.pull(lend(self._last))
        values = [getattr(*place) for place in self._floats]
        for value, part in zip(
            values, self._last.split([value.numel() for value in values]), strict=False
        ):
            value.data.copy_(part.view_as(value))
        self._last = self._joined()  # As 16 bits have rounded it.

    def counts(self) -> list[Any]:
        return [getattr(*place).item() for place in self._counts]

    def set_counts(self, counts: Sequence[Any]) -> None:
        for place, count in zip(self._counts, counts, strict=False):
            getattr(*place).fill_(count)
