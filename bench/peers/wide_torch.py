"""The wide job in PyTorch: 8 layers of 1,024 units, whose gradients are 33.6 MB.

usage, under mpirun with one rank on each host of the test cluster: wide_torch.py HOW BATCH [MB]
HOW is alone (no communication), shardwell, ddp or ddp-fp16, and MB is DistributedDataParallel's
bucket size. Prints the median seconds of a step.
"""

import functools
import os
import statistics
import sys
import time
from typing import Any

import torch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

WIDTH, LAYERS = 1024, 8
WARM_UP, STEPS = 3, 9


def with_ddp(model: nn.Module, megabytes: float, *, compresses: bool) -> nn.Module:
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    torch.distributed.init_process_group(
        "gloo",
        "tcp://n1:29500",
        rank=int(os.environ["OMPI_COMM_WORLD_RANK"]),
        world_size=int(os.environ["OMPI_COMM_WORLD_SIZE"]),
    )
    ddp = nn.parallel.DistributedDataParallel(
        model, bucket_cap_mb=megabytes, gradient_as_bucket_view=True
    )
    if compresses:
        ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)
    return ddp


def main(how: str, batch: str, megabytes: str = "25") -> None:
    adam: Any = functools.partial(torch.optim.Adam, fused=True)
    if how == "shardwell":
        import shardwell.torch as sw

        sw.init()
        adam = sw.Adam
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    model: nn.Module = nn.Sequential(
        *(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU())
            for _ in range(LAYERS)
        )
    )
    optimizer = adam(model.parameters())
    if how.startswith("ddp"):
        model = with_ddp(model, float(megabytes), compresses=how == "ddp-fp16")

    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    torch.manual_seed(1 + rank)
    inputs, targets = torch.randn(2, int(batch), WIDTH)
    seconds = []
    for _ in range(WARM_UP + STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        print(statistics.median(seconds[WARM_UP:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
