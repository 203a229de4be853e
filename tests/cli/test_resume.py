"""Running the same `train` command again is always the right thing to do."""

import os
import random
import re
import signal
import time

import people
import pytest
from launch import SHARDWELL, Trained, fail, run, succeed
from running import Running, checkpoints, contents, until

JOB = ["--model", "wide-deep", "--hidden", "64,32", "--dropout", 0.1, "--batch", 16]
JOB += ["--validation-split", 0.2, "--categorical", "user_id"]
KILLS = int(os.environ.get("SHARDWELL_KILLS", "10"))


def command(data, out, *flags):
    return [SHARDWELL, "train", "--data", data, "--out", out, *JOB, *flags]


def assert_same(out, expected):
    result = Trained(out, "")
    assert result.model.read_bytes() == expected.model.read_bytes()
    for name, values in expected.history.items():
        assert result.history[name] == pytest.approx(values, rel=1e-12)
    for name in "steps", "samples", "model_epoch":
        assert result.summary[name] == expected.summary[name]
    assert not [*out.glob("*.partial"), *out.glob("checkpoints/claim-*")]


def kill_once(job, out, ranks, chance, aims_at_a_save):
    """Returns whether the job was killed, and whether that was in a save."""
    newest, old_drafts = checkpoints(out)[-1:], set(out.glob("checkpoints/draft-*"))

    def is_saving():
        return bool(set(out.glob("checkpoints/draft-*")) - old_drafts)

    with Running(*job, ranks=ranks) as running:
        if aims_at_a_save or chance.random() < 0.9:
            running.await_line("validation rows")
            assert re.findall("resuming from (.*)", running.log) == list(map(str, newest))
        time.sleep(chance.uniform(0, 0.1))
        if aims_at_a_save:
            until(lambda: is_saving() or running.process.poll() is not None)
        running.signal(signal.SIGKILL, *chance.sample(range(ranks), chance.choice([1, ranks])))
        return running.wait() != 0, is_saving()


@pytest.mark.parametrize("more", [[], ["--patience", 30]])
def test_killed_at_random_moments(train, customers, tmp_path, more):
    flags = ["--epochs", 20, *more]
    expected = train(customers, *JOB, *flags, ranks=3)
    chance = random.Random(0)
    kills = kills_in_saves = jobs = 0
    while kills < KILLS or not kills_in_saves:
        out = tmp_path / f"job{(jobs := jobs + 1)}"
        while not (out / "summary.json").exists() and (kills < KILLS or not kills_in_saves):
            ps = chance.choice([1, 2, 3])
            job = command(customers, out, *flags, "--checkpoint-every", 7, "--ps", ps)
            killed, in_a_save = kill_once(
                job, out, 2 + ps, chance, kills % 3 == 2 or kills >= KILLS
            )
            kills, kills_in_saves = kills + killed, kills_in_saves + in_a_save
        succeed(*command(customers, out, *flags), ranks=3)
        assert_same(out, expected)
    print(f"{kills} kills, {kills_in_saves} of them in a save, over {jobs} jobs")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
@pytest.mark.parametrize(("ranks", "rank"), [(None, 0), (3, 0), (3, 2)])
def test_a_signal_to_any_rank(train, customers, tmp_path, number, ranks, rank):
    out = tmp_path / "out"
    with Running(*command(customers, out, "--epochs", 100_000), ranks=ranks) as running:
        running.await_line("epoch 1/")
        running.signal(number, rank)
        assert running.wait() == 75
        (step,) = re.findall(r"stopped after step (\d+)", running.log)
    assert checkpoints(out)[-1].name.endswith(f"-step-{step}")

    epochs = int(step) // 30 + 2
    succeed(*command(customers, out, "--epochs", epochs), ranks=ranks)
    assert Trained(out, "").summary["resumed_from_step"] == int(step)
    assert_same(out, train(customers, *JOB, "--epochs", epochs, ranks=ranks))


def test_async_mode_resumes_with_other_workers_and_counts_each_sample_once(customers, tmp_path):
    job = command(customers, tmp_path, "--mode", "async", "--checkpoint-every", 11)
    with Running(*job, "--epochs", 100_000, ranks=4) as running:
        until(lambda: len(checkpoints(tmp_path)) == 3)
        running.signal(signal.SIGKILL, 2)
        assert running.wait() != 0
    epochs = int(checkpoints(tmp_path)[-1].name.split("-")[-1]) // 30 + 2
    succeed(*job, "--epochs", epochs, ranks=3)
    result = Trained(tmp_path, "")
    counts = zip(*(result.history[name] for name in ("tp", "fp", "tn", "fn")), strict=True)
    assert [sum(each) for each in counts] == [480] * epochs
    assert checkpoints(tmp_path)[-1].name.endswith(f"-step-{30 * epochs}")


