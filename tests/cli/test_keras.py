"""`shardwell.keras` on two workers, beside Keras in one process. tests/python has the cases."""

import pytest
from launch import PYTHON_PROGRAMS, TORCH_PYTHON, keras_env, needs_torch, succeed

EVERYWHERE = ["optimizers_for_100_steps", "batch_norm_is_shared", "embeddings", "refusals"]
# These run the same code of ours on every back end, and PyTorch's has nothing to compile.
ON_PYTORCH = ["optimizer_options", "kinds_of_data", "callbacks", "fine_tuning"]


@needs_torch
@pytest.mark.parametrize("backend", ["torch", "tensorflow", "jax"])
def test_two_workers_train_as_one_process(tmp_path, backend):
    cases = EVERYWHERE + ON_PYTORCH * (backend == "torch")
    script = PYTHON_PROGRAMS / "keras_cases.py"
    result = succeed(
        TORCH_PYTHON, script, *cases, ranks=3, cwd=tmp_path, env=keras_env(backend), timeout=300
    )
    assert result.stdout.splitlines() == [f"{case} holds" for case in cases]
