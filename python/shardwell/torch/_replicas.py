"""Keeps the workers' models alike where PyTorch's own optimizers train them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import Error
from ._all_reduce import AllReduce
from ._modules import first_forward, models_of, modules_in
from ._parameters import fingerprint, has_served_buffers
from ._pending import after_backward
from ._session import Session


def _parameters_of(optimizer: torch.optim.Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _skip_reduction(model: DistributedDataParallel, _inputs: object) -> None:
    """What `no_sync` does. Frameworks wrap a model unasked, and its gradients must travel once."""
    model.require_backward_grad_sync = False


class Replicas:
    """Each worker runs such an optimizer itself, on the mean gradient."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.all_reduce = AllReduce(session)
        self._is_local = False
        self._left_alone = WeakIdKeyDictionary()  # Parameters of a worker's own, or of DDP.
        self._buffers: WeakIdKeyDictionary = WeakIdKeyDictionary()  # By optimizer: their modules.
        first_forward.listener = self._meet
        first_forward.arm()
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    @contextlib.contextmanager
    def local(self) -> Iterator[None]:
        before, self._is_local = self._is_local, True
        try:
            yield
        finally:
            self._is_local = before

    def _meet(self, model: nn.Module) -> None:
        """A model is about to run for the first time."""
        parameters = list(model.parameters())
        is_served = any(map(self._session.serves, parameters))
        if isinstance(model, DistributedDataParallel) and is_served:
            model.register_forward_pre_hook(_skip_reduction)
            _skip_reduction(model, ())
        elif isinstance(model, DistributedDataParallel) or self._is_local:
            self._left_alone.update((each, None) for each in parameters)
        for optimizer in self._session.optimizers if is_served else ():
            optimizer._meet(model)
        self._watch(parameters)

    def _watch(self, parameters: list[nn.Parameter]) -> None:
        if not self._session.is_in_lockstep or not self._session.has_peers:
            return
        for parameter in parameters:
            if parameter in self._left_alone or isinstance(parameter, nn.UninitializedParameter):
                continue
            if parameter.is_floating_point() and self.all_reduce.enrol(parameter):
                after_backward(parameter, self._receive)
                if parameter.grad is not None:
                    self._receive(parameter)

    def _receive(self, parameter: nn.Parameter) -> None:
        if not self._is_local and not self._session.serves(parameter):
            self._session.backward_after_step = self._session.steps
            self.all_reduce.receive(parameter)

    def _is_replicated(self, optimizer: torch.optim.Optimizer) -> bool:
        return not (self._is_local or optimizer in self._session.optimizers)

    def _needs_means(self, optimizer: torch.optim.Optimizer) -> bool:
        parameters = _parameters_of(optimizer)
        return self._session.has_peers and not all(each in self._left_alone for each in parameters)

    def _before_step(self, optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> Any:
        if not self._is_replicated(optimizer):
            return None
        if optimizer not in self._buffers:
            self._admit(optimizer)
        self._session.before_step(optimizer)
        if not self._needs_means(optimizer):
            return None
        self._watch(_parameters_of(optimizer))
        if closure := kwargs.get("closure"):
            return args, kwargs | {"closure": self._averaging(closure)}
        if len(args) > 1 and args[1] is not None:
            return (args[0], self._averaging(args[1]), *args[2:]), kwargs
        self.all_reduce.before_step()
        return None

    def _averaging(self, closure: Callable[[], Any]) -> Callable[[], Any]:
        """L-BFGS decides from the loss, so all workers must see the same."""

        def run() -> Any:
            loss = closure()
            self.all_reduce.before_step()
            if not isinstance(loss, torch.Tensor):
                return loss
            samples = self._session.samples
            total, weights = self.all_reduce.mean([loss, torch.ones_like(loss)], samples)
            return (total / weights).to(loss.dtype)

        return run

    def _after_step(self, optimizer: torch.optim.Optimizer, _args: Any, _kwargs: Any) -> None:
        first_forward.disarm()
        if not self._is_replicated(optimizer):
            return
        buffers = [
            buffer
            for module in self._buffers[optimizer]
            for buffer in module.buffers(recurse=False)
            if buffer.is_floating_point() and module.training and buffer.isfinite().all()
        ]
        if buffers and self._needs_means(optimizer):
            *means, count = self.all_reduce.mean([*buffers, torch.ones(1)], 1)
            for buffer, mean in zip(buffers, means, strict=True):
                buffer.data.copy_(mean / count.to(mean.device).item())
        self.all_reduce.after_step()
        self._session.after_replicated_step()

    def _admit(self, optimizer: torch.optim.Optimizer) -> None:
        """Refuses what would let the workers drift apart, or a resumed job start afresh."""
        session, parameters = self._session, _parameters_of(optimizer)
        name = type(optimizer).__name__
        if any(id(each) in session.tables for each in parameters):
            raise Error(
                "usage", f"{name} cannot train a table. Give that to an optimizer of shardwell's"
            )
        if self._needs_means(optimizer) and not session.is_in_lockstep:
            raise Error(
                "usage",
                f"{name} runs on each worker, which needs sync mode under a launcher. Use an "
                "optimizer of shardwell's, or step it under `with shardwell.torch.local():`",
            )
        if session.worker.has_checkpoints and not session.keeps(optimizer):
            raise Error(
                "usage",
                f"the ps ranks do not hold what {name} trains, so the job could not resume. Call "
                "shardwell.torch.keep(model, optimizer)",
            )
        if self._needs_means(optimizer):
            mine = np.array([fingerprint(each) for each in parameters])
            if any(
                theirs.size and not np.array_equal(theirs, mine.ravel())
                for theirs in session.worker.all_gather(mine)
            ):
                raise Error(
                    "usage",
                    f"the workers start {name} from different weights. Call torch.manual_seed with "
                    "one seed on all, before the model is made",
                )
        models = models_of(parameters)
        for model in models:
            session.add_model(model)
        self._buffers[optimizer] = [
            each for each in modules_in(models) if not has_served_buffers(each)
        ]
