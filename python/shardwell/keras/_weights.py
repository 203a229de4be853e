"""A model's variables, and their tensors on the ps ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np

from .._buffers import Array
from ..errors import Error
from ..step import Step
from ..variables import Tensor
from ..worker import Worker
from ._backends import Backend
from ._backends.base import split_like
from .embedding import Embedding, TableRows


def value_of(variable: Any) -> Array:
    return np.asarray(keras.ops.convert_to_numpy(variable), order="C")


class Mirror:
    """A Keras variable, and the tensor of the same values."""

    def __init__(self, variable: Any, tensor: Tensor) -> None:
        self.variable, self.tensor = variable, tensor
        self.pulled = np.empty(0, np.float32)

    def has_changed(self) -> bool:
        return not np.array_equal(value_of(self.variable), self.pulled)

    def change(self) -> Array:
        return np.asarray(value_of(self.variable) - self.pulled)

    def set(self, values: Array) -> None:
        self.pulled = values
        self.variable.assign(values)


class MirrorGroup:
    """Variables that are pulled together, in one round trip."""

    def __init__(self, mirrors: list[Mirror]) -> None:
        self._mirrors = mirrors
        self._variables = [each.variable for each in mirrors]
        self._size = sum(each.tensor.size for each in mirrors)
        self._write = Backend.writer(self._variables) if mirrors else lambda _: None

    def pull(self, *, exact: bool = False) -> None:
        flat = np.empty(self._size, np.float32)
        handles = []
        for mirror, values in zip(self._mirrors, split_like(flat, self._variables), strict=True):
            mirror.pulled = values
            if exact:
                mirror.tensor.pull(values, exact=True)
            else:
                handles.append(mirror.tensor.pull_async(values))
        for handle in handles:
            handle.wait()
        self._write(flat)


def assign(step: Step, mirrors: Iterable[Mirror]) -> None:
    for mirror in mirrors:
        step.assign(mirror.tensor, value_of(mirror.variable))


class Weights:
    """Sorts the variables of a built model by how they change, and declares their tensors."""

    def __init__(
        self, worker: Worker, model: Any, prefix: str, training_of: Callable[[Any], dict[str, Any]]
    ) -> None:
        """`training_of(variable)` gives the options of a trainable variable's tensor."""
        self._worker, self._prefix = worker, prefix
        self._names: Counter[str] = Counter()
        layers = model._flatten_layers()
        self.embeddings = [each for each in layers if isinstance(each, Embedding)]
        anchors = {id(each.anchor) for each in self.embeddings}
        changing = {
            id(each)
            for layer in layers
            if layer.trainable
            for each in layer._non_trainable_variables
        }
        trainable = model.trainable_variables
        fixed = [
            each
            for each in model.non_trainable_weights
            if "float" in each.dtype and id(each) not in anchors
        ]
        self.by_gradient = [
            None if id(each) in anchors else self.declare(each, **training_of(each))
            for each in trainable
        ]
        self.trainable = [each for each in self.by_gradient if each is not None]
        self.statistics = [self.declare(each) for each in fixed if id(each) in changing]
        self.frozen = [self.declare(each) for each in fixed if id(each) not in changing]
        self.all = self.trainable + self.statistics + self.frozen
        self.names = {
            tensor.name.removeprefix(prefix): {
                "variable": tensor.name,
                "first": 0,
                "shape": tensor.shape,
            }
            for tensor in (each.tensor for each in self.all)
        }

    @property
    def tables(self) -> list[TableRows]:
        return [each._rows for each in self.embeddings]

    def has_changed(self) -> bool:
        """Whether the script has written to any since they were pulled."""
        return any(each.has_changed() for each in self.all)

    def declare(self, variable: Any, **training: Any) -> Mirror:
        if variable.dtype != "float32":
            raise Error(
                "usage",
                f"{variable.path} is {variable.dtype}, but the ps ranks hold float32. Use that, or "
                "a mixed precision policy",
            )
        earlier = self._names[variable.path]
        self._names[variable.path] += 1
        name = self._prefix + variable.path + (f"#{earlier}" if earlier else "")
        return Mirror(variable, self._worker.tensor(name, variable.shape, **training))
