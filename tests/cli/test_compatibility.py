"""Stored models keep predicting. test_checkpoints.py has the checkpoints."""

import csv
import shutil

import pytest
from launch import PYTHON_ENV, PYTHON_PROGRAMS, ROOT, SHARDWELL, TORCH_PYTHON, needs_torch, succeed


@pytest.mark.parametrize("model", ["1/linear", "1/mlp", "1/wide-deep", "2/wide-deep"])
def test_a_stored_model_predicts_what_it_did(model):
    """The samples must never be made anew."""
    stem = ROOT / f"tests/samples/model-{model}"
    predict = [SHARDWELL, "predict", "--model", stem.with_suffix(".safetensors")]
    answers = succeed(*predict, stdin=stem.with_suffix(".in").read_text()).stdout
    (header, *rows), (old_header, *old_rows) = (
        csv.reader(text.splitlines()) for text in (answers, stem.with_suffix(".out").read_text())
    )
    assert header == old_header
    assert [row[:-1] for row in rows] == [row[:-1] for row in old_rows]
    expected = pytest.approx([float(row[-1]) for row in old_rows], rel=1e-4)
    assert [float(row[-1]) for row in rows] == expected


@needs_torch
def test_a_pytorch_job_of_the_first_release_resumes(tmp_path):
    """0.1.0 wrote the sample in two epochs of this script. It must never be made anew."""
    shutil.copytree(ROOT / "tests/samples/format-1/torch", tmp_path / "old/checkpoints")
    resumed, fresh = (
        succeed(
            TORCH_PYTHON, PYTHON_PROGRAMS / "torch_released.py", tmp_path / out, 4, env=PYTHON_ENV
        )
        for out in ("old", "new")
    )
    assert "resuming from" in resumed.stderr
    expected = pytest.approx([float(each) for each in fresh.stdout.split()], abs=1e-6)
    assert [float(each) for each in resumed.stdout.split()] == expected
