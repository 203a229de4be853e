"""The data of `fit`, as numbered items that can be dealt out to workers.

A batch is `unit` items: its samples if it comes from arrays, and else equal fractions of it.
"""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import keras
import numpy as np
from keras.src.trainers import data_adapters

from ..errors import Error

_UNKNOWN_END = 1 << 62


@dataclass(frozen=True)
class Piece:
    """Consecutive samples of one batch."""

    data: Any
    samples: int
    fraction: float  # Of its batch.


class Source(Protocol):
    unit: int
    end: int  # Of the open epoch's items. It shrinks when a stream runs out.

    def open(self, epoch: int, seed: int) -> None:
        """Epochs count from this fit's first, and never go back."""

    def has(self, item: int) -> bool: ...
    def pieces(self, items: range) -> list[Piece]: ...
    def close(self) -> None: ...


def batch_count(source: Source) -> int | None:
    return None if source.end == _UNKNOWN_END else -(-source.end // source.unit)


def _select(data: Any, rows: Any) -> Any:
    return keras.tree.map_structure(lambda each: each[rows], data, none_is_leaf=False)


def _length(data: Any) -> int:
    return len(next(each for each in keras.tree.flatten(data) if each is not None))


class Arrays:
    """Each worker copies only its own samples. With `steps`, an epoch goes on from the last."""

    def __init__(self, data: Any, batch_size: int | None, steps: int | None, shuffle: Any) -> None:
        self._data, self._length = data, _length(data)
        self._steps = steps
        self._shuffles = bool(shuffle) and shuffle != "batch"  # Within a batch, order is nothing.
        self.unit = batch_size or (-(-self._length // steps) if steps else 32)
        self.open(0, 0)

    def open(self, epoch: int, seed: int) -> None:
        epoch_length = self._steps * self.unit if self._steps else self._length
        passes, within = divmod(epoch, -(-self._length // epoch_length))
        self._first = within * epoch_length
        self.end = min(epoch_length, self._length - self._first)
        random = np.random.default_rng([seed, passes])
        self._order = random.permutation(self._length) if self._shuffles else None

    def close(self) -> None:
        pass

    def has(self, item: int) -> bool:
        return item < self.end

    def pieces(self, items: range) -> list[Piece]:
        begin, end = items.start, min(items.stop, self.end)
        if begin >= end:
            return []
        rows = slice(self._first + begin, self._first + end)
        data = _select(self._data, rows if self._order is None else self._order[rows])
        batch_size = min(self.unit, self.end - begin // self.unit * self.unit)
        return [Piece(data, end - begin, (end - begin) / batch_size)]


class Stream:
    """Every worker reads all batches in order, and keeps its pieces."""

    unit = 720_720  # Up to 16 workers get equal shares.

    def __init__(self, adapter: Any, steps: int | None, *, restarts: bool) -> None:
        """Unless it `restarts`, an epoch of `steps` batches goes on from the last."""
        self._adapter, self._steps = adapter, steps
        self._restarts = restarts
        self._continues = bool(steps) and not restarts
        self._batches: Iterator[Any] | None = None
        self._recent: deque[Any] = deque(maxlen=4)  # A lost worker's work comes back late.
        self._epoch = self._read = 0
        count = steps or adapter.num_batches
        self.end = self._full_end = count * self.unit if count else _UNKNOWN_END

    def open(self, epoch: int, seed: int) -> None:
        while self._epoch < epoch:  # A dataset's order follows the number of its passes.
            if self._continues:
                self._batch(self._full_end // self.unit - 1)
            else:
                self._batch(max(0, self._read - 1))
                self.close()
            self._epoch, self._read, self.end = self._epoch + 1, 0, self._full_end

    def close(self) -> None:
        if self._batches is not None:
            self._batches = None
            self._adapter.on_epoch_end()

    def _batch(self, number: int) -> Any:
        """For a training batch that has long passed, the oldest that is kept stands in."""
        if self._restarts and number < self._read - len(self._recent):
            self.close()
            self._read = 0
        while self._read <= number < self.end // self.unit:
            is_new = self._batches is None
            if self._batches is None:
                self._adapter.on_epoch_begin()
                self._batches = iter(self._adapter.get_numpy_iterator())
            if (batch := next(self._batches, None)) is not None:
                self._recent.append(batch)
                self._read += 1
                continue
            self.close()
            if self._read > 0:
                self.end = self._read * self.unit
            elif is_new:
                raise Error(
                    "input", "the data has no more batches. Repeat it, or train fewer epochs"
                )
        if number >= self._read:
            return None
        return self._recent[max(number - self._read, -len(self._recent))]

    def has(self, item: int) -> bool:
        return self._batch(item // self.unit) is not None

    def pieces(self, items: range) -> list[Piece]:
        pieces = []
        for number in itertools.count(items.start // self.unit):
            first = number * self.unit
            if first >= items.stop or (batch := self._batch(number)) is None:
                break
            size = _length(batch)
            begin = size * max(items.start - first, 0) // self.unit
            end = size * min(items.stop - first, self.unit) // self.unit
            if begin < end:
                pieces.append(
                    Piece(_select(batch, slice(begin, end)), end - begin, (end - begin) / size)
                )
        return pieces


def source_of(
    data: tuple[Any, Any, Any],
    batch_size: int | None,
    steps: int | None,
    *,
    shuffle: Any = False,
    class_weight: Any = None,
    restarts: bool = False,
) -> Source:
    """`data` is `x`, `y` and `sample_weight`. Keras's own adapters check and convert it."""
    x = data[0]
    leaves = keras.tree.flatten(getattr(x, "element_spec", x))
    if any(
        hasattr(each, "tocsr") or type(each).__name__.startswith(("Sparse", "Ragged"))
        for each in leaves
    ):
        raise Error(
            "usage", "sparse and ragged inputs cannot be split. Pad them, or make them dense"
        )
    is_indexed = isinstance(x, keras.utils.PyDataset)
    adapter = data_adapters.get_data_adapter(
        *data,
        batch_size=sys.maxsize,
        shuffle=bool(shuffle) and is_indexed,
        class_weight=class_weight,
    )
    if not isinstance(adapter, data_adapters.ArrayDataAdapter):
        return Stream(adapter, steps, restarts=restarts)
    whole = next(iter(adapter.get_numpy_iterator()), None)
    if whole is None:
        raise Error("input", "the data has no samples")
    if restarts and steps and batch_size:
        whole = _select(whole, slice(steps * batch_size))
    return Arrays(whole, batch_size, steps, shuffle)
