"""What `train` does with no flags is right, and what it prints is true."""

import os
import re
import signal

import numpy as np
import people
import pytest
from launch import MPIRUN, SHARDWELL, Trained, fail, run, succeed
from running import Running, contents, until
from sklearn import linear_model, metrics


def write_numbers(path, *columns):
    np.savetxt(path, np.column_stack(columns), fmt="%.15g", delimiter=",")
    return path


def last_column(trained, data):
    return np.array([float(row[-1]) for row in trained.predict(data)])


@pytest.fixture
def noisy(tmp_path):
    """Two of 30 columns tell of the label, so an MLP soon learns the others by heart."""
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 30))
    y = x[:, 0] + x[:, 1] + 1.5 * random.normal(size=len(x)) > 0
    data = write_numbers(tmp_path / "noisy.csv", x[:3000], y[:3000])
    return data, write_numbers(tmp_path / "held.csv", x[3000:], y[3000:]), x, y


def test_it_stops_before_it_overfits(train, noisy):
    data, held, x, y = noisy
    result = train(data)
    assert "300 rows are held out" in result.log
    assert result.summary["model_epoch"] == np.argmin(result.history["val_loss"]) + 1
    linear = linear_model.LogisticRegression().fit(x[:3000], y[:3000])
    expected = metrics.log_loss(y[3000:], linear.predict_proba(x[3000:]))
    assert metrics.log_loss(y[3000:], last_column(result, held)) < expected + 0.03


def test_named_epochs_train_on_everything(train, noisy):
    summary = train(noisy[0], "--epochs", 3).summary
    assert (summary["train_rows"], summary["model_epoch"]) == (3000, 3)


@pytest.mark.parametrize("then", [[], ["--patience", 3], ["--monitor", "val_auc"]])
def test_the_epoch_that_is_named_is_the_one_that_is_kept(noisy, tmp_path, then):
    data, held, _, y = noisy
    job = [SHARDWELL, "train", "--data", data, "--validation", held, "--out", tmp_path / "out"]
    succeed(*job, "--epochs", 6)
    result = Trained(tmp_path / "out", succeed(*job, "--epochs", 12, *then).stderr)
    kept = result.summary["model_epoch"]
    assert metrics.log_loss(y[3000:], last_column(result, held)) == pytest.approx(
        result.history["val_loss"][kept - 1], abs=1e-4
    )
    for metric, epoch in re.findall(r"(\w+) was best in epoch (\d+)", result.log):
        best = np.argmax if metric == "val_auc" else np.argmin
        assert int(epoch) == best(result.history[metric]) + 1


@pytest.mark.parametrize("shifted", ["label", "feature"])
def test_large_numbers_keep_their_small_differences(train, tmp_path, shifted):
    x = np.random.default_rng(0).uniform(0, 60, 4000).round(3)
    feature, label = (x + 1.7e9 * (name == shifted) for name in ("feature", "label"))
    data = write_numbers(tmp_path / "data.csv", feature, label)
    result = train(data, "--validation", data, "--model", "linear", "--epochs", 5)
    error = np.sqrt(np.mean((last_column(result, data) - label) ** 2))
    assert error < 0.5
    assert min(result.history["val_rmse"]) == pytest.approx(error, abs=0.01)


@pytest.mark.parametrize("row", [0, 1234, -1])
@pytest.mark.parametrize("cache", [False, True])
def test_one_changed_label_makes_other_data(noisy, tmp_path, row, cache):
    data = noisy[0]
    job = [SHARDWELL, "train", "--data", data, "--epochs", 1, "--out", tmp_path / "out"]
    job += ["--cache", tmp_path / "cache"] * cache
    succeed(*job)
    before, time = contents(tmp_path / "out"), data.stat().st_mtime_ns
    lines = data.read_text().splitlines()
    lines[row] = lines[row][:-1] + "10"[int(lines[row][-1])]
    data.write_text("\n".join(lines) + "\n")
    os.utime(data, ns=(time, time))
    assert "other data" in run(*job).stderr
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("flag", [["--resample", 0.5], ["--class-weight", "balanced"]])
@pytest.mark.parametrize("is_added", [False, True])
def test_a_job_does_not_resume_with_another_loss(customers, tmp_path, flag, is_added):
    job = [SHARDWELL, "train", "--data", customers, "--epochs", 1, "--out", tmp_path / "out"]
    succeed(*job, *flag * (not is_added))
    before = contents(tmp_path / "out")
    assert "holds a different job" in run(*job, *flag * is_added).stderr
    assert contents(tmp_path / "out") == before


def test_workers_with_different_data_are_refused(customers, tmp_path):
    other = people.write(tmp_path / "other.csv", people.rows(600, seed=1))
    first, second = ([SHARDWELL, "train", "--data", data] for data in (customers, other))
    result = run(MPIRUN, "-n", 2, *first, ":", "-n", 1, *second)
    assert result.returncode == 2
    assert "other data" in result.stderr


@pytest.mark.parametrize("report", ["history.json", "curves.svg", "summary.json"])
def test_a_report_that_cannot_be_written_does_not_end_training(customers, tmp_path, report):
    (tmp_path / "out" / report / "in the way").mkdir(parents=True)
    log = succeed(
        SHARDWELL, "train", "--data", customers, "--epochs", 3, "--out", tmp_path / "out"
    ).stderr
    assert len([line for line in log.splitlines() if "WARNING" in line and report in line]) == 1
    assert Trained(tmp_path / "out", "").predict(customers)


def test_the_next_run_removes_the_parsed_data_of_a_killed_one(customers, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}
    large = tmp_path / "large.csv"
    large.write_text("0.5,1\n1.5,0\n" * 4_000_000)
    with Running(SHARDWELL, "train", "--data", large, env=env) as parsing:
        until(lambda: [*scratch.glob("*/host *")])
        parsing.signal(signal.SIGSTOP, 0)
        succeed(SHARDWELL, "train", "--data", customers, "--epochs", 1, env=env)
        assert len([*scratch.iterdir()]) == 1
        parsing.signal(signal.SIGKILL, 0)
        parsing.wait()
    succeed(SHARDWELL, "train", "--data", customers, "--epochs", 1, env=env)
    assert not [*scratch.iterdir()]


def test_another_launchers_process_does_not_train_alone(customers):
    env = os.environ | {"WORLD_SIZE": "2"}
    assert "WORLD_SIZE=2" in fail(2, SHARDWELL, "train", "--data", customers, env=env)
