"""Step time and peak memory of a transformer on one GPU, under bfloat16 autocast.

usage: torch_transformer.py torch|shardwell [FOLDER]

The model has the shape of GPT-2 medium: 355M parameters in 292 tensors. `torch` trains it with
torch.optim.AdamW(fused=True), and `shardwell` with shardwell.torch.AdamW. The losses should agree.
With a folder for checkpoints, the ps keeps weights of its own.
"""

import json
import statistics
import sys
import time

import torch
from torch import nn

LAYERS, WIDTH, HEADS, VOCABULARY = 24, 1024, 16, 50304
BATCH, LENGTH = 8, 1024
ROUNDS, STEPS = 5, 8


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(VOCABULARY, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = nn.functional.embedding(tokens, self.tokens) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, self.mask, is_causal=True)
        return nn.functional.linear(self.norm(hidden), self.tokens)


def main(library: str, out: str | None = None) -> None:
    if library == "shardwell":
        import shardwell.torch as sw

        sw.init(device="cuda", out=out)
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = Transformer()
        text = torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
    inputs, targets = text[:, :-1], text[:, 1:].flatten()
    optimizer = (
        sw.AdamW(model.parameters(), 1e-4)
        if library == "shardwell"
        else torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    )

    seconds = []
    for _ in range(1 + ROUNDS):  # The first round warms up.
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets)
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        seconds.append((time.perf_counter() - start) / STEPS)

    # PyTorch's own count would miss our memory. Neither allocator frees, so the end is the peak.
    free, total = torch.cuda.mem_get_info()
    name = f"{library} with checkpoints" if out else library
    figures = {
        f"transformer ms a step, {name}": round(1e3 * statistics.median(seconds[1:]), 1),
        f"transformer peak GiB, {name}": round((total - free) / 2**30, 2),
        f"transformer last loss, {name}": round(loss.item(), 3),
    }
    print("figures:", json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
