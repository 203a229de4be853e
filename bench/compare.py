#!/usr/bin/env python3
"""Runs shardwell and its peers in turns on the same work. bench/install-peers gets the peers."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial

import bags
import finetune
import wide
from contest import Contenders, compare, tabulate
from linear import LinearJob
from running import (
    DENSE,
    MPIRUN,
    OUR_PACKAGE,
    PROGRAMS,
    ROOT,
    TORCH_PYTHON,
    Words,
    across_hosts,
    last_number,
    output_of,
    train,
)

PEERS = ROOT / "build/peers"
PEER_SETTINGS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "GRPC_FAIL_FAST": "use_caller",
    "HOROVOD_CYCLE_TIME": "0.5",
    "TF_USE_LEGACY_KERAS": "1",
}


def ranks(count: int) -> Words:
    return [MPIRUN, "-n", count]


def dense(workers: int, ps: str) -> float:
    launcher = ranks(workers + (0 if ps == "colocated" else int(ps)))
    return float(
        train(launcher, *DENSE, "--batch", 128 * workers, "--epochs", 5, "--ps", ps)[
            "samples_per_second"
        ]
    )


def peer(
    environment: str, script: str, *arguments: str, workers: int = 1, **variables: str
) -> float:
    programs = PEERS / environment / "bin"
    launcher = ["env", f"PATH={programs}:/usr/bin:/bin", *ranks(workers)] if workers > 1 else []
    if environment == "horovod":  # It brings MPICH.
        launcher = [programs / "mpiexec", "-hosts", "127.0.0.1", "-bind-to", "core", "-n", workers]
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, programs / "python", ROOT / "bench/peers" / script, *arguments]
        return last_number(command, PEER_FOLDER=folder, **PEER_SETTINGS, **variables)


def floors(job: str) -> Contenders:
    command = [*ranks(2), PROGRAMS / "floor", job]
    return {
        "compute floor": partial(last_number, command),
        "compute floor, updating": partial(last_number, [*command, "updating"]),
    }


def peers(job: str) -> Contenders:
    return {
        "PyTorch, one process": partial(peer, "torch", "with_torch.py", job, "alone"),
        "PyTorch DistributedDataParallel": partial(
            peer, "torch", "with_torch.py", job, "ddp", workers=2
        ),
        "Horovod": partial(peer, "horovod", "with_torch.py", job, "horovod", workers=2),
        "TensorFlow ParameterServerStrategy": partial(
            peer, "tensorflow", "with_tensorflow.py", job
        ),
    }


def dense_job(rounds: int, has_peers: bool) -> None:
    ours: Contenders = {
        "2 workers, 1 ps": partial(dense, 2, "1"),
        "2 workers, colocated": partial(dense, 2, "colocated"),
        "16 workers, 1 ps": partial(dense, 16, "1"),
    }
    compare("dense", ours | floors("dense") | (peers("dense") if has_peers else {}), rounds)


def sparse_job(rounds: int, has_peers: bool) -> None:
    ours: Contenders = {
        "2 workers, 1 ps": partial(last_number, [*ranks(3), PROGRAMS / "sparse"]),
        "2 workers, colocated": partial(
            last_number, [*ranks(2), PROGRAMS / "sparse"], SHARDWELL_PS="colocated"
        ),
    }
    torchrec: Contenders = {
        "TorchRec, fused": partial(peer, "torch", "with_torch.py", "sparse", "torchrec")
    }
    compare(
        "sparse",
        ours | floors("sparse") | (peers("sparse") | torchrec if has_peers else {}),
        rounds,
    )


def linear_job(rounds: int, has_peers: bool) -> None:
    job = LinearJob(PEERS / "clicks")
    contenders: Contenders = {
        name: partial(job.shardwell, name, launcher)
        for name, launcher in (("2 workers, colocated", ranks(2)), ("one process", []))
    }
    if has_peers:
        contenders["Vowpal Wabbit"] = partial(
            job.vowpal_wabbit,
            "Vowpal Wabbit",
            [PEERS / "vowpalwabbit/bin/python", "-m", "vowpalwabbit"],
        )
    compare("linear", contenders, rounds)
    print("\nAUC:", ", ".join(f"{name} {auc:.4f}" for name, auc in job.aucs.items()))


def torch_job(rounds: int, _has_peers: bool) -> None:
    for job in "dense", "sparse":

        def ours(count: int, ps: str, job: str = job) -> float:
            return peer(
                "torch",
                "with_torch.py",
                job,
                "shardwell",
                workers=count,
                SHARDWELL_PS=ps,
                **OUR_PACKAGE,
            )

        name = "PyTorch DistributedDataParallel"
        contenders: Contenders = {
            "shardwell.torch, 2 workers, 1 ps": partial(ours, 3, "1"),
            "shardwell.torch, colocated": partial(ours, 2, "colocated"),
            name: peers(job)[name],
        }
        compare(f"{job} in PyTorch", contenders, rounds)


def keras_job(rounds: int, _has_peers: bool) -> None:
    def ours(backend: str) -> float:
        command = [*ranks(3), TORCH_PYTHON, ROOT / "bench/peers/with_keras.py"]
        return last_number(command, KERAS_BACKEND=backend, **OUR_PACKAGE)

    name = "TensorFlow ParameterServerStrategy"
    backends: Contenders = {
        f"shardwell.keras on {each}, 2 workers, 1 ps": partial(ours, each)
        for each in ("tensorflow", "jax", "torch")
    }
    compare("dense in Keras", backends | {name: peers("dense")[name]}, rounds)


def all_reduce_job(rounds: int, _has_peers: bool) -> None:
    places = (
        ("one host", ranks(2), 15),
        ("two hosts", across_hosts(2), 15),
        ("two hosts at 1 Gbit/s", across_hosts(2, "1gbit"), 3),
    )
    for title, launcher, steps in places:
        times: dict[str, list[float]] = {}
        for _ in range(rounds):
            for line in output_of([*launcher, PROGRAMS / "colocated", steps]).splitlines():
                name, milliseconds = line.split(": ")
                times.setdefault(name, []).append(float(milliseconds))
        tabulate(f"{title}, milliseconds", times)


JOBS: dict[str, Callable[[int, bool], None]] = {
    "wide": lambda rounds, _has_peers: wide.in_pytorch(rounds),
    "wide-trainer": lambda rounds, _has_peers: wide.in_the_trainer(rounds),
    "traffic": lambda _rounds, _has_peers: wide.traffic(),
    "bags": lambda rounds, _has_peers: bags.beside_torchrec(rounds),
    "finetune": lambda rounds, _has_peers: finetune.beside_ddp(rounds),
    "dense": dense_job,
    "sparse": sparse_job,
    "linear": linear_job,
    "torch": torch_job,
    "keras": keras_job,
    "all-reduce": all_reduce_job,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for job in arguments.job or JOBS:
        JOBS[job](arguments.rounds, not arguments.no_peers)


if __name__ == "__main__":
    main()
