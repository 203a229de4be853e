"""PyTorch scripts under torchrun, and on standing servers."""

import signal

from launch import PYTHON_PROGRAMS, QUICK_ENV, needs_torch, run, succeed, with_our_python
from launch import TORCH_PYTHON as PYTHON
from running import until
from servers import Servers

pytestmark = needs_torch

TORCHRUN = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
EPOCHS = """import sys, time, torch, shardwell.torch as sw
worker = sw.init(checkpoint_every_steps=5, timeout=20)
model = torch.nn.Linear(1, 1)
sgd, loader = sw.SGD(model.parameters(), lr=1e-4), sw.DataLoader(torch.arange(16.0).view(-1, 1), 8)
while True:
    seen = []
    for x in loader:
        sgd.zero_grad(), model(x).square().mean().backward(), sgd.step(), time.sleep(0.02)
        seen += x.int().flatten().tolist()
    if seen:  # Else the epoch was over before this worker came.
        print(f"{sgd.last_result.workers} workers, {len(set(seen))} samples", file=sys.stderr)"""


def torchrun(*command):
    return run(*TORCHRUN, "--nproc-per-node", 2, *command, env=QUICK_ENV)


def python_servers(*flags):
    servers = Servers(1, *flags)
    servers.env = with_our_python(servers.env)
    return servers


def test_torchrun_gives_the_result_of_mpirun(tmp_path):
    program = PYTHON_PROGRAMS / "torch_epochs.py"
    expected = succeed(PYTHON, program, tmp_path / "mpirun", ranks=3, env=QUICK_ENV)
    assert "stopped after step" in torchrun(program, tmp_path / "torchrun", 7).stderr
    resumed = torchrun(program, tmp_path / "torchrun")
    assert (resumed.returncode, resumed.stdout) == (0, expected.stdout), resumed.stderr


def test_a_refusal_is_heard_under_torchrun(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import shardwell.torch as sw; sw.init(); sw.init()")
    result = torchrun(script)
    assert result.returncode != 0
    assert "init() has been called before" in result.stderr


def test_the_workers_are_the_default_process_group():
    code = """import os, torch, torch.distributed as dist, shardwell.torch as sw
worker, total = sw.init(), torch.ones(1)
dist.all_reduce(total)
assert (total.item(), dist.get_rank(), int(os.environ["RANK"])) == (2, worker.index, worker.index)
assert list(torch.utils.data.DistributedSampler(range(2), shuffle=False)) == [worker.index]
assert sum(map(len, sw.DataLoader(range(9), 4))) == 9  # There is nothing to train yet."""
    succeed(PYTHON, "-c", code, ranks=3, env=QUICK_ENV)


def test_the_loader_follows_the_workers_and_outlives_a_restart(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(EPOCHS)
    with python_servers("--out", tmp_path / "jobs") as servers:
        survivor = servers.spawn(PYTHON, script)

        def await_next(text):
            start = len(survivor.log)
            until(lambda: text in survivor.log[start:])

        await_next("1 workers, 16 samples")
        other = servers.spawn(PYTHON, script)
        await_next("2 workers")
        other.signal(signal.SIGKILL, 0)
        await_next("1 workers, 16 samples")
        servers.kill(0)
        servers.start(0)
        survivor.await_line("Starting the script again")
        await_next("1 workers, 16 samples")


def test_a_reader_does_not_change_training():
    trainer = """import subprocess, sys, torch, shardwell.torch as sw
sw.init()
table = sw.Embedding(1, 1, name="t")
sgd, row = sw.SGD(table.parameters(), lr=0.5), torch.tensor(0)
def step():
    before = table(row).item()
    sgd.zero_grad(), table(row).sum().backward(), sgd.step()
    assert abs(before - table(row).item() - 0.5) < 1e-6
step()
seen = subprocess.check_output([sys.executable, "-c", sys.argv[1]], timeout=100)
assert float(seen) == table(row).item()
step()"""
    reader = """import torch, shardwell.torch as sw
worker = sw.init()
assert worker.find_tensor("t2") is None and worker.find_table("t").width == 1
print(sw.Embedding(1, 1, name="t")(torch.tensor(0)).item())"""
    with python_servers() as servers:
        servers.run(PYTHON, "-c", trainer, reader)
