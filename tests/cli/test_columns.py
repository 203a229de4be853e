"""What columns are taken for: lists, texts, times, codes, and those that would only leak."""

import gzip
from datetime import date, timedelta

import numpy as np
import people
import pytest
import shop
from launch import SHARDWELL, fail, succeed
from scorer import Scorer
from sklearn.metrics import roc_auc_score

JOB = ["--model", "linear", "--epochs", 1]
RANDOM = np.random.default_rng(0)


def kinds(result):
    return [column["kind"] for column in Scorer(result.model).encoding["columns"]]


@pytest.mark.parametrize("model", ["linear", "mlp", "wide-deep"])
def test_each_kind_is_learnt_from_as_the_docs_say(train, tmp_path, model):
    result = train(
        shop.write_csv(shop.table(6000), tmp_path / "data.csv"), "--model", model, ranks=3
    )
    assert kinds(result) == ["ignored", "code", "list", "text", "time", "number", "label"]
    scorer, new = Scorer(result.model), shop.table(500, seed=2)
    assert scorer.metadata["shardwell_format"] == "2"
    scores = [float(each) for _, each in result.predict(shop.write_csv(new, tmp_path / "new.csv"))]
    assert roc_auc_score(new["returned"], scores) > 0.94  # Without any one column, under 0.93.
    expected = [scorer.csv(shop.cells(row))[1] for row in new.to_pylist()[:50]]
    assert scores[:50] == pytest.approx(expected, abs=1e-4)


def test_flags_overrule_each_guess(train, tmp_path):
    flags = ["--time", "order", "--numeric", "branch", "--text", "tags", "--list", "review"]
    result = train(
        shop.write_csv(shop.table(3000), tmp_path / "data.csv"),
        *JOB,
        *flags,
        "--categorical",
        "when",
    )
    assert kinds(result) == ["time", "number", "text", "list", "category", "number", "label"]


def dated(path, spelling, days):
    dates = [date(2024, 1, 1) + timedelta(int(each)) for each in days]
    return people.write(
        path, [[each.strftime(spelling), each.weekday() // 5] for each in dates], ["day", "y"]
    )


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%dT00:00Z"]
)
def test_dates_give_one_model_in_any_spelling(train, tmp_path, spelling):
    days = [1] * 11_000 + [*range(300)]  # The first rows leave the order open.
    iso = train(dated(tmp_path / "iso.csv", "%Y-%m-%d", days), *JOB)
    other = train(dated(tmp_path / "other.csv", spelling, days), *JOB)
    assert other.history["loss"] == pytest.approx(iso.history["loss"], rel=1e-5)


def test_days_and_months_that_cannot_be_told_apart(train, tmp_path):
    data = dated(tmp_path / "data.csv", "%d/%m/%Y", [*range(12)] * 5)
    assert 'column 1 ("day") has dates whose day and month' in fail(
        2, SHARDWELL, "train", "--data", data
    )
    iso = train(dated(tmp_path / "iso.csv", "%Y-%m-%d", [*range(12)] * 5), *JOB)
    assert train(data, *JOB, "--dates", "day-first").history == iso.history
    assert "Pass --dates" in fail(2, SHARDWELL, "predict", "--model", iso.model, "--data", data)
    assert iso.predict(data, "--dates", "day-first") == iso.predict(tmp_path / "iso.csv")


def test_amounts_stay_numbers(train, tmp_path):
    age = RANDOM.integers(18, 90, 5000)
    rows = np.stack([age, RANDOM.integers(50, size=5000), RANDOM.random(5000) < age / 90], 1)
    assert kinds(train(people.write(tmp_path / "data.csv", rows.tolist(), None), *JOB)) == [
        "number",
        "number",
        "label",
    ]


def test_ids_are_ignored_only_if_they_never_repeat_in_all_the_data(train, tmp_path):
    rows = [[i + 1, f"r{i}", f"u{i % 15_000}", i % 10 / 10, i // 15_000] for i in range(30_000)]
    data = people.write(tmp_path / "data.csv", rows, ["Nr", "receipt", "buyer", "x", "y"])
    assert kinds(train(data, *JOB, ranks=3)) == [
        "ignored",
        "ignored",
        "category",
        "number",
        "label",
    ]


def test_a_column_that_starts_empty_or_has_one_word(train, tmp_path):
    rows = [["", "", 4 + i % 3 * 2, i % 2] for i in range(20_000)] + [["spring", 1.5, 4, 1]] * 3
    rows[9][2] = "rotary"
    data = people.write(tmp_path / "data.csv", rows, ["campaign", "bonus", "cylinders", "y"])
    data.write_bytes(gzip.compress(data.read_bytes()))
    assert kinds(train(data, *JOB)) == ["category", "number", "category", "label"]


def test_counts_are_a_regression_and_doubt_names_the_flag(train, tmp_path):
    def trained(labels):
        return train(
            people.write(
                tmp_path / "data.csv", [[0.5 + each, each] for each in labels], ["x", "quantity"]
            ),
            *JOB,
        )

    assert Scorer(trained(RANDOM.poisson(3, 3000)).model).encoding["task"] == "regression"
    assert "12 classes" in (log := trained(RANDOM.integers(12, size=300)).log)
    assert "--task regression" in log


def test_decimal_commas_do_not_split_a_row(train, tmp_path):
    rows = [
        [f"{i * 7},{i % 90 + 10}", "Zürich", f"2024-05-{i % 28 + 1:02}", ["no", "yes"][i % 2]]
        for i in range(60)
    ]
    for header in ["amount", "city", "signup", "bought"], None:
        result = train(people.write(tmp_path / "data.csv", rows, header, delimiter=";"), *JOB)
        assert kinds(result) == ["number", "category", "time", "label"]


def test_predict_reads_other_spellings_of_the_same_rows(train, tmp_path):
    table = shop.table(1500)
    result = train(shop.write_csv(table, tmp_path / "data.csv"), *JOB)
    new = shop.write_csv(table.slice(0, 30), tmp_path / "new.csv")
    expected = result.predict(new)

    # With a decimal comma, each row has as many commas as the training data's rows.
    rows = [table.column_names, *map(shop.cells, table.slice(0, 30).to_pylist())]
    text = "\n".join(";".join(row) for row in rows).replace(".", ",")
    new.write_text(text.replace(", Word", ",\N{NO-BREAK SPACE}\N{EM DASH}Word"))
    assert result.predict(new) == expected

    def live(text):
        return succeed(SHARDWELL, "predict", "--model", result.model, stdin=text).stdout

    assert live('{"Branch": 3}\n') == live('{"branch": 3, "tags": null, "price": null}\n')
    assert "error" not in live('{"Branch": 3}\n')
    assert "has no column" in live('{"other": 3}\n')
    command = SHARDWELL, "predict", "--model", result.model
    assert "Pass it in --data" in fail(2, *command, stdin="PAR1\x15\n")
