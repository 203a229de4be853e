"""From each worker's gradients to new weights: on the ps ranks if they have the rule, else here."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np

from .._buffers import Array
from ..errors import Error
from ..step import Step, StepResult
from ..variables import OptimizerState, Table, Tensor
from ..worker import Worker
from . import _rules
from ._backends.base import Backend, Gradients
from ._data import Piece
from ._weights import MirrorGroup, Weights, assign, value_of
from .embedding import TableRows


@dataclass(frozen=True)
class _Push:
    variable: Tensor | Table
    gradient: Array
    ids: Array | None = None

    def times(self, factor: float) -> _Push:
        return self if factor == 1 else replace(self, gradient=np.asarray(self.gradient * factor))

    def to(self, step: Step) -> None:
        gradient = np.asarray(self.gradient, order="C")
        if isinstance(self.variable, Tensor):
            step.push(self.variable, gradient)
        elif self.ids is not None:
            step.push(self.variable, self.ids, gradient)


@dataclass(frozen=True)
class Backward:
    """What the backward pass over a piece has given."""

    piece: Piece
    dense: Gradients
    sparse: list[tuple[TableRows, Array, Array]] = field(default_factory=list)


class Updater(ABC):
    weights: Weights
    keeps_servers_current: bool  # Whether each step leaves all that a resumed job needs there.

    def __init__(self, worker: Worker, model: Any) -> None:
        self._worker, self._model = worker, model
        self._optimizer = _rules.inner_of(model.optimizer)
        self._tables: dict[TableRows, Table] = {}

    @abstractmethod
    def open_step(self, passes: list[Backward], iteration: int) -> Step: ...

    @abstractmethod
    def after_step(self, result: StepResult) -> None: ...

    @abstractmethod
    def write(self, step: Step, *, is_first: bool = False) -> None:
        """Has the step write what the ps ranks lack of this worker's model and optimizer."""

    @abstractmethod
    def read(self, *, with_optimizer: bool) -> None: ...

    @abstractmethod
    def counters(self) -> list[Any]:
        """The optimizer's variables that checkpoints hold as numbers."""

    def set_iteration(self, iteration: int) -> None:  # noqa: B027  # Keras counts its own updates.
        pass

    def wants_snapshot(self) -> bool:
        return False

    def note_snapshot(self, seconds: float) -> None:  # noqa: B027
        pass

    def _declare_tables(self, obstacle: str | None) -> None:
        for layer in self.weights.embeddings:
            rows = layer._rows
            if not layer.trainable:
                if rows.table is None:
                    rows.declare(optimizer=rows.own_rule)
            elif rows.own_rule is not None:
                self._tables[rows] = rows.declare(optimizer=rows.own_rule)
            elif obstacle is None:
                self._tables[rows] = rows.declare(
                    **_rules.training_of(self._optimizer, layer.anchor)
                )
            else:
                raise Error(
                    "usage",
                    f"the ps ranks cannot train the table {rows.name} with {obstacle}. Give the "
                    "layer its own, such as optimizer=shardwell.Adagrad()",
                )

    def _loss_scale(self) -> float:
        scale = self._optimizer.loss_scale_factor or 1
        if self._model.optimizer is not self._optimizer:
            scale *= float(value_of(self._model.optimizer.dynamic_scale))
        return scale

    def _row_pushes(self, backward: Backward) -> list[_Push]:
        return [
            _Push(self._tables[rows], gradient, ids)
            for rows, ids, gradient in backward.sparse
            if rows in self._tables
        ]


