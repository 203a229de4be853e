"""The tarball of `scripts/gpu-check --pack`, and the checks in it."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from gpus import needs_emulator
from launch import (
    BUILD,
    FASHION,
    IS_MPICH,
    ROOT,
    SHARDWELL,
    needs_namespaces,
    run,
    succeed,
    unsanitized,
)

pytestmark = [
    needs_emulator,
    unsanitized("a pack would need its runtime"),
    pytest.mark.skipif(IS_MPICH or not shutil.which("orterun"), reason="a pack takes Open MPI 4"),
]
NODE_ENV = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """The unpacked folder, whose parent holds nothing else."""
    tarball = tmp_path_factory.mktemp("tarball") / "pack.tar.gz"
    succeed(sys.executable, ROOT / "scripts/lib/gpu_pack.py", BUILD, tarball)
    assert tarball.stat().st_size <= 50e6
    folder = tmp_path_factory.mktemp("root") / "a user's folder"
    folder.mkdir()
    succeed("tar", "xf", tarball, "-C", folder)
    return folder / "shardwell-gpu"


@pytest.fixture
def gpu_check(pack, tmp_path):
    def check(*arguments, **env):
        command = [pack / "run", "gpu-check", *arguments]
        result = run(*command, cwd=tmp_path, env=NODE_ENV | env, timeout=300)
        return result.returncode, (tmp_path / "gpu-report.md").read_text()

    return check


@needs_namespaces
def test_it_trains_in_a_bare_root_as_the_checkout_does(pack, tmp_path):
    root = pack.parents[1]
    shutil.copytree(FASHION, root / "data")
    job = ["train", "--hidden", "256,128,100", "--epochs", 1, "--steps-per-epoch", 100]
    bare = [ROOT / "tests/support/bare-root.sh", root, f"/{pack.relative_to(root)}/run"]
    there = succeed(*bare, "mpirun", "-n", 3, "shardwell", *job, "--data", "/data", "--out", "/out")
    here = succeed(SHARDWELL, *job, "--data", FASHION, "--out", tmp_path, ranks=3)

    start = here.stderr.splitlines()[0]  # With the transport and the instruction set.
    assert "2 workers, 1 ps" in start
    assert there.stderr.splitlines()[0] == start
    assert json.loads((root / "out/history.json").read_text())["val_accuracy"][0] > 0.75
    model = "model.safetensors"
    assert (root / "out" / model).read_bytes() == (tmp_path / model).read_bytes()


def test_a_rehearsal_runs_what_it_can_and_reports_no_speed(gpu_check):
    status, report = gpu_check("--emulator", "kernels", "api", "torch", "sanitizer", "speed")
    assert status == 0, report
    assert report.startswith("# 2 x emulator: passed")
    assert "| kernels | against the CPU's | passed (" in report
    assert "| api | three ranks, NCCL | passed (" in report
    assert report.count("passed (rehearsed)") == 6
    assert "| torch | one rank | skipped (PyTorch needs a real GPU)" in report
    assert report.count("not measured") == 7


def test_a_broken_kernel_fails_the_report(gpu_check):
    status, report = gpu_check("--emulator", "kernels", SHARDWELL_EMULATOR_BROKEN="shardwell_adam")
    assert status == 1
    assert report.startswith("# 2 x emulator: failed")
    assert "[  FAILED  ] GpuKernels." in report


@pytest.mark.parametrize(
    ("arguments", "env", "verdict", "detail"),
    [
        (["--emulator", "sanitizer"], {}, "nothing ran", "skipped (it needs a real GPU)"),
        (["--emulator", "models"], {"PYTEST_ADDOPTS": "--collect-only"}, "failed", "no test ran"),
        (["kernels"], {"CUDA_VISIBLE_DEVICES": ""}, "failed", "--emulator rehearses without one"),
    ],
)
def test_what_did_not_run_has_not_passed(gpu_check, arguments, env, verdict, detail):
    status, report = gpu_check(*arguments, **env)
    assert status == 1
    assert report.splitlines()[0].endswith(verdict)
    assert detail in report


def test_a_missing_program_fails_its_check_alone(gpu_check, pack, tmp_path):
    build = tmp_path / "build"
    build.mkdir()
    (build / "tests").symlink_to(pack / "build/tests")
    status, report = gpu_check("--emulator", "--build", build, "optimizer", "kernels")
    assert status == 1
    assert "| kernels | against the CPU's | passed" in report
    assert "| optimizer | ours | failed ([Errno 2] No such file" in report
