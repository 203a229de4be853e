"""An embedding whose rows live in a table on the ps ranks."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import keras
import numpy as np

from .. import rules
from .._buffers import Array
from .._frameworks.rows import Writing, assign_rows, erase_other_rows, read_rows
from ..errors import Error
from ..variables import Table
from . import _session
from ._backends import Backend


class TableRows:
    """The layer's state, in an object that Keras does not track."""

    def __init__(
        self, name: str, width: int, rule: rules.Optimizer | None, options: dict[str, Any]
    ) -> None:
        self.name, self.width = name, width
        self.own_rule = rule
        self.options = options
        self._gradients: list[tuple[Array, Array]] = []  # Of the last backward pass, by ids.
        self.loaded: tuple[Array, Array] | None = None  # Sorted by id, until `fit` sends them.
        self._table: Table | None = None

    @property
    def table(self) -> Table | None:
        if self._table is None:
            self._table = _session.current().worker.find_table(self.name)
        return self._table

    def declare(self, **training: Any) -> Table:
        worker = _session.current().worker
        self._table = worker.table(self.name, self.width, **self.options, **training)
        return self._table

    def fetch(self, is_training: bool, ids: Array) -> Array:
        ids = np.asarray(ids, order="C")
        if self.loaded is None:
            with _session.current().lock:
                if (table := self.table) is not None:
                    return table.pull(ids) if is_training else table.lookup(ids)
        rows = np.zeros((*ids.shape, self.width), np.float32)
        if self.loaded is not None:
            known, values = self.loaded
            found = np.isin(ids, known)
            rows[found] = values[np.searchsorted(known, ids[found])]
        return rows

    def receive(self, ids: Array, gradient: Array) -> Array:
        """Returns NaN if the gradient has overflowed, which loss scaling must see, and else 0."""
        self._gradients.append((np.array(ids, order="C"), np.array(gradient, order="C")))
        return np.array(0 if np.isfinite(gradient).all() else np.nan, np.float32)

    def take_gradients(self) -> list[tuple[Array, Array]]:
        gradients, self._gradients = self._gradients, []
        return gradients

    def send_loaded(self, writing: Writing) -> None:
        if self.loaded is not None and (table := self.table) is not None:
            erase_other_rows(table, self.loaded[0], writing)
            assign_rows(table, *self.loaded, writing)


def _rule_to_config(value: Any) -> Any:
    if not isinstance(value, rules.Initializer | rules.Optimizer):
        return value
    return {"rule": type(value).__name__, **dataclasses.asdict(value)}


def _rule_from_config(value: Any) -> Any:
    if not isinstance(value, dict) or "rule" not in value:
        return value
    return getattr(rules, value["rule"])(**{k: v for k, v in value.items() if k != "rule"})


class Embedding(keras.layers.Layer):
    """`keras.layers.Embedding` for any 64-bit id. The layer's name is that of its table.

    A step changes only the rows that it uses. Outside of training, an id that has never been
    trained reads as zeros. The model's optimizer trains the rows, unless `optimizer` is one of
    shardwell's rules. The other options are those of `Worker.table`.
    """

    def __init__(
        self,
        output_dim: int,
        *,
        mask_zero: bool = False,
        init: rules.Initializer | None = None,
        optimizer: rules.Optimizer | None = None,
        admit_after: int = 1,
        evict_after: int = 0,
        evict_when_full: bool = False,
        storage: str = "float32",
        **named: Any,
    ) -> None:
        super().__init__(**named)
        keras.config.set_x64_mode("explicit_x64")  # Or JAX and PyTorch would cut ids to 32 bits.
        options = {
            "init": init,
            "admit_after": admit_after,
            "evict_after": evict_after,
            "evict_when_full": evict_when_full,
            "storage": storage,
        }
        self.output_dim = output_dim
        self.supports_masking = self.mask_zero = mask_zero
        self.supports_jit = keras.backend.backend() == "jax"  # Only JAX's XLA can call the host.
        self._rows = TableRows(self.name, output_dim, optimizer, options)
        # The backward pass visits only what leads to a trainable variable.
        self.anchor = self.add_weight(shape=(), initializer="zeros", name="anchor", autocast=False)

    def compute_output_spec(self, ids: Any, training: bool = False) -> Any:
        if "int" not in str(ids.dtype):
            raise TypeError(f'{self.name} got ids of {ids.dtype}. Give their Input dtype="int64"')
        return keras.KerasTensor(self.compute_output_shape(ids.shape), self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape, self.output_dim)

    def compute_mask(self, ids: Any, mask: Any = None) -> Any:
        return keras.ops.not_equal(ids, 0) if self.mask_zero else None

    def call(self, ids: Any, training: bool = False) -> Any:
        self.compute_output_spec(ids)
        fetch = functools.partial(self._rows.fetch, bool(training) and self.trainable)
        anchor = keras.ops.convert_to_tensor(self.anchor)
        rows = Backend.look_up(
            anchor, keras.ops.cast(ids, "int64"), self.output_dim, fetch, self._rows.receive
        )
        return keras.ops.cast(rows, self.compute_dtype)

    def get_rows(self) -> tuple[Array, Array]:
        """Brings every id and its row to this worker."""
        if self._rows.loaded is not None:
            return self._rows.loaded
        if (table := self._rows.table) is not None:
            return read_rows(table)
        return np.empty(0, np.int64), np.empty((0, self.output_dim), np.float32)

    def set_rows(self, ids: Any, rows: Any) -> None:
        """Replaces all rows: at once for this worker, and for the job when `fit` next trains."""
        ids, rows = np.asarray(ids).astype(np.int64), np.asarray(rows, np.float32)
        if ids.ndim != 1 or rows.shape != (len(ids), self.output_dim):
            raise Error("usage", f"{self.name} needs a row of {self.output_dim} values for each id")
        order = np.argsort(ids)
        self._rows.loaded = ids[order], rows[order]

    def save_own_variables(self, store: Any) -> None:
        store["ids"], store["rows"] = self.get_rows()

    def load_own_variables(self, store: Any) -> None:
        self.set_rows(store["ids"], store["rows"])

    def get_config(self) -> dict[str, Any]:
        own = {
            "output_dim": self.output_dim,
            "mask_zero": self.mask_zero,
            "optimizer": self._rows.own_rule,
            **self._rows.options,
        }
        return {**super().get_config(), **{k: _rule_to_config(v) for k, v in own.items()}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Embedding:
        return cls(**{name: _rule_from_config(value) for name, value in config.items()})


keras.saving.register_keras_serializable("shardwell")(Embedding)
