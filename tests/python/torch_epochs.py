"""Several steps on each batch, two loaders, and a rate from NumPy that changes with the epoch.

usage: torch_epochs.py OUT [BATCH TO INTERRUPT | raise]
"""

import sys

import numpy as np
import torch
from torch import nn

import shardwell.torch as sw

out, *last = sys.argv[1:]
worker = sw.init(out=out)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 1))
optimizers = [sw.Adam(layer.parameters()) for layer in model]
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizers[1], lambda epoch: np.cos(epoch / 4))
sw.keep(scheduler)
inputs, targets = (sw.DataLoader(torch.randn(20, width), 4) for width in (3, 1))

for _ in range(4):
    for x, y in zip(inputs, targets, strict=True):
        if last == [str(optimizers[1].updates + 1)]:
            worker.interrupt()
        model.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        with torch.no_grad():
            model[0].bias.clamp_(-0.1, 0.1)
        for optimizer in optimizers:
            optimizer.step()
    if last == ["raise"] and optimizers[1].updates == 15:
        raise OSError("validation has failed")
    scheduler.step()

if worker.is_chief:
    print(optimizers[0].updates, [value.tolist() for value in model.parameters()])
