"""Keras on TensorFlow."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..._buffers import Array
from ...errors import Error
from .._session import Logs
from . import base
from .base import FetchRows, Gradients, ReceiveGradient


class _Compiled:
    """A `tf.function` of a nest of arrays, which looks for its graph only when shapes change."""

    def __init__(self, function: Callable[[Any], Any], jit_compile: bool) -> None:
        self._function = tf.function(
            function, autograph=False, reduce_retracing=True, jit_compile=jit_compile
        )
        self._kinds: list[Any] | None = None

    def traced_for(self, nest: Any) -> Any:
        kinds = [
            None if each is None else (each.shape, each.dtype) for each in tf.nest.flatten(nest)
        ]
        if kinds != self._kinds:
            self._kinds, self._graph = (
                kinds,
                self._function.get_concrete_function(_as_tensors(nest)),
            )
        return self._graph

    def __call__(self, nest: Any) -> Any:
        return self.traced_for(nest)(_as_tensors(nest))


def _inline(function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
    """A graph that is too small to be worth waking a thread for."""
    graph = tf.function(function, autograph=False).get_concrete_function(*specs)

    def run(*arguments: Any) -> Any:
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return graph(*arguments)

    return run


class Backend(base.Backend):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if tf.distribute.has_strategy() or model.distribute_strategy.num_replicas_in_sync > 1:
            raise Error("usage", "shardwell takes the place of tf.distribute. Remove the strategy")
        self._gradients = self._compiled(self._dense_gradients)
        self._test = self._compiled(model.test_step)
        self._compiled_apply = self._compiled(self._apply)

    def _compiled(self, function: Callable[[Any], Any]) -> Any:
        if self._model.run_eagerly:
            return lambda nest: function(_as_tensors(nest))
        return _Compiled(function, self._model.jit_compile)

    @staticmethod
    def limit_threads(count: int) -> None:
        for name in "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS":
            os.environ.setdefault(name, str(count))

    @staticmethod
    def use_gpu(index: int) -> None:
        tf.config.set_visible_devices(
            tf.config.list_physical_devices("GPU")[index : index + 1], "GPU"
        )

    @staticmethod
    def look_up(
        anchor: Any, ids: Any, width: int, fetch: FetchRows, receive: ReceiveGradient
    ) -> Any:
        def forward(_anchor: Any) -> Any:
            def backward(gradient: Any) -> Any:
                return tf.ensure_shape(tf.numpy_function(receive, [ids, gradient], tf.float32), ())

            rows = tf.numpy_function(fetch, [ids], tf.float32)
            return tf.ensure_shape(rows, ids.shape.concatenate([width])), backward

        return tf.custom_gradient(forward)(tf.convert_to_tensor(anchor))

    # Each eager operation costs as much as a small graph, so these two take all variables at once.

    @staticmethod
    def reader(variables: list[Any]) -> Callable[[], Array]:
        def read() -> Any:
            values = [tf.cast(tf.reshape(each.value, [-1]), tf.float64) for each in variables]
            return tf.concat([tf.zeros([0], tf.float64), *values], 0)

        graph = _inline(read)
        return lambda: graph().numpy()

    @staticmethod
    def writer(variables: list[Any]) -> Callable[[Array], None]:
        sizes = [math.prod(each.shape) for each in variables]

        def write(flat: Any) -> None:
            for variable, values in zip(variables, tf.split(flat, sizes), strict=True):
                variable.value.assign(tf.reshape(values, variable.shape))

        graph = _inline(write, tf.TensorSpec([sum(sizes)]))
        return lambda flat: graph(tf.constant(flat))

    def _dense_gradients(self, batch: Any) -> tuple[Logs, list[Any]]:
        logs, gradients = self._trace_gradients(batch)
        return logs, _as_tensors(gradients)

    def build(self, batch: Any) -> None:
        """Tracing also builds a model that has a `train_step` and no `call`."""
        if self._model.run_eagerly:
            return super().build(batch)
        self._gradients.traced_for(batch)
        if not self._model.optimizer.built:
            self._model.optimizer.build(self._model.trainable_variables)
        return None

    def gradients(self, batch: Any, seed: int) -> tuple[Logs, Gradients]:
        logs, gradients = self._gradients(batch)
        return logs, [None if each is None else each.__array__() for each in gradients]

    def test(self, batch: Any) -> Logs:
        return dict(self._test(batch))

    def apply(self, gradients: Gradients) -> None:
        self._compiled_apply(gradients)


def _as_tensors(nest: Any) -> Any:
    return tf.nest.map_structure(
        lambda each: None if each is None else tf.convert_to_tensor(each), nest
    )
