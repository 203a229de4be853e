"""Keras on JAX, whose steps take the variables' values and return new ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import keras
import numpy as np

from .._session import Logs
from . import base
from .base import FetchRows, Gradients, ReceiveGradient

Values = list[Any]


def _values(*groups: list[Any]) -> tuple[Values, ...]:
    return tuple([each.value for each in group] for group in groups)


def _as_arguments(batch: Any) -> Any:
    """`jit` would cut NumPy's 64-bit integers to 32 bits."""
    if keras.config.x64_mode() == "off":
        return batch
    return jax.tree.map(
        lambda each: jax.numpy.asarray(each, each.dtype) if each.dtype.kind in "iu" else each, batch
    )


def _changes(before: Values, after: Values) -> Values:
    """None for what a step has left alone, so that frozen layers are not copied."""
    return [None if new is old else new for old, new in zip(before, after, strict=True)]


def _assign(variables: list[Any], changes: Values) -> None:
    for variable, value in zip(variables, changes, strict=True):
        if value is not None:
            variable.assign(value)


class Backend(base.Backend):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._gradients = self._compiled(self._stateless_gradients)
        self._test = self._compiled(self._stateless_test)
        self._stateless_apply = self._compiled(model.optimizer.stateless_apply)

    def _compiled(self, function: Callable[..., Any]) -> Any:
        is_compiled = self._model.jit_compile and not self._model.run_eagerly
        return jax.jit(function) if is_compiled else function

    @staticmethod
    def limit_threads(count: int) -> None:
        """XLA has no setting for this."""

    @staticmethod
    def use_gpu(index: int) -> None:
        jax.config.update("jax_cuda_visible_devices", str(index))

    @staticmethod
    def look_up(
        anchor: Any, ids: Any, width: int, fetch: FetchRows, receive: ReceiveGradient
    ) -> Any:
        def forward(_anchor: Any, halves: Any) -> Any:
            rows = jax.ShapeDtypeStruct((*ids.shape, width), np.float32)
            return jax.pure_callback(lambda each: fetch(joined(each)), rows, halves)

        def backward(halves: Any, gradient: Any) -> Any:
            scalar = jax.ShapeDtypeStruct((), np.float32)
            return jax.pure_callback(
                lambda each, rows: receive(joined(each), np.asarray(rows)), scalar, halves, gradient
            ), None

        def joined(halves: Any) -> Any:
            return np.ascontiguousarray(halves).view(np.int64)[..., 0]

        rows = jax.custom_vjp(forward)
        rows.defvjp(lambda anchor, halves: (forward(anchor, halves), halves), backward)
        # A callback's arguments would lose their upper 32 bits.
        return rows(anchor, jax.lax.bitcast_convert_type(ids, np.uint32))

    def build(self, batch: Any) -> None:
        super().build(batch)
        model = self._model  # Keras would gather these from the layers at each use.
        self._trainable, self._others = model.trainable_variables, model.non_trainable_variables
        self._metrics = model.metrics_variables

    def _stateless_gradients(self, state: tuple[Values, ...], batch: Any) -> Any:
        def stand_in(own: Values, _gradients: Values, trainable: Values) -> Any:
            return trainable, own

        with self._intercepting("stateless_apply", stand_in) as calls:
            logs, (trainable, others, _, metrics) = self._model.train_step(state, batch)
        if any(each is not None for each in _changes(state[0], trainable)):
            raise base.foreign_update()
        return logs, calls[0][1], _changes(state[1], others), metrics

    def _stateless_test(self, state: tuple[Values, ...], batch: Any) -> Any:
        logs, (_, others, metrics) = self._model.test_step(state, batch)
        return logs, _changes(state[1], others), metrics

    def gradients(self, batch: Any, seed: int) -> tuple[Logs, Gradients]:
        own = self._model.optimizer.variables
        state = _values(self._trainable, self._others, own, self._metrics)
        logs, gradients, others, metrics = self._gradients(state, _as_arguments(batch))
        _assign(self._others + self._metrics, [*others, *metrics])
        return logs, [*map(np.asarray, gradients)]

    def test(self, batch: Any) -> Logs:
        logs, others, metrics = self._test(
            _values(self._trainable, self._others, self._metrics), _as_arguments(batch)
        )
        _assign(self._others + self._metrics, [*others, *metrics])
        return dict(logs)

    def apply(self, gradients: Gradients) -> None:
        variables = self._model.optimizer.variables
        own, trainable = _values(variables, self._trainable)
        trainable, own = self._stateless_apply(own, gradients, trainable)
        _assign(self._trainable + variables, [*trainable, *own])
