"""Servers that outlive their workers, and the jobs on them."""

import re

import pytest
from launch import SAVER, SCENARIOS, SHARDWELL, fail, run
from running import checkpoints, until
from servers import JOB, Servers


def test_one_worker_trains_to_the_same_bits_as_under_mpi(train, customers, tmp_path):
    expected = train(customers, *JOB, "--epochs", 3)
    with Servers(2) as servers:
        backwards = ",".join(reversed(servers.addresses))
        result = train(customers, *JOB, "--epochs", 3, "--connect", backwards, env=servers.env)
        assert result.model.read_bytes() == expected.model.read_bytes()
        for name, values in expected.history.items():
            assert result.history[name] == pytest.approx(values, rel=1e-5)

        # A latecomer that knows one address has nothing left to do, and still gets the results.
        late = train(
            customers, *JOB, "--epochs", 3, "--connect", servers.addresses[1], env=servers.env
        )
        assert late.model.read_bytes() == expected.model.read_bytes()
        for other in ["--hidden", 8], ["--ignore", "age"], ["--steps-per-epoch", 3], ["--seed", 1]:
            job = [*JOB, "--epochs", 3, *other]
            refused = run(SHARDWELL, "train", "--data", customers, *job, env=servers.env)
            assert refused.returncode == 2
            assert re.search(
                "a different job without a name|differ in the option seed", refused.stderr
            )


def test_a_job_that_diverges_ends_its_workers_and_not_the_servers():
    with Servers(2) as servers:
        assert "in a row were rejected" in fail(1, SCENARIOS, "diverge", env=servers.env)
        servers.run(SCENARIOS, "train")


def test_jobs_are_kept_apart_listed_stopped_and_dropped(train, images, customers, tmp_path):
    with Servers(2, "--out", tmp_path / "servers") as servers:
        train(images, "--epochs", 1, "--job", "a", env=servers.env)
        other = servers.spawn(
            SHARDWELL, "train", "--data", customers, *JOB, "--epochs", 100_000, "--job", "b"
        )
        until(lambda: servers.job("b").get("samples_per_second"))
        assert {name: job["state"] for name, job in servers.jobs().items()} == {
            "a": "stored",
            "b": "running",
        }
        assert re.search(
            r'"embedding"  \d+ rows of \[16\]', servers.run(SHARDWELL, "status").stdout
        )

        servers.run(SHARDWELL, "stop")
        assert [each.wait() for each in [*servers.ps, other]] == [0, 0, 75]
        assert int(checkpoints(tmp_path / "servers/b")[-1].name.split("-")[-1]) > 0
        servers.start(0)
        servers.start(1)
        servers.run(SHARDWELL, "drop", "--job", "a")
        assert {name: job["state"] for name, job in servers.jobs().items()} == {"b": "stored"}
        assert [*tmp_path.glob("servers/a/dropped-1/*/manifest")]


def test_servers_with_different_folders(tmp_path):
    with Servers(2, "--out", tmp_path / "a") as servers:
        servers.kill(1)
        servers.flags = ["--out", tmp_path / "b"]
        servers.start(1)
        assert "do not see the same --out" in fail(2, SAVER, env=servers.env)


def test_servers_that_never_come():
    servers = Servers(1)
    result = run(SAVER, "timeout=2", env=servers.env)
    assert result.returncode == 1
    assert f"waiting: cannot reach the ps at {servers.connect}" in result.stderr
    assert "gave up after 2 s" in result.stderr
