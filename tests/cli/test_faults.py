"""Ranks that die, freeze or never come end the job, by name. Slow ones do not."""

import os
import re
import signal
import time

import pytest
from launch import (
    FORBEARING,
    IS_MPICH,
    MPIRUN,
    SAVER,
    SHARDWELL,
    TWO_HOSTS,
    hosts_hide_processes,
    run,
    succeed,
)
from running import ENDLESS, Running

BUSY = [*ENDLESS, "size=2000000", "timeout=5"]
TWO_PS = os.environ | {"SHARDWELL_PS": "2"}


def test_a_rank_that_never_comes(images):
    train = [SHARDWELL, "train", "--data", images, "--timeout", 2]
    result = run(
        MPIRUN, "-n", 1, *train, ":", "-n", 1, "sleep", 100, ":", "-n", 1, *train, timeout=30
    )
    # MPI is not up, so MPICH's launcher may give the signal with which it ends the others.
    assert result.returncode in ((1, 9) if IS_MPICH else (1,))
    assert result.stderr.count("shardwell: waiting for rank 1 on") == 1
    assert result.stderr.count("shardwell: gave up after waiting 2 s for rank 1 on") == 1


@pytest.mark.parametrize("transport", ["two-sided=0", "two-sided=1"])
@pytest.mark.parametrize(("rank", "name"), [(0, "ps 0"), (1, "ps 1"), (3, "worker 1")])
def test_a_frozen_rank(transport, rank, name):  # It is nearly always in a transfer.
    with Running(*BUSY, transport, ranks=4, env=TWO_PS) as running:
        running.await_line("resumed")
        running.signal(signal.SIGSTOP, rank)
        assert running.wait(20) == 1
        blamed = re.findall(r"has heard nothing from (.*) \(rank (\d) on .*\) for 5 s", running.log)
        assert set(blamed) == {(name, str(rank))}


@hosts_hide_processes
def test_a_frozen_rank_on_another_host():
    with Running(*BUSY, via=[TWO_HOSTS]) as running:
        running.await_line("resumed")
        running.signal(signal.SIGSTOP, 2)
        running.await_line("has heard nothing from ps 1 (rank 2")
        assert running.wait(30) != 0


@pytest.mark.skipif(IS_MPICH, reason="its launcher always signals the other ranks")
@pytest.mark.parametrize("rank", [0, 1])
def test_every_worker_names_a_killed_ps(rank):
    with Running(*BUSY, "job=1", via=[MPIRUN, FORBEARING, "-n", 4], env=TWO_PS) as running:
        running.await_line("resumed")
        running.signal(signal.SIGKILL, rank)
        running.wait(20)
        assert len(re.findall(f"a worker got: .* heard nothing from ps {rank} ", running.log)) == 2


@pytest.mark.parametrize("transport", ["two-sided=0", "two-sided=1"])
def test_slow_is_not_dead_and_the_stall_is_explained(transport):
    result = succeed(SAVER, "steps=1", "nap=7000", "timeout=5", transport, ranks=3)
    assert result.stderr.count('step 1 on "w" waits for worker 1 (rank 2') == 1


def test_a_suspended_job_goes_on():
    with Running(SAVER, "steps=20", "nap=50", "timeout=5", ranks=3) as running:
        running.await_line("resumed")
        running.signal(signal.SIGSTOP, 0, 1, 2)
        time.sleep(7)
        running.signal(signal.SIGCONT, 0, 1, 2)
        assert running.wait() == 0