class OnServers(Updater):
    keeps_servers_current = True

    def __init__(self, worker: Worker, model: Any, prefix: str) -> None:
        super().__init__(worker, model)
        self.weights = Weights(
            worker, model, prefix, lambda each: _rules.training_of(self._optimizer, each)
        )
        self._declare_tables(None)
        self._changing = MirrorGroup(self.weights.trainable + self.weights.statistics)
        self._frozen = MirrorGroup(self.weights.frozen)
        self._has_schedule = not isinstance(self._optimizer.learning_rate, keras.Variable)

    def open_step(self, passes: list[Backward], iteration: int) -> Step:
        samples = sum(each.piece.samples for each in passes)
        scale = self._loss_scale()
        pushes = []
        for backward in passes:
            pairs = zip(self.weights.by_gradient, backward.dense, strict=True)
            dense = [
                _Push(own.tensor, gradient)
                for own, gradient in pairs
                if own and gradient is not None
            ]
            weight = backward.piece.samples / samples / scale
            pushes += [each.times(weight) for each in dense + self._row_pushes(backward)]
        if self._has_schedule:
            self.set_iteration(iteration)
        step = self._push(samples, pushes)
        if (self._optimizer.clipnorm or 0) > 0 and samples > 0:
            step = self._clip_each(step, samples, pushes)
        fraction = sum(each.piece.fraction for each in passes)
        for mirror in self.weights.statistics if passes else ():
            step.add(mirror.tensor, np.asarray(mirror.change() * fraction))
        return step

    def set_iteration(self, iteration: int) -> None:
        self._optimizer._iterations.assign(iteration)

    def _push(self, samples: int, pushes: list[_Push]) -> Step:
        step = self._worker.step(samples)
        step.set_learning_rate(_rules.learning_rate(self._optimizer))
        for rows, table in self._tables.items():
            if rows.own_rule is not None:
                step.set_learning_rate(vars(rows.own_rule)["lr"], variable=table)
        if (self._optimizer.global_clipnorm or 0) > 0:
            step.clip_norm(self._optimizer.global_clipnorm)
        for push in pushes:
            push.to(step)
        return step

    def _clip_each(self, step: Step, samples: int, pushes: list[_Push]) -> Step:
        """`clipnorm` bounds the mean gradient of each variable by itself."""
        tensors, tables = [each.tensor for each in self.weights.trainable], [*self._tables.values()]
        bound = self._optimizer.clipnorm
        norms = zip([*tensors, *tables], step.gradient_norms(tensors, tables), strict=True)
        factors = {variable: bound / norm for variable, norm in norms if norm > bound}
        if not factors:
            return step
        step.drop()
        return self._push(samples, [each.times(factors.get(each.variable, 1)) for each in pushes])

    def after_step(self, result: StepResult) -> None:
        self._changing.pull()
        scaler = self._model.optimizer
        if scaler is not self._optimizer:
            good_steps = int(value_of(scaler.step_counter)) + 1 if result.accepted else 0
            if good_steps in (0, scaler.dynamic_growth_steps):
                scaler.dynamic_scale.assign(
                    value_of(scaler.dynamic_scale) * (2 if good_steps else 0.5)
                )
            scaler.step_counter.assign(good_steps % scaler.dynamic_growth_steps)

    def _slots(self, variable: Any) -> list[tuple[Any, int]]:
        index = self._optimizer._get_variable_index(variable)
        slots = _rules.slots_of(self._optimizer)
        return [(each.variables[index] if each.variables else None, each.sign) for each in slots]

    def write(self, step: Step, *, is_first: bool = False) -> None:
        assign(step, (each for each in self.weights.all if is_first or each.has_changed()))

    def send_optimizer_state(self) -> None:
        """That of an optimizer which was loaded with its model, or has run in an earlier fit."""
        updates = int(value_of(self._optimizer.iterations))
        for mirror in self.weights.trainable if updates > 0 else ():
            empty = mirror.tensor.optimizer_state().slots
            slots = [
                zeros if own is None else np.asarray(value_of(own) * sign)
                for zeros, (own, sign) in zip(empty, self._slots(mirror.variable), strict=False)
            ]
            mirror.tensor.set_optimizer_state(OptimizerState(updates, slots))

    def read(self, *, with_optimizer: bool) -> None:
        self._changing.pull(exact=True)
        self._frozen.pull(exact=True)
        for mirror in self.weights.trainable if with_optimizer else ():
            slots = mirror.tensor.optimizer_state().slots
            for values, (own, sign) in zip(slots, self._slots(mirror.variable), strict=False):
                if own is not None:
                    own.assign(values.reshape(own.shape) * sign)

    def counters(self) -> list[Any]:
        scaler = self._model.optimizer
        return [] if scaler is self._optimizer else [scaler.dynamic_scale, scaler.step_counter]


