"""The random generators of each worker, so that a resumed job draws what it would have."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch

from ..worker import Worker
from ._kept import dump, load


def gather(worker: Worker) -> list[torch.Tensor]:
    """Collective: the states of all workers, by index."""
    kind, keys, *rest = np.random.get_state()
    state = {
        "python": random.getstate(),
        "numpy": (kind, np.asarray(keys).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": None
        if worker.gpu is None or not torch.cuda.is_available()
        else torch.cuda.get_rng_state(),
    }
    return [torch.from_numpy(each) for each in worker.all_gather(dump(state))]


def restore(worker: Worker, states: Any) -> None:
    """Another number of workers draws other numbers anyway."""
    if not states or len(states) != worker.count or not states[worker.index].numel():
        return
    state = load(states[worker.index].numpy().tobytes())
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and torch.cuda.is_available():
        torch.cuda.set_rng_state(state["cuda"])
