#!/usr/bin/env python3
"""Runs a standard job, and any peers, in turns, and prints their samples a second."""

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MPIRUN = str(ROOT / "scripts/mpirun-here")
DENSE = "--data /usr/share/datasets/fashion-mnist --hidden 256,128,100 --batch 256 --optimizer adam"

Contender = Callable[[], float]


def output_of(command: Sequence[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode != 0:
        raise SystemExit(f"{shlex.join(command)} failed:\n{result.stderr}")
    return result.stdout


def last_number(command: Sequence[str]) -> float:
    return float(output_of(command).split()[-1])


def benchmark(name: str, ranks: int) -> float:
    return last_number([MPIRUN, "-n", str(ranks), str(ROOT / "build/bench" / name)])


def train_dense(ranks: int, ps: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        train = [MPIRUN, "-n", str(ranks), str(ROOT / "build/bin/shardwell"), "train"]
        output_of([*train, *DENSE.split(), "--epochs", "5", "--ps", ps, "--out", out])
        return float(json.loads(Path(out, "summary.json").read_text())["samples_per_second"])


JOBS: dict[str, dict[str, Contender]] = {
    "dense": {
        "2 workers, 1 ps": partial(train_dense, 3, "1"),
        "2 workers, colocated": partial(train_dense, 2, "colocated"),
        "compute floor": partial(benchmark, "dense_floor", 2),
    },
    "sparse": {"2 workers, 1 ps": partial(benchmark, "sparse", 3)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="a command that does the same job and prints its samples a second last",
    )
    arguments = parser.parse_args()

    contenders = dict(JOBS[arguments.job])
    for name, command in arguments.peer:
        contenders[name] = partial(last_number, shlex.split(command))
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(arguments.rounds):
        for name, contender in contenders.items():
            rates[name].append(contender())

    first = statistics.median(next(iter(rates.values())))
    print(f"{'samples a second':<28}{'median':>10}{'lowest':>10}{'highest':>10}{'first/this':>12}")
    for name, runs in rates.items():
        median = statistics.median(runs)
        figures = f"{median:>10,.0f}{min(runs):>10,.0f}{max(runs):>10,.0f}{first / median:>12.2f}"
        print(f"{name:<28}{figures}")


if __name__ == "__main__":
    main()
