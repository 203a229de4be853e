#!/usr/bin/env python3
"""Sends a live `shardwell predict` the lines of a file one by one, and prints the time from each
line to its answer, pipes included.

usage: predict.py MODEL FILE
"""

import subprocess
import sys
import time
from pathlib import Path

from running import ROOT


def main() -> None:
    command = [str(ROOT / "build/bin/shardwell"), "predict", "--model", sys.argv[1]]
    lines = [line for line in Path(sys.argv[2]).read_bytes().splitlines(True) if line.strip()]
    times = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        assert live.stdin is not None
        assert live.stdout is not None
        live.stdout.readline()
        for line in lines:
            start = time.perf_counter()
            live.stdin.write(line)
            live.stdin.flush()
            answer = live.stdout.readline()
            times.append(1e6 * (time.perf_counter() - start))
            if not answer or answer.startswith(b"error,"):
                raise SystemExit(f"predict answered {answer!r}")
    first = times[0]
    times.sort()
    median, tail = times[len(times) // 2], times[len(times) * 99 // 100]
    print(f"microseconds: first {first:.0f}, median {median:.0f}, 99th percentile {tail:.0f}")


if __name__ == "__main__":
    main()
