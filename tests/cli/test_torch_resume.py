"""PyTorch scripts that go on from a checkpoint."""

import signal
from functools import partial

from launch import PYTHON_PROGRAMS, QUICK_ENV, needs_torch, run, succeed
from launch import TORCH_PYTHON as PYTHON

pytestmark = needs_torch


def run_into(folder, program, out, *arguments):
    return run(PYTHON, PYTHON_PROGRAMS / program, folder / out, *arguments, ranks=3, env=QUICK_ENV)


def test_a_resumed_script_ends_with_the_same_bits(tmp_path):
    script = partial(run_into, tmp_path, "torch_resume.py")
    expected = script("whole")
    assert expected.stdout.startswith("40 "), expected.stderr
    stopped = script("cut", signal.SIGUSR1.value, 14)
    assert stopped.returncode == 75, stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert script("cut", signal.SIGKILL.value, 33).returncode != 0
    assert script("cut").stdout == expected.stdout


def test_a_script_that_raises_is_saved_at_its_last_step(tmp_path):
    script = partial(run_into, tmp_path, "torch_resume.py")
    failed = script("cut", "raise", 17)
    assert "is saved at step" in failed.stderr
    assert script("cut").stdout == script("whole").stdout


def test_a_script_stops_between_batches_and_epochs(tmp_path):
    script = partial(run_into, tmp_path, "torch_epochs.py")
    expected = script("whole")
    assert expected.stdout.startswith("20 "), expected.stderr
    for last in 7, 10:  # The second ends an epoch.
        stopped = script("cut", last)
        assert stopped.returncode == 75, stopped.stderr
    assert "is saved at step" in script("cut", "raise").stderr
    resumed = script("cut")
    assert "resuming" in resumed.stderr
    assert resumed.stdout == expected.stdout


def test_early_stopping_dropout_and_a_large_average_resume_exactly(tmp_path):
    script = partial(run_into, tmp_path, "torch_early_stop.py")
    expected = script("whole", "epochs")
    assert 20 < int(expected.stdout.split()[0]) < 400, expected.stderr
    for last in 10, 20:  # The second ends an epoch.
        stopped = script("cut", "epochs", last)
        assert stopped.returncode == 75, stopped.stderr
    assert script("cut", "epochs").stdout == expected.stdout


def test_empty_epochs_are_not_taken_for_real_ones(tmp_path):
    script = partial(run_into, tmp_path, "torch_early_stop.py", "cut", "range")
    assert script(22).returncode == 75
    resumed = script()
    assert resumed.returncode != 0
    assert "shardwell.torch.epochs" in resumed.stderr


def test_a_new_table_has_its_pretrained_rows_beside_inherited_ones(tmp_path):
    code = """import sys, torch, shardwell.torch as sw
sw.init(**{sys.argv[1]: "old"})
rows = torch.full((1, 1), len(sys.argv) / 1)
tables = [sw.Embedding.from_pretrained(rows, False) for _ in sys.argv[2:]]
sw.SGD([each.anchor for each in tables]).step()
print(*(each(torch.tensor(0)).item() for each in tables))"""
    succeed(PYTHON, "-c", code, "out", "a", env=QUICK_ENV, cwd=tmp_path)
    result = succeed(PYTHON, "-c", code, "init_from", "a", "b", env=QUICK_ENV, cwd=tmp_path)
    assert result.stdout == "3.0 4.0\n"
