"""Prints, as JSON, how long torch.optim.Adam(fused=True) takes for 256M parameters on a GPU."""

import importlib
import json
import statistics
import time

CALLS = 20

torch = importlib.import_module("torch")  # Only a machine with a GPU needs to have it.
weights = torch.full((256 << 20,), 0.01, device="cuda", requires_grad=True)
weights.grad = torch.full_like(weights, 0.01)
optimizer = torch.optim.Adam([weights], fused=True)
rounds: list[float] = []
for _ in range(5):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        optimizer.step()
    torch.cuda.synchronize()
    rounds.append((time.perf_counter() - start) / CALLS)
print("figures:", json.dumps({"PyTorch fused Adam ms": round(1e3 * statistics.median(rounds), 3)}))
