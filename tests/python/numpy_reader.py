"""Reads the checkpoints of its own job as that goes on. Leaves FOLDER/expected.npz."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import shardwell as sw

out = Path(sys.argv[1])
random = np.random.default_rng(0)
IDS = np.r_[-1, 2**63 - 1, random.integers(-(2**63), 2**63, 3000)]


def saved(worker, step):
    worker.checkpoint(b"own bytes")
    while not [*out.glob(f"checkpoints/0*-step-{step}")]:
        time.sleep(0.002)


def body(worker):
    weights = worker.tensor("layer/weights", [3, 5], optimizer=sw.Adam())
    table = worker.table("../items", 4, optimizer=sw.Adagrad(), evict_after=25)
    with pytest.raises(sw.Error, match="holds no checkpoint"):
        sw.CheckpointReader(out)
    readers, states = None, []
    for number in range(1, 31):
        ids = IDS if number == 1 else random.choice(IDS, 100)
        with worker.step(1) as step:
            step.push(weights, random.random((3, 5), np.float32))
            step.push(table, ids, random.random((len(ids), 4), np.float32))
        saved(worker, number)
        readers = readers or sw.CheckpointReader(out).follow()
        reader = next(readers)
        assert (reader.step, reader.bytes, reader.newer()) == (number, b"own bytes", None)
        assert reader.size("../items") == table.size()
        states.append((reader, weights.pull(), table.lookup(IDS)))

    for reader, values, rows in states:  # Most of their checkpoints have been pruned.
        np.testing.assert_array_equal(reader.read("layer/weights"), values)
        np.testing.assert_array_equal(reader.lookup("../items", IDS), rows)
    np.testing.assert_array_equal(reader.lookup("../items", [2**64 - 1, 2**63 - 1]), rows[:2])
    assert not states[5][0].path.exists()
    assert reader.variables["../items"] == sw.StoredVariable((4,), is_table=True)
    with pytest.raises(sw.Error, match="no tensor"):
        reader.read("../items")

    live, stored = [], []
    table.scan(lambda *pair: live.append(pair))
    reader.scan("../items", lambda *pair: stored.append(pair))
    ids, rows = map(np.concatenate, zip(*live, strict=True))
    for mine, theirs in zip((ids, rows), zip(*stored, strict=True), strict=True):
        np.testing.assert_array_equal(mine, np.concatenate(theirs))
    np.savez(out / "expected.npz", weights=weights.pull(), ids=ids, rows=rows)


sys.exit(sw.run(body, out=out, ps=2, manual_checkpoints=True))
