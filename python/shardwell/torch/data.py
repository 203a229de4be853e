"""Batches that the workers split, and that a resumed job does not see again."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import data

from ..errors import Error
from ..worker import Worker
from . import _session

_ORDER = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last")


class _Shares:
    """This worker's part of each batch. It runs ahead of training if there are loader processes."""

    def __init__(self, batches: Any, worker: Worker) -> None:
        self.batches = batches
        self.index, self.count = worker.index, worker.count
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
                self.digest = zlib.crc32(repr(batch).encode())
            size = len(batch)
            share = batch[size * self.index // self.count : size * (self.index + 1) // self.count]
            self.sizes.append(len(share))
            yield share if len(share) else batch[:1]  # It weighs nothing, and keeps us in step.


class DataLoader(data.DataLoader):
    """PyTorch's, but `batch_size` counts all workers, and each gets its part of every batch.

    In a resumed job, the passes that were trained on are empty, and the next starts where it
    stopped. Without a `generator`, the order follows the job's seed.
    """

    def __init__(
        self, dataset: Any, batch_size: int = 1, shuffle: bool = False, **named: Any
    ) -> None:
        session = _session.current()
        if isinstance(dataset, data.IterableDataset) or batch_size is None:
            raise Error("usage", "only batches of a data set with indices can be split")
        if named.get("generator") is None:
            named["generator"] = torch.Generator().manual_seed(session.seed)
        order = {name: named.pop(name) for name in _ORDER if name in named}
        if getattr(order.get("sampler"), "generator", True) is None:
            order["sampler"].generator = named["generator"]
        whole = data.DataLoader(dataset, batch_size, shuffle, generator=named["generator"], **order)
        self._shares = _Shares(whole.batch_sampler, session.worker)
        super().__init__(dataset, batch_sampler=self._shares, **named)

        self._samples = 0  # That this worker has had since the last step.
        self._last_step = -1
        self._passes = 0
        self._number = session.count("loaders")
        self._given: tuple[int, int] | None = None  # The pass and the batch that are in use.
        self._left_early: list[tuple[int, int | None]] = []  # Such passes, with their places.
        # For each pass with steps in it: how many batches are done, or None once it is over.
        self._done: dict[int, int | None] = session.enrol("loaders", self._progress) or {}

    def _is_batch_done(self) -> bool:
        return self._last_step != _session.current().steps

    def _progress(self) -> dict[int, int | None]:
        if self._given is not None and self._is_batch_done():
            self._done[self._given[0]] = self._given[1]
        return self._done

    def _reopen_pass(self) -> bool:
        """An exception leaves a pass as `break` does. False if this loop is known to do that."""
        number, done = self._left_early[-1]
        if len(self._left_early) > 1 or number != self._passes - 1:
            return False
        self._done[number] = done
        return True

    def _take_digest(self) -> int | None:
        digest, self._shares.digest = self._shares.digest, None
        return digest

    def __iter__(self) -> Iterator[Any]:
        number, self._passes = self._passes, self._passes + 1
        if number - 1 not in self._done:  # It was only a look.
            self._last_step = -1
        self._shares.skipped = self._done.get(number, 0)
        return self._follow(super().__iter__(), number, self._shares.skipped or 0)

    def _follow(self, batches: Iterator[Any], number: int, skipped: int) -> Iterator[Any]:
        session = _session.current()
        if skipped > 0:
            session.catch_up(self._number)
        try:
            for done, batch in enumerate(batches, skipped + 1):
                if self._is_batch_done():
                    self._last_step, self._samples = session.steps, 0
                self._samples += self._shares.sizes.popleft()
                session.loader, self._given = self, (number, done)
                yield batch
                if self._is_batch_done():
                    self._done[number] = done
                    session.after_batch(self._number)
            if number in self._done and self._done[number] not in (None, skipped):
                session.after_pass(self._number)
        except GeneratorExit:
            if number in self._progress():
                self._left_early.append((number, self._done[number]))
                session.left_loader = self
            raise
        finally:
            self._given = None
            if number in self._done:
                self._done[number] = None
            if session.loader is self:
                session.loader = None
