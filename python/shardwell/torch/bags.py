"""Bags of embeddings, which the library pools without a row for each occurrence of an id."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..variables import Bags
from ._memory import floats, lend
from .embedding import PullRows, TableModule


@dataclass
class _Feature:
    """One table's bags for a batch, on the host."""

    module: EmbeddingBag
    ids: torch.Tensor
    lengths: torch.Tensor
    weights: torch.Tensor | None

    def __post_init__(self) -> None:
        if self.weights is not None and self.module.mode != "sum":
            raise ValueError(f"weights need mode='sum', and {self.module.name} has another")
        if self.module.padding_idx is not None:
            self._drop_padding(self.ids != self.module.padding_idx)
        self.ids = self.module._checked_copy(self.ids)

    def _drop_padding(self, is_kept: torch.Tensor) -> None:
        bags = torch.repeat_interleave(self.lengths)[is_kept]
        self.lengths = torch.bincount(bags, minlength=len(self.lengths))
        self.ids = self.ids[is_kept]
        self.weights = None if self.weights is None else self.weights[is_kept]

    def needs_rows(self) -> bool:
        """Maxima, and the gradient of weights, cannot be had from sums."""
        learns_weights = self.weights is not None and self.weights.requires_grad
        return self.module.mode == "max" or learns_weights

    def pool_rows(self) -> torch.Tensor:
        return nn.functional.embedding_bag(
            torch.arange(len(self.ids)),
            PullRows.apply(self.module.anchor, self.module, self.ids),
            self.lengths.cumsum(0) - self.lengths,
            mode=self.module.mode,
            per_sample_weights=self.weights,
        )

    def from_sums(self, sums: torch.Tensor) -> torch.Tensor:
        return sums / self.lengths.clamp(min=1).unsqueeze(1) if self.module.mode == "mean" else sums

    def bags(self) -> Bags:
        """They are pushed at the step, by when the script may have reused its tensors."""
        weights = None if self.weights is None else floats(self.weights.clone())
        return Bags(lend(self.ids), lend(self.lengths.to(torch.int64, copy=True)), weights)


class _Sum(torch.autograd.Function):
    """The sums of all features' bags, in one round trip."""

    @staticmethod
    def forward(context: Any, features: Sequence[_Feature], *_anchors: torch.Tensor) -> Any:
        context.set_materialize_grads(False)
        context.bags = [(each.module, each.bags()) for each in features]
        sums = [
            torch.empty(len(each.lengths), each.module.embedding_dim, dtype=torch.float32)
            for each in features
        ]
        handles = [
            module._variable.pull_bags_async(bags, lend(out))
            for (module, bags), out in zip(context.bags, sums, strict=True)
        ]
        for handle in handles:
            handle.wait()
        return tuple(sums)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> Any:
        for (module, bags), gradient in zip(context.bags, gradients, strict=True):
            if gradient is not None and module.anchor.requires_grad:
                module._receive(bags, gradient.contiguous())
        return (None,) * (1 + len(gradients))


def _pool(features: Sequence[_Feature]) -> list[torch.Tensor]:
    summed = [each for each in features if not each.needs_rows()]
    sums = iter(_Sum.apply(summed, *(each.module.anchor for each in summed)) if summed else ())
    return [
        each.pool_rows() if each.needs_rows() else each.from_sums(next(sums)) for each in features
    ]


class EmbeddingBag(TableModule):
    """`torch.nn.EmbeddingBag`, backed by a table."""

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        **named: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f"mode must be sum, mean or max, not {mode!r}")
        super().__init__(num_embeddings, embedding_dim, **named)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if (input.dim(), offsets is None) not in ((2, True), (1, False)):
            raise ValueError("give ids of two dimensions, or ids of one with their offsets")
        if per_sample_weights is not None and per_sample_weights.shape != input.shape:
            raise ValueError("per_sample_weights must have the shape of the ids")
        ids = input.flatten().cpu()
        if offsets is None:
            lengths = torch.full(input.shape[:1], input.shape[1])
        elif self.include_last_offset:
            lengths, ids = offsets.cpu().diff(), ids[: offsets[-1]]
        else:
            lengths = offsets.cpu().diff(append=torch.tensor(ids.shape))
        weights = per_sample_weights
        if weights is not None:
            weights = weights.flatten()[: len(ids)].cpu()
        return _pool([_Feature(self, ids, lengths, weights)])[0].to(input.device)


def _unpack(batch: Any) -> tuple[list[str], torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """The names, values, lengths and weights of TorchRec's `KeyedJaggedTensor`."""
    if not hasattr(batch, "weights_or_none"):
        raise TypeError("give values and lengths as tensors, or a KeyedJaggedTensor alone")
    if batch.variable_stride_per_key():
        raise ValueError("every feature must have a bag for each sample of the batch")
    return batch.keys(), batch.values(), batch.lengths(), batch.weights_or_none()


def _check_layout(features: int, values: Any, lengths: Any, weights: Any) -> None:
    if not all(isinstance(each, torch.Tensor) and each.dim() == 1 for each in (values, lengths)):
        raise TypeError("values and lengths must be tensors of one dimension")
    if lengths.is_floating_point() or len(lengths) % features or lengths.sum() != len(values):
        raise ValueError(
            f"{len(lengths)} lengths of {lengths.dtype} with a sum of {lengths.sum().item()} do "
            f"not fit {features} features with {len(values)} ids"
        )
    if weights is not None and weights.shape != values.shape:
        raise ValueError(f"there are {weights.numel()} weights for {len(values)} ids")


class EmbeddingBagCollection(nn.Module):
    """Looks up the bags of many features in one round trip.

    `features` maps each feature's name to its `EmbeddingBag`. Features may share one.
    """

    def __init__(self, features: Mapping[str, EmbeddingBag]) -> None:
        super().__init__()
        if not features or not all(isinstance(each, EmbeddingBag) for each in features.values()):
            raise TypeError("a collection takes one or more of shardwell.torch.EmbeddingBag")
        self.features = dict(features)
        self.tables = nn.ModuleList(dict.fromkeys(features.values()))

    def forward(
        self,
        values: Any,
        lengths: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Returns a row for each sample, with the features side by side in the collection's order.

        `values` has the ids of the first feature's bags, then those of the second's, and so on.
        `lengths` has the size of each of those bags, and `weights` a factor for each id. In place
        of the three, give TorchRec's `KeyedJaggedTensor`, whose features may be in any order.
        """
        names = list(self.features)
        if lengths is None and weights is None:
            names, values, lengths, weights = _unpack(values)
        if missing := [name for name in self.features if name not in names]:
            raise ValueError(f"the batch lacks the features {', '.join(missing)}")
        _check_layout(len(names), values, lengths, weights)
        assert lengths is not None
        lengths = lengths.cpu().reshape(len(names), -1)
        sizes = lengths.sum(1).tolist()
        factors = [None] * len(names) if weights is None else weights.cpu().split(sizes)
        parts = zip(values.cpu().split(sizes), lengths, factors, strict=True)
        by_name = dict(zip(names, parts, strict=True))
        pooled = _pool([_Feature(bag, *by_name[name]) for name, bag in self.features.items()])
        return torch.cat(pooled, 1).to(values.device)
