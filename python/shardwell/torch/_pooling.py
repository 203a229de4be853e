"""Bags of embeddings, which the library pools without a row for each occurrence of an id."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..variables import Bags, Handle
from ._memory import floats, lend
from .embedding import PullRows, TableModule


@dataclass
class Feature:
    """One table's bags for a batch. The tensors are on the host, and nothing else changes them."""

    module: TableModule
    mode: str
    ids: torch.Tensor
    lengths: torch.Tensor
    weights: torch.Tensor | None

    def __post_init__(self) -> None:
        if self.weights is not None and self.mode != "sum":
            raise ValueError(f"weights need mode='sum', and {self.module.name} has another")
        if self.module.padding_idx is not None:
            self._drop_padding(self.ids != self.module.padding_idx)
        self.module._check_ids(self.ids)

    def _drop_padding(self, is_kept: torch.Tensor) -> None:
        bags = torch.repeat_interleave(self.lengths)[is_kept]
        self.lengths = torch.bincount(bags, minlength=len(self.lengths))
        self.ids = self.ids[is_kept]
        self.weights = None if self.weights is None else self.weights[is_kept]

    def needs_rows(self) -> bool:
        """Maxima, and the gradient of weights, cannot be had from sums."""
        learns_weights = self.weights is not None and self.weights.requires_grad
        return self.mode == "max" or learns_weights

    def pool_rows(self) -> torch.Tensor:
        return nn.functional.embedding_bag(
            torch.arange(len(self.ids)),
            PullRows.apply(self.module.anchor, self.module, self.ids),
            self.lengths.cumsum(0) - self.lengths,
            mode=self.mode,
            per_sample_weights=self.weights,
        )

    def from_sums(self, sums: torch.Tensor) -> torch.Tensor:
        return sums / self.lengths.clamp(min=1).unsqueeze(1) if self.mode == "mean" else sums

    def bags(self) -> Bags:
        weights = None if self.weights is None else floats(self.weights)
        return Bags(lend(self.ids), lend(self.lengths), weights)


class Lookup:
    """The bags of some features, whose sums come in one round trip."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self.summed = [(each.module, each.bags()) for each in features if not each.needs_rows()]
        self._pulls: list[tuple[Handle, torch.Tensor]] | None = None

    def start(self) -> list[tuple[Handle, torch.Tensor]]:
        if self._pulls is None:
            self._pulls = [_pull_sums(module, bags) for module, bags in self.summed]
        return self._pulls

    def pool(self) -> list[torch.Tensor]:
        """A matrix for each feature."""
        anchors = [module.anchor for module, _ in self.summed]
        sums = iter(_Sum.apply(self, *anchors) if anchors else ())
        return [
            each.pool_rows() if each.needs_rows() else each.from_sums(next(sums))
            for each in self._features
        ]


def _pull_sums(module: TableModule, bags: Any) -> tuple[Handle, torch.Tensor]:
    sums = torch.empty(bags.lengths.size, module.embedding_dim, dtype=torch.float32)
    return module._variable.pull_bags_async(bags, lend(sums)), sums


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, lookup: Lookup, *_anchors: torch.Tensor) -> Any:
        context.set_materialize_grads(False)
        context.summed = lookup.summed
        pulls = lookup.start()
        for handle, _ in pulls:
            handle.wait()
        return tuple(sums for _, sums in pulls)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> Any:
        for (module, bags), gradient in zip(context.summed, gradients, strict=True):
            if gradient is not None and module.anchor.requires_grad:
                module._receive(bags, gradient.contiguous())
        return (None,) * (1 + len(gradients))
