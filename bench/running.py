"""How the benchmarks start programs and read their results."""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MPIRUN = ROOT / "scripts/mpirun-here"
SHARDWELL = ROOT / "build/bin/shardwell"
PROGRAMS = ROOT / "build/bench"
TORCH_PYTHON = ROOT / "build/torch/bin/python"  # That of the tests.
OUR_PACKAGE = {"PYTHONPATH": str(ROOT / "python"), "LD_LIBRARY_PATH": str(ROOT / "build/lib")}
FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
DENSE = ["--data", FASHION_MNIST, "--hidden", "256,128,100", "--optimizer", "adam"]

Words = list[Any]


def output_of(command: Words, **variables: str) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(
        words, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=os.environ | variables
    )
    if result.returncode != 0:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def last_number(command: Words, **variables: str) -> float:
    return float(output_of(command, **variables).split()[-1])


def in_cluster(hosts: int, rate: str = "") -> Words:
    """Runs what follows on the head node of a test cluster, whose links have this rate."""
    return ["env", f"CLUSTER_HOSTS={hosts}", f"CLUSTER_RATE={rate}", ROOT / "scripts/test-cluster"]


def across_hosts(count: int, rate: str = "") -> Words:
    """mpirun with one rank on each of so many hosts of the test cluster."""
    hosts = ",".join(f"n{number + 1}" for number in range(count))
    return [*in_cluster(count, rate), "mpirun", "--bind-to", "none", "--host", hosts]


def train(launcher: Words, *flags: Any) -> dict[str, Any]:
    """The summary, with the last value of each metric."""
    with tempfile.TemporaryDirectory() as out:
        output_of([*launcher, SHARDWELL, "train", *flags, "--out", out])
        history = json.loads(Path(out, "history.json").read_text())
        summary: dict[str, Any] = json.loads(Path(out, "summary.json").read_text())
    return summary | {name: values[-1] for name, values in history.items()}


def colocated_across_hosts(rate: str, **variables: str) -> Words:
    """For a Python program of ours, with a worker on each of two hosts."""
    exported = OUR_PACKAGE | {"SHARDWELL_PS": "colocated"} | variables
    exports = [word for name, value in exported.items() for word in ("-x", f"{name}={value}")]
    return [*across_hosts(2, rate), *exports]
