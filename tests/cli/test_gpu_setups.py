"""Machines and faults that only the emulator can stage."""

import json

import pytest
from gpus import JOB, assert_near, emulated, needs_emulator, path_of
from launch import BUILD, FORBEARING, MPIRUN, SHARDWELL, fail, run, succeed, unsanitized

pytestmark = needs_emulator


@pytest.mark.parametrize(("flags", "layout"), [([], "3 colocated ps"), (["--ps", 1], "1 ps")])
def test_ranks_with_a_gpu_each_take_nccl_unasked(train, images, flags, layout):
    result = train(images, *JOB, *flags, ranks=3, env=emulated())
    assert f"{layout}, sync, nccl, cuda" in result.log


def test_workers_that_share_a_gpu_are_staged_and_told(train, images):
    result = train(images, *JOB, ranks=4, env=emulated(2))
    assert path_of(result) == "staged one-sided, cuda"
    assert result.log.count("more workers than GPUs") == 1
    assert_near(result, train(images, *JOB, ranks=4), 1e-4)


def seeing(*visible):
    """A `plan` whose ranks see these GPUs."""
    ranks = [["-n", 1, "env", f"CUDA_VISIBLE_DEVICES={each}", SHARDWELL] for each in visible]
    return lambda *flags: [MPIRUN, *[w for rank in ranks for w in [":", *rank, "plan", *flags]][1:]]


@pytest.mark.parametrize(
    ("visible", "flags", "expected"),
    [
        (["0,1,2"] * 3, [], "colocated 0, colocated 1, colocated 2"),
        (["2", "0", "1"], [], "colocated 0, colocated 0, colocated 0"),
        (["0,1,2"] * 3, ["--ps", 1], "ps 2, worker 0, worker 1"),
        (["0,1"] * 3, [], "ps None, worker 0, worker 1"),
        (["0"] * 3, [], "ps None, worker 0, worker 0"),
        (["0,1", "", "0,1"], ["--device", "cuda"], "worker 0, ps None, worker 1"),
        (["0,1", "", "0,1"], [], "ps None, worker None, worker None"),
        (["0,1,2"] * 3, ["--device", "cpu"], "ps None, worker None, worker None"),
    ],
)
def test_plan_deals_out_the_gpus(visible, flags, expected):
    ranks = json.loads(succeed(*seeing(*visible)("--json", *flags), env=emulated()).stdout)
    assert ", ".join(f"{rank['role']} {rank['gpu']}" for rank in ranks) == expected


@pytest.mark.parametrize(
    ("count", "flags", "expected"),
    [
        (0, ["--device", "cuda"], "has no GPU: CUDA shows it no GPU. See CUDA_VISIBLE_DEVICES"),
        (2, ["--transport", "nccl"], "more ranks than GPUs"),
        (3, ["--transport", "nccl", "--device", "cpu"], "its device is cpu"),
    ],
)
def test_a_choice_that_cannot_be_had_says_why(images, count, flags, expected):
    command = [SHARDWELL, "train", "--data", images, *flags]
    assert expected in fail(2, *command, ranks=3, env=emulated(count))


@pytest.mark.parametrize("ps", [1, "colocated"])
def test_a_peer_that_is_lost_in_a_transfer_becomes_an_error(images, ps):
    job = [SHARDWELL, "train", "--data", images, *JOB, "--ps", ps]
    dying = ["env", "SHARDWELL_EMULATOR_LIFE=9", *job]
    command = [MPIRUN, FORBEARING, "-n", 2, *job, ":", "-n", 1, *dying]
    said = [line for line in run(*command, env=emulated()).stderr.splitlines() if "NCCL" in line]
    assert len(said) == 1
    assert "rank 2 closed its connection" in said[0]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({}, "NCCL has not finished a transfer of"),
        ({"SHARDWELL_EMULATOR_STUBBORN": "1"}, "an MPI, CUDA or NCCL call of"),
    ],
)
def test_nccl_that_hangs_ends_the_job(images, faults, expected):
    job = [SHARDWELL, "train", "--data", images, *JOB, "--timeout", 5]  # MPI must start in it.
    result = run(*job, ranks=2, env=emulated(SHARDWELL_EMULATOR_JAM="9", **faults), timeout=60)
    assert result.returncode != 0
    assert expected in result.stderr


def test_instances_of_one_card_go_without_nccl(train, images):
    result = train(images, *JOB, ranks=2, env=emulated(SHARDWELL_EMULATOR_MIG="1"))
    assert "MIG instances" in result.log
    assert path_of(result) == "staged one-sided, cuda"


@unsanitized("warnings are not errors")
def test_the_kernels_are_built_for_three_architectures_and_a_spill_fails_the_build():
    commands = succeed("ninja", "-C", BUILD, "-t", "commands", "src/device/module.fatbin").stdout
    for flag in (
        "code=sm_80",
        "code=sm_90",
        "code=sm_100",
        "code=compute_80",
        "--warn-on-spills",
        "--warning-as-error",
    ):
        assert flag in commands


def test_a_cpu_job_loads_no_gpu_library(images):
    command = [SHARDWELL, "train", "--data", images, "--epochs", 1]
    for device, loads in ("cpu", False), ("auto", True):
        log = succeed(*command, "--device", device, env=emulated(LD_DEBUG="files")).stderr
        assert [name in log for name in ("libcuda", "libcublas", "libnccl")] == [
            loads,
            loads,
            False,
        ]
