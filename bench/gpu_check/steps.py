"""What each step checks. Correctness comes first, then compute-sanitizer, then speed."""

import json
import random
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import checks
from .checks import Check, CheckError, Figures, Judge, Result, Word, skipped
from .machine import ROOT, Machine

Checks = Iterator[Check | Result]
PRECISIONS = "float32", "tf32", "bfloat16"


def _gpu_tests(machine: Machine) -> list[Word]:
    return [machine.build / "tests/gpu_tests", "--gtest_filter=-Emulat*"]


def _job_tests(machine: Machine, names: str) -> list[Word]:
    return [machine.build / "tests/job_tests", "--gpu", f"--gtest_filter={names}"]


def _with_torch(
    machine: Machine,
    title: str,
    script: Sequence[Word],
    judge: Judge = checks.benchmark,
    ranks: int = 1,
) -> Check | Result:
    if machine.why_no_torch:
        return skipped(title, machine.why_no_torch)
    launcher = machine.mpirun_for_nccl(ranks) if ranks > 1 else []
    command = [*launcher, sys.executable, *script]
    return Check(title, command, judge, 240, machine.python_environment())


def _training(
    machine: Machine,
    title: str,
    launcher: Sequence[Word],
    flags: Sequence[Word],
    judge_results: Callable[[Path], tuple[str, Figures]],
) -> Check:
    out = Path(tempfile.mkdtemp(dir=machine.scratch))
    train: list[Word] = [machine.build / "bin/shardwell", "train", "--device", "cuda", "--out", out]
    return Check(title, [*launcher, *train, *flags], lambda _: judge_results(out), 120)


def kernels(machine: Machine) -> Checks:
    yield Check("against the CPU's", _gpu_tests(machine), checks.googletest, 120)


def api(machine: Machine) -> Checks:
    for title, ranks, names, seconds in [
        ("one rank", 1, "*", 90),
        ("three ranks, staged", 3, "*CudaBuffers*_staged", 90),
        ("three ranks, NCCL", 3, "*CudaBuffers*_nccl:*Results*/colocated_nccl", 380),
    ]:
        command = [*machine.mpirun_for_nccl(ranks), *_job_tests(machine, names)]
        yield Check(title, command, checks.googletest, seconds)


def _pytest(machine: Machine, title: str, file: str) -> Check | Result:
    pytest = machine.pytest()
    if pytest is None:
        return skipped(title, f"{sys.executable} has no pytest")
    command = [*pytest, "-q", "--tb=short", "-rs", ROOT / "tests/cli" / file]
    environment = {"SHARDWELL_BUILD": str(machine.build), "SHARDWELL_TEST_GPU": "present"}
    return Check(title, command, checks.pytest, 560, environment)


def models(machine: Machine) -> Checks:
    yield _pytest(machine, "each model and precision", "test_gpu.py")


def layouts(machine: Machine) -> Checks:
    yield _pytest(machine, "training on several ranks", "test_gpu_ranks.py")


def torch(machine: Machine) -> Checks:
    script = [ROOT / "tests/python/torch_loops.py"]
    judge = checks.counts_tests(r"passed (\d+) loops on cuda")
    yield _with_torch(machine, "one rank", script, judge)
    yield _with_torch(machine, "three ranks, NCCL", script, judge, ranks=3)


def accuracy(machine: Machine) -> Checks:
    if not machine.fashion_mnist.is_dir():
        yield skipped("Fashion-MNIST", f"{machine.fashion_mnist} is no folder. See --data")
        return
    # The job of scripts/demo, which reaches 0.896 on CPUs.
    least, job = 0.89, "--hidden 256,128,100 --epochs 15 --schedule cosine"
    if machine.is_emulated:
        least, job = 0.7, "--hidden 16 --epochs 1 --steps-per-epoch 99 --batch 64 --lr 0.01"

    def judge(out: Path) -> tuple[str, Figures]:
        reached = json.loads((out / "history.json").read_text())["val_accuracy"][-1]
        if not reached >= least:
            raise CheckError(f"accuracy {reached:.4f}, below {least}")
        return f"accuracy {reached:.4f}", {}

    flags: list[Word] = ["--data", machine.fashion_mnist, *job.split()]
    yield _training(machine, "a ps and two workers", machine.mpirun(3), [*flags, "--ps", 1], judge)
    for precision in PRECISIONS:
        title = f"one process, {precision}"
        yield _training(machine, title, [], [*flags, "--precision", precision], judge)


