"""The variables of a model's metrics, summed over all workers on the ps ranks."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np

from .._buffers import Array
from ..errors import Error
from ..step import Step
from ..worker import Worker
from ._backends import Backend
from ._backends.base import split_like
from ._session import Logs

_LARGEST = 2.0**50  # The ps ranks reject a step with more.


class MetricSums:
    """They change with steps, so they match what a checkpoint has trained on, and outlive workers.

    Beside each sum the tensor counts the terms that were not finite. Its last element counts the
    workers that have asked to stop training.
    """

    def __init__(self, worker: Worker, name: str, model: Any) -> None:
        self._model = model
        self._variables = model.metrics_variables
        self._own = Backend.reader(self._variables)
        self.restart()
        for variable in self._variables:
            if variable.aggregation != "sum" or keras.ops.convert_to_numpy(variable).any():
                raise Error(
                    "usage",
                    f"the metric's variable {variable.path} is not a sum that starts at 0, so the "
                    "workers cannot add theirs up. Compute that metric with evaluate",
                )
        size = 2 * len(self._own()) + 1
        self._tensor = worker.tensor(f"fit/{name}-{size}", [size])

    def restart(self) -> None:
        """Resets this worker's metrics."""
        self._model.reset_metrics()
        self._sent: Array | float = 0.0
        self._offered: Array | float = 0.0

    def add(self, step: Step, *, stops: bool = False, replaces: bool = False) -> None:
        """Adds what this worker has counted since the last `note_accepted`."""
        self._offered = self._own()
        with np.errstate(invalid="ignore"):
            terms = self._offered - self._sent
        is_lost = ~(np.abs(terms) < _LARGEST)
        values = np.concatenate([np.where(is_lost, 0, terms), is_lost, [stops]], dtype=np.float32)
        (step.assign if replaces else step.add)(self._tensor, values)

    def note_accepted(self) -> None:
        self._sent = self._offered

    def clear(self, step: Step) -> None:
        step.assign(self._tensor, np.zeros(self._tensor.size, np.float32))

    def results(self, last_logs: Logs) -> tuple[Logs, bool]:
        """The logs over all workers, and whether any has asked to stop."""
        values = self._tensor.pull(exact=True)
        sums, lost = values[:-1].reshape(2, -1)
        sums[lost > 0] = np.nan
        for variable, own in zip(self._variables, split_like(sums, self._variables), strict=True):
            variable.assign(own.astype(variable.dtype))
        logs = self._model._get_metrics_result_or_logs(last_logs or None)
        logs = self._model.get_metrics_result() if logs is None else logs
        return {name: plain(value) for name, value in logs.items()}, bool(values[-1])


def plain(value: Any) -> Any:
    """A logged value as JSON can hold it."""
    return (
        value if isinstance(value, str) else np.asarray(keras.ops.convert_to_numpy(value)).tolist()
    )
