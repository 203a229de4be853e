"""Runs a model's own `train_step` for its gradients, in place of letting it apply them."""

from __future__ import annotations

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._buffers import Array
from ...errors import Error
from .._session import Logs

Gradients = list[Array | None]  # In the order of `trainable_variables`.
FetchRows = Callable[[Array], Array]
ReceiveGradient = Callable[[Array, Array], Array]


def split_like(flat: Any, variables: list[Any]) -> list[Any]:
    """Views of a flat array, in the variables' shapes."""
    ends = [0, *itertools.accumulate(math.prod(each.shape) for each in variables)]
    spans = zip(itertools.pairwise(ends), variables, strict=True)
    return [flat[begin:end].reshape(each.shape) for (begin, end), each in spans]


def foreign_update() -> Error:
    return Error(
        "usage",
        "train_step must change the weights through one call of self.optimizer, and in no other "
        "way. For several optimizers, use shardwell.torch",
    )


class Backend(ABC):
    """Batches are nests of NumPy arrays. All calls but `apply` leave trainable variables alone."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @staticmethod
    @abstractmethod
    def limit_threads(count: int) -> None: ...

    @staticmethod
    @abstractmethod
    def use_gpu(index: int) -> None: ...

    @staticmethod
    @abstractmethod
    def look_up(
        anchor: Any, ids: Any, width: int, fetch: FetchRows, receive: ReceiveGradient
    ) -> Any:
        """The tensor `fetch(ids)`. `receive(ids, gradient)` gives the scalar anchor's gradient."""

    @staticmethod
    def reader(variables: list[Any]) -> Callable[[], Array]:
        """A function that joins the variables' values into one flat array of float64."""
        return lambda: np.concatenate(
            [np.empty(0), *(np.ravel(each.numpy()) for each in variables)]
        )

    @staticmethod
    def writer(variables: list[Any]) -> Callable[[Array], None]:
        """A function that sets float32 variables from one flat array, which it may keep using."""

        def write(flat: Array) -> None:
            for variable, values in zip(variables, split_like(flat, variables), strict=True):
                variable.assign(values)

        return write

    def build(self, batch: Any) -> None:
        """Creates the variables of the model, its metrics and its optimizer."""
        self._model._symbolic_build(data_batch=batch)

    def set_training(self, is_training: bool) -> None:  # noqa: B027  # Only PyTorch has modes.
        pass

    @abstractmethod
    def gradients(self, batch: Any, seed: int) -> tuple[Logs, Gradients]:
        """Also updates the metrics, and state such as batch norm's.

        `seed` is for random layers that draw from the back end, and not from a variable.
        """

    @abstractmethod
    def test(self, batch: Any) -> Logs: ...

    @abstractmethod
    def apply(self, gradients: Gradients) -> None:
        """Runs Keras's optimizer on this worker."""

    @contextlib.contextmanager
    def _intercepting(self, method: str, stand_in: Callable[..., Any]) -> Iterator[list[Any]]:
        """Replaces a method of the optimizer. The list then has the arguments of its one call."""
        calls: list[Any] = []

        def record(*arguments: Any, **named: Any) -> Any:
            calls.append((*arguments, *named.values()))
            return stand_in(*calls[-1])

        methods = vars(self._model.optimizer)
        methods[method] = record
        try:
            yield calls
        finally:
            del methods[method]
        if len(calls) != 1:
            raise foreign_update()

    def _trace_gradients(self, batch: Any) -> tuple[Logs, list[Any]]:
        """For the back ends whose `train_step` has side effects."""
        with self._intercepting("apply", lambda *_: None) as calls:
            logs = self._model.train_step(batch)
        trainable = self._model.trainable_variables
        gradients = calls[0][0]
        variables = calls[0][1] if len(calls[0]) > 1 else None
        by_value = {
            id(each.value if hasattr(each, "path") else each): gradient
            for each, gradient in zip(variables or trainable, gradients, strict=True)
        }
        return logs, [by_value.get(id(each.value)) for each in trainable]

    def _apply(self, gradients: list[Any]) -> None:
        pairs = zip(gradients, self._model.trainable_variables, strict=True)
        self._model.optimizer.apply_gradients([each for each in pairs if each[0] is not None])
