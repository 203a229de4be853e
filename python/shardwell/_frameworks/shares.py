"""How the workers split a batch."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

S = TypeVar("S", bound=Sequence[Any])


def share_of(batch: S, index: int, count: int) -> S:
    return cast(S, batch[len(batch) * index // count : len(batch) * (index + 1) // count])
