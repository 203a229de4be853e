"""Standing servers on loopback, and other processes that a benchmark leaves running."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from running import SHARDWELL, Words, output_of

Process = subprocess.Popen[bytes]


def free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{port.getsockname()[1]}" for port in ports]


def start(arguments: Words, program: Path = SHARDWELL) -> Process:
    words = [str(word) for word in (program, *arguments)]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def killed_at_the_end(processes: list[Process]) -> Iterator[list[Process]]:
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@contextlib.contextmanager
def standing_servers(count: int, out: Path | None) -> Iterator[list[Process]]:
    """Programs that start meanwhile connect to them."""
    addresses = free_addresses(count)
    cluster = ",".join(addresses)
    os.environ.update(SHARDWELL_SECRET=secrets.token_hex(32), SHARDWELL_CONNECT=cluster)
    serve = ["serve", "--cluster", cluster, *(["--out", out] if out else [])]
    try:
        with killed_at_the_end(
            [start([*serve, "--listen", each]) for each in addresses]
        ) as servers:
            time.sleep(0.5)
            yield servers
    finally:
        del os.environ["SHARDWELL_CONNECT"]


def job_step() -> int:
    """Of the servers' only job, or 0 while they have none."""
    jobs = json.loads(output_of([SHARDWELL, "status", "--json"]))["jobs"]
    return int(jobs[0]["step"]) if jobs else 0


def status_of(process: Process) -> dict[str, str]:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)


def anonymous_mebibytes(process: Process) -> float:
    return int(status_of(process)["RssAnon"].split()[0]) / 1024
