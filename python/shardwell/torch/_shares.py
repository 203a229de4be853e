"""How a loader finds this worker's part of each batch."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .._frameworks.shares import share_of
from ._session import Session


def _digest(value: object) -> int:
    return zlib.crc32(repr(value).encode())


class Shares:
    """A batch sampler. It runs ahead of training if there are loader processes."""

    def __init__(self, batches: Any, session: Session) -> None:
        self.batches = batches
        self._session = session
        self.splits = True
        self.skipped: int | None = 0  # None for all.
        self.sizes: deque[int] = deque()
        self.digest: int | None = None  # Of the first batch of a pass, until it is compared.

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        self.sizes.clear()
        batches = iter(self.batches)
        deque(itertools.islice(batches, self.skipped), 0)  # So that later passes get their order.
        for number, batch in enumerate(batches):
            if number == 0:
                self.digest = _digest(batch)
            worker = self._session.worker
            share = share_of(batch, worker.index, worker.count) if self.splits else batch
            self.sizes.append(len(share))
            yield share if len(share) else batch[:1]  # It weighs nothing, and keeps us in step.


class QueuedShares(Shares):
    """On standing servers a work queue deals each epoch's samples to the workers that are there."""

    def __init__(self, batches: Any, session: Session, name: str) -> None:
        super().__init__(batches, session)
        self.queue = session.worker.work_queue(name)
        self.works: deque[range] = deque()  # Of the shares that have not reached the script.
        self._order: list[Any] | None = None
        self._first = 0  # The queue's number for the epoch's first sample.
        self._batch_size = 1

    def __iter__(self) -> Iterator[Any]:
        if not self.splits:
            yield from super().__iter__()
            return
        if self._order is None:
            batches = list(self.batches)
            self._order = [index for batch in batches for index in batch]
            self._batch_size = max(map(len, batches), default=1)
        self.sizes.clear()
        for work in itertools.chain(list(self.works), iter(self._take, None)):
            self.sizes.append(len(work))
            yield [self._order[(number - self._first) % len(self._order)] for number in work]

    def _take(self) -> range | None:
        sharers = self._session.workers_in_step if self._session.has_peers else 1
        end = self._first + len(self._order or ())
        work = self.queue.take(end, -(-self._batch_size // max(1, sharers)))
        if work is not None:
            self.works.append(work)
        return work

    def has_more(self) -> bool:
        """Waits for the others, since one that dies leaves its share. Else ends the epoch."""
        if self._take() is not None:
            return True
        self._first += len(self._order or ())
        self._order = None
        return False


class SplittingCollate:
    """For a stream, which every worker reads whole. It gives the share's size and digest too."""

    def __init__(self, collate: Callable[[Any], Any], index: int, count: int) -> None:
        self._collate = collate
        self.index, self.count = index, count
        self.is_first = True

    def __call__(self, batch: list[Any]) -> tuple[int, int | None, Any]:
        digest = _digest(self._collate(batch)) if self.is_first else None
        self.is_first = False
        share = share_of(batch, self.index, self.count)
        return len(share), digest, self._collate(share or batch[:1])
