"""Starts the built programs as a user does, always with a time-out."""

import contextlib
import csv
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHARDWELL_BUILD", ROOT / "build"))
SHARDWELL = BUILD / "bin/shardwell"
SCENARIOS = BUILD / "tests/scenarios"
SAVER = BUILD / "tests/saver"
MPIRUN = ROOT / "scripts/mpirun-here"
TWO_HOSTS = ROOT / "tests/support/mpirun-two-hosts.sh"
TEST_CLUSTER = ROOT / "scripts/test-cluster"
TORCH_PYTHON = ROOT / "build/torch/bin/python"
FASHION = Path("/usr/share/datasets/fashion-mnist")

# Unless a test says otherwise, it runs on the CPUs even of a machine with GPUs.
PRESENT_GPUS = dict(os.environ)
os.environ["CUDA_VISIBLE_DEVICES"] = ""

_LINKED = subprocess.run(["ldd", SHARDWELL], capture_output=True, text=True).stdout
SANITIZERS = re.findall(r"=> (\S+/lib[at]san\.so\S*)", _LINKED)
SLOWDOWN = int(os.environ.get("SHARDWELL_TEST_SLOWDOWN", "1"))  # Stretches the time-outs.
IS_MPICH = "libmpich" in _LINKED
LAUNCHER = os.environ.get("SHARDWELL_MPIRUN", "mpirun")
# With this flag the launcher ends nobody when a rank dies.
FORBEARING = "-disable-auto-cleanup" if IS_MPICH else "--enable-recovery"
hosts_hide_processes = pytest.mark.skipif(
    LAUNCHER != "mpirun" or bool(shutil.which("prterun")),
    reason="this launcher's two hosts are namespaces, which hide their processes",
)


def unsanitized(reason):
    return pytest.mark.skipif(bool(SANITIZERS), reason=f"under a sanitizer, {reason}")


computes_much = pytest.mark.skipif(
    "tsan" in str(SANITIZERS), reason="the thread sanitizer makes it too slow"
)
needs_torch = pytest.mark.skipif(
    bool(SANITIZERS) or not TORCH_PYTHON.exists(),
    reason="scripts/test has not got PyTorch, or a sanitizer cannot run it",
)
PYTHON_PROGRAMS = ROOT / "tests/python"


def with_our_python(env):
    """`env`, in which Python then imports this build's shardwell."""
    first = {"PYTHONPATH": ROOT / "python", "LD_LIBRARY_PATH": BUILD / "lib"}
    env = env | {name: f"{path}:{env.get(name, '')}".rstrip(":") for name, path in first.items()}
    if SANITIZERS:  # Its runtime must come first, and must find C++'s to catch its exceptions.
        env["LD_PRELOAD"] = f"{SANITIZERS[0]} libstdc++.so.6"
    return env


PYTHON_ENV = with_our_python(os.environ)
# For PyTorch. Tests with the plain PYTHON_ENV cover what the collector does to our objects.
QUICK_ENV = PYTHON_ENV | {"PYTHONPATH": f"{PYTHON_ENV['PYTHONPATH']}:{PYTHON_PROGRAMS}/lazy_gc"}


def keras_env(backend):
    return QUICK_ENV | {"KERAS_BACKEND": backend, "TF_CPP_MIN_LOG_LEVEL": "2"}


def run(*command, ranks=None, timeout=120, stdin="", **options):
    words = [str(word) for word in ((MPIRUN, "-n", ranks) if ranks else ()) + command]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, text=True, **pipes, **options) as process:
        try:
            out, err = process.communicate(stdin, timeout * SLOWDOWN)
        except subprocess.TimeoutExpired:
            process.terminate()  # Unlike a kill, this lets mpirun end its ranks.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()  # The test cluster heeds nothing else.
            raise
    if process.returncode == 77 and err.startswith("skipped: "):
        pytest.skip(err.removeprefix("skipped: ").strip())
    return subprocess.CompletedProcess(words, process.returncode, out, err)


_UNSHARE = "unshare --user --map-root-user --pid --fork --mount-proc --net"
needs_namespaces = pytest.mark.skipif(
    run("sh", "-c", f"{_UNSHARE} ip link add type veth").returncode != 0,
    reason="this machine cannot make user and network namespaces",
)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result


def fail(status, *command, **options):
    """Expects the exit status, and returns the job's one message."""
    result = run(*command, **options)
    assert result.returncode == status, result.stderr
    said = [line for line in result.stderr.splitlines() if line.startswith("shardwell: ")]
    assert len(said) == 1, result.stderr
    return said[0]


@dataclass
class Trained:
    out: Path
    log: str

    @property
    def model(self):
        return self.out / "model.safetensors"

    def predict(self, data, *flags):
        """The rows of `predict`'s output, without its header."""
        result = succeed(SHARDWELL, "predict", "--model", self.model, "--data", data, *flags)
        return list(csv.reader(result.stdout.splitlines()))[1:]

    @property
    def weights(self):
        return load_file(self.model)

    @property
    def history(self):
        return json.loads((self.out / "history.json").read_text())

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())
