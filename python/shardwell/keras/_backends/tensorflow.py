"""Keras on TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ...errors import Error
from .._session import Logs
from . import base
from .base import FetchRows, Gradients, ReceiveGradient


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
            return lambda nest: function(tf.nest.map_structure(_as_tensor, nest))
        return tf.function(
            function, autograph=False, reduce_retracing=True, jit_compile=self._model.jit_compile
        )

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

    def _dense_gradients(self, batch: Any) -> tuple[Logs, list[Any]]:
        logs, gradients = self._trace_gradients(batch)
        return logs, [*map(_as_tensor, gradients)]

    def build(self, batch: Any) -> None:
        """Tracing also builds a model that has a `train_step` and no `call`."""
        if self._model.run_eagerly:
            return super().build(batch)
        self._gradients.get_concrete_function(batch)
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


def _as_tensor(value: Any) -> Any:
    return None if value is None else tf.convert_to_tensor(value)
