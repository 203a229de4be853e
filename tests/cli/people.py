"""A made-up table of customers, with a signal in every column."""

import csv

import numpy as np

HEADER = ["user_id", "city", "income", "age", "score", "churned"]
CITIES = ["Zürich", "São Paulo", "Rio, RJ", 'the "Hub"', "Old\nTown", ""]


def rows(count, seed=0, bias=0.0):
    random = np.random.default_rng(seed)
    for _ in range(count):
        user, city, age = random.integers([40, len(CITIES), 60]) + np.array([0, 0, 18])
        income, score = round(random.lognormal(8, 1.5), 2), round(random.normal(), 3)
        logit = bias + 2 * (user % 2) + city % 3 + np.log(income) + score + age / 30 - 11.5
        churned = "yes" if random.random() < 1 / (1 + np.exp(-logit)) else "no"
        known_age = "" if random.random() < 0.1 else str(age)
        yield [str(1000 + user), CITIES[city], str(income), known_age, str(score), churned]


def write(path, rows, header=HEADER, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, **{"lineterminator": "\n"} | dialect)
        writer.writerows([header, *rows] if header else rows)
    return path


def write_libsvm(path, count, seed=0):
    """Index 1 is a large number in every row, and the rest are rare counts."""
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        for _ in range(count):
            words, size = np.unique(random.integers(2, 200, 6)), random.normal(5000, 900)
            label = (words % 2 - 0.5).sum() + (size - 5000) / 900 > 0
            entries = " ".join(f"{word}:{random.integers(1, 4)}" for word in words)
            file.write(f"{'+1' if label else '-1'} 1:{size:.1f} {entries} \n")
    return path
