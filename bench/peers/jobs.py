"""The two standard jobs' sizes and data, for the peers."""

import gzip
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

WIDTHS = (784, 256, 128, 100, 10)
FIELDS, ROWS, DIM, HIDDEN = 26, 1 << 22, 16, 64
BATCH = {"dense": 128, "sparse": 1024}  # For each worker.


def data(job: str) -> tuple[Array, Array]:
    if job == "dense":
        folder = Path("/usr/share/datasets/fashion-mnist")
        pixels = gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((folder / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
        images = np.frombuffer(pixels, np.uint8).reshape(-1, WIDTHS[0]).astype(np.float32) / 255
        return images, np.frombuffer(labels, np.uint8).astype(np.int64)
    random = np.random.default_rng(0)
    samples = 200 * BATCH[job]
    popularity = random.zipf(1.1, (samples, FIELDS)) % ROWS
    ids = (popularity * 2654435761 + np.arange(FIELDS) * 40503) % ROWS
    return ids, random.integers(2, size=samples).astype(np.float32)


def median_rate(run_epoch: Callable[[], int]) -> float:
    """Samples a second in the median of three epochs. `run_epoch` returns its samples."""
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        rates.append(run_epoch() / (time.perf_counter() - start))
    return statistics.median(rates)
