"""Stored models keep predicting. test_checkpoints.py has the checkpoints."""

import csv

import pytest
from launch import ROOT, SHARDWELL, succeed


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
