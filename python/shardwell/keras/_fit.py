"""`Model.fit` over all workers.

What the workers share is on the ps ranks, and changes with steps: the weights, the metrics' sums
and the `FitState`. So any checkpoint can be resumed, and a worker can join at any time.
"""

from __future__ import annotations

import itertools
import random
import sys
import time
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras.src.trainers.data_adapters.array_slicing import train_validation_split

from ..errors import Error
from ..step import Step
from ._backends import Backend
from ._backends.base import foreign_update
from ._callbacks import Callbacks
from ._data import Piece, Source, batch_count, source_of
from ._dealers import Lockstep, Work, dealer_for
from ._metrics import MetricSums
from ._rules import inner_of
from ._seeds import Seeds
from ._session import FitState, Logs, Position, Session
from ._updaters import Backward, OnServers, updater_for
from ._weights import value_of


def fit(
    session: Session,
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool | str = True,
    class_weight: Any = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | list[int] = 1,
) -> Any:
    """Takes the arguments of Keras's."""
    if not model.compiled:
        raise Error("usage", "compile the model before fit")
    data = x, y, sample_weight
    if validation_split and validation_data is None:
        data, validation_data = train_validation_split(data, validation_split)
    training = source_of(
        data, batch_size, steps_per_epoch, shuffle=shuffle, class_weight=class_weight
    )
    validation = None
    if validation_data is not None:
        data = keras.utils.unpack_x_y_sample_weight(validation_data)
        validation = source_of(
            data, validation_batch_size or batch_size, validation_steps, restarts=True
        )
    try:
        Fit(session, model, training, validation, validation_freq).run(
            range(initial_epoch, epochs), callbacks, verbose
        )
    except Exception as error:
        if not isinstance(error, Error):
            session.worker.recall()  # Raises the job's error, if a back end has disguised that.
        raise
    return model.history


def _refuse_what_cannot_be_split(model: Any) -> None:
    for loss in keras.tree.flatten(model.loss):
        if getattr(loss, "reduction", "mean") not in ("mean", "sum_over_batch_size"):
            raise Error(
                "usage",
                f"the workers average their gradients, but the loss {loss.name} has the reduction "
                f'{loss.reduction!r}. Use "sum_over_batch_size", and scale the learning rate',
            )
    for layer in model._flatten_layers():
        if getattr(layer, "synchronized", False):
            raise Error(
                "usage",
                f"{layer.name} can normalise only over each worker's part of a batch. Remove "
                "synchronized=True: the moving statistics are shared anyway",
            )


