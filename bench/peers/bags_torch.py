"""The bags job: a recommender with 26 tables, of which 6 take bags of 20 ids. A rank per host.

usage: bags_torch.py prefetching|preallocated|collection|modules|
  torchrec|torchrec-pipeline|top

The labels are noise, so only the time means anything. It prints the seconds of a step last.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

ROWS, WIDTH, BATCH, STEPS, RATE = 200_000, 32, 1024, 40, 0.05
BAG_SIZES = [1] * 20 + [20] * 6
NAMES = [f"f{index}" for index in range(len(BAG_SIZES))]
LENGTHS = torch.tensor(BAG_SIZES).repeat_interleave(BATCH)
RANK, RANKS = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))

Trainer = Callable[[list[torch.Tensor]], Iterator[None]]  # Yields before each batch's step.


def top_layers() -> nn.Module:
    return nn.Sequential(nn.Linear(len(NAMES) * WIDTH, 256), nn.ReLU(), nn.Linear(256, 1))


def loss_of(logits: torch.Tensor) -> torch.Tensor:
    labels = (torch.arange(BATCH) % 2).float()
    return nn.functional.binary_cross_entropy_with_logits(logits.flatten(), labels)


def plain_loop(loss: Callable[[torch.Tensor], torch.Tensor], optimizer: Any) -> Trainer:
    def train(batches: list[torch.Tensor]) -> Iterator[None]:
        for ids in batches:
            yield
            optimizer.zero_grad()
            loss(ids).backward()
            optimizer.step()

    return train


def top_alone() -> Trainer:
    top, pooled = top_layers(), torch.randn(BATCH, len(NAMES) * WIDTH)
    optimizer = torch.optim.Adagrad(top.parameters(), RATE)
    return plain_loop(lambda _: loss_of(top(pooled.detach().requires_grad_())), optimizer)


def on_shardwell(how: str) -> Trainer:
    import shardwell.torch as sw

    sw.init()
    top, preallocates = top_layers(), how in ("prefetching", "preallocated")
    bags = sw.EmbeddingBagCollection(
        {name: sw.EmbeddingBag(ROWS, WIDTH, mode="sum", preallocate=preallocates) for name in NAMES}
    )
    optimizer = sw.Adagrad([*bags.parameters(), *top.parameters()], RATE)

    def one_by_one(ids: torch.Tensor) -> torch.Tensor:
        parts = ids.split([BATCH * size for size in BAG_SIZES])
        pairs = zip(bags.tables, parts, strict=True)
        return torch.cat([bag(part.view(BATCH, -1)) for bag, part in pairs], 1)

    if how == "modules":
        return plain_loop(lambda ids: loss_of(top(one_by_one(ids))), optimizer)
    train = plain_loop(lambda ids: loss_of(top(bags(ids, LENGTHS))), optimizer)

    def prefetching(batches: list[torch.Tensor]) -> Iterator[None]:
        for following, _ in enumerate(train(batches), 1):
            yield
            if following < len(batches):
                bags.prefetch(batches[following], LENGTHS)

    return prefetching if how == "prefetching" else train


class TorchRecModel(nn.Module):
    def __init__(self, bags: nn.Module) -> None:
        super().__init__()
        self.bags, self.top = bags, top_layers()

    def forward(self, features: Any) -> tuple[torch.Tensor, None]:
        return loss_of(self.top(self.bags(features).values())), None


def on_torchrec(*, has_pipeline: bool) -> Trainer:
    """Its planner shards the tables, and it wraps the top layers in DistributedDataParallel."""
    import torchrec
    from torch.distributed.optim import _apply_optimizer_in_backward
    from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist

    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    torch.distributed.init_process_group("gloo", "tcp://n1:29500", rank=RANK, world_size=RANKS)
    tables = [
        torchrec.EmbeddingBagConfig(ROWS, WIDTH, name, feature_names=[name]) for name in NAMES
    ]
    bags = torchrec.EmbeddingBagCollection(tables, device=torch.device("meta"))
    _apply_optimizer_in_backward(torch.optim.Adagrad, bags.parameters(), {"lr": RATE})
    cpu = torch.device("cpu")
    model = DistributedModelParallel(TorchRecModel(bags), device=cpu)
    optimizer = torch.optim.Adagrad(model.module.top.parameters(), RATE)

    def wrap(ids: torch.Tensor) -> Any:
        return torchrec.KeyedJaggedTensor(NAMES, ids, lengths=LENGTHS)

    def pipelined(batches: list[torch.Tensor]) -> Iterator[None]:
        pipeline, stream = TrainPipelineSparseDist(model, optimizer, cpu), map(wrap, batches)
        for _ in batches:
            yield
            pipeline.progress(stream)

    return pipelined if has_pipeline else plain_loop(lambda ids: model(wrap(ids))[0], optimizer)


def main() -> None:
    how = sys.argv[1]
    if how.startswith("torchrec"):
        train = on_torchrec(has_pipeline=how == "torchrec-pipeline")
    else:
        train = top_alone() if how == "top" else on_shardwell(how)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    ids = np.random.default_rng(RANK).zipf(1.1, (STEPS, int(LENGTHS.sum()))) % ROWS * 7919 % ROWS
    times = [time.perf_counter() for _ in train(list(torch.from_numpy(ids)))]
    if RANK == 0:
        print(statistics.median(after - before for before, after in pairwise(times[10:])))


if __name__ == "__main__":
    main()
