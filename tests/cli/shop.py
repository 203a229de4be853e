"""A made-up table of orders, with a column of each kind."""

import csv
import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa


def table(count, seed=0):
    """Each column but `order` and `price` adds as much to the logit."""
    random = np.random.default_rng(seed)
    effects = np.random.default_rng(1).normal(size=(3, 40))
    store = random.integers(40, size=count)
    tags = [random.choice(40, random.integers(4), replace=False) for _ in range(count)]
    words = random.integers(40, size=(count, 4))
    times = [
        datetime(2024, 1, 1) + timedelta(hours=int(each))
        for each in random.integers(9000, size=count)
    ]
    logit = (
        effects[0, store] + [effects[1, each].sum() for each in tags] + effects[2, words].sum(1) / 2
    )
    logit += [2 * (time.weekday() >= 5) - 0.6 for time in times]
    price = random.lognormal(3, 1, count).round(2)
    columns = {
        "order": np.arange(count),
        "branch": store,
        "tags": [[f"t{tag}" for tag in each] for each in tags],
        "review": [" ".join(f"Word{word}," for word in each) for each in words],
        "when": times,
        "price": pa.array(price, mask=price > 100),
        "returned": random.random(count) < 1 / (1 + np.exp(-3 * logit)),
    }
    return pa.table(columns)


def cells(row):
    def cell(value):
        return "|".join(value) if isinstance(value, list) else "" if value is None else str(value)

    return [cell(value) for value in row.values()]


def write_csv(table, path):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([table.column_names, *map(cells, table.to_pylist())])
    return path


def write_json(table, path):
    rows = ({k: v for k, v in row.items() if v is not None} for row in table.to_pylist())
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    return path