@pytest.mark.parametrize("label", [[], ["--label", "score"]])
def test_more_epochs_train_on(train, customers, label):
    out = train(customers, *JOB, *label, "--epochs", 2).out
    moved = customers.rename(customers.with_name("moved.csv"))
    succeed(*command(moved, out, *label, "--epochs", 5))
    assert Trained(out, "").summary["resumed_from_step"] == 60
    assert_same(out, train(moved, *JOB, *label, "--epochs", 5))
    assert "has reached epoch 5" in run(*command(moved, out, *label, "--epochs", 3)).stderr


def test_a_finished_job_gets_its_results_back(train, images):
    result = train(images, "--epochs", 1)
    before = result.model.read_bytes()
    result.model.unlink()
    rerun = succeed(SHARDWELL, "train", "--data", images, "--epochs", 1, "--out", result.out)
    assert "epoch 1/1" not in rerun.stderr
    assert result.model.read_bytes() == before


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (["--hidden", 8], "it has --model wide-deep --hidden 64,32 --embedding-dim 16, not"),
        (["--seed", 1], "its seed is 0, not 1"),
        (["--ignore", "age"], "other flags for the data"),
        (["--optimizer", "sgd"], "Adam"),
        ("one row", "it has other data"),
        ("columns", "a different job needs another folder"),
        ("no checkpoints", "it has a model and no checkpoint"),
    ],
)
def test_a_different_job_is_refused_and_left_untouched(train, customers, other, expected):
    out = train(customers, *JOB, "--epochs", 1).out
    if other == "one row":
        rows = list(people.rows(600))
        rows[411][4] = "0.12345"
        people.write(customers, rows)
    elif other == "columns":
        people.write(customers, [row[2:] for row in people.rows(600)], people.HEADER[2:])
    elif other == "no checkpoints":
        (out / "checkpoints").rename(out / "elsewhere")
    before = contents(out)
    result = run(*command(customers, out, *(other if isinstance(other, list) else [])), ranks=3)
    assert result.returncode == 2
    assert result.stderr.count(expected) == 1, result.stderr
    assert contents(out) == before


def test_a_folder_that_a_live_job_uses_is_refused(customers, tmp_path):
    job = command(customers, tmp_path / "out", "--epochs", 100_000)
    with Running(*job) as running:
        running.await_line("epoch 1/")
        assert "is in use by a job that is still running" in fail(2, *job, ranks=3)
        running.signal(signal.SIGTERM, 0)
        assert running.wait() == 75


@pytest.mark.parametrize("source", ["folder", "checkpoint", "model"])
def test_init_from_carries_weights_tables_and_scaling(train, customers, tmp_path, source):
    old = train(customers, *JOB, "--epochs", 3)
    path = {"folder": old.out, "checkpoint": checkpoints(old.out)[-1], "model": old.model}[source]
    rows = [row[::-1] for row in people.rows(100, seed=1)]
    today = people.write(tmp_path / "today.csv", rows, people.HEADER[::-1])
    frozen = ["--epochs", 1, "--lr", 0, "--table-lr", 0, "--init-from", path]
    new = train(today, *JOB, *frozen, "--ps", 2, ranks=4)
    assert new.summary["resumed_from_step"] == 0
    assert new.predict(customers) == old.predict(customers)

    other = run(*command(today, tmp_path / "other", "--init-from", path, "--hidden", 3))
    assert other.returncode == 2
    assert "--hidden 64,32" in other.stderr


def test_init_from_carries_the_optimizer_state(train, customers):
    # With one batch an epoch, a new job's first step is the old job's next.
    job = ["--model", "wide-deep", "--batch", 600]
    old = train(customers, *job, "--epochs", 4)
    expected = train(customers, *job, "--epochs", 5).weights["fc1.weight"]
    warm, cold = (
        train(customers, *job, "--epochs", 1, "--init-from", p) for p in (old.out, old.model)
    )
    assert abs(warm.weights["fc1.weight"] - expected).max() < 1e-6
    assert abs(cold.weights["fc1.weight"] - expected).max() > 1e-4


def test_inspect(train, customers):
    out = train(
        customers, *JOB, "--epochs", 2, "--checkpoint-every", 10, "--keep-checkpoints", 2
    ).out
    listing = succeed(SHARDWELL, "inspect", out).stdout
    assert listing.count("a sound checkpoint of step 60") == 2
    assert '"embedding"  46 rows of 16' in listing
    assert "a sound model, --model wide-deep" in listing
    assert "holds no checkpoint" in fail(2, SHARDWELL, "inspect", customers.parent)
    assert "name a PATH" in fail(2, SHARDWELL, "inspect")
