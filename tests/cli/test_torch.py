"""shardwell.torch, beside PyTorch in one process."""

import idx
import numpy as np
import pytest
from launch import PYTHON_ENV, PYTHON_PROGRAMS, QUICK_ENV, needs_torch, run, succeed
from launch import TORCH_PYTHON as PYTHON

pytestmark = needs_torch


def test_ordinary_loops_give_what_they_give_in_one_process():
    result = succeed(PYTHON, PYTHON_PROGRAMS / "torch_loops.py", ranks=3, env=PYTHON_ENV)
    assert result.stdout.count("passed") == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("w.is_chief and model.reset_parameters()", "worker 0 has written to weights while others"),
        ("w.is_chief and model.reset_parameters(); loader = [torch.ones(1)]", "has written to"),
        ("w.is_chief and next(iter(loader))", "the workers split different batches"),
        ("torch.optim.lr_scheduler.OneCycleLR(sgd, 1, 9)", "Make it with momentum=0.95"),
        ("list(loader)", "only its part of a pass that trained nothing"),
        ("torch.manual_seed(w.index); replicate(torch.nn.Linear(1, 1))", "different weights"),
        ("replicate(sw.Embedding(3, 1))", "cannot train a table"),
        ("log = lambda: w.is_chief and weight.grad.norm(); edit = clip_value", "already changed"),
        ("log = lambda: w.is_chief and weight.grad.sum(); edit = w.barrier", "lacked some workers"),
        ("late = lambda: sgd.updates > 1 and weight.grad.sum()", "Read .grad before step()"),
        ("sw.keep(type('Odd', (), {'state_dict': lambda: sys.flags}))", "may hold only tensors"),
    ],
)
def test_what_cannot_work_is_refused(mistake, message):
    code = f"""import sys, torch, shardwell.torch as sw
w, model = sw.init(), torch.nn.Linear(1, 1)
sgd, loader = sw.SGD(model.parameters()), sw.DataLoader(torch.ones(40, 1), 8, shuffle=True)
weight, log, edit, late = model.weight, int, int, int
replicate = lambda module: torch.optim.SGD(module.parameters()).step()
clip_value = lambda: torch.nn.utils.clip_grad_value_(weight, 0.1)
{mistake}
for x in loader:
    model(x).mean().backward()
    log(), edit(), sgd.step(), late()"""
    result = run(PYTHON, "-c", code, ranks=3, env=QUICK_ENV)
    assert result.returncode != 0
    assert message in result.stderr


def test_an_exception_in_the_script_ends_every_rank():
    code = "import shardwell.torch as sw, ssl; w = sw.init(); w.barrier() if w.is_chief else 1 / 0"
    result = run(PYTHON, "-c", code, ranks=3, env=PYTHON_ENV)
    assert result.returncode == 1
    assert result.stderr.count("Traceback") == 1
    assert "ZeroDivisionError" in result.stderr


def test_pytorch_loads_a_model_file_and_predicts_the_same(train, images):
    trained = train(images, "--hidden", "128,20", "--epochs", 3)
    pixels = images / idx.IMAGES.replace("train", "t10k")
    theirs = succeed(PYTHON, PYTHON_PROGRAMS / "torch_mlp.py", trained.model, pixels).stdout
    ours = np.array(trained.predict(images), float)
    assert len(ours) == 301
    np.testing.assert_allclose(np.loadtxt(theirs.splitlines()), ours, atol=1e-4)
