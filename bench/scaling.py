#!/usr/bin/env python3
"""Real runs over 1 Gbit/s links, the projection beside them, and what it says of 256 workers."""

import argparse
import math
import statistics
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import wide
from contest import Contenders, compare
from running import DENSE, MPIRUN, PROGRAMS, across_hosts, last_number, output_of, train

DENSE_PARAMETERS = 247_766
WORKERS = (4, 16, 64, 256)
LAYOUTS = {"1 ps for 4": 1 / 4, "1 ps for each": 1, "colocated": 0}


class Job(NamedTuple):
    parameters: int
    layers: int
    cores: int  # Of a host. With two, communication has one of its own.
    compute: float  # Seconds.


LARGE = Job(parameters=25_000_000, layers=8, cores=2, compute=0.1)


class Costs(NamedTuple):
    """Seconds of a core."""

    message: float
    byte: float
    copy: float  # For a byte in memory.
    adam: float  # For a parameter.


def seconds_per_byte(kernel: str) -> float:
    flags = [f"--benchmark_filter={kernel}", "--benchmark_format=csv"]
    return 1 / float(output_of([PROGRAMS / "optimizer", *flags]).splitlines()[-1].split(",")[5])


def measure_costs() -> Costs:
    """Over TCP."""
    table = output_of([*across_hosts(2), PROGRAMS / "transfer", "two-sided"]).splitlines()[2:]
    rows = {int(row.split()[0]): row.split() for row in table}
    ours, raw = float(rows[64][-2]) / 1e6, float(rows[1 << 26][-1]) / 1e6
    copy = 2 * seconds_per_byte("memcpy")
    # A step and its pull are six messages, each handled at two ends. Our time for a large tensor
    # includes the optimizer, which the projection counts itself. So a byte costs what it does in
    # MPI's own round trip, whose ends work at once, and one pass over it in memory.
    return Costs(
        message=ours / 12,
        byte=raw / (2 << 26) + copy,
        copy=copy,
        adam=28 * seconds_per_byte("adam"),
    )


def project(workers: int, ps: int, gbit: int, job: Job, costs: Costs) -> float:
    return last_number([PROGRAMS / "projection", workers, ps, gbit, *job, *costs])


def check_on_the_wide_job(costs: Costs, rounds: int) -> None:
    print("\n| wide job, batch | seconds a step | projected |\n|--:|--:|--:|")
    for batch in 128, 256, 640:
        runs = [
            [wide.torch_seconds(how, batch) for how in ("alone", "shardwell")]
            for _ in range(rounds)
        ]
        alone, real = map(statistics.median, zip(*runs, strict=True))
        # The projection counts the optimizer itself.
        compute = alone - costs.adam * wide.PARAMETERS
        projected = project(2, 0, 1, Job(wide.PARAMETERS, 8, 1, compute), costs)
        print(f"| {batch} | {real:.3f} | {projected:.3f} |", flush=True)


def rate_over_slow_links(ps: int, compress: str) -> float:
    flags = ["--batch", 512, "--steps-per-epoch", 30, "--epochs", 3, "--validation-steps", 1]
    hosts = across_hosts(4 + ps, "1gbit")
    summary = train(hosts, *DENSE, *flags, "--ps", ps, "--compress", compress)
    return float(summary["samples_per_second"])


def slow_links(costs: Costs, rounds: int) -> None:
    layouts = (1, "none"), (2, "none"), (1, "bfloat16"), (1, "top-k")
    contenders: Contenders = {
        f"{ps} ps, --compress {compress}": partial(rate_over_slow_links, ps, compress)
        for ps, compress in layouts
    }
    compare("4 workers on 1 Gbit/s", contenders, rounds)
    compute = 256 / last_number([MPIRUN, "-n", 2, PROGRAMS / "floor", "dense"])
    for ps in 1, 2:
        rate = 512 / project(4, ps, 1, Job(DENSE_PARAMETERS, 1, 1, compute), costs)
        print(f"projected with {ps} ps: {rate:,.0f}")
    for compress in "none", "top-k":
        flags = ["--batch", 512, "--schedule", "cosine", "--transport", "two-sided"]
        summary = train([MPIRUN, "-n", 5], *DENSE, *flags, "--compress", compress)
        print(f"accuracy with {compress}: {summary['val_accuracy']:.4f}")


def large_clusters(networks: dict[str, tuple[int, Costs]]) -> dict[str, list[float]]:
    print("\n| projected efficiency |", *(f"{count} |" for count in WORKERS))
    print("|---|" + "--:|" * len(WORKERS), flush=True)
    curves = {}
    for (network, (gbit, costs)), (layout, share) in product(networks.items(), LAYOUTS.items()):
        name = f"{network}, {layout}"
        curves[name] = [
            LARGE.compute / project(count, math.ceil(count * share), gbit, LARGE, costs)
            for count in WORKERS
        ]
        print(f"| {name} |", *(f"{value:.0%} |" for value in curves[name]), flush=True)
    return curves


def plot(curves: dict[str, list[float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for number, (name, curve) in enumerate(curves.items()):
        speeds = [count * efficiency for count, efficiency in zip(WORKERS, curve, strict=True)]
        axes.loglog(
            WORKERS,
            speeds,
            "--o" if number < len(LAYOUTS) else "-o",
            color=f"C{number % len(LAYOUTS)}",
            label=name,
        )
    axes.loglog(WORKERS, WORKERS, ":k", label="no communication")
    axes.set(title="Projected, not measured", xlabel="workers", ylabel="speed, in single workers")
    axes.legend()
    figure.savefig(path, metadata={"Creator": None, "Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="an SVG file to draw; needs matplotlib")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    tcp = measure_costs()
    rdma = tcp._replace(byte=tcp.copy)  # Assumed: a byte costs one copy.
    for name, costs in ("TCP", tcp), ("RDMA", rdma):
        print(
            f"{name}, ns for a message, a byte, a copy and Adam:",
            *(f"{c * 1e9:.2f}" for c in costs),
        )
    slow_links(tcp, arguments.rounds)
    check_on_the_wide_job(tcp, arguments.rounds)
    curves = large_clusters({"25 Gbit/s TCP": (25, tcp), "200 Gbit/s RDMA": (200, rdma)})
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
