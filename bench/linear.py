"""The linear job: one pass over a made-up click log in a text file, from start to exit."""

import tempfile
import time
from pathlib import Path

import numpy as np
from running import SHARDWELL, Words, output_of
from sklearn.metrics import roc_auc_score

ROWS, HELD_OUT, FIELDS, IDS = 2_000_000, 200_000, 26, 50_000


class LinearJob:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.aucs: dict[str, float] = {}
        if not (folder / "labels.npy").exists():
            self.write_data()

    def write_data(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        ids = random.zipf(1.2, (ROWS + HELD_OUT, FIELDS)) % IDS + np.arange(FIELDS) * IDS
        logits = random.normal(0, 0.3, FIELDS * IDS)[ids].sum(1) - 1
        labels = random.random(len(ids)) < 1 / (1 + np.exp(-logits))
        words = np.array([f"x{number:x}" for number in range(FIELDS * IDS)], object)
        for name, part in ("train", slice(ROWS)), ("test", slice(ROWS, None)):
            with (
                (self.folder / f"{name}.csv").open("w") as csv,
                (self.folder / f"{name}.vw").open("w") as vw,
            ):
                print("label", *(f"c{field}" for field in range(FIELDS)), sep=",", file=csv)
                for label, row in zip(
                    labels[part].tolist(), words[ids[part]].tolist(), strict=True
                ):
                    csv.write(f"{label:d},{','.join(row)}\n")
                    vw.write(f"{2 * label - 1} | {' '.join(row)}\n")
        np.save(self.folder / "labels.npy", labels[ROWS:])

    def rate(self, name: str, train: Words, predict: Words) -> float:
        start = time.perf_counter()
        output_of(train)
        seconds = time.perf_counter() - start
        if name not in self.aucs:
            scores = [
                float(line.split(",")[-1]) for line in output_of(predict).splitlines()[-HELD_OUT:]
            ]
            self.aucs[name] = roc_auc_score(np.load(self.folder / "labels.npy"), scores)
        return ROWS / seconds

    def shardwell(self, name: str, launcher: Words) -> float:
        with tempfile.TemporaryDirectory() as out:
            flags = [
                "--model",
                "linear",
                "--epochs",
                1,
                "--batch",
                4096,
                "--ps",
                "colocated",
                "--out",
                out,
            ]
            train = [*launcher, SHARDWELL, "train", "--data", self.folder / "train.csv", *flags]
            return self.rate(
                name,
                train,
                [SHARDWELL, "predict", "--model", out, "--data", self.folder / "test.csv"],
            )

    def vowpal_wabbit(self, name: str, vw: Words) -> float:
        model = self.folder / "model.vw"
        train = [
            *vw,
            "--quiet",
            "-d",
            self.folder / "train.vw",
            "-f",
            model,
            "-b",
            22,
            "--loss_function",
            "logistic",
        ]
        return self.rate(
            name,
            train,
            [*vw, "--quiet", "-t", "-i", model, "-d", self.folder / "test.vw", "-p", "/dev/stdout"],
        )
