"""Means by a collective: for PyTorch's own optimizers, and for scripts with several of ours."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import Error
from ._memory import lend
from ._parameters import Sparse
from ._pending import mark_pending, own, unmark
from ._session import Session


class AllReduce:
    """Every worker must ask for the means, by reading a gradient or by a step that needs them.

    Parameters are told apart by numbers, which all workers give out in the same order.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._next_number = itertools.count()
        self._numbers = WeakIdKeyDictionary()
        self._parameters: WeakValueDictionary[int, nn.Parameter] = WeakValueDictionary()
        self._pending: set[int] = set()
        self._is_averaged = False

    def enrol(self, parameter: nn.Parameter) -> bool:
        """Returns whether it is new."""
        if parameter in self._numbers:
            return False
        self._numbers[parameter] = number = next(self._next_number)
        self._parameters[number] = parameter
        return True

    def receive(self, parameter: nn.Parameter) -> None:
        """The backward pass has added to this gradient."""
        self._pending.add(self._numbers[parameter])
        self._is_averaged = False
        is_final = not self._session.has_peers and id(parameter) not in self._session.tables
        if not is_final and not own(parameter.grad).is_sparse:
            mark_pending(parameter, self)

    # What `PendingGradient` asks for:

    def has_peers(self) -> bool:
        return self._session.has_peers

    def has_lost_means(self) -> bool:
        return False

    def average(self, parameter: nn.Parameter, operation: str) -> None:
        if table := self._table_of(parameter):
            table.check_use(operation)
        elif self._session.has_peers:
            self.average_pending()

    def norm(self, parameter: nn.Parameter) -> float | None:
        table = self._table_of(parameter)
        if table is None:
            return None
        step = self._session.open_step(self._session.samples)
        try:
            table.push(step)
            return step.gradient_norms([], [table.variable])[0]
        finally:
            step.drop()

    def note_scaling(self, parameter: nn.Parameter, factor: float) -> None:
        """The mean of scaled gradients is the scaled mean."""

    def note_write(self, parameter: nn.Parameter) -> None:
        """Nothing has been sent yet."""

    def _table_of(self, parameter: nn.Parameter) -> Sparse | None:
        module = self._session.tables.get(id(parameter))
        return None if module is None else Sparse(module)

    def before_step(self) -> None:
        """A worker that has read the means already does not ask again."""
        if not self._is_averaged:
            self.average_pending()
        self._is_averaged = not self._pending

    def after_step(self) -> None:
        self._is_averaged = False

    def average_pending(self) -> None:
        pending = (self._parameters.get(number) for number in sorted(self._pending))
        self.average_these([each for each in pending if each is not None])
        self._is_averaged = True

    def average_these(self, parameters: Iterable[nn.Parameter]) -> None:
        """Collective. It also averages the gradients that only other workers have."""
        mine = {self._numbers[each]: each for each in parameters if self._table_of(each) is None}
        self._pending -= mine.keys()
        offered = [(number, each.numel()) for number, each in mine.items() if each.grad is not None]
        sizes, weight = self._agree(offered)
        chosen = [each for number in sizes if (each := self._parameters.get(number)) is not None]
        if [each.numel() for each in chosen] != list(sizes.values()):
            raise _workers_differ("have trained different models")
        if not chosen:
            return
        for parameter in chosen:
            unmark(parameter)
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in chosen]
        means = self.mean([each.to_dense() for each in gradients], weight)
        for parameter, gradient, mean in zip(chosen, gradients, means, strict=True):
            parameter.grad = (
                mean.to(gradient.dtype).to_sparse(1) if gradient.is_sparse else gradient.copy_(mean)
            )

    def _agree(self, offered: list[tuple[int, int]]) -> tuple[dict[int, int], float]:
        """The sizes of all workers' gradients by number, and this worker's share of the samples."""
        session = self._session
        steps = 0 if session.worker.is_elastic else session.steps
        own_list = np.array([(steps, session.samples), *offered], np.int64)
        lists = [each.reshape(-1, 2) for each in session.worker.all_gather(own_list) if each.size]
        if any(theirs[0, 0] != steps for theirs in lists):
            raise _workers_differ("have read .grad or stepped at different points")
        samples = sum(int(theirs[0, 1]) for theirs in lists)
        sizes = dict(sorted(pair for theirs in lists for pair in theirs[1:].tolist()))
        return sizes, session.samples / max(1, samples)

    def mean(self, values: Sequence[torch.Tensor], weight: float) -> list[torch.Tensor]:
        """Collective: the sum over the workers of `weight` times each."""
        is_double = any(each.dtype == torch.float64 for each in values)
        kind = torch.float64 if is_double else torch.float32
        total = torch.cat([each.detach().flatten().to(values[0].device, kind) for each in values])
        total = total.mul_(weight) if weight > 0 else total.zero_()  # A mean of nothing may be NaN.
        if (
            total.is_cuda
            and self._session.worker.transport == "nccl"
            and torch.distributed.is_initialized()
        ):
            torch.distributed.all_reduce(total)
        else:
            self._session.worker.all_reduce(lend(total))
        parts = total.split([each.numel() for each in values])
        return [part.view(each.shape) for part, each in zip(parts, values, strict=True)]


def _workers_differ(how: str) -> Error:
    return Error(
        "usage",
        f"the workers {how}. With an optimizer of PyTorch's, or several optimizers, all must do "
        "the same. Put what only one of them trains under `with shardwell.torch.local():`",
    )
