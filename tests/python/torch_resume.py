"""All that must come back in a resumed job. usage: torch_resume.py OUT [SIGNAL|raise STEP]"""

import os
import sys

import torch
from torch import nn

import shardwell.torch as sw

out, *fault = sys.argv[1:]
worker = sw.init(out=out, checkpoint_every_steps=7)
torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randint(50, (100, 3)), torch.randn(100, 1))
model = nn.Sequential(
    sw.EmbeddingBag(50, 4, storage="bfloat16"), nn.BatchNorm1d(4), nn.Linear(4, 1)
)
optimizer = sw.Adam(model.parameters())
model[2].load_state_dict(nn.Linear(4, 1).state_dict())
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 41)
sw.keep(scheduler)
loader = sw.DataLoader(data, 10, shuffle=True)
model(next(iter(loader))[0])

for _ in range(4):
    for ids, y in loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(ids), y).backward()
        optimizer.step()
        if fault == ["raise", str(optimizer.updates)] and not worker.is_chief:
            raise OSError("the disk is on fire")
        scheduler.step()
        if fault and optimizer.updates == int(fault[1]) and not worker.is_chief:
            os.kill(os.getpid(), int(fault[0]))

if worker.is_chief:
    print(
        optimizer.updates, [value.tolist() for value in model.parameters()], model[0].state_dict()
    )
