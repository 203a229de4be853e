"""What the optimizers, tables and loaders of a process share: its worker, and its checkpoints."""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from ..errors import Error
from ..job import Job
from ..rules import Optimizer
from ..step import Step, StepResult, WorkQueue
from ..variables import Table
from ..worker import Worker
from . import _random
from ._kept import Kept, dump, load
from ._names import Names, Part, Place, after_names, parts_of
from ._prefetches import Prefetches

_HEAD = b"shardwell torch 2\n"
_HEAD_WITHOUT_NAMES = b"shardwell torch 1\n"


class Served(Protocol):
    """What the session needs of one of our optimizers."""

    def _holds(self, parameter: nn.Parameter) -> bool: ...
    def _meet(self, model: nn.Module) -> None: ...
    def _places(self) -> Iterator[tuple[torch.Tensor, Place]]: ...
    def _settle(self) -> None: ...
    def _restore_groups(self) -> None: ...
    def _end_views(self) -> None: ...


class Loader(Protocol):
    _number: int
    _samples: int

    def _take_digest(self) -> int | None: ...
    def _reopen_pass(self) -> bool: ...


class TableOwner(Protocol):
    name: str
    has_own_name: bool
    anchor: nn.Parameter
    after_backward: Callable[[], None] | None

    @property
    def _variable(self) -> Table: ...
    def _retune(
        self, worker: Worker, rule: Optimizer | None, *, keeps_rule: bool = False
    ) -> Table: ...
    def _push(self, step: Step) -> None: ...


def _lone_write(worker: int) -> Error:
    return Error(
        "usage",
        f"worker {worker} has written to weights while others went on training. Once the "
        "optimizer is made, load or change them on every worker",
    )


