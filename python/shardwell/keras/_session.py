"""What the models and layers of a process share: its worker, and the record of its fits."""

from __future__ import annotations

import contextlib
import itertools
import json
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._frameworks import script
from ..errors import Error
from ..job import Job, Options
from ..step import Step, StepResult

_HEAD = b"shardwell keras 1\n"

Logs = dict[str, Any]


@dataclass(kw_only=True)
class Position:
    """How far workers in lockstep have come in an epoch."""

    item: int = 0
    step: int = 0  # The job's, at that item.
    items_per_step: int = 0  # That each later step has trained on, as far as the ps ranks know.


@dataclass(kw_only=True)
class FitState:
    """Where a call of `fit` stands, as of the last whole epoch. Checkpoints hold it as JSON."""

    epoch: int
    seed: int
    iterations: int
    is_lockstep: bool
    attempt: int = 0  # Grows when the job resumes with another way of dealing out samples.
    is_stopped: bool = False
    history: list[tuple[int, Logs]] = field(default_factory=list)
    unlogged: list[str] = field(default_factory=list)  # As `Callbacks.unlogged`.
    settings: dict[str, Any] = field(default_factory=dict)  # Changed since the fit began.
    counters: list[Any] = field(default_factory=list)  # As of `position`.
    position: Position = field(default_factory=Position)


class Session:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.worker = job.worker()
        self.lock = threading.Lock()  # TensorFlow looks tables up from several threads.
        self.steps = 0
        self.has_model = False
        self.fit_numbers = itertools.count()
        self._trainings: list[list[object]] = []

    def prefix_for(self, optimizer: object, variables: list[Any]) -> str:
        """A tensor keeps its kind of optimizer, so each new `compile` has tensors of its own."""
        training = [optimizer, *variables]  # Held, so that their ids stay unique.
        keys = [[*map(id, each)] for each in (*self._trainings, training)]
        number = keys.index(keys[-1])
        if number == len(self._trainings):
            self._trainings.append(training)
        return f"compile{number}/" if number > 0 else ""

    def recall(self) -> tuple[dict[int, FitState], int]:
        """The state of each fit that the job has begun, by its number, and the job's step."""
        now = self.worker.recall()
        if not now.bytes:
            return {}, now.step
        if not now.bytes.startswith(_HEAD):
            raise Error("usage", "another program wrote this job's checkpoints")
        return {
            int(number): FitState(**fields | {"position": Position(**fields["position"])})
            for number, fields in json.loads(now.bytes[len(_HEAD) :])["fits"].items()
        }, now.step

    def remember(self, step: Step, number: int, state: FitState, names: dict[str, Any]) -> None:
        """`names` tells `shardwell export` what the model calls its tensors."""
        fits, last_step = self.recall()
        fits[number] = replace(state, position=replace(state.position, step=last_step + 1))
        step.remember(_HEAD + json.dumps({"fits": fits, "export": names}, default=vars).encode())

    def commit(self, step: Step) -> StepResult:
        """Raises an `interrupted` error if the job has been asked to stop."""
        result = step.commit()
        self.steps += 1
        if result.should_stop:
            self.job.finish()
        return result

    @contextlib.contextmanager
    def writing(self) -> Iterator[Step]:
        """A step without gradients."""
        with self.worker.step(0) as step:
            yield step
            result = self.commit(step)
        if not result.accepted:
            raise Error("diverged", result.reason)

    def end(self) -> None:
        if not self.has_model and self.worker.is_chief and self.worker.count > 1:
            warnings.warn(
                "no model was given to distribute(), so each worker was alone", stacklevel=1
            )
        self.job.finish()

    def content_after_exception(self) -> None:
        """Steps carry all that a resumed job needs."""


_current: Session | None = None


def begin(options: Options) -> Session:
    global _current
    if _current is not None:
        raise Error("usage", "shardwell.keras.init() has been called before")
    _current = Session(script.join(None, options))
    script.end_with(_current)
    return _current


def current() -> Session:
    if _current is None:
        raise Error("usage", "call shardwell.keras.init() first")
    return _current
