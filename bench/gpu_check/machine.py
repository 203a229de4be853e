"""What this machine has to check with, and the commands that start programs on it."""

import ctypes
import functools
import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .checks import Word

ROOT = Path(__file__).resolve().parents[2]


class NoGpuError(Exception):
    pass


def find_gpus() -> list[str]:
    """The name of each GPU that CUDA shows this process. Never empty."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise NoGpuError(f"NVIDIA's driver cannot be loaded ({error})") from error
    count = ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        raise NoGpuError("CUDA finds no GPU")
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for ordinal, name in enumerate(names):
        cuda.cuDeviceGetName(name, len(name) - 1, ordinal)
    return [name.value.decode() for name in names]


@dataclass
class Machine:
    gpus: list[str]
    build: Path
    fashion_mnist: Path
    scratch: Path

    @property
    def is_emulated(self) -> bool:
        return self.gpus[0] == "emulator"

    @functools.cached_property
    def why_no_torch(self) -> str | None:
        if self.is_emulated:
            return "PyTorch needs a real GPU"
        if importlib.util.find_spec("torch") is None:
            return f"{sys.executable} has no PyTorch"
        probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
        if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode != 0:
            return f"the PyTorch of {sys.executable} cannot use this GPU"
        return None

    def pytest(self) -> list[Word] | None:
        own = self.build / "venv/bin/pytest"
        if own.exists():
            return [own]
        return [sys.executable, "-m", "pytest"] if importlib.util.find_spec("pytest") else None

    def mpirun(self, ranks: int) -> list[Word]:
        return [ROOT / "scripts/mpirun-here", "--bind-to", "none", "-n", ranks]

    def mpirun_for_nccl(self, ranks: int) -> list[Word]:
        """Starts ranks among which NCCL works, even if they must share GPUs."""
        share = [ROOT / "tests/support/share-gpu.sh"] if ranks > len(self.gpus) else []
        return [*self.mpirun(ranks), *share]

    def python_environment(self) -> dict[str, str]:
        """With these variables, Python imports this build's shardwell."""
        first = {"PYTHONPATH": ROOT / "python", "LD_LIBRARY_PATH": self.build / "lib"}
        return {
            name: f"{folder}:{os.environ.get(name, '')}".rstrip(":")
            for name, folder in first.items()
        }
