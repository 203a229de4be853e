"""An MLP of 37M parameters in PyTorch, a GPU to a rank, on one batch that stays on the GPU.

usage: torch_gpu.py ddp|shardwell FOLDER    in float32, under mpirun
       torch_gpu.py bfloat16                alone, under autocast
"""

import json
import os
import statistics
import sys
import time

import torch
from torch import nn

BATCH, WIDTH, STEPS = 4096, 4096, 30


def main(how: str, folder: str = "") -> None:
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    ranks = int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    if how == "shardwell":
        import shardwell.torch as sw

        sw.init(ps="colocated", device="cuda", transport="nccl")
    elif how == "ddp":
        torch.cuda.set_device(rank % torch.cuda.device_count())
        torch.distributed.init_process_group(
            "nccl", f"file://{folder}/meeting", rank=rank, world_size=ranks
        )

    hidden = [
        part for width in (784, WIDTH, WIDTH) for part in (nn.Linear(width, WIDTH), nn.ReLU())
    ]
    model = nn.Sequential(*hidden, nn.Linear(WIDTH, 10)).cuda()
    if how == "ddp":
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, static_graph=True
        )
    if how == "shardwell":
        optimizer = sw.Adam(model.parameters())
    else:
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
    inputs, labels = torch.rand(BATCH, 784).cuda(), torch.randint(10, (BATCH,)).cuda()

    rates = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=how == "bfloat16"):
                loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        rates.append(ranks * STEPS * BATCH / (time.perf_counter() - start))
    if rank == 0:
        figures = {f"PyTorch MLP samples/s, {how}": round(statistics.median(rates))}
        print("figures:", json.dumps(figures), flush=True)
    if how == "ddp":
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
