"""Tells `shardwell export` what the script's models call the contents of a checkpoint."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ._kept import REFERENCE

Place = tuple[str, int]
"""A variable on the ps ranks, and the place of a tensor's first element in it."""


def _unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, DistributedDataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if "_orig_mod" in model._modules else model


class Part(NamedTuple):
    """One module of a model. It shares the module's dicts, and outlives it: a script's model may be
    gone by the time of the last checkpoint."""

    path: str
    parameters: dict[str, Any]  # Its identity is that of the module.
    buffers: dict[str, Any]
    unsaved: set[str]


def parts_of(model: nn.Module) -> list[Part]:
    """The model itself comes first."""
    return [
        Part(path, each._parameters, each._buffers, each._non_persistent_buffers_set)
        for path, each in _unwrapped(model).named_modules(remove_duplicate=False)
    ]


class Names:
    """The section of a checkpoint's bytes that docs/checkpoints.md describes."""

    def __init__(
        self, served: Iterable[tuple[torch.Tensor, Place]], tables: Mapping[int, str | None]
    ) -> None:
        """`tables` has, by the id of each table's anchor, its variable if its module names it."""
        self._served = {id(tensor): (tensor, place) for tensor, place in served}
        self._tables = tables
        self._unnamed = set(self._served)
        self._entries: dict[str, dict[str, Any]] = {}
        self._values: list[bytes] = []
        self._floats = 0

    def add_models(self, models: Iterable[list[Part]], kept: Mapping[nn.Module, Any]) -> None:
        """`kept` has the states of models that the script keeps, as the checkpoint stores them."""
        distinct = {id(parts[0].parameters): parts for parts in (*models, *map(parts_of, kept))}
        inner = {id(each.parameters) for parts in distinct.values() for each in parts[1:]}
        outermost = [parts for key, parts in distinct.items() if key not in inner]
        owners = {id(_unwrapped(each)._parameters): each for each in kept}
        for number, parts in enumerate(outermost):
            for part in parts:
                prefix = f"model{number}." if len(outermost) > 1 else ""
                prefix += f"{part.path}." if part.path else ""
                self._add_part(prefix, part)
                if (owner := owners.get(id(part.parameters))) is not None:
                    self._add_kept(prefix, _unwrapped(owner) is not owner, kept[owner])

    def _add_part(self, prefix: str, part: Part) -> None:
        for key, tensor in (*part.parameters.items(), *part.buffers.items()):
            if tensor is None or key in part.unsaved:
                continue
            if id(tensor) in self._tables:
                if prefix and (variable := self._tables[id(tensor)]):
                    self._entries[prefix[:-1]] = {"variable": variable}
            elif id(tensor) in self._served:
                self._add_served(prefix + key, id(tensor))
            elif tensor.numel() == 1:  # Such as a batch norm's count.
                self._add_values(prefix + key, tensor)

    def _add_served(self, name: str, key: int) -> None:
        tensor, (variable, first) = self._served[key]
        self._entries[name] = {"variable": variable, "first": first, "shape": [*tensor.shape]}
        self._unnamed.discard(key)

    def _add_kept(self, prefix: str, is_wrapped: bool, state: Mapping[str, Any]) -> None:
        for key, value in state.items():
            words = key.split(".")
            while is_wrapped and words[0] in ("module", "_orig_mod"):
                del words[0]
            name = prefix + ".".join(words)
            if isinstance(value, dict) and REFERENCE in value:
                entry = {"variable": value[REFERENCE], "first": 0, "shape": value["shape"]}
                self._entries.setdefault(name, entry)
            elif isinstance(value, torch.Tensor) and value.is_floating_point():
                self._add_values(name, value)

    def _add_values(self, name: str, tensor: torch.Tensor) -> None:
        if name not in self._entries and not tensor.is_sparse:
            self._entries[name] = {"first": self._floats, "shape": [*tensor.shape]}
            self._values.append(tensor.detach().to("cpu", torch.float32).numpy().tobytes())
            self._floats += tensor.numel()

    def encode(self) -> bytes:
        for key in [*self._unnamed]:  # Parameters outside of any module.
            self._add_served(self._served[key][1][0], key)
        line = json.dumps({"export": self._entries, "floats": self._floats})
        return b"".join([line.encode(), b"\n", *self._values])


def after_names(content: bytes) -> bytes:
    """What follows the result of `Names.encode`."""
    line, _, rest = content.partition(b"\n")
    return rest[4 * json.loads(line)["floats"] :]
