"""Joins torchrun's processes into a job, and shows any job to the rest of PyTorch."""

from __future__ import annotations

import itertools
import os
import socket
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from ..job import Launcher
from ..worker import Worker

_LOOPBACK = "127.0.0.1"


def is_under_torchrun() -> bool:
    """An MPI launcher may have started torchrun itself, so its variables do not count."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def _own_address() -> str:
    """By which the other hosts reach this one. A UDP socket finds it without sending anything."""
    if os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"]:
        return _LOOPBACK
    master = os.environ["MASTER_ADDR"]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((master, int(os.environ["MASTER_PORT"])))
        address = str(probe.getsockname()[0])
    return master if address.startswith("127.") else address


def torchrun_launcher() -> Launcher:
    """It uses torchrun's store, which outlasts any process group."""
    shared, rank, size = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(f"shardwell/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", shared)
    calls = itertools.count()

    def concatenate(own: bytes) -> bytes:
        call = next(calls)
        store.set(f"{call}/{rank}", own)
        joined = b"".join(store.get(f"{call}/{other}") for other in range(size))
        store.set(f"{call}/{rank}/read", b"1")
        if rank == 0:  # The store may be in this process, which must not end too early.
            store.wait([f"{call}/{other}/read" for other in range(size)])
        return joined

    return Launcher(address=_own_address(), rank=rank, size=size, concatenate=concatenate)


def _init_quietly(backend: str, **named: Any) -> None:
    """Gloo tells of its connections on standard output, which belongs to the script.

    PyTorch also wraps the exception hook, and holds back its messages until it returns. By then
    the launcher may be ending the process.
    """
    sys.stdout.flush()
    output, hook = os.dup(1), sys.excepthook
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            dist.init_process_group(backend, **named)
    finally:
        os.dup2(output, 1)
        os.close(output)
        sys.excepthook = hook


def start_process_group(worker: Worker) -> None:
    """Collective: sets the usual variables, and makes the workers PyTorch's default group."""
    if dist.is_initialized():
        return
    hosts = [each.tobytes().decode() for each in worker.all_gather(socket.gethostname().encode())]
    is_one_host = len(set(hosts)) == 1
    if is_one_host:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    has_cuda = worker.gpu is not None and torch.cuda.is_available()
    backend = "cpu:gloo,cuda:nccl" if has_cuda else "gloo"
    if not torch.cuda.is_available():  # Or Accelerate and Trainer would ignore the group.
        os.environ.setdefault("ACCELERATE_USE_CPU", "true")
    if is_under_torchrun() and int(os.environ["WORLD_SIZE"]) == worker.count:
        _init_quietly(backend)
        return

    master = _LOOPBACK if is_one_host else hosts[0]
    port, listener = np.zeros(1, np.int64), None
    if worker.is_chief:
        listener = socket.create_server((_LOOPBACK if is_one_host else "", 0))
        port[0] = listener.getsockname()[1]
    worker.broadcast(port)
    own_host = hosts[worker.index]
    variables = {
        "RANK": worker.index,
        "WORLD_SIZE": worker.count,
        "LOCAL_RANK": hosts[: worker.index].count(own_host),
        "LOCAL_WORLD_SIZE": hosts.count(own_host),
        "GROUP_RANK": list(dict.fromkeys(hosts)).index(own_host),
        "MASTER_ADDR": master,
        "MASTER_PORT": port[0],
    }
    os.environ.update({name: str(value) for name, value in variables.items()})
    store = dist.TCPStore(
        master,
        int(port[0]),
        worker.count,
        is_master=worker.is_chief,
        master_listen_fd=None if listener is None else listener.detach(),
    )
    _init_quietly(backend, store=store, rank=worker.index, world_size=worker.count)


def check_trainers(models: Iterable[torch.nn.Module], worker: Worker) -> None:
    """Lightning looks for the process group only if its strategy says so."""
    for model in models:
        trainer = getattr(model, "_trainer", None)
        if worker.is_chief and worker.count > 1 and getattr(trainer, "world_size", 0) == 1:
            warnings.warn(
                "Lightning takes each worker for the only one, so all of them log and save. Give "
                'its Trainer strategy="ddp", plugins=TorchElasticEnvironment(), and the numbers of '
                "devices and nodes",
                stacklevel=2,
            )


def end_process_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