class OnWorkers(Updater):
    """Every worker applies the mean gradient. The ps ranks get a snapshot now and then."""

    keeps_servers_current = False
    _REST_PER_SNAPSHOT = 20

    def __init__(
        self, worker: Worker, model: Any, prefix: str, backend: Backend, obstacle: str
    ) -> None:
        super().__init__(worker, model)
        self._backend = backend
        self.weights = Weights(worker, model, prefix, lambda _: {})
        self._declare_tables(obstacle)
        own = [each for each in model.optimizer.variables if each.name != "learning_rate"]
        self._counters = [each for each in own if "float" not in each.dtype]
        self._state = [self.weights.declare(each) for each in own if "float" in each.dtype]
        self._all = MirrorGroup(self.weights.all + self._state)
        self._next_snapshot = 0.0
        self._is_due = False

    def open_step(self, passes: list[Backward], iteration: int) -> Step:
        scale = self._loss_scale()
        gradients = self._average(passes[0] if passes else None)
        self._backend.apply(gradients)
        step = self._worker.step(sum(each.piece.samples for each in passes))
        if self._tables and all(each is None or np.isfinite(each).all() for each in gradients):
            for push in (push for each in passes for push in self._row_pushes(each)):
                push.times(1 / scale).to(step)
        return step

    def _average(self, backward: Backward | None) -> Gradients:
        """One collective has the gradients, the statistics, and whether a snapshot is due."""
        statistics = self.weights.statistics
        shapes = [each.shape for each in self._model.trainable_variables]
        shapes += [each.tensor.shape for each in statistics]
        ends = np.cumsum([int(np.prod(each)) for each in shapes])
        total = np.zeros(ends[-1] + len(shapes) + 1, np.float32)
        *parts, flags = np.split(total, ends)
        own = [] if backward is None else backward.dense + [each.change() for each in statistics]
        for index, values in enumerate(own):
            if backward is not None and values is not None:
                np.multiply(values.ravel(), backward.piece.fraction, out=parts[index])
                flags[index] = 1
        flags[-1] = self._worker.is_chief and time.monotonic() >= self._next_snapshot
        self._worker.all_reduce(total)
        self._is_due = bool(flags[-1])
        means = [
            part.reshape(shape) if flag else None
            for part, shape, flag in zip(parts, shapes, flags, strict=False)
        ]
        first = len(means) - len(statistics)
        for mirror, change in zip(statistics, means[first:], strict=True):
            if change is not None:
                mirror.set(np.asarray(mirror.pulled + change))
        return means[:first]

    def wants_snapshot(self) -> bool:
        """Tables change with each step, and the rest must keep up with them."""
        return self._worker.has_checkpoints and (self._is_due or bool(self._tables))

    def note_snapshot(self, seconds: float) -> None:
        self._next_snapshot = time.monotonic() + self._REST_PER_SNAPSHOT * seconds

    def after_step(self, result: StepResult) -> None:
        if not result.accepted:
            raise Error("diverged", result.reason)

    def write(self, step: Step, *, is_first: bool = False) -> None:
        weights = self.weights
        assign(step, weights.trainable + weights.statistics + self._state)
        assign(step, (each for each in weights.frozen if is_first or each.has_changed()))

    def read(self, *, with_optimizer: bool) -> None:
        self._all.pull(exact=True)

    def counters(self) -> list[Any]:
        return self._counters


def updater_for(worker: Worker, model: Any, prefix: str, backend: Backend) -> Updater:
    obstacle = _rules.obstacle(_rules.inner_of(model.optimizer), model.trainable_variables)
    if obstacle is None:
        return OnServers(worker, model, prefix)
    if worker.mode != "sync" or worker.is_elastic:
        raise Error(
            "usage",
            f"the ps ranks have no rule for {obstacle}, and the workers can apply it only in sync "
            "mode under mpirun or srun. Use plain SGD, Adam, AdamW, RMSprop or Adagrad",
        )
    return OnWorkers(worker, model, prefix, backend, obstacle)
