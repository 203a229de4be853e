"""Modules that pool bags of embeddings: one table's, and those of many features at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from . import _session
from ._pooling import Feature, Lookup
from .embedding import TableModule, copy_of_ids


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
        ids = copy_of_ids(input.flatten().cpu())
        if offsets is None:
            lengths = torch.full(input.shape[:1], input.shape[1])
        elif self.include_last_offset:
            lengths, ids = offsets.cpu().diff(), ids[: offsets[-1]]
        else:
            lengths = offsets.cpu().diff(append=torch.tensor(ids.shape))
        weights = per_sample_weights
        if weights is not None:
            weights = weights.flatten()[: len(ids)].to("cpu", copy=True)
        feature = Feature(self, self.mode, ids, lengths.long(), weights)
        return Lookup([feature]).pool()[0].to(input.device)


class _Batch(NamedTuple):
    """The bags of several features in TorchRec's jagged layout."""

    names: list[str]
    values: torch.Tensor
    lengths: torch.Tensor
    weights: torch.Tensor | None

    def copy_on_host(self) -> _Batch:
        lengths = self.lengths.to("cpu", torch.int64, copy=True).contiguous()
        weights = None if self.weights is None else self.weights.to("cpu", copy=True)
        return _Batch(list(self.names), copy_of_ids(self.values.cpu()), lengths, weights)

    def learns_weights(self) -> bool:
        return self.weights is not None and self.weights.requires_grad

    def equals(self, other: _Batch) -> bool:
        return self.names == other.names and all(
            a is b if a is None or b is None else torch.equal(a, b.cpu())
            for a, b in zip(self[1:], other[1:], strict=True)
        )


def _unpack(batch: Any) -> _Batch:
    """For TorchRec's `KeyedJaggedTensor`."""
    if not hasattr(batch, "weights_or_none"):
        raise TypeError("give values and lengths as two arguments, or a KeyedJaggedTensor alone")
    if batch.variable_stride_per_key():
        raise ValueError("every feature must have a bag for each sample of the batch")
    return _Batch(list(batch.keys()), batch.values(), batch.lengths(), batch.weights_or_none())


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
        batch = self._checked(values, lengths, weights)
        lookup = None if batch.learns_weights() else _session.current().prefetches.take(self, batch)
        lookup = lookup or self._lookup(batch.copy_on_host())
        return torch.cat(lookup.pool(), 1).to(batch.values.device)

    def prefetch(
        self,
        values: Any,
        lengths: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
    ) -> None:
        """Names the batch that follows the next step, which then starts its lookup.

        It changes no result. A call with another batch, or after the rows may have changed again,
        looks its own up.
        """
        batch = self._checked(values, lengths, weights)
        if not batch.learns_weights():
            batch = batch.copy_on_host()
            _session.current().prefetches.add(self, batch, self._lookup(batch))

    def _checked(self, values: Any, lengths: Any, weights: Any) -> _Batch:
        is_keyed = lengths is None and weights is None
        batch = (
            _unpack(values) if is_keyed else _Batch(list(self.features), values, lengths, weights)
        )
        if missing := [name for name in self.features if name not in batch.names]:
            raise ValueError(f"the batch lacks the features {', '.join(missing)}")
        _check_layout(len(batch.names), *batch[1:])
        return batch

    def _lookup(self, batch: _Batch) -> Lookup:
        names, values, lengths, weights = batch
        lengths = lengths.view(len(names), -1)
        sizes = lengths.sum(1).tolist()
        factors = [None] * len(names) if weights is None else weights.split(sizes)
        parts = zip(values.split(sizes), lengths, factors, strict=True)
        by_name = dict(zip(names, parts, strict=True))
        return Lookup(
            [Feature(bag, bag.mode, *by_name[name]) for name, bag in self.features.items()]
        )
