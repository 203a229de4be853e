"""A rank of a launcher whose ranks meet through files. Worker 0 prints its transport and weights.

usage: own_launcher.py FOLDER RANK SIZE [STEP AT WHICH IT IS KILLED]
"""

import hashlib
import itertools
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import shardwell as sw

folder, (rank, size, *last_step) = Path(sys.argv[1]), map(int, sys.argv[2:])
calls = itertools.count()


def concatenate(own):
    call = next(calls)
    (folder / f"draft-{rank}").write_bytes(own)
    (folder / f"draft-{rank}").rename(folder / f"{call}-{rank}")
    paths = [folder / f"{call}-{other}" for other in range(size)]
    while not all(map(Path.exists, paths)):
        time.sleep(0.002)
    return b"".join(map(Path.read_bytes, paths))


launcher = sw.Launcher(address="127.0.0.1", rank=rank, size=size, concatenate=concatenate)
with sw.Job(launcher, ps="colocated", timeout=600) as job:
    worker, random = job.worker(), np.random.default_rng(rank)
    tensor = worker.tensor("w", [700_000], optimizer=sw.Adam())
    table, ids = worker.table("t", 4, optimizer=sw.Adagrad()), np.arange(999)
    for number in range(5):
        if number in last_step:
            os.kill(os.getpid(), signal.SIGKILL)
        with worker.step(1) as step:
            step.push(tensor, tensor.pull() + random.random(tensor.size, np.float32))
            step.push(table, ids, table.pull(ids) + random.random((len(ids), 4), np.float32))
    digest = hashlib.sha256(tensor.pull().tobytes() + table.pull(ids).tobytes()).hexdigest()
    if worker.is_chief:
        print(worker.transport, digest)
