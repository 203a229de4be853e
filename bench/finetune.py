"""distilgpt2 on two workers, beside DistributedDataParallel: the speed, and the same weights."""

import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from running import (
    MPIRUN,
    OUR_PACKAGE,
    ROOT,
    TORCH_PYTHON,
    Words,
    colocated_across_hosts,
    in_cluster,
    last_number,
    output_of,
)

DOWNLOAD = """from huggingface_hub import snapshot_download
print(snapshot_download("distilbert/distilgpt2", allow_patterns=["config.json", "*.safetensors"]))
"""
# Takes two variables, Python, and a script with its arguments.
ON_TWO_HOSTS = """start() {
  ssh "n$(($1 + 1))" "$(printf '%q ' env GLOO_SOCKET_IFNAME=eth0 "${@:2:3}" \\
    -m torch.distributed.run --nnodes 2 --node-rank "$1" --master-addr n1 "${@:5}")"
}
start 1 "$@" >&2 & start 0 "$@" && wait $!
"""


def launchers() -> dict[str, Words]:
    ours = [f"{name}={value}" for name, value in OUR_PACKAGE.items()]
    here = ["env", *ours, "SHARDWELL_PS=colocated", "GLOO_SOCKET_IFNAME=lo"]
    port = str(20_000 + os.getpid() % 10_000)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    two_hosts = colocated_across_hosts(
        "", MASTER_ADDR="n1", MASTER_PORT=port, GLOO_SOCKET_IFNAME="eth0"
    )
    return {
        "mpirun, one host": [
            *here,
            "MASTER_ADDR=127.0.0.1",
            f"MASTER_PORT={port}",
            MPIRUN,
            "-n",
            2,
            TORCH_PYTHON,
        ],
        "torchrun, one host": [*here, TORCH_PYTHON, *torchrun, "--nproc-per-node", 2],
        "mpirun, two hosts": [*two_hosts, TORCH_PYTHON],
        "torchrun, two hosts": [
            *in_cluster(2),
            "bash",
            "-c",
            ON_TWO_HOSTS,
            "bash",
            *ours,
            TORCH_PYTHON,
        ],
    }


def beside_ddp(rounds: int) -> None:
    model = output_of([TORCH_PYTHON, "-c", DOWNLOAD]).strip()
    print("\n| seconds a step | | shardwell | DistributedDataParallel | largest difference |")
    print("|---|---|--:|--:|--:|")
    for place, launcher in launchers().items():
        for style in "loop", "trainer":
            with tempfile.TemporaryDirectory() as folder:
                seconds: dict[str, list[float]] = {"shardwell": [], "ddp": []}
                for library in [*seconds] * rounds:
                    script = [ROOT / "bench/peers/finetune_torch.py", library, style, folder, model]
                    seconds[library].append(last_number([*launcher, *script]))
                ours, theirs = (np.fromfile(Path(folder, each), np.float32) for each in seconds)
            cells = " | ".join(f"{statistics.median(each):.2f}" for each in seconds.values())
            print(f"| {place} | {style} | {cells} | {abs(ours - theirs).max():.1e} |", flush=True)
