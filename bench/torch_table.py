"""For saves.py: leaves a job with a table of 2 GB in FOLDER, or compares its exports with it.

usage: torch_table.py train|compare FOLDER
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

import shardwell.torch as sw
from shardwell import CheckpointReader

ROWS, WIDTH, BATCH = 4_000_000, 128, 100_000


def train(out: Path) -> None:
    sw.init(out=out)
    model = torch.nn.ModuleDict({"movies": sw.Embedding(None, WIDTH)})
    optimizer = sw.SGD(model.parameters(), lr=0.1)
    for ids in torch.arange(ROWS).split(BATCH):
        optimizer.zero_grad()
        model["movies"](ids).square().mean().backward()
        optimizer.step()


def compare(out: Path) -> None:
    tensors = load_file(out / "all.safetensors")
    ids, rows = tensors["movies.ids"], tensors["movies.rows"]
    stored = torch.from_numpy(CheckpointReader(out).lookup("embedding0", ids[::100].numpy()))
    if not (ids.sort().values.equal(torch.arange(ROWS)) and rows[::100].equal(stored)):
        raise SystemExit("the export differs from the checkpoint")
    print(f"PyTorch has read back {len(ids)} rows")


{"train": train, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
