"""What `shardwell train` learns, prints and writes."""

import os
import pty
import random
import subprocess

import idx
import numpy as np
import pytest
from launch import FASHION, SHARDWELL, succeed, unsanitized

OPTIMIZERS = ["sgd", "momentum", "adam", "adamw", "adagrad", "rmsprop", "ftrl"]


def test_the_saved_model_scores_as_the_history_says(train, images):
    result = train(images, "--hidden", "20,10", "--epochs", 3, "--batch", 64, ranks=4)
    x, labels = idx.samples(301, seed=301)
    x, weights = x.reshape(301, -1) / 255, result.weights
    for layer in "fc1", "fc2", "fc3":
        x = np.maximum(x, 0) @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
    loss = np.mean(np.log(np.exp(x).sum(axis=1)) - x[np.arange(301), labels])

    assert list(result.history) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    assert result.history["val_loss"][2] == pytest.approx(loss, abs=1e-5)
    assert result.history["val_accuracy"][2] == np.mean(x.argmax(axis=1) == labels)
    assert [line[:9] for line in result.log.splitlines() if "val_accuracy" in line] == [
        "epoch 1/3",
        "epoch 2/3",
        "epoch 3/3",
    ]
    assert "\r" not in result.log

    expected = {"workers": 3, "ps": 1, "mode": "sync", "device": "cpu", "steps": 48}
    expected |= {"samples": 3000, "train_rows": 1000, "validation_rows": 301}
    assert result.summary.items() >= expected.items()
    parameters = sum(array.size for array in weights.values())
    assert result.summary["shards"][0]["bytes"] == parameters * 12
    assert result.summary["shards"][0]["bytes_in"] == parameters * 4 * 48 * 3


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--optimizer {name}" for name in OPTIMIZERS),
        "--optimizer momentum --nesterov --weight-decay 0.001",
        "--schedule step --decay-epochs 5 --warmup-steps 10",
        "--schedule cosine --clip-norm 0.5 --dropout 0.2",
        "--mode async",
        "--mode async --staleness 1",
    ],
)
def test_it_learns_with(train, images, flags):
    result = train(images, "--hidden", 64, "--batch", 20, *flags.split(), ranks=3)
    assert result.history["val_accuracy"][-1] > 0.95


def test_more_workers_than_samples_in_a_batch(train, images):
    job = ["--hidden", 8, "--batch", 2, "--epochs", 1, "--steps-per-epoch", 20]
    few, many = train(images, *job), train(images, *job, ranks=4)
    assert many.history["loss"] == pytest.approx(few.history["loss"], abs=1e-5)


def test_a_process_alone_says_that_it_plays_both_roles(train, images):
    assert "one process as both worker and ps" in train(images, "--epochs", 1).log


def test_a_terminal_gets_a_bar(images):
    screen, terminal = pty.openpty()
    subprocess.run(
        [SHARDWELL, "train", "--data", images, "--epochs", "1", "--batch", "256"],
        stdin=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        timeout=60,
        check=True,
    )
    assert b"epoch 1/1 [======      " in os.read(screen, 65536)


@unsanitized("it runs past its time-out")
def test_fashion_mnist_in_async_mode_with_8_workers_is_within_a_point_of_sync(train):
    job = ["--hidden", "256,128,100", "--epochs", 6, "--schedule", "cosine"]
    sync = train(FASHION, *job, ranks=3, timeout=300).history["val_accuracy"][-1]
    eight = train(FASHION, *job, "--mode", "async", ranks=9, timeout=300)
    assert sync >= 0.875
    assert eight.summary["workers"] == 8
    assert eight.history["val_accuracy"][-1] >= sync - 0.01


def test_a_newcomer_is_told_of_overfitting_and_of_a_finished_job(tmp_path):
    chance = random.Random(0)
    rows = [
        f"t{row // 2 * 2 if row < 4 else row},u{row // 3},{chance.randrange(2)}"
        for row in range(900)
    ]
    (tmp_path / "noise.csv").write_text("\n".join(["time,user,label", *rows]))
    job = [SHARDWELL, "train", "--data", tmp_path / "noise.csv", "--out", tmp_path / "out"]
    job += ["--validation-split", 0.2, "--epochs", 8]
    log = succeed(*job).stderr
    assert 'ignored: "time"' in log
    assert "val_loss was best in epoch" in log
    assert "a larger --epochs trains on" in succeed(*job).stderr
