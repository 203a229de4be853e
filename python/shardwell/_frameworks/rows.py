"""Reads and replaces a whole table, for the frameworks' own ways to save and load a model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from .._buffers import Array
from ..step import Step
from ..variables import Table

Writing = Callable[[], AbstractContextManager[Step]]

_FLOATS_IN_STEP = 1 << 24


def _pieces(table: Table, count: int) -> list[slice]:
    most = max(1, _FLOATS_IN_STEP // table.width)
    return [slice(first, first + most) for first in range(0, count, most)]


def read_rows(table: Table) -> tuple[Array, Array]:
    """Every id, and its row."""
    pieces = [(np.empty(0, np.int64), np.empty((0, table.width), np.float32))]
    table.scan(lambda ids, rows: pieces.append((ids, rows)))
    ids, rows = zip(*pieces, strict=True)
    return np.concatenate(ids), np.concatenate(rows)


def erase_other_rows(table: Table, kept: Array, writing: Writing) -> None:
    present = [np.empty(0, np.int64)]
    table.scan(lambda ids, _: present.append(ids))
    others = np.setdiff1d(np.concatenate(present), kept)
    for piece in _pieces(table, len(others)):
        with writing() as step:
            step.erase(table, others[piece])


def assign_rows(table: Table, ids: Array, rows: Array, writing: Writing) -> None:
    for piece in _pieces(table, len(ids)):
        with writing() as step:
            step.assign(table, np.ascontiguousarray(ids[piece]), np.ascontiguousarray(rows[piece]))
