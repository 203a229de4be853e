"""Keras jobs that are cut short, run in async mode, or lose their tasks."""

import contextlib
import csv
import json

import numpy as np
import pytest
from launch import PYTHON_PROGRAMS, ROOT, TORCH_PYTHON, keras_env, needs_torch, run, succeed
from running import Running, until
from servers import SECRET, free_addresses

pytestmark = needs_torch
ENV = keras_env("torch")
SCRIPT = TORCH_PYTHON, PYTHON_PROGRAMS / "keras_resume.py"


def results(out):
    return [json.loads((out / f"result{worker}.json").read_text()) for worker in (0, 1)]


def logged_epochs(path):
    return (
        [int(row["epoch"]) for row in csv.DictReader(path.read_text().splitlines())]
        if path.exists()
        else []
    )


@pytest.mark.parametrize(
    ("optimizer", "how", "status"), [("adam", "raise", 1), ("nadam", "interrupt", 75)]
)
def test_a_resumed_fit_ends_as_an_undisturbed_one(tmp_path, optimizer, how, status):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    printed = succeed(*SCRIPT, whole, optimizer, ranks=3, env=ENV).stdout
    assert printed.count("Epoch 1/30") == 1
    assert run(*SCRIPT, cut, optimizer, how, 29, ranks=3, env=ENV).returncode == status
    printed = succeed(*SCRIPT, cut, optimizer, ranks=3, env=ENV).stdout
    assert "Epoch 3/30" not in printed

    expected, _ = results(whole)
    assert 5 < len(expected["history"]["loss"]) < 30
    assert len(set(expected["history"]["learning_rate"])) > 2
    for result in results(cut):
        assert result["weights"] == expected["weights"]
        for name, values in expected["history"].items():
            assert result["history"][name] == pytest.approx(values, abs=1e-6)
    assert logged_epochs(cut / "log.csv") == logged_epochs(whole / "log.csv")
    assert "learning_rate" not in (cut / "log.csv").read_text()


def test_async_workers_cover_each_epoch_once_and_agree(tmp_path):
    succeed(*SCRIPT, tmp_path, "adam", ranks=3, env=ENV | {"SHARDWELL_MODE": "async"})
    chief, other = results(tmp_path)
    assert chief == other
    history = chief["history"]
    assert set(np.add(history["tp"], history["fn"])) == {chief["positives"]}
    assert min(history["val_loss"]) < 0.5


def test_the_example_outlives_its_tasks(tmp_path):
    random = np.random.default_rng(0)
    table = random.normal(size=(5000, 5))
    table[:, -1] = table[:, 0] * table[:, 1] + random.normal(0, 0.3, len(table)) > 2
    np.savetxt(tmp_path / "table.csv", table, delimiter=",")
    example = (
        TORCH_PYTHON,
        ROOT / "examples/keras_imbalanced.py",
        tmp_path / "table.csv",
        tmp_path / "run",
    )
    cluster = {"ps": free_addresses(1), "worker": ["w:1", "w:2"]}
    log = tmp_path / "run/history.csv"

    with contextlib.ExitStack() as stack:

        def start(kind, index):
            config = json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})
            env = ENV | {"TF_CONFIG": config, "SHARDWELL_SECRET": SECRET}
            return stack.enter_context(Running(*example, env=env))

        def kill(*tasks):
            for task in tasks:
                task.process.kill()
                task.wait()

        ps, chief, other = start("ps", 0), start("worker", 0), start("worker", 1)
        until(lambda: logged_epochs(log))
        kill(other)
        until(lambda: len(logged_epochs(log)) > 2)
        kill(chief, ps)
        tasks = start("ps", 0), start("worker", 0), start("worker", 1)
        assert [each.wait(240) for each in tasks] == [0] * 3, [each.log for each in tasks]
        assert float(tasks[1].log.split("validation AUC")[1].split()[0]) > 0.95
    epochs = logged_epochs(log)
    assert epochs == list(range(len(epochs)))
    assert (tmp_path / "run/model.keras").exists()
