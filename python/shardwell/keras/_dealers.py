"""Who does what in a fit: fixed shares under a launcher in sync mode, and else work queues."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import keras
import numpy as np

from .._frameworks.shares import share_of
from ..errors import Error
from ..step import Step, WorkQueue
from ..worker import Worker
from ._data import Source

_VALIDATION_BATCHES_IN_STEP = 16


@dataclass(frozen=True)
class Work:
    """What one step completes."""

    items: range
    queue: WorkQueue | None = None

    def complete(self, step: Step) -> None:
        if self.queue is not None:
            step.complete(self.queue, self.items)


class Lockstep:
    """All workers make every step, and the chief writes what they share."""

    is_lockstep = True

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.writes = worker.is_chief

    def once(self, name: str) -> Iterator[Work]:
        yield Work(range(1))

    def training(self, name: str, source: Source, first: int) -> Iterator[tuple[int, Work]]:
        """With the number of each batch, from `first` on."""
        for number in itertools.count(first):
            begin = number * source.unit
            if not source.has(begin):
                return
            batch = range(begin, min(begin + source.unit, source.end))
            if number == first:
                self._check_same_labels(source, batch)
            yield number, Work(share_of(batch, self._worker.index, self._worker.count))

    def _check_same_labels(self, source: Source, batch: range) -> None:
        """Inputs may differ, since each worker augments them at random."""
        labels = [
            piece.data[1:2] for piece in source.pieces(batch) if isinstance(piece.data, tuple)
        ]
        arrays = [each for each in keras.tree.flatten(labels) if each is not None]
        digest = zlib.crc32(b"".join(each.tobytes() for each in arrays if each.dtype != object))
        if any(
            each.size and each[0] != digest for each in self._worker.all_gather(np.array([digest]))
        ):
            raise Error(
                "usage",
                "the workers read different batches. Give all of them the whole data, since fit "
                "splits each batch, and shuffle it with the same seed",
            )

    def validation(self, name: str, source: Source) -> Iterator[tuple[Work, Iterable[int]]]:
        """With the first item of each batch."""
        unit, worker = source.unit, self._worker
        yield Work(range(1)), range(worker.index * unit, source.end, worker.count * unit)

    def note_workers(self, count: int) -> None:
        pass

    def any_of(self, *flags: bool) -> list[bool]:
        """Whether each flag is set on any worker."""
        counts = np.array(flags, np.int64)
        self._worker.all_reduce(counts)
        return [bool(each) for each in counts]

    def await_writer(self) -> None:
        self._worker.barrier()


class Queued:
    """Any worker can do any work, and what a lost one held goes to another."""

    is_lockstep = False
    writes = True

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._sharers = deque([worker.count], maxlen=4)  # A step after a wait may lack some.

    def _take(self, name: str, end: int, most: int) -> Work | None:
        queue = self._worker.work_queue(name)
        items = queue.take(end, most)
        return None if items is None else Work(items, queue)

    def once(self, name: str) -> Iterator[Work]:
        """Gives the work to one worker. The others wait until it is done."""
        while work := self._take(name, 1, 1):
            yield work

    def training(self, name: str, source: Source, first: int) -> Iterator[tuple[int, Work]]:
        while True:
            sharers = max(self._sharers) if self._worker.mode == "sync" else 1
            if not (work := self._take(name, source.end, -(-source.unit // max(1, sharers)))):
                return
            yield work.items.start // source.unit, work

    def validation(self, name: str, source: Source) -> Iterator[tuple[Work, Iterable[int]]]:
        while work := self._take(name, source.end, _VALIDATION_BATCHES_IN_STEP * source.unit):
            yield work, work.items[:: source.unit]

    def note_workers(self, count: int) -> None:
        self._sharers.append(count)

    def rest_of(self, name: str, source: Source) -> Iterator[Work]:
        """All the items that nobody has taken."""
        while work := self._take(name, source.end, source.end):
            yield work

    def any_of(self, *flags: bool) -> list[bool]:
        return list(flags)

    def await_writer(self) -> None:
        pass


Dealer = Lockstep | Queued


def dealer_for(worker: Worker) -> Dealer:
    return Lockstep(worker) if worker.mode == "sync" and not worker.is_elastic else Queued(worker)
