"""Standing servers answer only those who have the secret, and one bad caller harms no other."""

import os
import random
import signal
import socket
import stat

import pytest
from launch import BUILD, SAVER, SHARDWELL, fail, succeed
from running import ENDLESS, Running, until
from servers import SECRET, Servers, free_addresses


def test_another_secret_is_refused_and_none_is_logged():
    with Servers(1) as servers:
        wrong = servers.env | {"SHARDWELL_SECRET": "another-secret-0123456789"}
        message = fail(2, SAVER, env=wrong)
        assert "has another secret" in message
        assert "has another secret" in fail(2, SHARDWELL, "stop", env=wrong)
        servers.run(SAVER)
        assert "lacks the secret" in servers.ps[0].log
        assert "0123456789" not in servers.ps[0].log + message


@pytest.mark.parametrize("saved", ["{}\n", "{}\r\n", "\ufeff{} \n\n"])
def test_a_secret_file_as_editors_save_it(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved.format(SECRET).encode())
    (tmp_path / "secret").chmod(0o600)
    with Servers(1) as servers:
        succeed(
            SHARDWELL, "status", "--connect", servers.connect, "--secret-file", tmp_path / "secret"
        )


def test_on_loopback_each_user_gets_a_secret(tmp_path):
    (address,) = free_addresses(1)
    own, other = ({"XDG_CONFIG_HOME": str(tmp_path / user), "PATH": os.defpath} for user in "ab")
    with Running(SHARDWELL, "serve", "--listen", address, env=own) as server:
        server.await_line("is listening")
        succeed(SHARDWELL, "status", "--connect", address, env=own)
        assert "another secret" in fail(2, SHARDWELL, "status", "--connect", address, env=other)
    secret = tmp_path / "a/shardwell/secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    secret.chmod(0o644)
    assert "other users can get at" in fail(2, SHARDWELL, "status", "--connect", address, env=own)


def test_a_secret_is_required_beyond_loopback():
    serve = [SHARDWELL, "serve", "--listen", "0.0.0.0:0"]
    assert "need a shared secret" in fail(2, *serve)
    assert "16 to" in fail(2, *serve, env=os.environ | {"SHARDWELL_SECRET": "short"})


@pytest.mark.parametrize("name", ["../up", "/abs", "..", "a b", "x" * 101])
def test_a_job_cannot_name_a_path(images, tmp_path, name):
    with Servers(1, "--out", tmp_path / "servers") as servers:
        for command in ["train", "--data", images], ["drop"]:
            assert "a job's name has" in fail(
                2, SHARDWELL, *command, "--job", name, env=servers.env
            )


def test_strangers_harm_no_worker():
    with Servers(1) as servers:
        worker = servers.spawn(*ENDLESS)
        until(lambda: servers.job()["step"])
        address = ("127.0.0.1", int(servers.connect.split(":")[1]))
        for _ in range(400):
            servers.enter_context(
                socket.create_connection(address)
            )  # Idle, and more than it keeps.
        for junk in (
            b"GET / HTTP/1.1\r\n\r\n",
            b"\x16\x03\x01\xff\xff",
            random.Random(0).randbytes(9999),
        ):
            servers.enter_context(socket.create_connection(address)).sendall(junk)
        step = servers.job()["step"]
        until(lambda: servers.job()["step"] > step)
        assert "shardwell" not in worker.log


def test_a_worker_that_breaks_the_protocol_or_dies_in_a_step_changes_no_bit():
    with Servers(1) as servers:
        honest = servers.spawn(*ENDLESS, "nap=5")
        until(lambda: servers.job()["step"])
        assert "past their memory limit" in servers.run(BUILD / "tests/rogue").stdout
        servers.ps[0].await_line("is lost: its connection has closed")
        honest.signal(signal.SIGTERM, 0)
        assert honest.wait() == 75
        assert "Connecting again" not in honest.log
        assert "\x1b" not in servers.ps[0].log

        steps = f"steps={servers.job()['step'] + 3}"
        assert servers.run(SAVER, steps).stdout.split("digest")[1] in succeed(SAVER, steps).stdout
