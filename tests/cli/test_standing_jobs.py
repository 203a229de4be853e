"""Standing servers keep each job apart, keep what they have acknowledged, and no more in memory."""

import resource
import sys

import pytest
from launch import PYTHON_ENV, SAVER, SHARDWELL, Trained, fail, run, succeed
from running import until
from servers import JOB, SECRET, Servers


def python(servers, body, **options):
    code = f"import shardwell as sw\ndef body(worker):\n    {body}\nsw.run(body, **{options})"
    return run(sys.executable, "-c", code, env=servers.env | PYTHON_ENV)


def test_a_second_run_without_a_name_is_not_taken_for_the_first(customers, tmp_path):
    with Servers(1, "--out", tmp_path / "servers") as servers:
        train = [SHARDWELL, "train", "--data", customers, *JOB, "--epochs", 2]
        servers.run(*train, "--lr", 0.01)
        servers.run(*train, "--lr", "1e-2")
        refused = run(*train, "--lr", 0.1, env=servers.env)
        assert refused.returncode == 2
        assert "--lr 0.01, where this run has --lr 0.1" in refused.stderr
        servers.run(*train, "--lr", 0.1, "--job", "default")


def test_nor_is_a_program_with_another_rate(tmp_path):
    with Servers(1, "--out", tmp_path) as servers:
        declare = "worker.tensor('w', (1,), optimizer=sw.Sgd(lr={}))"
        assert python(servers, declare.format(0.1)).returncode == 0
        assert "Give each run a name" in python(servers, declare.format(0.2)).stderr
        assert python(servers, declare.format(0.2), job="default").returncode == 0


def test_workers_with_folders_of_their_own_each_get_the_best_model(customers, tmp_path):
    with Servers(1) as servers:
        train = [SHARDWELL, "train", "--data", customers, *JOB, "--lr", 0.03, "--epochs", 30]
        workers = [servers.spawn(*train, "--out", tmp_path / name) for name in "ab"]
        assert [each.wait() for each in workers] == [0, 0]
    first, second = (Trained(tmp_path / name, "") for name in "ab")
    assert first.summary["model_epoch"] < 30
    assert first.model.read_bytes() == second.model.read_bytes()


def test_a_save_that_fails_is_tried_again(tmp_path):
    with Servers(1, "--out", tmp_path) as servers:
        server = servers.ps[0].pid_of(0)
        resource.prlimit(server, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        assert "keep the job, and try again" in servers.run(SAVER, "steps=20").stderr
        resource.prlimit(server, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: servers.job().get("state") == "stored")
        assert "resumed 20 20 20" in servers.run(SAVER, "steps=20").stdout


def test_queued_records_outlast_a_restart(tmp_path):
    queue = "worker.sit_out(); q = worker.queue('q', {'x': sw.Field('int64')})"
    with Servers(1, "--out", tmp_path) as servers:
        assert (
            python(servers, f"{queue}; [q.push({{'x': i}}) for i in range(9)]; q.pop()").returncode
            == 0
        )
        servers.run(SHARDWELL, "stop")
        servers.ps[0].wait()
        assert "a queue of 8 records" in succeed(SHARDWELL, "inspect", tmp_path / "default").stdout
        servers.start(0)
        rest = python(servers, f"{queue}; print(*[q.pop()['x'] for _ in range(q.size())])")
        assert rest.stdout == "1 2 3 4 5 6 7 8\n", rest.stderr


@pytest.mark.parametrize("saves", [True, False])
def test_the_memory_limit_is_for_all_jobs_that_are_not_unloaded(tmp_path, saves):
    with Servers(1, "--memory-limit", "10M", *["--out", tmp_path] * saves) as servers:
        first, second = (
            python(servers, "worker.tensor('w', (1_500_000,))", job=name) for name in "ab"
        )
        assert first.returncode == 0, first.stderr
        assert (second.returncode == 0) == saves, second.stderr
        assert ("for all jobs together" in second.stderr) != saves


def test_a_secret_that_all_can_read_is_refused(tmp_path):
    (secret := tmp_path / "secret").write_text(SECRET)
    secret.chmod(0o644)
    serve = [SHARDWELL, "serve", "--listen", Servers(1).connect, "--secret-file", secret]
    assert "mode 600" in fail(2, *serve)
