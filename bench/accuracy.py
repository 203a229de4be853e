"""`shardwell train` with default flags, beside scikit-learn's logistic regression and a constant.

usage: accuracy.py FOLDER [FLAG...]

Each CSV in the folder has a header, and a last column `label` of 0 and 1. The figures are means
over five stratified folds. It needs pandas and scikit-learn.
"""

import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from running import SHARDWELL, output_of
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def by_shardwell(train: Any, test: Any, flags: list[str]) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("train.csv", "test.csv", "out")]
        train.to_csv(files[0], index=False)
        test.to_csv(files[1], index=False)
        output_of([SHARDWELL, "train", "--data", files[0], "--out", files[2], *flags])
        answers = output_of([SHARDWELL, "predict", "--model", files[2], "--data", files[1]])
    return pd.read_csv(io.StringIO(answers))["probability"]


def by_logistic_regression(train: Any, test: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return model.fit(train.drop(columns="label"), train["label"]).predict_proba(test)[:, 1]


def main(folder: str, *flags: str) -> None:
    print("| data | rows | AUC | logistic regression | log loss | a constant |")
    print("|---|--:|--:|--:|--:|--:|")
    for file in sorted(Path(folder).glob("*.csv"), key=lambda path: path.stat().st_size):
        rows = pd.read_csv(file)
        scores = []
        for kept, held in StratifiedKFold(shuffle=True, random_state=0).split(rows, rows["label"]):
            train, test = rows.iloc[kept], rows.iloc[held]
            ours, labels = by_shardwell(train, test, list(flags)), test["label"]
            scores.append(
                [
                    roc_auc_score(labels, ours),
                    roc_auc_score(labels, by_logistic_regression(train, test)),
                    log_loss(labels, ours),
                    log_loss(labels, np.full(len(test), train["label"].mean())),
                ]
            )
        auc, theirs, loss, constant = np.mean(scores, 0)
        figures = f"{auc:.3f} | {theirs:.3f} | {loss:.4f} | {constant:.4f}"
        print(f"| {file.stem} | {len(rows):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
