"""Queues of typed records."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._buffers import Array, arrays, describe, type_code
from ._library import CArray, Owner, api, get, options, text, texts
from .errors import Error

Record = dict[str, Array]


@dataclass(frozen=True)
class Field:
    """What one array of each record must be. An extent of None is one that each record chooses."""

    dtype: DTypeLike = "float32"
    shape: Sequence[int | None] = ()


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise Error("usage", "a queue's timeout must be at least 0")
    return -1.0 if timeout is None else timeout


def _as_array(value: ArrayLike, field: Field) -> Array:
    """Arrays keep their type. Python's numbers take the field's, unless they would lose by it."""
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    array = np.asarray(value, order="C")
    is_plain = not hasattr(value, "dtype")
    fits = array.size == 0 or np.can_cast(array.dtype, field.dtype, "same_kind")
    is_byte = array.dtype.kind == "i" and np.dtype(field.dtype).kind == "u"
    return np.asarray(value, field.dtype) if is_plain and (fits or is_byte) else array


class Queue(Owner):
    """Records that workers pass to each other, first in, first out.

    A wait raises an `Error` after `timeout` seconds or, without one, once nobody is left to end
    it. Iterating pops until the queue is closed and empty.
    """

    def __init__(
        self, worker: int, name: str, fields: Mapping[str, Field], choices: Mapping[str, object]
    ) -> None:
        self.name = name
        self.fields = dict(fields)
        each = [
            describe(
                type_code(np.dtype(field.dtype).name), [-1 if n is None else n for n in field.shape]
            )
            for field in self.fields.values()
        ]
        layout = len(each), texts(fields), (CArray * len(each))(*each)
        super().__init__(
            api.sw_queue_free, api.sw_worker_queue, worker, text(name), *layout, options(choices)
        )

    def push(self, record: Mapping[str, ArrayLike], *, timeout: float | None = None) -> bool:
        """Waits for room, and appends a copy. False if the queue is closed."""
        if record.keys() != self.fields.keys():
            raise Error(
                "usage",
                f'a record has {[*record]}, but the queue "{self.name}" takes {[*self.fields]}',
            )
        values = [_as_array(record[name], field) for name, field in self.fields.items()]
        each = [describe(type_code(str(a.dtype)), a.shape, a.ctypes.data) for a in values]
        given = len(each), (CArray * len(each))(*each)
        return bool(get(c.c_bool, api.sw_queue_push, self._pointer, *given, _seconds(timeout)))

    def pop(self, *, timeout: float | None = None) -> Record | None:
        """Waits for a record, and takes the oldest. None once the queue is closed and empty."""
        values = arrays(api.sw_queue_pop, self._pointer, _seconds(timeout))
        return dict(zip(self.fields, values, strict=True)) if values else None

    def __iter__(self) -> Iterator[Record]:
        return iter(self.pop, None)

    def sample(
        self, runs: int, length: int = 1, *, timeout: float | None = None
    ) -> list[list[Record]]:
        """Copies random runs of records that one worker has pushed one after the other.

        Waits until there is such a run, and gives none if the queue is closed without.
        """
        values = arrays(api.sw_queue_sample, self._pointer, runs, length, _seconds(timeout))
        width = len(self.fields)
        records = [
            dict(zip(self.fields, values[i : i + width], strict=False))
            for i in range(0, len(values), width)
        ]
        return [records[i : i + length] for i in range(0, len(records), length)]

    def size(self) -> int:
        return int(get(c.c_uint64, api.sw_queue_size, self._pointer))

    def close(self) -> None:
        """Refuses further pushes. What it holds can still be taken."""
        api.sw_queue_close(self._pointer)

    def clear(self) -> None:
        api.sw_queue_clear(self._pointer)
