"""A job ends as a whole: at once, with one message and the right exit status."""

import os

import idx
import pytest
from launch import MPIRUN, SCENARIOS, SHARDWELL, fail, run, succeed

# Prints each rank's own status, and hides it from mpirun so that it kills nobody.
TELL_STATUS = ["sh", "-c", '"$@"; echo "status $?"', "sh"]


def statuses(*command, **options):
    return [
        int(line.split()[1]) for line in run(*TELL_STATUS, *command, **options).stdout.splitlines()
    ]


@pytest.mark.parametrize("ps", ["1", "2", "colocated"])
def test_every_rank_exits_with_0(ps):
    assert statuses(SCENARIOS, "train", ranks=3, env=os.environ | {"SHARDWELL_PS": ps}) == [0] * 3


@pytest.mark.parametrize("ps", ["1", "2", "colocated"])
@pytest.mark.parametrize("others", ["train", "compute"])
def test_an_exception_in_one_worker(ps, others):
    env = os.environ | {"SHARDWELL_PS": ps}
    message = fail(1, SCENARIOS, f"throw-while-others-{others}", ranks=4, env=env, timeout=30)
    assert "worker 1 (rank" in message
    assert "the disk is on fire" in message


def test_a_signal_after_a_failure_does_not_replace_the_status(tmp_path):
    env = os.environ | {"SHARDWELL_OUT": str(tmp_path)}  # Only a job that saves catches signals.
    assert run(SCENARIOS, "signal-after-failure", ranks=3, env=env).returncode == 1


def test_workers_in_different_collectives():
    message = fail(2, SCENARIOS, "mismatch", ranks=3)
    assert "barrier" in message
    assert "all_reduce" in message


def test_many_rejected_steps_in_a_row():
    result = run(SCENARIOS, "diverge", ranks=3)
    assert result.returncode == 1
    assert result.stderr.count("50 steps in a row were rejected") == 1


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--epoch", 3], "unknown flag --epoch. Did you mean --epochs?"),
        (["stray"], '"stray" belongs to no flag'),
        (["--batch", 0], '--batch: "0" is not a whole number from 1'),
        (["--lr", "fast"], '--lr: "fast" is not a number'),
        (["--lr"], "--lr: its value is missing"),
        (["--optimizer", "lion"], "not one of: sgd, momentum, adam"),
        (["--staleness", 2], "needs async mode"),
        (["--ps", 3], "3 ps ranks leave no worker"),
        (["--role", "worker"], "the job has no ps"),
        (["--device", "cuda"], "CUDA was asked for, but worker 0"),
        (["--out", "/proc/none"], "cannot write results to /proc/none"),
    ],
)
def test_bad_usage(images, ranks, flags, expected):
    assert expected in fail(2, SHARDWELL, "train", "--data", images, *flags, ranks=ranks)


def test_a_bad_flag_on_one_rank_only(images):
    train = [SHARDWELL, "train", "--data", images]
    assert "--oops" in fail(2, MPIRUN, "-n", 2, *train, ":", "-n", 1, *train, "--oops")


def test_missing_data(tmp_path):
    command = [SHARDWELL, "train", "--data", tmp_path / "nowhere"]
    assert f"{tmp_path}/nowhere: No such file" in fail(2, *command, ranks=3)


def test_data_that_is_cut_off(images):
    (images / idx.IMAGES).write_bytes((images / idx.IMAGES).read_bytes()[:-100])
    message = fail(2, SHARDWELL, "train", "--data", images, ranks=3)
    assert f"{idx.IMAGES}: the file is cut off: it holds 997 of its 1000 items" in message


def test_a_launcher_that_does_not_match_the_library(images):
    env = os.environ | {"PMI_SIZE": "4", "OMPI_MCA_ess_singleton_isolated": "1"}
    env |= {"OMPI_MCA_btl": "self", "OMPI_MCA_plm_rsh_agent": "false"}
    assert "--mpi=pmix" in fail(2, SHARDWELL, "train", "--data", images, env=env)


def test_help_and_version_need_no_launcher():
    assert "train" in succeed(SHARDWELL, "--help").stdout
    assert "--optimizer" in succeed(SHARDWELL, "train", "--help").stdout
    assert succeed(SHARDWELL, "--version").stdout.startswith("shardwell 0.")