def sanitizer(machine: Machine) -> Checks:
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )
    if machine.is_emulated or program is None:
        why = "it needs a real GPU" if machine.is_emulated else "it is not on the PATH"
        yield skipped("compute-sanitizer", why)
        return
    # Some tests provoke errors of the API, and the product checks the result of every call.
    strict: list[Word] = [program, "--error-exitcode", 1, "--report-api-errors", "no"]
    for tool in "memcheck", "racecheck":
        command = [*strict, "--tool", tool, *_gpu_tests(machine)]
        yield Check(f"{tool} of the kernels", command, checks.googletest, 180)
    command = [*machine.mpirun(1), *strict, *_job_tests(machine, "*CudaBuffers*")]
    yield Check("memcheck of the API", command, checks.googletest, 180)


def optimizer(machine: Machine) -> Checks:
    yield Check("ours", [machine.build / "bench/gpu_optimizer"], checks.benchmark, 60)
    yield _with_torch(machine, "PyTorch's", [ROOT / "bench/torch_adam.py"])


def _write_noise(folder: Path) -> None:
    """Writes a data set in the shape of Fashion-MNIST."""
    rows, noise = 60_000, random.Random(0)
    images = struct.pack(">4I", 0x803, rows, 28, 28) + noise.randbytes(rows * 28 * 28)
    (folder / "train-images-idx3-ubyte").write_bytes(images)
    labels = struct.pack(">2I", 0x801, rows) + bytes(noise.choices(range(10), k=rows))
    (folder / "train-labels-idx1-ubyte").write_bytes(labels)


def trainer(machine: Machine) -> Checks:
    data = Path(tempfile.mkdtemp(dir=machine.scratch))
    _write_noise(data)
    hidden, batch, steps = ("8", 4, 2) if machine.is_emulated else ("4096,4096,4096", 4096, 40)

    def measuring(figure: str, precision: str, gpus: int) -> Check:
        def judge(out: Path) -> tuple[str, Figures]:
            rate = json.loads((out / "summary.json").read_text())["samples_per_second"]
            return ("rehearsed", {}) if machine.is_emulated else ("", {figure: round(rate / gpus)})

        flags: list[Word] = ["--data", data, "--hidden", hidden, "--batch", batch * gpus]
        flags += ["--steps-per-epoch", steps, "--epochs", 5, "--precision", precision]
        title = f"{precision} on {gpus} GPU{'s' if gpus > 1 else ''}"
        return _training(machine, title, machine.mpirun(gpus), flags, judge)

    for precision in PRECISIONS:
        yield measuring(f"MLP samples/s, {precision}", precision, 1)
    if len(machine.gpus) > 1:
        yield measuring("MLP samples/s per GPU, float32, all GPUs", "float32", len(machine.gpus))
    yield _with_torch(machine, "PyTorch in bfloat16", [ROOT / "bench/torch_gpu.py", "bfloat16"])


def transformer(machine: Machine) -> Checks:
    script = ROOT / "bench/torch_transformer.py"
    for library in "torch", "shardwell":
        yield _with_torch(machine, library, [script, library])
    out = machine.scratch / "transformer"
    yield _with_torch(machine, "shardwell with checkpoints", [script, "shardwell", out])


def transfer(machine: Machine) -> Checks:
    title = "between two GPUs" if len(machine.gpus) > 1 else "over loopback, on one GPU"
    command = [*machine.mpirun_for_nccl(2), machine.build / "bench/gpu_transfer"]
    yield Check(title, command, checks.benchmark, 240)


def ddp(machine: Machine) -> Checks:
    for how in "ddp", "shardwell":
        script: list[Word] = [ROOT / "bench/torch_gpu.py", how, machine.scratch]
        yield _with_torch(machine, how, script, ranks=max(2, len(machine.gpus)))


@dataclass(frozen=True)
class Step:
    checks: Callable[[Machine], Checks]
    group: str
    purpose: str

    @property
    def name(self) -> str:
        return self.checks.__name__


STEPS = [
    Step(kernels, "tests", "each CUDA kernel against the CPU's"),
    Step(api, "tests", "the C++ API with CUDA buffers, on one rank and on three"),
    Step(models, "tests", "the built-in models against the CPU's, and CUDA buffers from Python"),
    Step(layouts, "tests", "the built-in trainer on several ranks, over NCCL and staged"),
    Step(torch, "tests", "shardwell.torch on CUDA tensors against torch.optim"),
    Step(accuracy, "tests", "the job of scripts/demo, in each precision"),
    Step(sanitizer, "sanitizer", "the kernels and the API under compute-sanitizer"),
    Step(optimizer, "speed", "fused Adam beside a copy and PyTorch's"),
    Step(trainer, "speed", "the built-in trainer on an MLP of 37M parameters"),
    Step(transformer, "speed", "shardwell.torch beside fused AdamW, in time and memory"),
    Step(transfer, "speed", "a push and a pull of 1 GiB beside raw NCCL"),
    Step(ddp, "speed", "shardwell.torch beside DistributedDataParallel"),
]
