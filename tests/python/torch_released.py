"""A script that 0.1.0 runs too. usage: torch_released.py FOLDER EPOCHS"""

import sys

import torch
from torch import nn

import shardwell.torch as sw

sw.init(out=sys.argv[1])
model = nn.Sequential(sw.Embedding(None, 2), nn.BatchNorm1d(2), nn.Linear(2, 1))
nn.init.constant_(model[2].weight, 0.5)
nn.init.zeros_(model[2].bias)
optimizer = sw.SGD(model.parameters(), lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
sw.keep(schedule)
loader = sw.DataLoader(torch.arange(16), batch_size=8)
for _ in range(int(sys.argv[2])):
    for ids in loader:
        optimizer.zero_grad()
        (model(ids).squeeze(1) - ids % 3).square().mean().backward()
        optimizer.step()
    schedule.step()
print(*model[2].weight.flatten().tolist(), *model[1].running_mean.tolist())
