"""DLRM on MovieLens: will this user give this film four stars or more?

usage: dlrm.py FOLDER [--epochs N] [--storage float32|float16|bfloat16]

FOLDER has ratings.csv and movies.csv of a MovieLens data set (GroupLens), such as ml-latest-small.
The last tenth of each user's ratings is held out.
"""

import argparse
import csv
import math
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import shardwell
import shardwell.torch as sw

WIDTH, HISTORY = 16, 20


class Sample(NamedTuple):
    bags: list[list[int]]  # The user, the film, its genres, and the last films that the user liked.
    numbers: list[float]
    liked: bool


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def load(folder: Path) -> tuple[list[Sample], list[Sample]]:
    genres = {
        row["movieId"]: [zlib.crc32(name.encode()) for name in row["genres"].split("|")]
        for row in rows_of(folder / "movies.csv")
    }
    by_user = defaultdict(list)
    for row in sorted(rows_of(folder / "ratings.csv"), key=lambda row: int(row["timestamp"])):
        by_user[int(row["userId"])].append((row["movieId"], float(row["rating"]) >= 4))

    training: list[Sample] = []
    test: list[Sample] = []
    for user, ratings in by_user.items():
        history: list[int] = []
        for seen, (film, liked) in enumerate(ratings):
            bags = [[user], [int(film)], genres[film], history[-HISTORY:]]
            numbers = [math.log1p(seen) / 5, (len(history) + 1) / (seen + 2)]
            (training if seen < 0.9 * len(ratings) else test).append(Sample(bags, numbers, liked))
            if liked:
                history.append(int(film))
    return training, test


def collate(samples: list[Sample]) -> tuple[torch.Tensor, ...]:
    """The jagged layout: all bags of the first feature, then those of the second, and so on."""
    bags = [
        bag for feature in zip(*(each.bags for each in samples), strict=True) for bag in feature
    ]
    return (
        torch.tensor([item for bag in bags for item in bag]),
        torch.tensor([len(bag) for bag in bags]),
        torch.tensor([each.numbers for each in samples]),
        torch.tensor([float(each.liked) for each in samples]),
    )


class Dlrm(nn.Module):
    def __init__(self, storage: str) -> None:
        super().__init__()
        users, films, genres = (
            sw.EmbeddingBag(None, WIDTH, init=shardwell.Normal(0, 0.05), storage=storage)
            for _ in range(3)
        )
        self.bags = sw.EmbeddingBagCollection(
            {"user": users, "film": films, "genres": genres, "history": films}
        )
        self.bottom = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, WIDTH))
        vectors = len(self.bags.features) + 1
        self.pairs = torch.triu_indices(vectors, vectors, offset=1)
        inputs = WIDTH + self.pairs.shape[1]
        self.top = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(
        self, ids: torch.Tensor, lengths: torch.Tensor, numbers: torch.Tensor
    ) -> torch.Tensor:
        dense = self.bottom(numbers)
        vectors = torch.cat([dense, self.bags(ids, lengths)], 1).unflatten(1, (-1, WIDTH))
        products = (vectors @ vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([dense, products], 1)).flatten()


def auc(model: Dlrm, samples: list[Sample]) -> float:
    *features, liked = collate(samples)
    with torch.no_grad():
        in_order = liked[model(*features).argsort()].double()
    return float((in_order * (1 - in_order).cumsum(0)).sum() / (liked.sum() * (1 - liked).sum()))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--storage", default="float32")
    arguments = parser.parse_args()

    worker = sw.init()
    training, test = load(arguments.folder)
    torch.manual_seed(0)
    model = Dlrm(arguments.storage)
    layers = [*model.bottom.parameters(), *model.top.parameters()]
    optimizer = sw.Adagrad(
        [{"params": model.bags.parameters(), "rowwise": True}, {"params": layers}], lr=0.05
    )
    loader = sw.DataLoader(
        training,
        batch_size=512,
        shuffle=True,
        collate_fn=collate,
        prefetch=lambda batch: model.bags.prefetch(*batch[:2]),
    )

    for epoch in sw.epochs(arguments.epochs):
        for *features, liked in loader:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(*features), liked).backward()
            optimizer.step()
        if worker.is_chief:
            print(f"epoch {epoch + 1}: test AUC {auc(model, test):.4f}")


if __name__ == "__main__":
    main()
