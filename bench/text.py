#!/usr/bin/env python3
"""Makes CSV files of several shapes, and prints how fast one core loads each. Then trains on one
of them and on ten times its rows, as CSV and as Parquet, and prints the time and the workers' own
memory."""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
from running import MPIRUN, ROOT, last_number

Row = Callable[[random.Random], str]


def clicks(draw: random.Random) -> str:
    """13 counts and 26 hashed categories, as in click logs."""
    counts = [str(int(draw.paretovariate(0.7))) if draw.random() < 0.8 else "" for _ in range(13)]
    ids = [f"{int(draw.paretovariate(0.4)) * 2654435761 % 2**32:08x}" for _ in range(26)]
    return ",".join([*counts, *ids, str(draw.randrange(2))])


def census(draw: random.Random) -> str:
    """6 whole numbers and 8 words, with a space after each comma."""
    words = ["Private", "Never-married", "Bachelors", "Adm-clerical", "Male", "White", "?"]
    numbers = [str(draw.randrange(10**digits)) for digits in (2, 5, 1, 1, 1, 2)]
    return ", ".join([*numbers, *draw.choices(words, k=8), draw.choice(["<=50K", ">50K"])])


def quoted(draw: random.Random) -> str:
    """The same with every field in quotes."""
    return '"' + census(draw).replace(", ", '","') + '"'


def decimals(draw: random.Random) -> str:
    """30 numbers with six decimals."""
    return ",".join([*(f"{draw.gauss(0, 1):.6f}" for _ in range(30)), str(draw.randrange(2))])


def doubles(draw: random.Random) -> str:
    """30 numbers with all their digits, as pandas writes them."""
    return ",".join([*(repr(draw.gauss(0, 1)) for _ in range(30)), str(draw.randrange(2))])


def pixels(draw: random.Random) -> str:
    """784 bytes, half of them 0."""
    cells = [str(draw.randrange(256) * draw.randrange(2)) for _ in range(784)]
    return ",".join([*cells, str(draw.randrange(10))])


def write(path: Path, row: Row, megabytes: int) -> None:
    draw = random.Random(0)
    block = ""
    while len(block) < 4_000_000:
        block += row(draw) + "\n"
    with path.open("w") as file:
        for _ in range(megabytes // 4):
            file.write(block)


def as_parquet(path: Path) -> Path:
    """Without dictionaries or compression, which would make little of the repeated rows."""
    target = path.with_suffix(".parquet")
    options = pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=64 << 20)
    batches = pyarrow.csv.open_csv(path, options)
    with pyarrow.parquet.ParquetWriter(
        target, batches.schema, use_dictionary=False, compression="none"
    ) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return target


def own_kibibytes(launcher: int) -> int:
    """The most anonymous memory that one of the launcher's ranks has now."""
    most = 0
    with suppress(OSError, IndexError):
        for rank in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
            status = Path(f"/proc/{rank}/status").read_text()
            most = max(most, int(status.split("RssAnon:")[1].split()[0]))
    return most


def train(path: Path) -> str:
    command = [
        str(MPIRUN),
        "-n",
        "3",
        str(ROOT / "build/bin/shardwell"),
        "train",
        "--data",
        str(path),
    ]
    start, peak = time.perf_counter(), 0
    flags = ["--model", "linear", "--epochs", "1"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, own_kibibytes(job.pid))
            time.sleep(0.01)
    if job.returncode != 0:
        raise SystemExit(f"training on {path} failed")
    return f"{time.perf_counter() - start:.2f} s, at most {peak / 1024:.0f} MiB in a rank"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for row in clicks, census, quoted, decimals, doubles, pixels:
            write(path, row, 400)
            rate = last_number([str(ROOT / "build/bench/csv"), str(path)])
            print(f"{row.__name__:<10}{rate:>6.0f} MB/s", flush=True)
        for megabytes in 200, 2000:
            write(path, clicks, megabytes)
            for each in path, as_parquet(path):
                size = each.stat().st_size / 1e6
                ready = size / last_number([ROOT / "build/bench/csv", each])
                print(f"{size:.0f} MB of {each.suffix}: ready on one core in {ready:.2f} s")
                print(f"  one epoch: {train(each)}", flush=True)


if __name__ == "__main__":
    main()
