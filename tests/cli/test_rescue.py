"""A job that fails is saved at its last whole step, and no wait outlasts a signal."""

import os
import re
import signal
import sys
import time

import pytest
from launch import PYTHON_ENV, SAVER, SCENARIOS, SHARDWELL, Trained, run, succeed
from running import Running, checkpoints
from servers import Servers


def stored_step(out):
    return int(checkpoints(out)[-1].name.rpartition("-")[2])


@pytest.mark.parametrize("ps", ["1", "2", "colocated"])
def test_an_exception_in_a_worker(tmp_path, ps):
    env = os.environ | {"SHARDWELL_PS": ps, "SHARDWELL_OUT": str(tmp_path)}
    result = run(SCENARIOS, "throw-while-others-train", ranks=4, env=env)
    assert result.returncode == 1
    assert result.stderr.count("the disk is on fire") == 1
    assert stored_step(tmp_path) == 3


def test_a_lost_worker(tmp_path):
    env = os.environ | {"SHARDWELL_OUT": str(tmp_path)}
    with Running(SAVER, "steps=100000", "nap=20", "timeout=3", ranks=3, env=env) as job:
        job.await_line("resumed")
        time.sleep(0.5)
        job.signal(signal.SIGSTOP, 2)
        assert job.wait() == 1
        step = int(re.search(r"is saved at step (\d+)", job.log)[1])
    assert step == stored_step(tmp_path) > 0
    resumed, whole = (
        succeed(SAVER, f"steps={step + 5}", ranks=3, env=e) for e in (env, os.environ)
    )
    assert re.search(r"digest.*", resumed.stdout)[0] == re.search(r"digest.*", whole.stdout)[0]


@pytest.mark.parametrize(
    ("ranks", "victim", "number"), [(None, 0, signal.SIGINT), (3, 2, signal.SIGSTOP)]
)
def test_train_goes_on_to_the_same_model(train, images, tmp_path, ranks, victim, number):
    flags = ["--epochs", 6, "--steps-per-epoch", 700, "--hidden", 16, "--batch", 8, "--timeout", 3]
    command = [SHARDWELL, "train", "--data", images, *flags, "--out", tmp_path / "cut"]
    with Running(*command, ranks=ranks) as job:
        job.await_line("epoch 1")
        job.signal(number, victim)
        assert job.wait() == (75 if number == signal.SIGINT else 1)
    assert stored_step(tmp_path / "cut") >= 700
    succeed(*command, ranks=ranks)
    expected = train(images, *flags, ranks=ranks).model.read_bytes()
    assert Trained(tmp_path / "cut", "").model.read_bytes() == expected


WAITS = {
    "pop": "worker.queue('q', {'x': sw.Field()}).pop()",
    "push": "[worker.queue('q', {'x': sw.Field()}, capacity=1).push({'x': 0}) for _ in 'ab']",
}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_python_worker_that_waits_heeds_a_signal(tmp_path, wait, number):
    code = f"""import shardwell as sw
def body(worker):
    print("waiting", flush=True)
    {WAITS[wait]}
sw.run(body)"""
    with Servers(1, "--out", tmp_path) as servers:
        servers.env |= PYTHON_ENV
        worker = servers.spawn(sys.executable, "-c", code)
        worker.await_line("waiting")
        time.sleep(0.2)
        worker.signal(number, 0)
        assert worker.wait(10) == 75, worker.log


def test_so_does_one_whose_servers_never_come():
    code = "import shardwell as sw; sw.run(print)"
    absent = Servers(1).env
    with Running(sys.executable, "-c", code, env=absent | PYTHON_ENV) as worker:
        worker.await_line("waiting: ")
        worker.signal(signal.SIGINT, 0)
        assert worker.wait(10) == 75, worker.log
