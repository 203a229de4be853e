"""The Python package on NumPy, and through it the C API."""

import signal
import sys

import pytest
from launch import IS_MPICH, PYTHON_ENV, PYTHON_PROGRAMS, fail, run, succeed
from running import contents, until
from servers import Servers


def python(code, env=None, **options):
    program = f"import shardwell as sw\n{code}"
    return run(sys.executable, "-c", program, env=PYTHON_ENV | (env or {}), **options)


def test_the_api():
    result = succeed(sys.executable, PYTHON_PROGRAMS / "numpy_api.py", ranks=3, env=PYTHON_ENV)
    assert sorted(result.stdout.splitlines()) == ["worker 0 passed", "worker 1 passed"]


@pytest.mark.skipif(IS_MPICH, reason="mpi4py's wheel cannot find Debian's MPICH by its name")
def test_each_communicator_of_mpi4py_runs_a_job_of_its_own():
    code = """import numpy as np
from mpi4py import MPI
half = MPI.COMM_WORLD.rank // 2
with sw.Job(MPI.COMM_WORLD.Split(half), ps=1) as job:
    value = 0
    if job.is_worker:
        tensor = job.worker().tensor("t", (1,))
        with job.worker().step(1) as step:
            step.add(tensor, np.float32([half + 1]))
        value = int(tensor.pull()[0])
if values := MPI.COMM_WORLD.gather(value):
    print(*values)"""
    result = python(code, ranks=4, env={"MPI4PY_MPIABI": "openmpi"})
    assert (result.returncode, result.stdout) == (0, "0 1 0 2\n"), result.stderr


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_communicator_of_another_mpi_is_refused(ranks):
    result = python("sw.Job(type('Foreign', (), {'py2f': lambda: 3}))", ranks=ranks)
    assert result.returncode == 1
    assert "with the same MPI" in result.stderr


def test_lent_arrays_outlast_the_job_and_a_gradient_starts_at_zero():
    code = """import numpy as np
kept = []
def body(worker):
    w = worker.tensor("w", (1_000_000,), init=sw.Constant(0), optimizer=sw.Sgd(lr=1))
    for _ in range(3):
        with worker.step(1) as step:
            kept.append(step.gradient(w))
            kept[-1] -= 1
    kept.append(w.view())
try:
    sw.run(body)
finally:
    print(*(each.mean() for each in kept), end="")"""
    result = python(code, ranks=2)
    assert (result.returncode, result.stdout) == (0, "-1.0 -1.0 -1.0 3.0"), result.stderr


@pytest.mark.parametrize("compression", ["none", "bfloat16"])
def test_buffers_at_any_address(compression):
    code = f"""import numpy as np
def odd(values):
    values = np.asarray(values)
    copy = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy
def body(worker):
    ones = np.ones(9_000_000, np.float32)
    w = worker.tensor("w", ones.shape, init=odd(ones), optimizer=sw.Sgd(lr=1))
    t = worker.table("t", 4, init=sw.Constant(0), optimizer=sw.Sgd(lr=1))
    ids = odd(np.arange(1000))
    with worker.step(1) as step:
        step.push(w, odd(-ones))
        step.push(t, ids, odd(-ones[:4000].reshape(-1, 4)))
    print(w.pull(odd(ones)).mean(), t.pull(ids, odd(np.zeros((1000, 4), np.float32))).mean())
sw.run(body, compression={compression!r})"""
    result = python(code, ranks=2)
    assert (result.returncode, result.stdout) == (0, "2.0 1.0\n"), result.stderr


def test_an_exception_on_one_worker_ends_the_job():
    result = python("sw.run(lambda w: w.barrier() if w.is_chief else 1 / 0)", ranks=3)
    assert result.returncode == 1
    assert result.stderr.count("shardwell: worker 1 failed: ZeroDivisionError") == 1
    assert result.stderr.count("Traceback") == 1


@pytest.mark.parametrize(
    ("option", "expected"),
    [("mode='fast'", "Choose from: sync, async"), ("sed=1", "no option sed"), ("seed=-1", "whole")],
)
def test_a_wrong_option(option, expected):
    code = f"import shardwell as sw; sw.run(print, {option})"
    assert expected in fail(2, sys.executable, "-c", code, env=PYTHON_ENV)


def test_a_thousand_tasks_complete_though_a_worker_is_killed(tmp_path):
    with Servers(1) as servers:
        servers.env |= PYTHON_ENV

        def start(part):
            return servers.spawn(sys.executable, PYTHON_PROGRAMS / "scheduled.py", tmp_path, part)

        chief = start("chief")
        assert start("doomed").wait() == -signal.SIGKILL
        late = [start("worker") for _ in range(2)]
        assert chief.wait() == 0, chief.log
        assert f"sum {sum(n * n for n in range(1000))}" in chief.log
        until(lambda: any(each.process.poll() == 0 for each in late))
    builders = (tmp_path / "built").read_text().split()
    assert len(builders) == len(set(builders)) >= 2


@pytest.mark.parametrize("then", ["worker.step(1).commit()", "pass"])
def test_another_programs_folder_is_refused_and_left_alone(tmp_path, then):
    def program(names, then):
        code = f"""def train(worker):
    for name in {names!r}:
        worker.tensor(name, (1,))
    {then}
sw.run(train, out={str(tmp_path)!r})"""
        return python(code, ranks=3)

    assert program("ab", "worker.step(1).commit()").returncode == 0
    before = contents(tmp_path)
    stranger = program("c", then)
    assert stranger.returncode == 2
    assert stranger.stderr.count("has declared none of its variables") == 1
    assert contents(tmp_path) == before
    assert program("cb", then).returncode == 0


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(("saves_after", "steps"), [(0, 17), (5, 5)])
def test_a_trainer_that_saves_by_hand_has_16_steps_to_stop(tmp_path, mode, saves_after, steps):
    code = f"""def train(worker):
    worker.interrupt()
    while True:
        print(number := worker.step(1).commit().number, flush=True)
        if number == {saves_after}:
            worker.checkpoint()
sw.run(train, out={str(tmp_path)!r}, manual_checkpoints=True, mode={mode!r})"""
    result = python(code, ranks=2)
    assert result.returncode == 75, result.stderr
    assert result.stdout.split()[-1] == str(steps)