class Session:
    """Checkpoints are taken between two batches, where schedulers have caught up with the step."""

    def __init__(self, job: Job, seed: int, *, uses_top_k: bool) -> None:
        self.job = job
        self.worker = worker = job.worker()
        self.seed = seed
        self.is_in_lockstep = worker.mode == "sync" and not worker.is_elastic
        # Whether a step's gradient is a mean over other workers too.
        self.has_peers = worker.mode == "sync" and (worker.is_elastic or worker.count > 1)
        # Where shards are on GPUs, an early push is a copy that only a read of the mean can use.
        is_on_gpus = worker.gpu is not None and worker.transport in ("nccl", "in-process")
        self.pushes_early = not uses_top_k and (self.has_peers or not is_on_gpus)
        self.can_read_means = worker.transport != "nccl" and not uses_top_k

        self.optimizers: list[Served] = []
        self.models: list[weakref.ref[nn.Module]] = []  # That optimizers train.
        self._model_parts: list[list[Part]] = []
        self.tables: dict[int, TableOwner] = {}  # By the id of the anchor.
        self.kept: list[Kept] = []
        self.loaders: list[Any] = []
        self.loader: Loader | None = None  # That gave the last batch, while its pass lasts.
        self.left_loader: Loader | None = None  # Whose pass was left since the last step.
        self.taken: list[tuple[WorkQueue, range]] = []  # Work that the next step completes.
        self.prefetches = Prefetches(worker)
        self.steps = 0  # Of this run, by any optimizer.
        self.backward_after_step = -1
        self.workers_in_step = worker.count
        self.given_samples: int | None = None  # To the `step` that is under way.
        self.expected_samples = 1  # Outside a loader's pass: what the last `step` was given.
        self.leftover_samples: int | None = None  # Of a pass that has ended between two steps.
        self.dense_writes = 0
        self.is_unwinding = False  # Whether an exception has left the script's loops.
        self.replays_epochs = False  # Whether an earlier run had finished the last pass.
        self.has_validated_replay = False

        self._drop_step: Callable[[], None] | None = None
        self._have_stepped: list[object] = []  # Optimizers, on this batch for all that we can tell.
        self._end_of_pass: bytes | None = None  # A checkpoint's content, until the next step.
        self._scheduled: list[int] = []  # Each scheduler's steps before this batch's.
        self._schedules_by_batch: list[int] | None = None  # How many the last batch added.
        self._steps_on_batch = 0  # The last whole one.

        resumed = self.worker.resumed
        self.is_resumed = resumed.step > 0 or resumed.is_inherited
        self._earlier: dict[str, list[Any]] = {}
        self._savers: defaultdict[str, list[Callable[[], Any]]] = defaultdict(list)
        self._is_saved = True
        self._is_due = self._must_stop = self._has_caught_up = False
        if resumed.bytes and not resumed.is_inherited:
            head, rest = resumed.bytes[: len(_HEAD)], resumed.bytes[len(_HEAD) :]
            if head not in (_HEAD, _HEAD_WITHOUT_NAMES):
                raise Error("usage", "another program wrote this job's checkpoints")
            self._earlier = load(after_names(rest) if head == _HEAD else rest)

    @property
    def samples(self) -> int:
        """What this worker's gradients weigh in the next step."""
        if self.given_samples is not None:
            return self.given_samples
        if self.loader is not None:
            return self.loader._samples
        return self.expected_samples if self.leftover_samples is None else self.leftover_samples

    def add_model(self, model: nn.Module) -> None:
        self.models.append(weakref.ref(model))
        if self.worker.has_checkpoints:
            self._model_parts.append(parts_of(model))

    def serves(self, parameter: nn.Parameter) -> bool:
        return any(optimizer._holds(parameter) for optimizer in self.optimizers)

    def keeps(self, target: object) -> bool:
        return any(each.target is target for each in self.kept)

    def is_evaluating(self) -> bool:
        """Whether every model that is being trained is in `eval` mode."""
        models = [model for each in self.models if (model := each()) is not None]
        return bool(models) and not any(model.training for model in models)

    def has_gradients(self) -> bool:
        """Whether a backward pass has come since the last step."""
        return self.backward_after_step == self.steps

    def open_step(self, samples: int, on_drop: Callable[[], None] | None = None) -> Step:
        """A worker has one step open, so an earlier one is dropped by calling its `on_drop`."""
        self.drop_step()
        step = self.worker.step(samples)
        self._drop_step = on_drop
        return step

    def drop_step(self) -> None:
        drop, self._drop_step = self._drop_step, None
        if drop is not None:
            drop()

    def warn_of_equal_gradients(self) -> None:
        if self.loader is None and self.is_in_lockstep and self.worker.is_chief:
            warnings.warn(
                "every worker has computed the same gradient, so they seem to train on the same "
                "batches, and gain nothing from each other. Use shardwell.torch.DataLoader or a "
                "DistributedSampler",
                stacklevel=2,
            )

    def enrol(self, kind: str, save: Callable[[], Any]) -> Any:
        """Has `save` called for each checkpoint. Returns what it gave for the last, or None."""
        self._savers[kind].append(save)
        return self.earlier(kind, self.count(kind) - 1)

    def count(self, kind: str) -> int:
        return len(self._savers[kind])

    def earlier(self, kind: str, index: int) -> Any:
        states = self._earlier.get(kind, [])
        return states[index] if index < len(states) else None

    def catch_up(self, loader: int | None) -> None:
        """Brings back what a resumed script has changed while it went through finished epochs.

        That is done where the checkpoint was taken: in that loader's pass, or else at a step.
        """
        if self._has_caught_up or loader not in (None, self.earlier("place", 0)):
            return
        self._has_caught_up = True
        for index, kept in enumerate(self.kept):
            if (state := self.earlier("kept", index)) is not None:
                kept.restore(state)
        if loader is not None:
            _random.restore(self.worker, self._earlier.get("random"))
        if self.kept:
            for optimizer in self.optimizers:
                optimizer._restore_groups()

    def before_step(self, optimizer: object) -> None:
        if optimizer in self._have_stepped:
            self.leftover_samples = None
            self._end_batch()
            if self._must_stop or self.loader is None:
                self.save_if_due()
        self.catch_up(None)
        if not self._have_stepped:
            self._scheduled = [each.last_epoch for each in self._schedulers()]
        self._have_stepped.append(optimizer)

    def _compare_workers(self, digest: int) -> None:
        """Collective, after the first step of a pass."""
        gathered = self.worker.all_gather(np.array([digest, self.dense_writes]))
        present = [each for each in gathered if each.size]  # Some may have left.
        digests, writes = np.array(present).T
        if self.dense_writes > writes.min():
            raise _lone_write(self.worker.index)
        if (digests != digest).any():
            raise Error(
                "usage",
                "the workers split different batches. Seed the sampler alike on all, and let "
                "all make every pass over the loader, be it only a look at one batch",
            )

    def after_batch(self, loader: int) -> None:
        self._end_batch()
        self.save_if_due(loader)

    def after_pass(self, loader: int) -> None:
        """An exception may come anywhere in the code after an epoch, which must then run again."""
        if self.worker.has_checkpoints and not self._has_large_states():
            self._end_of_pass = self._content(loader, self._random_states(loader))

    def commit(self, step: Step) -> StepResult:
        """For the step of one of our optimizers."""
        while self.taken:
            step.complete(*self.taken.pop())
        result = self.prefetches.commit(step)
        self.workers_in_step = result.workers
        self._heed(result)
        self._count_step()
        return result

    def after_replicated_step(self) -> None:
        """Only a commit tells a worker of checkpoints and signals, so there must be one."""
        if self.optimizers or not self.worker.has_checkpoints:
            self._count_step()
        else:
            self.commit(self.open_step(0))

    def _count_step(self) -> None:
        self.steps += 1
        self.replays_epochs = False
        self.left_loader = self._end_of_pass = None
        self._is_saved = False
        digest = None if self.loader is None else self.loader._take_digest()
        if digest is not None and self.is_in_lockstep:
            self._compare_workers(digest)

    def _heed(self, result: StepResult) -> None:
        self._is_due |= result.wants_checkpoint
        self._must_stop |= result.should_stop

    @contextlib.contextmanager
    def writing(self) -> Iterator[Step]:
        """A step without gradients, for what the script itself has written."""
        with self.open_step(0) as step:
            yield step
            result = step.commit()
        self._heed(result)
        if self.is_in_lockstep and result.samples > 0:
            raise _lone_write(self.worker.index)
        if not result.accepted:
            raise Error("input", result.reason)

    def save_if_due(self, loader: int | None = None) -> None:
        """Raises an `interrupted` error if the job has been asked to stop."""
        if self._must_stop:
            self.finish(loader)
        elif self._is_due:
            self._save(loader, to_the_end=False)

    def _has_large_states(self) -> bool:
        return any(each.is_large() for each in self.kept)

    def _random_states(self, loader: int | None) -> Any:
        """Only within a loader's pass are all workers sure to be at the same point."""
        return _random.gather(self.worker) if loader is not None and self.is_in_lockstep else None

    def _content(self, loader: int | None, random: Any = None, step: Step | None = None) -> bytes:
        states = {kind: [save() for save in savers] for kind, savers in self._savers.items()}
        kept = [each.save(step) for each in self.kept]
        content = dump(states | {"kept": kept, "place": [loader], "random": random})
        return _HEAD + self._names(kept) + content

    def _names(self, kept_states: list[Any]) -> bytes:
        names = Names(
            (each for optimizer in self.optimizers for each in optimizer._places()),
            {key: None if each.has_own_name else each.name for key, each in self.tables.items()},
        )
        names.add_models(
            self._model_parts,
            {
                each.target: state
                for each, state in zip(self.kept, kept_states, strict=True)
                if isinstance(each.target, nn.Module)
            },
        )
        return names.encode()

    def content_after_exception(self) -> bytes | None:
        """What resumes the script from its last step, unless that is not known."""
        is_half_stepped = 0 < len(self._have_stepped) < self._steps_on_batch
        if not self.worker.has_checkpoints or self._is_saved or is_half_stepped:
            return None
        if self._has_large_states():  # The ps ranks have those of the last checkpoint.
            return None
        self.is_unwinding = True
        if self._end_of_pass is not None:
            return self._end_of_pass
        loader = self.left_loader
        if (loader is not None and not loader._reopen_pass()) or not self._finish_schedules():
            return None
        loader = self.loader if loader is None else loader
        return self._content(None if loader is None else loader._number)

    def _schedulers(self) -> list[Any]:
        return [each.target for each in self.kept if hasattr(each.target, "last_epoch")]

    def _scheduled_since_batch(self) -> list[int]:
        now = [each.last_epoch for each in self._schedulers()]
        return [after - before for after, before in zip(now, self._scheduled, strict=False)]

    def _finish_schedules(self) -> bool:
        """Steps the schedulers that the exception has kept from following the optimizer."""
        if not self._have_stepped or not self._schedulers():
            return True
        if self._schedules_by_batch is None:
            return False
        made = self._scheduled_since_batch()
        for each, usual, done in zip(
            self._schedulers(), self._schedules_by_batch, made, strict=True
        ):
            for _ in range(usual - done):
                each.step()
        return True

    def _end_batch(self) -> None:
        if self._have_stepped:
            self._schedules_by_batch = self._scheduled_since_batch()
        self._steps_on_batch = len(self._have_stepped)
        self._have_stepped.clear()

    def _save(self, loader: int | None, *, to_the_end: bool) -> None:
        random = self._random_states(loader)
        if self._has_large_states():
            with self.open_step(0) as step:
                writes = self.worker.is_chief or self.worker.is_elastic
                content = self._content(loader, random, step if writes else None)
        else:
            content = self._content(loader, random)
        self._is_due, self._is_saved = False, to_the_end
        self.worker.checkpoint(content, to_the_end=to_the_end)

    def finish(self, loader: int | None = None) -> None:
        self.drop_step()
        if self.worker.has_checkpoints and not self._is_saved:
            self._save(loader, to_the_end=True)
        for optimizer in self.optimizers:
            optimizer._end_views()
        self.job.finish()


_current: Session | None = None


def begin(session: Session) -> None:
    global _current
    _current = session


def has_begun() -> bool:
    return _current is not None


def current() -> Session:
    if _current is None:
        raise Error("usage", "call shardwell.torch.init() first")
    return _current
