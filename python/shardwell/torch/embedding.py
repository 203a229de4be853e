"""Embeddings whose rows live in a table on the ps ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from .._frameworks.rows import assign_rows, erase_other_rows, read_rows
from ..errors import Error
from ..rules import Initializer, Normal, Optimizer
from ..step import Step
from ..variables import Bags, Table
from ..worker import Worker
from . import _session
from ._memory import floats, lend
from ._pending import own

M = TypeVar("M", bound="TableModule")

# The anchor's gradient stands for the rows': what scales or clears it does so to them. It is too
# small to count in any norm.
_UNIT = 2.0**-60


def copy_of_ids(ids: torch.Tensor) -> torch.Tensor:
    """They are pushed at the step, by when the script may have reused its tensor."""
    if ids.is_floating_point() or ids.dtype == torch.bool:
        raise TypeError(f"ids must be integers, not {ids.dtype}")
    return ids.to(torch.int64, memory_format=torch.contiguous_format, copy=True)


class PullRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, _anchor: torch.Tensor, module: TableModule, ids: torch.Tensor) -> Any:
        context.module, context.ids = module, ids
        return module._pull(ids)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        context.module._receive(context.ids, gradient)
        return None, None, None


class TableModule(nn.Module):
    """Its one parameter, `anchor`, stands for the table in `parameters()` and in an optimizer.

    A step changes only the rows that it uses, as with `sparse=True`. With `num_embeddings` None
    any 64-bit id has a row, and the `state_dict` has `ids` and `rows` in place of `weight`.
    A row takes memory from its first gradient on or, with `preallocate`, from the start.
    `options` are `admit_after`, `evict_after`, `evict_when_full` and `storage` of `Worker.table`.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = True,
        init: Initializer = Normal(),  # noqa: B008  # It is frozen.
        name: str | None = None,
        preallocate: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        session = _session.current()
        if preallocate:
            if num_embeddings is None:
                raise ValueError("preallocate needs num_embeddings")
            options["initial_rows"] = num_embeddings
        if padding_idx is not None and padding_idx < 0 and num_embeddings is not None:
            padding_idx += num_embeddings
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.name = name or f"embedding{len(session.tables)}"
        self.has_own_name = bool(name)
        self.anchor = nn.Parameter(torch.zeros(1))
        self.after_backward: Callable[[], None] | None = None  # Set by its optimizer.
        self._options = {"init": init, **options}
        self._table: Table | None = None
        self._is_untrainable = False
        self._is_resumed = False  # Whether it came with rows from a checkpoint.
        self._gradients: list[tuple[torch.Tensor | Bags, torch.Tensor]] = []  # For ids or bags.
        self._first_rows: list[tuple[torch.Tensor, torch.Tensor]] = []  # Until it is declared.
        session.tables[id(self.anchor)] = self
        if padding_idx is not None:
            self._assign(torch.tensor([padding_idx]), torch.zeros(1, embedding_dim))

    @classmethod
    def from_pretrained(
        cls: type[M], embeddings: torch.Tensor, freeze: bool = True, **named: Any
    ) -> M:
        module = cls(*embeddings.shape, **named)
        module._assign(torch.arange(len(embeddings)), embeddings)
        module.anchor.requires_grad_(not freeze)
        return module

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, name={self.name!r}"

    def __reduce_ex__(self, _protocol: Any) -> Any:
        raise TypeError("a table lives on the ps ranks, and cannot be copied. Use its state_dict()")

    @property
    def _variable(self) -> Table:
        """A new table that is used before an optimizer has it can never have one."""
        return self._table or self._retune(_session.current().worker, None, keeps_rule=True)

    def _retune(self, worker: Worker, rule: Optimizer | None, *, keeps_rule: bool = False) -> Table:
        """With `keeps_rule`, a table that exists is left as it is."""
        session, is_first = _session.current(), self._table is None
        found = worker.find_table(self.name) if keeps_rule else None
        if self._is_untrainable and rule is not None:
            raise Error(
                "usage", f"{self.name} was used before it had an optimizer. Make that one first"
            )
        if found is None or found.width != self.embedding_dim:
            self._is_untrainable = rule is None
            found = worker.table(self.name, self.embedding_dim, optimizer=rule, **self._options)
        self._table = found
        if is_first:
            self._is_resumed = session.is_resumed and self._table.size() > 0
        if self._is_resumed:
            self._first_rows.clear()
        while self._first_rows:
            self._assign(*self._first_rows.pop(0))
        return self._table

    def _assign(self, ids: torch.Tensor, rows: torch.Tensor, erases_others: bool = False) -> None:
        session = _session.current()
        if self._table is None:
            self._first_rows.append((ids, rows))
            return
        if self._is_resumed and session.steps == 0:  # The job's own rows are newer.
            return
        on_host = ids.cpu().long().numpy()
        if self.num_embeddings is None and erases_others:
            erase_other_rows(self._table, on_host, session.writing)
        assign_rows(self._table, on_host, rows.detach().cpu().float().numpy(), session.writing)

    def _pull(self, ids: torch.Tensor) -> torch.Tensor:
        rows = torch.empty((*ids.shape, self.embedding_dim), dtype=torch.float32, device=ids.device)
        self._variable.pull(lend(ids), lend(rows))
        return rows

    def _check_ids(self, ids: torch.Tensor) -> None:
        if self.anchor.dtype == torch.float16:
            raise Error("usage", "a table is float32. Use autocast in place of half()")
        if self.num_embeddings is not None and ids.numel() > 0:
            low, high = map(int, ids.aminmax())
            if low < 0 or high >= self.num_embeddings:
                raise IndexError(f"{self.name} has no row {low if low < 0 else high}")

    def _rows(self, ids: torch.Tensor) -> torch.Tensor:
        ids = copy_of_ids(ids)
        self._check_ids(ids)
        return PullRows.apply(self.anchor, self, ids)

    def _catch_up(self) -> None:
        """Does to the rows' gradients what has been done to the anchor's."""
        if self.anchor.grad is None:
            self._gradients.clear()
            return
        gradient = own(self.anchor.grad)
        factor = gradient.item() / _UNIT
        if factor == 0:
            self._gradients.clear()
        elif factor != 1:
            self._gradients = [(ids, rows * factor) for ids, rows in self._gradients]
            gradient.fill_(_UNIT)

    def _receive(self, ids: torch.Tensor | Bags, rows: torch.Tensor) -> None:
        self._catch_up()
        if self.padding_idx is not None and not isinstance(ids, Bags):
            ids, rows = ids[ids != self.padding_idx], rows[ids != self.padding_idx]
        self._gradients.append((ids, rows))
        # NaN if they overflowed, which a GradScaler must see.
        self.anchor.grad = (rows.sum() * 0 + _UNIT).to(self.anchor).view(1)
        if self.after_backward is not None:
            self.after_backward()

    def _push(self, step: Step) -> None:
        self._catch_up()
        for ids, rows in self._gradients:
            if isinstance(ids, Bags):
                step.push_bags(self._variable, ids, floats(rows))
            else:
                step.push(self._variable, lend(ids), floats(rows))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.num_embeddings is not None:
            destination[f"{prefix}weight"] = self._pull(torch.arange(self.num_embeddings))
            return
        ids, rows = map(torch.from_numpy, read_rows(self._variable))
        destination[f"{prefix}ids"], destination[f"{prefix}rows"] = ids, rows

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        names = ["ids", "rows"] if self.num_embeddings is None else ["weight"]
        keys = [prefix + name for name in names]
        unexpected_keys += [key for key in state_dict if key.startswith(prefix) and key not in keys]
        if missing := [key for key in keys if key not in state_dict]:
            missing_keys += missing
            return
        rows = state_dict[keys[-1]]
        ids = (
            state_dict[keys[0]]
            if self.num_embeddings is None
            else torch.arange(self.num_embeddings)
        )
        if rows.shape == (len(ids), self.embedding_dim):
            self._assign(ids, rows, erases_others=True)
        else:
            error_msgs.append(
                f"{keys[-1]} is {list(rows.shape)}, not {[len(ids), self.embedding_dim]}"
            )


class Embedding(TableModule):
    """`torch.nn.Embedding`, backed by a table."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows = self._rows(input)
        evicts = self._options.get("evict_after") or self._options.get("evict_when_full")
        if self.padding_idx is not None and evicts:  # Nothing pushes its row, so that will go.
            rows = rows.masked_fill((input == self.padding_idx).unsqueeze(-1), 0)
        return rows
