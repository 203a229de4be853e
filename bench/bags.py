"""The bags job: a recommender with 26 tables on two hosts, beside TorchRec."""

from functools import partial

from contest import Contenders, compare
from running import ROOT, colocated_across_hosts, last_number

SAMPLES_IN_STEP = 2 * 1024
CONTENDERS = {
    "shardwell.torch, a collection, preallocated, with prefetching": "prefetching",
    "the same without prefetching": "preallocated",
    "the same, and its tables start empty": "collection",
    "separate modules, which start empty": "modules",
    "TorchRec": "torchrec",
    "TorchRec, with its pipeline": "torchrec-pipeline",
    "the top layers alone": "top",
}


def samples_per_second(how: str, rate: str) -> float:
    program = [ROOT / "build/peers/torch/bin/python", ROOT / "bench/peers/bags_torch.py", how]
    return SAMPLES_IN_STEP / last_number([*colocated_across_hosts(rate), *program])


def beside_torchrec(rounds: int) -> None:
    for title, rate in ("at 1 Gbit/s", "1gbit"), ("with no limit", ""):
        contenders: Contenders = {
            name: partial(samples_per_second, how, rate) for name, how in CONTENDERS.items()
        }
        compare(f"bags {title}", contenders, rounds)
