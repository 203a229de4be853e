"""Keras on PyTorch. Steps run eagerly, whatever `jit_compile` says."""

from __future__ import annotations

from typing import Any

import keras
import torch

from .._session import Logs
from . import base
from .base import FetchRows, Gradients, ReceiveGradient


def _as_tensors(nest: Any) -> Any:
    return keras.tree.map_structure(keras.ops.convert_to_tensor, nest, none_is_leaf=False)


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, _anchor: Any, ids: Any, fetch: FetchRows, receive: ReceiveGradient
    ) -> Any:
        context.ids, context.receive = ids.cpu().numpy(), receive
        return torch.from_numpy(fetch(context.ids)).to(ids.device)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        of_anchor = context.receive(context.ids, gradient.cpu().numpy())
        return torch.as_tensor(of_anchor, device=gradient.device), None, None, None


class Backend(base.Backend):
    @staticmethod
    def limit_threads(count: int) -> None:
        torch.set_num_threads(min(torch.get_num_threads(), count))

    @staticmethod
    def use_gpu(index: int) -> None:
        if torch.cuda.is_available():
            torch.cuda.set_device(index)

    @staticmethod
    def look_up(
        anchor: Any, ids: Any, width: int, fetch: FetchRows, receive: ReceiveGradient
    ) -> Any:
        if ids.is_meta:  # Keras is inferring shapes.
            return torch.empty((*ids.shape, width), device="meta")
        return _LookUp.apply(anchor, ids, fetch, receive)

    def set_training(self, is_training: bool) -> None:
        self._model.train(is_training)

    def gradients(self, batch: Any, seed: int) -> tuple[Logs, Gradients]:
        shared_state = torch.get_rng_state()  # By which all workers shuffle alike.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        logs, gradients = self._trace_gradients(_as_tensors(batch))
        torch.set_rng_state(shared_state)
        on_host = (None if each is None else each.to_dense().detach().cpu() for each in gradients)
        return logs, [None if each is None else each.numpy() for each in on_host]

    def test(self, batch: Any) -> Logs:
        with torch.no_grad():
            return dict(self._model.test_step(_as_tensors(batch)))

    def apply(self, gradients: Gradients) -> None:
        with torch.no_grad():
            self._apply(_as_tensors(gradients))
