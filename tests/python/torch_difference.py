"""Runs the script that its arguments give, and prints how far that moves any weight in cnn.pt."""

import runpy
import sys
from pathlib import Path

import torch

MODEL = Path("cnn.pt")

old = torch.load(MODEL)
MODEL.unlink()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
new = torch.load(MODEL)
print(torch.cat([(old[key] - new[key]).flatten() for key in new]).abs().max().item())
