"""The states of the script's own objects, in the checkpoints."""

from __future__ import annotations

import copy
import io
import itertools
import pickle
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch

from ..errors import Error
from ..step import Step
from ..worker import Worker
from ._memory import floats, lend

_LARGE_STATE = 1 << 18  # Elements. Above it, the ps ranks hold a state's tensors.
_SMALL_TENSOR = 256
REFERENCE = "shardwell tensor"


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested lists and dicts, with `change` applied to them and their contents."""
    value = change(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(each, change) for each in value)
    if isinstance(value, dict):
        value = copy.copy(value)
        for key in value:
            value[key] = _mapped(value[key], change)
    return value


def load(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def dump(states: Any) -> bytes:
    """Refuses now what a resumed job could not load."""
    stream = io.BytesIO()
    try:
        # A schedule that is written with `np.cos` leaves NumPy's scalars everywhere.
        torch.save(
            _mapped(states, lambda each: each.item() if isinstance(each, np.generic) else each),
            stream,
        )
        load(stream.getvalue())
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise Error(
            "usage",
            "a state for the checkpoints may hold only tensors, numbers, text, lists and dicts",
        ) from error
    return stream.getvalue()


def _fits_a_tensor(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and not value.is_sparse
        and value.numel() > _SMALL_TENSOR
    )


class Kept:
    """A small state goes into a checkpoint's bytes. Of a large one, those name tensors."""

    def __init__(self, worker: Worker, index: int, target: Stateful | dict[Any, Any]) -> None:
        self._worker = worker
        self._name = f"kept{index}"
        self.target = target

    def _state(self) -> Any:
        return self.target if isinstance(self.target, dict) else self.target.state_dict()

    def is_large(self) -> bool:
        sizes: list[int] = []

        def count(value: Any) -> Any:
            sizes.append(value.numel() if _fits_a_tensor(value) else 0)
            return value

        _mapped(self._state(), count)
        return sum(sizes) > _LARGE_STATE

    def save(self, step: Step | None) -> Any:
        """Without a step, no tensor is written, and the result is only fit for a check."""
        numbers = itertools.count()

        def move_out(value: Any) -> Any:
            if not _fits_a_tensor(value) or not value.isfinite().all():
                return value
            name = f"{self._name}/{next(numbers)}-{value.numel()}"
            if step is not None:
                step.assign(self._worker.tensor(name, [value.numel()]), floats(value))
            return {REFERENCE: name, "like": value.new_empty(0), "shape": list(value.shape)}

        return _mapped(self._state(), move_out) if self.is_large() else self._state()

    def restore(self, state: Any) -> None:
        def move_in(value: Any) -> Any:
            if not isinstance(value, dict) or REFERENCE not in value:
                return value
            values = torch.empty(value["shape"], dtype=torch.float32)
            self._worker.tensor(value[REFERENCE], [values.numel()]).pull(lend(values))
            return values.to(value["like"].dtype)

        state = _mapped(state, move_in)
        if isinstance(self.target, dict):
            self.target.update(state)
        else:
            self.target.load_state_dict(state)
