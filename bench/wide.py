"""The wide job: a model of 8M parameters on two hosts whose links carry 1 Gbit/s."""

import json
import math
import os
import secrets
import shlex
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from contest import Contenders, compare
from running import (
    FASHION_MNIST,
    MPIRUN,
    ROOT,
    SHARDWELL,
    TORCH_PYTHON,
    Words,
    across_hosts,
    colocated_across_hosts,
    in_cluster,
    last_number,
    output_of,
    train,
)

RATE = "1gbit"
PARAMETERS = 8 * (1024 * 1024 + 3 * 1024)
WIRE_SECONDS = 4 * PARAMETERS * 8 / 1e9 * 1514 / 1448  # Of a gradient, with TCP's headers.
COMPUTE_OVER_WIRE = {"large": 1.5, "small": 1 / 3}
CALIBRATIONS = 3
DDP_BUCKETS_MB = (1, 4, 12, 25)
TRAINER = ["--data", FASHION_MNIST, "--hidden", ",".join(["1024"] * 8), "--validation-steps", 1]


def batch_for(share: float, seconds_alone: Callable[[int], float]) -> int:
    """A worker's batch whose step, without communication, takes that share of the wire's time."""
    wanted = share * WIRE_SECONDS
    seconds: dict[int, float] = {}

    def measure(batch: int) -> None:
        """One run on a busy machine can take twice its time."""
        seconds[batch] = statistics.median(seconds_alone(batch) for _ in range(3))

    def closest() -> int:
        return min(seconds, key=lambda batch: abs(seconds[batch] - wanted))

    measure(256)
    for _ in range(CALIBRATIONS):
        if math.isclose(seconds[closest()], wanted, rel_tol=0.05):
            break
        measure(16 * max(1, round(closest() * wanted / seconds[closest()] / 16)))
    return closest()


def torch_seconds(how: str, batch: int, bucket: int = 25, compress: str = "") -> float:
    launcher = colocated_across_hosts(RATE, SHARDWELL_COMPRESSION=compress)
    script = ROOT / "bench/peers/wide_torch.py"
    return last_number([*launcher, TORCH_PYTHON, script, how, batch, bucket])


def in_pytorch(rounds: int) -> None:
    def rate(how: str, batch: int, bucket: int = 25, compress: str = "") -> float:
        return 2 * batch / torch_seconds(how, batch, bucket, compress)

    for size, share in COMPUTE_OVER_WIRE.items():
        batch = batch_for(share, partial(torch_seconds, "alone"))
        bucket = min(DDP_BUCKETS_MB, key=partial(torch_seconds, "ddp", batch))
        ddp = f"DistributedDataParallel, buckets of {bucket} MB"
        contenders: Contenders = {
            "shardwell.torch": partial(rate, "shardwell", batch),
            ddp: partial(rate, "ddp", batch, bucket),
            "shardwell.torch, bfloat16": partial(rate, "shardwell", batch, compress="bfloat16"),
            "DistributedDataParallel, float16 hook": partial(rate, "ddp-fp16", batch, bucket),
            "without communication": partial(rate, "alone", batch),
        }
        compare(f"wide in PyTorch, {size} batch of {batch}", contenders, rounds)


def trainer_flags(batch: int, workers: int = 2, steps: int = 10) -> Words:
    return [*TRAINER, "--batch", workers * batch, "--steps-per-epoch", steps, "--epochs", 3]


def trainer_rate(launcher: Words, *flags: object) -> float:
    return float(train(launcher, *flags)["samples_per_second"])


def standing_rate(batch: int) -> float:
    """Servers on n3 and n4, and workers on n1 and n2."""
    cluster = {"ps": ["n3:7000", "n4:7000"], "worker": ["n1:7000", "n2:7000"]}
    secret = f"SHARDWELL_SECRET={secrets.token_hex(32)}"

    def start(host: str, role: str, index: int, *arguments: object) -> str:
        config = json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})
        words = ["env", secret, f"TF_CONFIG={config}", SHARDWELL, *arguments]
        return shlex.join(["ssh", host, shlex.join(map(str, words))])

    with tempfile.TemporaryDirectory() as out:
        arguments = ["train", *trainer_flags(batch), "--timeout", 20, "--out", out]
        script = [
            start("n3", "ps", 0, *arguments),
            start("n4", "ps", 1, *arguments),
            start("n2", "worker", 1, *arguments),
            start("n1", "worker", 0, *arguments),
        ]
        output_of([*in_cluster(4, RATE), "sh", "-c", " & ".join(script)])
        return float(json.loads(Path(out, "summary.json").read_text())["samples_per_second"])


def in_the_trainer(rounds: int) -> None:
    def alone(batch: int) -> float:
        """Two lone processes at once, so that both cores are as busy as in a job."""
        with ThreadPoolExecutor() as pool:
            launchers = (["taskset", "-c", core] for core in sorted(os.sched_getaffinity(0))[:2])
            flags = trainer_flags(batch, workers=1, steps=4)
            return sum(pool.map(lambda launcher: trainer_rate(launcher, *flags), launchers))

    batch = batch_for(COMPUTE_OVER_WIRE["large"], lambda samples: 2 * samples / alone(samples))
    flags = trainer_flags(batch)
    contenders: Contenders = {
        "without communication": partial(alone, batch),
        "colocated on one host": partial(
            trainer_rate, [MPIRUN, "-n", 2], *flags, "--ps", "colocated"
        ),
        "colocated": partial(trainer_rate, across_hosts(2, RATE), *flags, "--ps", "colocated"),
        "2 ps on hosts of their own": partial(
            trainer_rate, across_hosts(4, RATE), *flags, "--ps", 2
        ),
        "2 standing servers": partial(standing_rate, batch),
    }
    compare(f"wide in the trainer, batch of {batch}", contenders, rounds)


def bytes_sent(workers_on_each: int, steps: int) -> int:
    """By the first of two hosts, in a whole run."""
    hosts = f"n1:{workers_on_each},n2:{workers_on_each}"
    flags = [*trainer_flags(16, 2 * workers_on_each, steps), "--ps", "colocated"]
    run = ["mpirun", "--bind-to", "none", "--host", hosts, SHARDWELL, "train", *flags]
    script = f"{shlex.join(map(str, run))} >&2 && ip -json -statistics link show n1"
    return int(
        json.loads(output_of([*in_cluster(2), "sh", "-c", script]))[0]["stats64"]["rx"]["bytes"]
    )


def traffic() -> None:
    print("\n| workers on each host | MB that a host sends in a step |\n|--:|--:|")
    for workers in 1, 2, 4:
        per_step = (bytes_sent(workers, 7) - bytes_sent(workers, 2)) / (3 * 5)
        print(f"| {workers} | {per_step / 1e6:.1f} |", flush=True)
