#!/usr/bin/env python3
"""Prints the memory, files and threads of two standing servers while workers come and go."""

import argparse
import random
import signal
import tempfile
import time
from pathlib import Path

from running import DENSE
from standing import (
    Process,
    anonymous_mebibytes,
    job_step,
    killed_at_the_end,
    standing_servers,
    start,
    status_of,
)

WORKERS = 3
REPORTS = 10


def holdings(process: Process) -> str:
    files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    return f"{anonymous_mebibytes(process):.1f} | {files} | {int(status_of(process)['Threads'])}"


def churn(minutes: float, out: Path) -> None:
    train = ["train", *DENSE, "--epochs", 100_000, "--checkpoint-every", 1000]
    chance = random.Random(0)

    print("| minute | workers so far | steps |" + " MiB | files | threads |" * 2)
    with (
        standing_servers(2, out) as servers,
        killed_at_the_end([start(train) for _ in range(WORKERS)]) as workers,
    ):
        began, started = time.monotonic(), WORKERS
        for report in range(1, REPORTS + 1):
            while time.monotonic() < began + minutes * 60 * report / REPORTS:
                time.sleep(chance.uniform(0.2, 1.8))
                if any(process.poll() is not None for process in servers + workers):
                    raise RuntimeError("a process has ended by itself")
                workers[0].send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
                workers[0].wait(60)
                workers[:] = [*workers[1:], start(train)]
                started += 1
            steps = job_step()
            held = " | ".join(map(holdings, servers))
            print(f"| {minutes * report / REPORTS:g} | {started} | {steps} | {held} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with tempfile.TemporaryDirectory() as folder:
        churn(parser.parse_args().minutes, Path(folder))
