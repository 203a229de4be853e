"""Batches that the workers split, and epochs that a resumed job does not see again."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import data

from ..errors import Error
from . import _session
from ._modules import any_is_trainable
from ._shares import QueuedShares, Shares, SplittingCollate

_ORDER = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last")
REPLAY_ADVICE = (
    "In a resumed job the finished epochs are empty, and the script validates them as if they were "
    "real. Write `for epoch in shardwell.torch.epochs(n)`, and give what it decides from to "
    "shardwell.torch.keep"
)


def _with_prefetch(batches: Iterator[Any], prefetch: Callable[[Any], object]) -> Iterator[Any]:
    """Calls `prefetch` with the following batch before it yields the current one."""
    current = next(batches, None)
    while current is not None:
        if (following := next(batches, None)) is not None:
            _size, batch = following
            prefetch(batch)
        yield current
        current = following


class DataLoader:
    """Takes the arguments of PyTorch's, but `batch_size` counts all workers.

    In a pass for training, each worker gets its part of every batch. In a pass under `no_grad`,
    with the model in `eval` mode, or before there is a model, each gets whole batches. `split`
    decides it for all passes.

    In a resumed job, the passes that were trained on are empty, and the next starts where it
    stopped. Without a `generator`, the order follows the job's seed.

    In a pass for training, `prefetch` is called with batch n + 1 just before batch n is yielded.
    Use it for `EmbeddingBagCollection.prefetch`.

    It is no subclass of PyTorch's, which frameworks would rebuild and split a second time.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        split: bool | None = None,
        prefetch: Callable[[Any], object] | None = None,
        **named: Any,
    ) -> None:
        self._session = session = _session.current()
        if batch_size is None:
            raise Error("usage", "only batches can be split. Give a batch_size or a batch_sampler")
        if prefetch is not None and not callable(prefetch):
            raise TypeError(
                "prefetch takes a function, such as lambda batch: bags.prefetch(*batch)"
            )
        if named.get("generator") is None:
            named["generator"] = torch.Generator().manual_seed(session.seed)
        order = {name: named.pop(name) for name in _ORDER if name in named}
        if getattr(order.get("sampler"), "generator", True) is None:
            order["sampler"].generator = named["generator"]
        self._number = session.count("loaders")
        self._split = split
        self._prefetch = None if session.worker.is_elastic else prefetch
        self._collate: SplittingCollate | None = None
        if isinstance(dataset, data.IterableDataset):
            collate = named.pop("collate_fn", None) or data.default_collate
            self._collate = SplittingCollate(collate, 0, 1)
            self._whole = self._loader = data.DataLoader(
                dataset, batch_size, shuffle, collate_fn=self._collate, **order, **named
            )
            self._shares = Shares((), session)
        else:
            self._whole = data.DataLoader(
                dataset, batch_size, shuffle, generator=named["generator"], **order
            )
            batches = self._whole.batch_sampler
            self._shares = (
                QueuedShares(batches, session, f"loader{self._number}")
                if session.worker.is_elastic
                else Shares(batches, session)
            )
            self._loader = data.DataLoader(dataset, batch_sampler=self._shares, **named)

        self._samples = 0  # That this worker has had since the last step.
        self._last_step = -1
        self._passes = 0
        self._trains_in_eval_mode = False
        self._given: tuple[int, int] | None = None  # The pass and the batch that are in use.
        self._left_early: list[tuple[int, int | None]] = []  # Such passes, with their places.
        # For each pass with steps in it: how many batches are done, or None once it is over.
        earlier = session.enrol("loaders", self._progress)
        self._done: dict[int, int | None] = {} if session.worker.is_elastic else earlier or {}
        session.loaders.append(self)

    def __len__(self) -> int:
        return len(self._whole)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole if name in _ORDER else self._loader, name)

    def _is_batch_done(self) -> bool:
        return self._last_step != self._session.steps

    def _progress(self) -> dict[int, int | None]:
        if self._given is not None and self._is_batch_done():
            self._done[self._given[0]] = self._given[1]
        return self._done

    def _is_behind(self) -> bool:
        """Whether an earlier run has trained on a pass that this one has not reached."""
        return any(number >= self._passes for number in self._done)

    def _reopen_pass(self) -> bool:
        """An exception leaves a pass as `break` does. False if this loop is known to do that."""
        number, done = self._left_early[-1]
        if len(self._left_early) > 1 or number != self._passes - 1:
            return False
        self._done[number] = done
        return True

    def _take_digest(self) -> int | None:
        digest, self._shares.digest = self._shares.digest, None
        return digest if self._shares.splits else None

    def _skip_to_pass(self, number: int) -> None:
        """Draws the order of the passes before it, so that it gets its own."""
        self._shares.skipped = None
        while self._passes < number:
            self._passes += 1
            if self._collate is None:
                list(self._loader)

    def _is_for_training(self) -> bool:
        session = self._session
        is_evaluating = session.is_evaluating() and not self._trains_in_eval_mode
        can_train = bool(session.optimizers) or session.steps > 0 or any_is_trainable()
        return torch.is_grad_enabled() and can_train and not is_evaluating

    def __iter__(self) -> Iterator[Any]:
        number, self._passes = self._passes, self._passes + 1
        if number - 1 not in self._done:  # It was only a look.
            self._last_step = -1
        splits = self._is_for_training() if self._split is None else self._split
        self._shares.splits = splits
        skipped = self._shares.skipped = self._done.get(number, 0)
        if skipped is None:
            self._note_replay()
        if self._collate is not None:
            batches = self._from_stream(self._collate, skipped)
        elif isinstance(self._shares, QueuedShares) and splits:
            batches = self._from_queue(self._shares)
        else:
            batches = ((self._shares.sizes.popleft(), batch) for batch in self._loader)
        if self._prefetch is not None and splits:
            batches = _with_prefetch(batches, self._prefetch)
        return self._follow(batches, number, skipped or 0)

    def _note_replay(self) -> None:
        if self._session.has_validated_replay and self._session.worker.is_chief:
            warnings.warn(REPLAY_ADVICE, stacklevel=3)
        self._session.replays_epochs = True

    def _from_stream(self, collate: SplittingCollate, skipped: int | None) -> Iterator[Any]:
        worker = self._session.worker
        if self._shares.splits and worker.is_elastic:
            raise Error(
                "usage",
                "standing servers cannot deal out a stream. Give each worker its own, "
                "with split=False",
            )
        collate.index, collate.count = (
            (worker.index, worker.count) if self._shares.splits else (0, 1)
        )
        collate.is_first = True
        batches = () if skipped is None else enumerate(self._loader)
        for number, (size, digest, batch) in batches:
            if number == 0:
                self._shares.digest = digest
            if number >= (skipped or 0):
                yield size, batch

    def _from_queue(self, shares: QueuedShares) -> Iterator[Any]:
        taken = self._session.taken
        untrained = [work for queue, work in taken if queue == shares.queue]
        taken[:] = [each for each in taken if each[0] != shares.queue]
        shares.works.extendleft(reversed(untrained))
        while True:
            for batch in self._loader:
                taken.append((shares.queue, shares.works.popleft()))
                yield shares.sizes.popleft(), batch
            if not shares.has_more():
                return

    def _follow(self, batches: Iterator[Any], number: int, skipped: int) -> Iterator[Any]:
        session, splits = self._session, self._shares.splits
        if skipped > 0:
            session.catch_up(self._number)
        first_step, done = session.steps, skipped
        try:
            for done, (size, batch) in enumerate(batches, skipped + 1):
                if self._is_batch_done():
                    self._last_step, self._samples = session.steps, 0
                self._samples += size
                session.loader, self._given = self, (number, done)
                session.replays_epochs &= not splits
                yield batch
                if self._is_batch_done():
                    self._done[number] = done
                    session.after_batch(self._number)
            if session.steps > first_step:
                self._trains_in_eval_mode |= not splits
            elif splits and self._split is None and done > skipped:
                self._check_trained()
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
                is_between_steps = session.has_gradients() and not self._is_batch_done()
                session.leftover_samples = self._samples if is_between_steps else None

    def _check_trained(self) -> None:
        """A pass without a step may still have gathered gradients for the next one."""
        worker = self._session.worker
        if (worker.count > 1 or worker.is_elastic) and not self._session.has_gradients():
            raise Error(
                "usage",
                "this worker has seen only its part of a pass that trained nothing. Make such a "
                "pass under torch.no_grad(), or give the loader split=False for whole batches, or "
                "split=True to combine the workers' results yourself",
            )


def epochs(count: int) -> Iterator[int]:
    """`range(count)`, but a resumed job starts at the epoch in which it was saved."""
    session = _session.current()
    place: dict[str, Any] = {"epoch": 0, "passes": [], "is_left": False}

    def saved() -> dict[str, Any]:
        is_over = place["is_left"] and not (
            session.is_unwinding and place["steps"] == session.steps
        )
        return {"epoch": place["epoch"], "passes": place["passes"], "is_over": is_over}

    earlier = session.enrol("epochs", saved)
    if earlier and not session.worker.is_elastic:
        place.update(earlier, is_left=earlier["is_over"], steps=-1)
        for loader, passes in zip(session.loaders, earlier["passes"], strict=False):
            loader._skip_to_pass(passes)
        while len(session.loaders) < len(earlier["passes"]):  # Those that its epochs had made.
            DataLoader(())
        if earlier["is_over"]:
            return
    for epoch in range(place["epoch"], count):
        place.update(epoch=epoch, passes=[each._passes for each in session.loaders])
        try:
            yield epoch
        except GeneratorExit:
            place.update(is_left=True, steps=session.steps)
            raise
    place.update(
        epoch=max(count, place["epoch"]), passes=[each._passes for each in session.loaders]
    )
