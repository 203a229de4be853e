"""The PyTorch example, before and after its port."""

import difflib
import signal

import pytest
from launch import PYTHON_PROGRAMS, QUICK_ENV, ROOT, needs_torch, succeed
from launch import TORCH_PYTHON as PYTHON
from running import Running, checkpoints, until

BEFORE, AFTER = ROOT / "examples/cnn_before.py", ROOT / "examples/cnn_after.py"
pytestmark = needs_torch


def test_the_example_changes_five_lines():
    before, after = (list(filter(None, path.read_text().splitlines())) for path in (BEFORE, AFTER))
    stripped = difflib.ndiff(*([line.strip() for line in lines] for lines in (before, after)))
    assert sum(line.startswith("+") for line in stripped) == 5


def difference_from_one_process(folder, *flags):
    program = [PYTHON, PYTHON_PROGRAMS / "torch_difference.py", BEFORE, *flags]
    # OpenMP's threads spin for each other, which takes far longer beside other tests.
    return float(succeed(*program, cwd=folder, env=QUICK_ENV | {"OMP_NUM_THREADS": "1"}).stdout)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW", "Adagrad", "RMSprop"])  # Adam is next.
def test_the_example_matches_one_process(tmp_path, optimizer):
    flags = ["--optimizer", optimizer, "--samples", 2_561, "--epochs", 1]
    succeed(PYTHON, AFTER, *flags, ranks=3, env=QUICK_ENV, cwd=tmp_path)
    assert difference_from_one_process(tmp_path, *flags) < 1e-5


def test_the_example_matches_one_process_though_it_is_killed(tmp_path):
    flags = ["--samples", 12_801, "--epochs", 3]
    in_folder = ["env", "-C", tmp_path, PYTHON, AFTER, *flags]
    with Running(*in_folder, ranks=3, env=QUICK_ENV) as job:
        until(lambda: checkpoints(tmp_path / "cnn"))
        job.signal(signal.SIGKILL, 2)
        assert job.wait() != 0
    assert not (tmp_path / "cnn.pt").exists()
    assert "resuming" in succeed(*in_folder, ranks=3, env=QUICK_ENV).stderr
    assert difference_from_one_process(tmp_path, *flags) < 1e-4
