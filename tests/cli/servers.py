"""Standing servers on loopback, for as long as a test needs them."""

import contextlib
import json
import os
import random
import signal
import socket

from launch import SHARDWELL, succeed
from running import Running, until

SECRET = "only-for-the-tests-0123456789"
ENV = os.environ | {"SHARDWELL_SECRET": SECRET}
JOB = ["--model", "wide-deep", "--hidden", 16, "--validation-split", 0.2, "--batch", 16]


def is_free(port):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_addresses(count):
    """Below the ports that Linux deals out, which another test could get while a ps restarts."""
    ports = filter(is_free, random.sample(range(10_000, 32_768), 100))
    return [f"127.0.0.1:{next(ports)}" for _ in range(count)]


class Servers(contextlib.ExitStack):
    def __init__(self, count, *flags):
        super().__init__()
        self.addresses = free_addresses(count)
        self.connect = ",".join(self.addresses)
        self.env = ENV | {"SHARDWELL_CONNECT": self.connect}
        self.flags = flags
        self.ps = [None] * count

    def __enter__(self):
        for index in range(len(self.ps)):
            self.start(index)
        return self

    def start(self, index):
        where = ["--listen", self.addresses[index], "--cluster", self.connect]
        self.ps[index] = self.spawn(SHARDWELL, "serve", *where, *self.flags)
        self.ps[index].await_line("is listening")

    def kill(self, index):
        self.ps[index].signal(signal.SIGKILL, 0)
        self.ps[index].wait()

    def spawn(self, *command):
        return self.enter_context(Running(*command, env=self.env))

    def run(self, *command):
        return succeed(*command, env=self.env)

    def jobs(self):
        return {
            job["name"]: job
            for job in json.loads(self.run(SHARDWELL, "status", "--json").stdout)["jobs"]
        }

    def job(self, name="default"):
        return self.jobs().get(name, {"step": 0, "workers": []})

    def advance(self, steps):
        goal = self.job()["step"] + steps
        until(lambda: self.job()["step"] >= goal)
