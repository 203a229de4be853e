"""The callbacks of a fit: which run on this worker, and their state for the other workers."""

from __future__ import annotations

import contextlib
import itertools
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np
from keras import callbacks as stock

from .._buffers import Array
from ..errors import Error
from ..worker import Worker
from ._metrics import plain
from ._session import Logs

_OUTPUTS = (
    stock.CSVLogger,
    stock.ProgbarLogger,
    stock.RemoteMonitor,
    stock.TensorBoard,
    stock.OrbaxCheckpoint,
)
_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
_NOT_STATE = ("params", "min_delta")  # Keras turns the sign of the latter when it is first used.
_SMALL_ARRAY = 256


class _NotPlainError(Exception):
    """A value such as a file or a model, which cannot be shared."""


class _InOrder(stock.Callback):
    """Keras runs the batch hooks on other threads, unless a callback has such hooks of its own."""

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        pass

    on_test_batch_end = on_train_batch_end


def _is_special(encoded: Any) -> bool:
    return isinstance(encoded, dict) and "" in encoded


class Callbacks:
    """A callback's state is those of its attributes that have changed since training began."""

    def __init__(
        self, worker: Worker, model: Any, given: Any, *, has_tables: bool, **parameters: Any
    ) -> None:
        self._worker, self._model = worker, model
        given = given.callbacks if isinstance(given, stock.CallbackList) else given or []
        given = keras.tree.flatten(given)
        self._before_logger = [
            *itertools.takewhile(lambda each: not isinstance(each, stock.CSVLogger), given)
        ]
        # The names that callbacks after a CSVLogger have added to the logs, and its file lacks.
        self.unlogged: list[str] = []
        chosen = [each for each in given if self._runs_here(each, has_tables)]
        chosen.append(_InOrder())
        shows = worker.is_chief and parameters["verbose"] != 0
        self.run = stock.CallbackList(
            chosen, add_history=True, add_progbar=shows, model=model, **parameters
        )
        counts: Counter[str] = Counter()
        self._stateful = {}
        for callback in chosen:
            if not isinstance(callback, (*_OUTPUTS, stock.History, _InOrder)):
                counts[kind := type(callback).__name__] += 1
                self._stateful[f"{kind}{counts[kind]}"] = callback
        self._hooked = [
            callback
            for callback in self._stateful.values()
            if not isinstance(callback, stock.ModelCheckpoint)
            and any(
                getattr(getattr(callback, hook), "__func__", None)
                is not getattr(stock.Callback, hook)
                for hook in _BATCH_HOOKS
            )
        ]
        self.saves_model = worker.is_chief and any(
            isinstance(each, stock.ModelCheckpoint) for each in chosen
        )
        self._is_validating = False
        self._first: dict[str, Any] = {}
        self._arrays: dict[str, Array] = {}  # That the last encoding has named.

    def _runs_here(self, callback: Any, has_tables: bool) -> bool:
        if isinstance(callback, stock.BackupAndRestore):
            if not self._worker.has_checkpoints:
                raise Error(
                    "usage",
                    "the job's checkpoints take the place of BackupAndRestore. Give init an out",
                )
            return False
        if has_tables and getattr(callback, "restore_best_weights", False):
            raise Error(
                "usage",
                "restore_best_weights would leave the rows of a table as they are. Use "
                "ModelCheckpoint(save_best_only=True), and load its file after fit",
            )
        return self._worker.is_chief or not isinstance(callback, _OUTPUTS)

    @property
    def has_batch_hooks(self) -> bool:
        """Whether a callback might stop training, or write to weights, after any batch."""
        return bool(self._hooked)

    @property
    def may_write(self) -> bool:
        return any(not isinstance(each, stock.TerminateOnNaN) for each in self._hooked)

    def begin_validation(self) -> None:
        self._is_validating = True
        self.run.on_test_begin()

    def end_epoch(self, epoch: int, logs: Logs) -> Logs:
        """Returns the logs with what the callbacks have added."""
        if self._is_validating:
            self._is_validating = False
            self.run.on_test_end(
                {k.removeprefix("val_"): v for k, v in logs.items() if k.startswith("val_")}
            )
        logs = dict(logs)
        logged = set(logs)
        for callback in self.run.callbacks:  # The list would give them a copy.
            callback.on_epoch_end(epoch, logs)
            if callback in self._before_logger:
                logged = set(logs)
        self.unlogged = [name for name in logs if name not in logged]
        return {name: plain(value) for name, value in logs.items()}

    def begin(self) -> None:
        self.run.on_train_begin()
        self._first = self._encode_all()

    def replay_epoch(self, epoch: int, logs: Logs, unlogged: list[str]) -> None:
        """For an epoch that this process has missed."""
        for callback in self.run.callbacks:
            if isinstance(callback, stock.History):
                callback.on_epoch_end(epoch, logs)
            elif isinstance(callback, stock.CSVLogger) and not callback.append:
                callback.on_epoch_end(epoch, {k: v for k, v in logs.items() if k not in unlogged})

    def replay_batch(self, batch: int, logs: Logs) -> None:
        """So that a callback which counts batches is in its place, in the middle of an epoch."""
        for callback in self._hooked:
            callback.on_train_batch_begin(batch, {})
            callback.on_train_batch_end(batch, logs)

    def _holders(self) -> dict[str, tuple[Any, str]]:
        """The object and the attribute of each value, by name."""
        holders = {
            f"{name}/{attribute}": (callback, attribute)
            for name, callback in self._stateful.items()
            for attribute in vars(callback)
            if attribute not in _NOT_STATE
        }
        if isinstance(self._model.optimizer.learning_rate, keras.Variable):
            holders["learning_rate"] = self._model.optimizer, "learning_rate"
        return holders

    def _encode_all(self) -> dict[str, Any]:
        self._arrays.clear()
        encoded = {}
        for name, (holder, attribute) in self._holders().items():
            value = getattr(holder, attribute)
            with contextlib.suppress(_NotPlainError):
                encoded[name] = self._encode(
                    float(value.numpy()) if name == "learning_rate" else value, name
                )
        return encoded

    def _encode(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic) or keras.ops.is_tensor(value):
            value = np.asarray(keras.ops.convert_to_numpy(value))
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self._encode(each, f"{name}/{index}") for index, each in enumerate(value)]
        if isinstance(value, dict) and all(isinstance(key, str) and key for key in value):
            return {key: self._encode(each, f"{name}/{key}") for key, each in value.items()}
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise _NotPlainError
        if value.size <= _SMALL_ARRAY or value.dtype != np.float32 or not np.isfinite(value).all():
            return {"": value.tolist(), "dtype": str(value.dtype), "shape": list(value.shape)}
        name = f"fit/{name}-{value.size}"
        self._arrays[name] = value = np.ascontiguousarray(value)
        return {"": name, "checksum": zlib.crc32(value.data), "shape": list(value.shape)}

    def _decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [*map(self._decode, encoded)]
        if not isinstance(encoded, dict):
            return encoded
        if not _is_special(encoded):
            return {key: self._decode(each) for key, each in encoded.items()}
        if "dtype" in encoded:
            return np.array(encoded[""], encoded["dtype"]).reshape(encoded["shape"])[()]
        size = int(np.prod(encoded["shape"]))
        return self._worker.tensor(encoded[""], [size]).pull().reshape(encoded["shape"])

    def save(self) -> tuple[dict[str, Any], list[tuple[Any, Array]]]:
        """The state, and the tensors that a step must assign for it."""
        encoded = self._encode_all()
        changed = {
            name: value
            for name, value in encoded.items()
            if name not in self._first or value != self._first[name]
        }
        return changed, [
            (self._worker.tensor(name, [array.size]), array)
            for name, array in self._arrays.items()
            if any(name.startswith((f"fit/{each}/", f"fit/{each}-")) for each in changed)
        ]

    def restore(self, state: dict[str, Any]) -> None:
        own, holders = self._encode_all(), self._holders()
        unchanged = {name: value for name, value in self._first.items() if name in own}
        for name, encoded in (unchanged | state).items():
            callback, _, attribute = name.partition("/")
            holder = holders.get(name) or (self._stateful.get(callback), attribute)
            if holder[0] is not None and (name not in own or own[name] != encoded):
                setattr(*holder, self._decode(encoded))
