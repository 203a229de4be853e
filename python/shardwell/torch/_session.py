"""What the optimizers, tables and loaders of a process share: its worker, and its checkpoints."""

from __future__ import annotations

import contextlib
import copy
import io
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from ..errors import Error
from ..job import Job
from ..step import Step, StepResult

if TYPE_CHECKING:
    from .data import DataLoader
    from .embedding import TableModule
    from .optimizers import ServedOptimizer

_HEAD = b"shardwell torch 1\n"


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def _plain(value: Any) -> Any:
    """Without NumPy's scalars, which a schedule written with `np.cos` leaves everywhere."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, dict):
        value = copy.copy(value)
        for key in value:
            value[key] = _plain(value[key])
    return value


def _load(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def dump(states: Any) -> bytes:
    """Refuses now what a resumed job could not load."""
    stream = io.BytesIO()
    try:
        torch.save(_plain(states), stream)
        _load(stream.getvalue())
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise Error(
            "usage",
            "a state for the checkpoints may hold only tensors, numbers, text, lists and dicts",
        ) from error
    return stream.getvalue()


def _lone_write(worker: int) -> Error:
    return Error(
        "usage",
        f"worker {worker} has written to weights while others went on training. Once the "
        "optimizer is made, load or change them on every worker",
    )


class Session:
    """Checkpoints are taken between two batches, where schedulers have caught up with the step."""

    def __init__(self, job: Job, seed: int) -> None:
        self.job = job
        self.worker = job.worker()
        self.seed = seed
        self.optimizers: list[ServedOptimizer] = []
        self.tables: dict[int, TableModule] = {}  # By the id of the anchor.
        self.kept: list[Stateful] = []
        self.loader: DataLoader | None = None  # That gave the last batch, while its pass lasts.
        self.left_loader: DataLoader | None = None  # Whose pass was left since the last step.
        self.steps = 0  # Of this run.
        self.dense_writes = 0
        self.is_in_lockstep = self.worker.mode == "sync" and not self.worker.is_elastic
        self._have_stepped: list[ServedOptimizer] = []  # On this batch, for all that we can tell.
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
            if not resumed.bytes.startswith(_HEAD):
                raise Error("usage", "another program wrote this job's checkpoints")
            self._earlier = _load(resumed.bytes[len(_HEAD) :])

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
                kept.load_state_dict(state)
        if self.kept:
            for optimizer in self.optimizers:
                optimizer._restore_groups()

    def before_step(self, optimizer: ServedOptimizer) -> None:
        if optimizer in self._have_stepped:
            self._end_batch()
            if self._must_stop or self.loader is None:
                self.save_if_due()
        self.catch_up(None)
        if not self._have_stepped:
            self._scheduled = [each.last_epoch for each in self._schedulers()]
        self._have_stepped.append(optimizer)
        digest = None if self.loader is None else self.loader._take_digest()
        if digest is not None and self.is_in_lockstep:
            self._compare_workers(digest)

    def _compare_workers(self, digest: int) -> None:
        """Collective, at the first step of a pass."""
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
        if self.worker.has_checkpoints:
            self._end_of_pass = self._content(loader)

    def after_step(self, result: StepResult) -> None:
        self.steps += 1
        self.left_loader = self._end_of_pass = None
        self._is_saved = False
        self._heed(result)

    def _heed(self, result: StepResult) -> None:
        self._is_due |= result.wants_checkpoint
        self._must_stop |= result.should_stop

    @contextlib.contextmanager
    def writing(self) -> Iterator[Step]:
        """A step without gradients, for what the script itself has written."""
        with self.worker.step(0) as step:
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

    def _content(self, loader: int | None) -> bytes:
        states = {kind: [save() for save in savers] for kind, savers in self._savers.items()}
        return _HEAD + dump(states | {"place": [loader]})

    def content_after_exception(self) -> bytes | None:
        """What resumes the script from its last step, unless that is not known."""
        is_half_stepped = 0 < len(self._have_stepped) < self._steps_on_batch
        if not self.worker.has_checkpoints or self._is_saved or is_half_stepped:
            return None
        if self._end_of_pass is not None:
            return self._end_of_pass
        loader = self.left_loader
        if (loader is not None and not loader._reopen_pass()) or not self._finish_schedules():
            return None
        loader = self.loader if loader is None else loader
        return self._content(None if loader is None else loader._number)

    def _schedulers(self) -> list[Any]:
        return [each for each in self.kept if hasattr(each, "last_epoch")]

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
        content = self._content(loader)
        self._is_due, self._is_saved = False, to_the_end
        self.worker.checkpoint(content, to_the_end=to_the_end)

    def finish(self, loader: int | None = None) -> None:
        if self.worker.has_checkpoints and not self._is_saved:
            self._save(loader, to_the_end=True)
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
