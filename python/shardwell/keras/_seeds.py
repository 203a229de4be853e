"""The seeds of dropout and the other random layers."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from ._weights import value_of


class Seeds:
    """Workers must draw different numbers, and a resumed job those that it would have."""

    def __init__(self, model: Any) -> None:
        states = (
            each for each in model.non_trainable_variables if each.name == "seed_generator_state"
        )
        self._first = [(each, value_of(each)) for each in states]
        self._offset = 0

    def set(self, stream: tuple[int, ...], draws: int) -> None:
        """Layers that were given the same seed still draw alike."""
        self._offset = offset = zlib.crc32(repr(stream).encode())
        for variable, (seed, _) in self._first:
            variable.assign(np.array([(int(seed) + offset) % 2**31, draws], variable.dtype))

    def of_batch(self, batch: int) -> int:
        return zlib.crc32(batch.to_bytes(8, "little"), self._offset)

    def restore(self) -> None:
        for variable, state in self._first:
            variable.assign(state)
