"""The GPUs of the tests. They are the emulator's, unless SHARDWELL_TEST_GPU is "present"."""

import os

import numpy as np
import pytest
from launch import BUILD, PRESENT_GPUS, ROOT

EMULATOR = BUILD / "tests/emulator"
ARE_PRESENT = os.environ.get("SHARDWELL_TEST_GPU") == "present"
JOB = ["--hidden", "70,20", "--dropout", 0.2, "--epochs", 2, "--batch", 101]

needs_emulator = pytest.mark.skipif(
    not EMULATOR.exists(), reason="this build has no CUDA, or no NCCL"
)
needs_gpus = [] if ARE_PRESENT else [needs_emulator]


def emulated(count=8, **more):
    visible = ",".join(map(str, range(count)))
    return os.environ | {"LD_LIBRARY_PATH": str(EMULATOR), "CUDA_VISIBLE_DEVICES": visible} | more


def gpus():
    return dict(PRESENT_GPUS) if ARE_PRESENT else emulated()


def for_nccl(ranks):
    """Options of `train` for ranks among which NCCL works, however few the real GPUs are."""
    via = [ROOT / "tests/support/share-gpu.sh"] if ARE_PRESENT else []
    return {"ranks": ranks, "env": gpus(), "via": via}


def path_of(result):
    said = f"{result.summary['transport']}, {result.summary['device']}"
    assert f", {said}" in result.log
    return said


def assert_near(result, expected, tolerance, loss_tolerance=1e-3):
    assert result.weights.keys() == expected.weights.keys()
    for name, values in expected.weights.items():
        np.testing.assert_allclose(result.weights[name], values, rtol=0, atol=tolerance)
    for name in "loss", "val_loss":
        assert result.history[name] == pytest.approx(expected.history[name], rel=loss_tolerance)
