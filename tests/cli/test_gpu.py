"""Training on one GPU."""

import sys

import numpy as np
import people
import pytest
from gpus import JOB, assert_near, for_nccl, gpus, needs_gpus, path_of
from launch import PYTHON_PROGRAMS, succeed, with_our_python

pytestmark = needs_gpus


@pytest.fixture(params=["images", "binary", "regression", "libsvm"])
def data(request, images, customers, tmp_path):
    """The data of each kind, and its flags."""
    return {
        "images": [images],
        "binary": [customers, "--validation", customers, "--class-weight", "balanced"],
        "regression": [customers, "--validation", customers, "--label", "score"],
        "libsvm": [people.write_libsvm(tmp_path / "bags", 500), "--validation-split", 0.2],
    }[request.param]


@pytest.mark.parametrize("model", ["linear", "mlp", "wide-deep"])
def test_each_model_trains_as_on_the_cpu(train, data, model):
    job = [*data, *JOB, "--model", model, "--optimizer", "momentum"]
    result = train(*job, env=gpus())
    assert path_of(result) == "in-process, cuda"
    assert result.summary["precision"] == "float32"
    assert_near(result, train(*job), 1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 3e-3), ("bfloat16", 1e-2)])
def test_a_lower_precision_stays_near_float32(train, data, precision, tolerance):
    job = [*data, *JOB, "--model", "wide-deep", "--optimizer", "momentum", "--precision", precision]
    result, on_cpu = train(*job, env=gpus()), train(*job)
    assert f"cuda ({precision})" in result.log
    assert result.summary["precision"] == precision
    assert "--precision is for GPUs" in on_cpu.log
    assert on_cpu.summary["precision"] == "float32"
    assert_near(result, on_cpu, tolerance, tolerance)
    low_bits = [
        values.view(np.uint32) & 0x1FFF
        for values in result.weights.values()
        if values.dtype == np.float32
    ]
    assert all(bits.any() for bits in low_bits), "the weights themselves were rounded"


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_checkpoints_lose_no_prefetched_batch(train, customers, mode):
    job = [customers, *JOB, "--model", "wide-deep", "--mode", mode]
    paused = train(*job, "--checkpoint-every", 2, env=gpus())
    assert paused.model.read_bytes() == train(*job, env=gpus()).model.read_bytes()
    assert paused.summary["samples"] == 2 * paused.summary["train_rows"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_checkpoint_drops_the_step_that_ran_ahead_of_it(train, images, ranks):
    job = [images, *JOB, *(["--ps", "colocated", "--transport", "nccl"] if ranks else [])]
    launch = for_nccl(ranks) if ranks else {"env": gpus()}
    paused, straight = train(*job, "--checkpoint-every", 3, **launch), train(*job, **launch)
    assert paused.model.read_bytes() == straight.model.read_bytes()
    assert paused.history["loss"] == pytest.approx(straight.history["loss"], rel=1e-6)


@pytest.mark.parametrize("ranks", [None, 2])
def test_cuda_buffers_from_python(ranks):
    via = for_nccl(ranks)["via"] if ranks else []
    program = [*via, sys.executable, PYTHON_PROGRAMS / "cuda_buffers.py"]
    assert "passed" in succeed(*program, ranks=ranks, env=with_our_python(gpus())).stdout
