"""Standing servers that end, and start again from their checkpoints."""

import shutil
import signal

import pytest
from launch import SAVER, SHARDWELL, Trained, run
from running import ENDLESS, checkpoints, until
from servers import JOB, Servers


@pytest.mark.parametrize("mode", [["sync"], ["async"], ["async", "--staleness", 1]])
@pytest.mark.parametrize("ps", [0, 1])
def test_each_sample_counts_once_after_a_rollback(customers, tmp_path, mode, ps):
    worker = [
        SHARDWELL,
        "train",
        "--data",
        customers,
        *JOB,
        "--epochs",
        60,
        "--mode",
        *mode,
        "--out",
        tmp_path / "run",
    ]
    with Servers(2, "--out", tmp_path / "servers") as servers:
        workers = [servers.spawn(*worker, "--checkpoint-every", 50) for _ in range(2)]
        servers.advance(120)
        servers.kill(ps)
        servers.start(ps)
        assert [each.wait() for each in workers] == [0, 0]
    history = Trained(tmp_path / "run", "").history
    for prefix, rows in ("", 480), ("val_", 120):
        counts = zip(*(history[prefix + name] for name in ("tp", "fp", "tn", "fn")), strict=True)
        assert [sum(each) for each in counts] == [rows] * 60


def test_lost_updates_are_reported(tmp_path):
    with Servers(2, "--out", tmp_path) as servers:
        servers.env["SHARDWELL_MODE"] = "async"
        worker = servers.spawn(*ENDLESS)
        servers.advance(10)
        servers.kill(0)
        servers.start(0)
        worker.await_line("gone back to its checkpoint of step 0: at least")


@pytest.mark.parametrize("lost", ["no --out", "a part", "the folder"])
def test_a_missing_shard_is_an_error_and_never_a_fresh_start(tmp_path, lost):
    with Servers(2, *([] if lost == "no --out" else ["--out", tmp_path])) as servers:
        worker = servers.spawn(*ENDLESS)
        servers.advance(10)
        servers.kill(1)
        if lost == "a part":
            (checkpoints(tmp_path / "default")[0] / "part-1").unlink()
        elif lost == "the folder":
            shutil.rmtree(tmp_path / "default")
        servers.start(1)
        expected = "part-1 is missing" if lost == "a part" else "has lost shards"
        assert worker.wait() in (1, 2)
        assert expected in worker.log
        assert expected in run(SAVER, env=servers.env).stderr
        servers.run(SHARDWELL, "drop", "--job", "default")
        assert "resumed 0" in servers.run(SAVER).stdout


def test_sigterm_saves_so_that_a_restart_loses_nothing(tmp_path):
    with Servers(2, "--out", tmp_path) as servers:
        worker = servers.spawn(*ENDLESS)
        servers.advance(10)
        servers.ps[1].signal(signal.SIGTERM, 0)
        assert servers.ps[1].wait() == 75
        servers.start(1)
        until(lambda: worker.log.count("resumed") == 2)
        assert "gone back" not in worker.log
