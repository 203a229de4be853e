"""Workers that come and go."""

import re
import signal
import subprocess

import pytest
from launch import FASHION, SAVER, SHARDWELL, Trained, computes_much, succeed
from running import ENDLESS, until
from servers import Servers


def peers_of(pid):
    listing = subprocess.check_output(["ss", "-Htanp"], text=True).splitlines()
    return sorted(line.split()[4] for line in listing if f"pid={pid}," in line)


@computes_much
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_workers_come_and_go_and_a_ps_restarts(train, tmp_path, mode):
    job = ["--hidden", 64, "--batch", 64, "--epochs", 6, "--mode", mode, "--schedule", "cosine"]
    expected = train(FASHION, *job).history["val_accuracy"][-1]
    worker = [
        SHARDWELL,
        "train",
        "--data",
        FASHION,
        *job,
        "--out",
        tmp_path / "run",
        "--checkpoint-every",
        100,
    ]
    with Servers(2, "--out", tmp_path / "servers") as servers:
        workers = [servers.spawn(*worker)]
        servers.advance(20)
        workers += [servers.spawn(*worker) for _ in range(3)]
        for each in workers:
            each.await_line("validation rows")
        servers.advance(50)
        assert len(servers.job()["workers"]) == 4
        assert [peers_of(each.pid_of(0)) for each in workers] == [sorted(servers.addresses)] * 4

        workers[0].signal(signal.SIGKILL, 0)  # The chief.
        workers[1].signal(signal.SIGTERM, 0)
        assert workers[1].wait() == 75, workers[1].log + servers.ps[0].log
        servers.advance(30)
        servers.kill(1)
        servers.start(1)
        assert [each.wait(200) for each in workers[2:]] == [0, 0]
        assert all(
            "ps 1 (at" in each.log and "Connecting again" in each.log for each in workers[2:]
        )

    result = Trained(tmp_path / "run", "")
    print(mode, result.history["val_accuracy"][-1], "undisturbed", expected)
    assert result.history["val_accuracy"][-1] == pytest.approx(expected, abs=0.01)
    assert result.summary["transport"] == "socket"
    assert len(result.predict(FASHION)) == 10_000


def test_a_late_worker_gets_the_trained_values():
    with Servers(2) as servers:
        servers.run(SAVER, "steps=4")
        late = servers.run(SAVER, "steps=9").stdout
    assert "resumed 4 4 4" in late
    assert re.search("digest .*", late)[0] in succeed(SAVER, "steps=9").stdout


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_frozen_worker_is_dropped_and_comes_back(mode):
    with Servers(2) as servers:
        servers.env["SHARDWELL_MODE"] = mode
        workers = [servers.spawn(*ENDLESS, "size=2000000", "timeout=2") for _ in range(2)]
        until(lambda: len(servers.job()["workers"]) == 2)
        servers.advance(5)
        workers[1].signal(signal.SIGSTOP, 0)
        servers.ps[0].await_line("is lost: nothing was heard of it for 2 s")
        servers.advance(5)
        workers[1].signal(signal.SIGCONT, 0)
        until(lambda: len(servers.job()["workers"]) == 2)
        assert "Connecting again" not in workers[0].log