class Fit:
    def __init__(
        self,
        session: Session,
        model: Any,
        training: Source,
        validation: Source | None,
        validation_freq: Any,
    ) -> None:
        self._session, self._model = session, model
        self._training, self._validation = training, validation
        self._validation_freq = validation_freq
        worker = session.worker
        if worker.mode == "sync" and (worker.count > 1 or worker.is_elastic):
            _refuse_what_cannot_be_split(model)
        self._number = next(session.fit_numbers)
        self._dealer = dealer_for(worker)
        self._backend = Backend(model)
        self._backend.build(training.pieces(range(training.unit))[0].data)
        prefix = session.prefix_for(model.optimizer, model.trainable_variables)
        self._updater = updater_for(worker, model, prefix, self._backend)
        self._trained = MetricSums(worker, "training", model)
        self._validated = MetricSums(worker, "validation", model)
        self._seeds = Seeds(model)
        self._has_checked_train_step = False
        self._seen_epochs = 0  # Of the history.

    def run(self, epochs: range, callbacks: Any, verbose: int | str) -> None:
        model, weights = self._model, self._updater.weights
        self._epochs = epochs
        self._callbacks = Callbacks(
            self._session.worker,
            model,
            callbacks,
            has_tables=any(each.trainable for each in weights.embeddings),
            verbose=verbose,
            epochs=epochs.stop,
            steps=batch_count(self._training),
        )
        (self._has_batch_hooks,) = self._dealer.any_of(self._callbacks.has_batch_hooks)
        model.stop_training = False
        self._callbacks.begin()
        self._open(is_silent=verbose == 0)
        while not (self._is_past or self._state.is_stopped or self._state.epoch >= epochs.stop):
            self._run_epoch(self._state.epoch)
        self._close()

    def _name(self, what: str) -> str:
        return f"fit{self._number}.{self._state.attempt}/epoch{self._state.epoch}/{what}"

    def _open(self, *, is_silent: bool) -> None:
        session, dealer = self._session, self._dealer
        fits, _ = session.recall()
        seed = random.getrandbits(63)
        if is_new := self._number not in fits:
            self._state = FitState(
                epoch=self._epochs.start,
                seed=seed,
                iterations=int(value_of(inner_of(self._model.optimizer)._iterations)),
                is_lockstep=dealer.is_lockstep,
            )
            if session.worker.resumed.is_inherited and self._number == 0:
                self._updater.read(with_optimizer=False)
            for work in dealer.once(f"fit{self._number}/open"):
                if dealer.writes and isinstance(self._updater, OnServers):
                    self._updater.send_optimizer_state()
                self._publish(work, is_first=True)
        self._adopt()
        self._updater.read(with_optimizer=True)
        if not self._is_past and self._state.is_lockstep != dealer.is_lockstep:
            self._state = replace(
                self._state, is_lockstep=dealer.is_lockstep, attempt=self._state.attempt + 1
            )
            for work in dealer.once(self._name("open")):  # The epoch starts again.
                self._publish(work)
            self._adopt()
        if not is_new and self._state.history and session.worker.is_chief and not is_silent:
            print(
                f"shardwell: the job has trained up to epoch {self._state.epoch} already",
                file=sys.stderr,
            )

    def _publish(self, work: Work, *, is_first: bool = False) -> None:
        """Makes this worker's state and weights those of the job, at the start of an epoch."""
        session, writes = self._session, self._dealer.writes
        arrays: list[tuple[Any, Any]] = []
        if writes:
            for table in self._updater.weights.tables:
                table.send_loaded(session.writing)
            self._state.settings, arrays = self._callbacks.save()
        self._dealer.await_writer()
        with session.writing() as step:
            work.complete(step)
            if writes:
                for tensor, array in arrays:
                    step.assign(tensor, array)
                self._trained.clear(step)
                self._validated.clear(step)
                self._write(step, 0, is_first=is_first)

    def _write(self, step: Step, batches: int, *, is_first: bool = False) -> None:
        """Has the step store this worker's weights, as those after so many batches of the epoch."""
        updater = self._updater
        updater.write(step, is_first=is_first)
        counters = [value_of(each).tolist() for each in updater.counters()]
        unit = self._training.unit
        item, pace = batches * unit, unit if updater.keeps_servers_current else 0
        state = replace(
            self._state, counters=counters, position=Position(item=item, items_per_step=pace)
        )
        self._session.remember(step, self._number, state, updater.weights.names)

    def _adopt(self, running_epoch: int | None = None) -> None:
        """Takes up the job's state. The callbacks still expect the end of `running_epoch`."""
        fits, step = self._session.recall()
        self._state = state = fits[self._number]
        self._is_past = max(fits) > self._number
        position = state.position
        self._first_item = position.item + (step - position.step) * position.items_per_step
        for table in self._updater.weights.tables:
            table.loaded = None
        self._updater.set_iteration(state.iterations)
        for variable, value in zip(self._updater.counters(), state.counters, strict=False):
            variable.assign(np.array(value, variable.dtype))
        for epoch, logs in state.history[self._seen_epochs :]:
            if epoch == running_epoch:
                self._callbacks.end_epoch(epoch, logs)
            else:
                self._callbacks.replay_epoch(epoch, logs, state.unlogged)
        self._seen_epochs = len(state.history)
        if not self._is_past:
            self._callbacks.restore(state.settings)

    def _run_epoch(self, epoch: int) -> None:
        self._trained.restart()
        self._training.open(epoch - self._epochs.start, self._state.seed)
        self._backend.set_training(True)
        last_logs = self._train(epoch)
        self._backend.set_training(False)
        self._updater.read(with_optimizer=self._callbacks.saves_model)
        last_validation_logs = None
        if self._validation and self._model._should_eval(epoch, self._validation_freq):
            last_validation_logs = self._validate(self._validation, epoch)
        for work in self._dealer.once(self._name("end")):
            self._end_epoch(epoch, last_logs, last_validation_logs)
            self._publish(work)
        self._adopt(epoch)
        self._updater.read(with_optimizer=False)

    def _train(self, epoch: int) -> Logs:
        """Returns this worker's logs of its last batch."""
        run, source = self._callbacks.run, self._training
        first = self._first_item // source.unit if self._dealer.is_lockstep else 0
        self._batches_done, self._dropped_steps = first, 0
        self._seeds.set((self._state.seed, epoch, self._session.worker.index), first)
        run.on_epoch_begin(epoch)
        if first > 0 and self._callbacks.has_batch_hooks:
            logs_so_far, _ = self._trained.results({})
            for batch in range(min(first, batch_count(source) or first)):
                self._callbacks.replay_batch(batch, logs_so_far)
            self._trained.restart()
        self._heed_callbacks(may_have_written=True)
        logs: Logs = {}
        for batch, work in self._dealer.training(self._name("training"), source, first):
            run.on_train_batch_begin(batch)
            self._heed_batch_hooks()
            self._batches_done = batch + 1
            logs = self._step(work, batch) or logs
            if self._has_batch_hooks:
                self._updater.set_iteration(self._iteration(batch + 1))
            run.on_train_batch_end(batch, logs)
            self._heed_batch_hooks()
            if self._has_batch_hooks and self._model.stop_training:
                break
        if isinstance(self._dealer, Lockstep):
            self._write_progress()
        elif self._model.stop_training:
            self._write_progress()
            for work in self._dealer.rest_of(self._name("training"), source):
                with self._session.writing() as step:
                    work.complete(step)
        else:
            self._batches_done = batch_count(source) or 0
        return logs

    def _iteration(self, batch: int) -> int:
        return self._state.iterations + batch - self._dropped_steps

    def _backward(self, piece: Piece) -> tuple[Logs, Backward]:
        weights = self._updater.weights
        unchecked = [] if self._has_checked_train_step else weights.trainable
        before = [value_of(each.variable) for each in unchecked]
        logs, dense = self._backend.gradients(piece.data, self._seeds.of_batch(self._batches_done))
        for mirror, values in zip(unchecked, before, strict=True):
            if not np.array_equal(value_of(mirror.variable), values):
                raise foreign_update()
        self._has_checked_train_step = True
        sparse = [(table, *each) for table in weights.tables for each in table.take_gradients()]
        return logs, Backward(piece, dense, sparse)

    def _step(self, work: Work, batch: int) -> Logs:
        updater = self._updater
        passes = [*map(self._backward, self._training.pieces(work.items))]
        with updater.open_step([each for _, each in passes], self._iteration(batch)) as step:
            start = time.monotonic()
            is_snapshot = updater.wants_snapshot()
            if has_metrics := is_snapshot or updater.keeps_servers_current:
                self._trained.add(step)
            if is_snapshot and self._dealer.writes:
                self._write(step, self._batches_done)
            work.complete(step)
            result = self._session.commit(step)
        if is_snapshot:
            updater.note_snapshot(time.monotonic() - start)
        if has_metrics and result.accepted:
            self._trained.note_accepted()
        self._dropped_steps += not result.accepted
        self._dealer.note_workers(result.workers)
        updater.after_step(result)
        return passes[-1][0] if passes else {}

    def _heed_batch_hooks(self) -> None:
        if self._has_batch_hooks:
            is_comparable = self._updater.keeps_servers_current
            self._heed_callbacks(may_have_written=is_comparable and self._callbacks.may_write)

    def _heed_callbacks(self, *, may_have_written: bool) -> None:
        """Tells the other workers if callbacks have stopped training or changed weights."""
        model = self._model
        has_written = may_have_written and self._updater.weights.has_changed()
        model.stop_training, has_written = self._dealer.any_of(model.stop_training, has_written)
        if has_written:
            self._write_progress()
            self._updater.read(with_optimizer=False)

    def _write_progress(self) -> None:
        with self._session.writing() as step:
            self._trained.add(step, stops=self._model.stop_training)
            if not self._dealer.is_lockstep:
                self._updater.write(step)
            elif self._dealer.writes:
                self._write(step, self._batches_done)
        self._trained.note_accepted()

    def _validate(self, source: Source, epoch: int) -> Logs:
        run, dealer = self._callbacks.run, self._dealer
        source.open(epoch - self._epochs.start, 0)
        self._validated.restart()
        self._callbacks.begin_validation()
        logs: Logs = {}
        for work, firsts in dealer.validation(self._name("validation"), source):
            for first in itertools.takewhile(source.has, firsts):
                run.on_test_batch_begin(first // source.unit)
                for piece in source.pieces(range(first, first + source.unit)):
                    logs = self._backend.test(piece.data)
                run.on_test_batch_end(first // source.unit, logs)
            with self._session.writing() as step:
                # A resumed job may find the sums of this very validation.
                self._validated.add(step, replaces=dealer.is_lockstep and dealer.writes)
                work.complete(step)
            self._validated.note_accepted()
        return logs

    def _end_epoch(self, epoch: int, last_logs: Logs, last_validation_logs: Logs | None) -> None:
        state = self._state
        logs, was_stopped = self._trained.results(last_logs)
        if last_validation_logs is not None:
            validation, _ = self._validated.results(last_validation_logs)
            logs |= {f"val_{name}": value for name, value in validation.items()}
        batches = min(self._batches_done, batch_count(self._training) or self._batches_done)
        state.iterations = self._iteration(batches)
        self._updater.set_iteration(state.iterations)
        state.history.append((epoch, self._callbacks.end_epoch(epoch, logs)))
        state.unlogged = self._callbacks.unlogged
        self._seen_epochs += 1
        state.epoch, state.is_stopped = epoch + 1, was_stopped or self._model.stop_training

    def _close(self) -> None:
        model, history = self._model, self._state.history
        for source in filter(None, (self._training, self._validation)):
            source.close()
        self._seeds.restore()
        self._updater.read(with_optimizer=True)
        if history and not self._is_past:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        model.stop_training = self._state.is_stopped
        self._callbacks.run.on_train_end(history[-1][1] if history else None)
        if self._dealer.any_of(self._updater.weights.has_changed())[0] and not self._is_past:
            for work in self._dealer.once(self._name("close")):
                self._publish(work)
            self._updater.read(with_optimizer=False)
