"""Scores a model file with NumPy, by docs/model.md and nothing else."""

import json
import re
import unicodedata
from datetime import UTC, datetime

import numpy as np
import xxhash
from safetensors import safe_open

MISSING = {"", "?", "-", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "<na>"}


def row_key(ids):
    k = (ids ^ ids >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    k = (k ^ k >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return k ^ k >> np.uint64(31)


def scaled(v, scale):
    if v is None:
        return 0
    t = v - scale["center"]
    if scale["unit"] > 0:
        t = np.sign(t) * np.log1p(abs(t) / scale["unit"])
    return np.clip((t - scale["mean"]) / scale["deviation"], -10, 10)


def category_id(cell, column):
    text = "" if cell.lower() in MISSING else re.sub(r"^(\d+)[.,]0$", r"\1", cell)
    text = text.lower() if text.lower() in ("true", "false") else text
    return xxhash.xxh3_64_intdigest(unicodedata.normalize("NFC", text).encode(), seed=column)


class Scorer:
    def __init__(self, path):
        with safe_open(path, "numpy") as file:
            self.metadata, names = file.metadata(), file.keys()
            self.tensors = {name: file.get_tensor(name) for name in names}
        self.encoding = json.loads(self.metadata["encoding"])

    def csv(self, cells):
        numbers, fields, bags = [], [], []
        for column, cell in zip(self.encoding["columns"], cells, strict=True):
            kind, is_missing = column["kind"], cell.lower() in MISSING
            if kind in ("number", "code"):
                numbers.append(None if is_missing else float(cell) - column["origin"])
            if kind in ("category", "code"):
                fields.append([cell])
            if kind == "time":
                time = datetime.fromisoformat(cell).replace(tzinfo=UTC)
                numbers.append(time.timestamp() - column["origin"])
                fields += [[str(part)] for part in (time.isoweekday(), time.month, time.hour)]
            if kind in ("list", "text"):
                items = (
                    cell.split("|") if kind == "list" else re.findall(r"[^\W_]+", cell.casefold())
                )
                bags.append([] if is_missing else [item for item in items if item])
        ids = [
            [(category_id(item, field), len(items) ** -0.5) for item in items]
            for field, items in enumerate(fields + bags)
        ]
        return self.score(numbers, ids)

    def libsvm(self, line):
        entries = {int(i): float(v) for i, v in (word.split(":") for word in line.split()[1:])}
        numbers = [entries.pop(index, 0) for index in self.encoding["indices"]]
        bag = [
            (i, v if abs(v) <= 1 else np.sign(v) * (1 + np.log(abs(v)))) for i, v in entries.items()
        ]
        return self.score(numbers, [bag])

    def summed(self, table, field):
        ids, rows = self.tensors[f"{table}.ids"], self.tensors[f"{table}.rows"]
        terms = (value * rows[ids == np.uint64(id_)].sum(axis=0) for id_, value in field)
        return sum(terms, np.zeros(rows.shape[1]))

    def layer(self, name, x):
        return self.tensors[f"{name}.weight"] @ x + self.tensors[f"{name}.bias"]

    def score(self, numbers, fields):
        """The label, if the job has classes, and the number that `predict` prints."""
        pairs = list(zip(numbers, self.encoding["scales"], strict=True))
        x = [scaled(v, scale) for v, scale in pairs]
        x = np.array(x + [float(v is None) for v, scale in pairs if scale["flags_missing"]])
        z = 0
        if self.metadata["model"] != "mlp":
            z = self.layer("linear", x) + sum(self.summed("wide", field) for field in fields)
        if self.metadata["model"] != "linear":
            h = self.layer(
                "fc1", np.concatenate([x, *(self.summed("embedding", f) for f in fields)])
            )
            for n in range(2, 1 + sum(name.startswith("fc") for name in self.tensors) // 2):
                h = self.layer(f"fc{n}", np.maximum(h, 0))
            z = z + h

        task, classes = self.encoding["task"], self.encoding["classes"]
        if task == "regression":
            return [z[0] * self.encoding["label_deviation"] + self.encoding["label_mean"]]
        if task == "multiclass":
            return [classes[z.argmax()], 1 / np.exp(z - z.max()).sum()]
        probability = 1 / (1 + np.exp(-z[0] - float(self.metadata["logit_offset"])))
        return [classes[int(probability > float(self.metadata["threshold"]))], probability]
