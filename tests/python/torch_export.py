"""Trains a little in FOLDER, and leaves the model's state there to compare its export with."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

import shardwell.torch as sw

out, dense_optimizer = Path(sys.argv[1]), sys.argv[2]
sw.init(out=out)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = sw.Embedding(None, 4)
        width = 70_000 if dense_optimizer == "large" else 3
        self.top = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, 1))

    def forward(self, ids):
        return self.top(self.users(ids))


model = Model()
if dense_optimizer == "ours":
    optimizers = [sw.Adam(model.parameters())]
else:
    optimizers = [sw.Adam(model.users.parameters()), torch.optim.SGD(model.top.parameters())]
    sw.keep(model.top, optimizers[1])
for _ in range(3):
    model.zero_grad()
    model(torch.randint(-(2**62), 2**62, [8])).square().mean().backward()
    for optimizer in optimizers:
        optimizer.step()
save_file(model.state_dict(), out / "expected.safetensors")
del model  # As when a script trains in a function, it is gone before the last checkpoint.
