"""Validation, early stopping, dropout, an optimizer of PyTorch's and a large average, resumed.

usage: torch_early_stop.py OUT epochs|range [UPDATE TO INTERRUPT]
"""

import sys

import torch
from torch import nn
from torch.nn.functional import mse_loss

import shardwell.torch as sw

out, loop, *last = sys.argv[1:]
worker = sw.init(out=out)
torch.manual_seed(0)
x = torch.randn(96, 8)
y = x.sum(1, keepdim=True)
model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.2), nn.Linear(8, 1))
ours, theirs = sw.Adam(model[0].parameters(), 0.03), torch.optim.NAdam(model[2].parameters(), 0.03)
average = torch.optim.swa_utils.AveragedModel(model)
average.register_buffer("ballast", torch.zeros(9 << 20))  # More than a checkpoint's own bytes.
stopping = {"best": float("inf"), "bad": 0}
sw.keep(average, model[2], theirs, *[stopping] * (loop == "epochs"))
training = sw.DataLoader(torch.utils.data.TensorDataset(x[:64], y[:64]), 16, shuffle=True)
validation = sw.DataLoader(torch.utils.data.TensorDataset(x[64:], y[64:]), 16)
torch.manual_seed(worker.index)

for _ in sw.epochs(100) if loop == "epochs" else range(100):
    model.train()
    for batch, target in training:
        if last == [str(ours.updates + 1)]:
            worker.interrupt()
        model.zero_grad()
        mse_loss(model(batch), target).backward()
        ours.step()
        theirs.step()
        average.update_parameters(model)
        average.ballast[-1] += 1
    model.eval()
    loss = sum(mse_loss(model(batch), target).item() for batch, target in validation)
    stopping["bad"] = 0 if loss < stopping["best"] else stopping["bad"] + 1
    stopping["best"] = min(loss, stopping["best"])
    if stopping["bad"] == 3:
        break

if worker.is_chief:
    print(
        ours.updates, average.ballast[-1].item(), [each.tolist() for each in average.parameters()]
    )
