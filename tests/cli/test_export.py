"""Reading checkpoints from other programs, and `shardwell export`."""

import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from launch import (
    PYTHON_PROGRAMS,
    ROOT,
    SHARDWELL,
    TORCH_PYTHON,
    fail,
    needs_torch,
    succeed,
    with_our_python,
)
from running import checkpoints
from safetensors.numpy import load_file


def exported(job, *flags):
    succeed(SHARDWELL, "export", job, "--safetensors", job / "all.safetensors", *flags)
    return load_file(job / "all.safetensors")


@needs_torch
def test_python_follows_a_job_and_the_export_has_its_last_step(tmp_path):
    program = TORCH_PYTHON, PYTHON_PROGRAMS / "numpy_reader.py", tmp_path
    succeed(*program, ranks=3, env=with_our_python(os.environ))
    expected = np.load(tmp_path / "expected.npz")
    tensors = exported(tmp_path, "--parquet", tmp_path / "tables")
    assert set(tensors) == {"layer/weights", "../items.ids", "../items.rows"}
    np.testing.assert_array_equal(tensors["layer/weights"], expected["weights"])
    (file,) = (tmp_path / "tables").iterdir()
    assert file.name == "%2E.%2Fitems.parquet"
    table = pq.ParquetFile(file).read()
    for ids in tensors["../items.ids"], table["id"].to_numpy():
        np.testing.assert_array_equal(ids, expected["ids"], strict=True)
    for rows in tensors["../items.rows"], np.stack(table["row"].to_numpy()):
        np.testing.assert_array_equal(rows, expected["rows"], strict=True)


@needs_torch
@pytest.mark.parametrize("dense_optimizer", ["ours", "small", "large"])
def test_a_pytorch_job_exports_as_its_state_dict(tmp_path, dense_optimizer):
    program = TORCH_PYTHON, PYTHON_PROGRAMS / "torch_export.py", tmp_path, dense_optimizer
    succeed(*program, env=with_our_python(os.environ))
    expected, tensors = load_file(tmp_path / "expected.safetensors"), exported(tmp_path)
    assert set(tensors) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(tensors[name], values, name)


@pytest.mark.parametrize("sample", ["format-1", "format-2"])
def test_each_format_exports(tmp_path, sample):
    shutil.copytree(ROOT / "tests/samples" / sample / "library", tmp_path / "checkpoints")
    tensors = exported(tmp_path)
    assert tensors["w"].shape == (50,)
    assert tensors["t.rows"].shape == (len(set(tensors["t.ids"])), 8)
    assert tensors["t.rows"].any(axis=1).all()


def test_what_is_refused_leaves_no_file(train, customers, tmp_path):
    model = train(customers, "--model", "wide-deep", "--epochs", 1).model
    job, target, before = model.parent, tmp_path / "exported", model.read_bytes()
    assert "holds no checkpoint" in fail(2, SHARDWELL, "export", tmp_path, "--parquet", target)
    assert "give --safetensors" in fail(2, SHARDWELL, "export", job)
    assert "Choose another file" in fail(2, SHARDWELL, "export", job, "--safetensors", model)
    assert model.read_bytes() == before
    layer = next(checkpoints(job)[-1].glob("rows-*"))
    layer.write_bytes(b"x" + layer.read_bytes()[1:])
    assert layer.name in fail(2, SHARDWELL, "export", job, "--safetensors", target)
    assert not [*tmp_path.glob("*exported*")]
