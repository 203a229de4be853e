"""Lookups for the next batch, which a step starts behind its commit."""

from __future__ import annotations

from typing import Any, Protocol

from ..step import Step, StepResult
from ..worker import Worker


class Startable(Protocol):
    def start(self) -> object: ...


class Prefetches:
    """Each owner has at most one lookup that waits for a step, and one that has been started."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._waiting: dict[object, tuple[Any, Startable]] = {}
        self._started: dict[object, tuple[Any, Startable]] = {}
        self._generation = 0  # Of the rows that the started ones see.

    def add(self, owner: object, batch: object, lookup: Startable) -> None:
        self._waiting[owner] = batch, lookup

    def commit(self, step: Step) -> StepResult:
        """The lookups sort their ids while the step travels, and leave as soon as it is applied."""
        starting, self._waiting, self._started = self._waiting, {}, {}
        if not starting:
            return step.commit()
        step.commit_async()
        for _, lookup in starting.values():
            lookup.start()
        result = step.commit()
        self._started, self._generation = starting, self._worker.generation
        return result

    def take(self, owner: object, batch: object) -> Any:
        """The started lookup of an equal batch, unless the rows may have changed since."""
        known, lookup = self._started.get(owner, (None, None))
        if known is None or not known.equals(batch):
            return None
        del self._started[owner]
        return lookup if self._generation == self._worker.generation else None
