"""Pushes each gradient while the backward pass goes on with the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import torch

from ..step import Step
from ..variables import Handle, Table, Tensor
from ..worker import Worker
from ._parameters import Dense

Rates = dict[Tensor | Table, float]


class Pushed(torch.Tensor):
    """A gradient that is on its way. Any use of it is noted, since that may change it."""

    was_used: ClassVar[bool] = False

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        Pushed.was_used = True
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class Overlap:
    """Guesses that a step will be like the last. If it is not, the early pushes are dropped."""

    def __init__(self, worker: Worker, new_rates: Callable[[], Rates]) -> None:
        self._worker = worker
        self._new_rates = new_rates
        self._rates: Rates = {}  # With which the ps ranks work out the new weights ahead of time.
        self._passes = 1  # Backward passes in a step, or 0 if the program uses its gradients.
        self._arrivals: Counter[Dense] = Counter()
        self._step: Step | None = None
        self._samples = 0
        self._pushed: dict[Dense, tuple[torch.Tensor, Pushed, Handle]] = {}

    def receive(self, dense: Dense, samples: int) -> None:
        self._arrivals[dense] += 1
        plain = dense.parameter.grad
        if self._arrivals[dense] != self._passes or plain is None or plain.is_sparse:
            return
        if self._step is None:
            self._step, self._samples = self._worker.step(samples), samples
            Pushed.was_used = False
            self._rates = self._new_rates()
            for variable, lr in self._rates.items():
                self._step.set_learning_rate(lr, variable=variable)
        handle = self._step.push_async(dense.variable, dense.gradient())
        dense.parameter.grad = pushed = plain.as_subclass(Pushed)
        self._pushed[dense] = plain, pushed, handle

    def take(self, samples: int) -> tuple[Step, Collection[Dense]]:
        """The step to go on with, and what has been pushed to it."""
        was_used = self._step is not None and Pushed.was_used
        holds = (
            samples == self._samples
            and self._rates == self._new_rates()
            and all(
                dense.parameter.grad is pushed and self._arrivals[dense] == self._passes
                for dense, (_, pushed, _) in self._pushed.items()
            )
        )
        if self._passes > 0:
            self._passes = 0 if was_used else max(self._arrivals.values(), default=1)
        step, done = self._step, set(self._pushed)
        if step is not None and holds and not was_used:
            self._step = None
            self.drop()
            return step, done
        self.drop()
        return self._worker.step(samples), ()

    def drop(self) -> None:
        for dense, (plain, pushed, handle) in self._pushed.items():
            handle.wait()
            if dense.parameter.grad is pushed:
                dense.parameter.grad = plain
        self._pushed.clear()
        self._arrivals.clear()
        if self._step is not None:
            self._step.drop()
            self._step = None
