#!/usr/bin/env python3
"""Measures the default saves of a standing ps on the sparse job: what they cost, and what a kill
would lose. Then exports a table of 2 GB that a PyTorch job has left, and reads it back, for
which it needs pandas."""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from running import OUR_PACKAGE, PROGRAMS, ROOT, SHARDWELL, TORCH_PYTHON, Words, output_of
from safetensors.numpy import load_file
from standing import job_step, killed_at_the_end, standing_servers, start


def stored_step(out: Path) -> int:
    return max((int(each.name.split("-")[-1]) for each in out.glob("*/*/0*-step-*")), default=0)


def run_sparse_job(seconds: float, out: Path, *, saves: bool) -> tuple[float, float]:
    """Steps a second once the table is full, and the most seconds of steps that were not stored."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(standing_servers(1, out if saves else None))
        stack.enter_context(killed_at_the_end([start([10**6], PROGRAMS / "sparse") for _ in "12"]))
        history: list[tuple[int, float]] = []
        while (step := job_step()) < 100:
            history = [(0, time.monotonic())]
            time.sleep(0.2)
        began, first, at_risk = time.monotonic(), step, 0.0
        while (now := time.monotonic()) < began + seconds:
            history.append((step := job_step(), now))
            stored = stored_step(out)
            at_risk = max(at_risk, now - max(at for each, at in history if each <= stored))
            time.sleep(0.4)
        return (step - first) / (history[-1][1] - began), at_risk


def measure_saves(seconds: float, rounds: int) -> None:
    runs: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for saves in [True, False] * rounds:
        with tempfile.TemporaryDirectory() as out:
            runs[saves].append(run_sparse_job(seconds, Path(out), saves=saves))
    rates = {saves: [round(rate, 1) for rate, _ in each] for saves, each in runs.items()}
    cost = 1 - statistics.median(rates[True]) / statistics.median(rates[False])
    print(f"steps a second with saves {rates[True]}, without {rates[False]}: a cost of {cost:.1%}")
    print(f"a kill would have lost at most {max(risk for _, risk in runs[True]):.1f} s")


def cost_of(command: Words) -> str:
    began = time.monotonic()
    process = subprocess.Popen([str(word) for word in command])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit("the export has failed")
    return f"{time.monotonic() - began:.1f} s, at most {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def measure_export() -> None:
    with tempfile.TemporaryDirectory() as out:
        script = [TORCH_PYTHON, ROOT / "bench/torch_table.py"]
        output_of([*script, "train", out], **OUR_PACKAGE)
        for flag, name in ("--safetensors", "all.safetensors"), ("--parquet", "tables"):
            print(flag, cost_of([SHARDWELL, "export", out, flag, Path(out, name)]), flush=True)
        print(output_of([*script, "compare", out], **OUR_PACKAGE), end="")
        import pandas  # Only now, since a child starts with the peak memory of its parent.

        table = pandas.read_parquet(Path(out, "tables/movies.parquet"))
        tensors = load_file(Path(out, "all.safetensors"))
        for column, name in ("id", "movies.ids"), ("row", "movies.rows"):
            if not np.array_equal(np.stack(table[column][::100]), tensors[name][::100]):
                raise SystemExit("the two exports differ")
        print(f"pandas has read back {len(table)} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["saves", "export"])
    parser.add_argument("--seconds", type=float, default=25, help="of each run of the sparse job")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    measure_saves(flags.seconds, flags.rounds) if flags.what == "saves" else measure_export()
