"""Parquet, Feather, JSON lines and the formats that are like LIBSVM."""

import gzip

import numpy as np
import people
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import shop
from launch import SHARDWELL, fail, run
from scorer import Scorer

JOB = ["--model", "wide-deep", "--hidden", 4, "--epochs", 1]
ORDERS = shop.table(3000)


def as_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table)


def with_other_types(table, path):
    types = {
        "branch": pa.int8(),
        "tags": pa.large_list(pa.large_string()),
        "when": pa.timestamp("ns"),
    }
    table = table.cast(
        pa.schema((each.name, types.get(each.name, each.type)) for each in table.schema)
    )
    pq.write_table(table.set_column(3, "review", table["review"].dictionary_encode()), path)


WRITERS = {
    "Parquet": lambda table, path: pq.write_table(table, path, 700, compression="zstd"),
    "other types": with_other_types,
    "Feather": lambda table, path: pyarrow.feather.write_feather(table, path, chunksize=700),
    "Arrow's stream": as_stream,
    "JSON lines": shop.write_json,
    "gzip JSON": lambda table, path: path.write_bytes(
        gzip.compress(shop.write_json(table, path).read_bytes())
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_table_gives_one_model_in_any_format(train, tmp_path, name):
    as_csv = train(shop.write_csv(ORDERS, tmp_path / "orders.csv"), *JOB)
    WRITERS[name](ORDERS, tmp_path / "orders")
    np.testing.assert_equal(train(tmp_path / "orders", *JOB).weights, as_csv.weights)
    assert as_csv.predict(tmp_path / "orders") == as_csv.predict(tmp_path / "orders.csv")


def test_row_groups_are_shared_out_and_errors_name_the_row(train, tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 600_000))
    table = pa.table({f"x{i}": each for i, each in enumerate(x)} | {"y": x[0] > 0})
    pq.write_table(table, tmp_path / "groups.parquet", 50_000)
    pq.write_table(table, tmp_path / "whole.parquet")
    assert (tmp_path / "groups.parquet").stat().st_size > 17 << 20
    job = "--model", "linear", "--epochs", 1, "--batch", 8192
    groups, whole = (
        train(tmp_path / f"{name}.parquet", *job, ranks=3) for name in ("groups", "whole")
    )
    assert groups.history == whole.history

    x[1, 555_554] = np.inf
    pq.write_table(table.set_column(1, "x1", [x[1]]), tmp_path / "bad.parquet", 50_000)
    assert 'bad.parquet row 555555, column 2 ("x1")' in fail(
        2, SHARDWELL, "train", "--data", tmp_path / "bad.parquet"
    )


def test_sparks_folders_give_their_partitions_as_columns(train, tmp_path):
    city = np.random.default_rng(0).choice(["Oslo", "Rio, RJ"], 400)
    table = pa.table(
        {"x": np.random.default_rng(1).normal(size=400), "city": city, "y": city == "Oslo"}
    )
    pq.write_to_dataset(table, tmp_path / "parts", ["city"])
    (tmp_path / "parts/_SUCCESS").touch()
    result = train(tmp_path / "parts", "--model", "linear", "--categorical", "city")
    flat = shop.write_csv(table, tmp_path / "flat.csv")
    assert [label == "true" for label, _ in result.predict(flat)] == list(city == "Oslo")


def test_a_type_that_cannot_be_learnt_from_is_named(train, tmp_path):
    pq.write_table(
        ORDERS.add_column(1, "more", [[{"a": 1, "b": 2}] * 3000]), tmp_path / "data.parquet"
    )
    message = fail(2, SHARDWELL, "train", "--data", tmp_path / "data.parquet")
    assert 'column 2 ("more") has the type "struct' in message
    assert train(tmp_path / "data.parquet", *JOB, "--ignore", "more").summary["train_rows"] == 3000


@pytest.mark.parametrize("name", ["Parquet", "Feather", "gzip JSON"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, name):
    WRITERS[name](ORDERS, tmp_path / "data")
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-100])
    assert "data: it is damaged" in fail(2, SHARDWELL, "train", "--data", tmp_path / "data")


def test_json_values_may_change_their_type(train, tmp_path):
    lines = [
        f'{{"x": {i}.5, "k": {i % 3 or chr(34) + "a" + chr(34)}, "y": {i % 2}}}' for i in range(60)
    ]
    (tmp_path / "data.json").write_text("\n\n".join(lines))
    rows = [[f"{i}.5", i % 3 or "a", i % 2] for i in range(60)]
    as_csv = people.write(tmp_path / "data.csv", rows, ["x", "k", "y"])
    assert train(tmp_path / "data.json", *JOB).history == train(as_csv, *JOB).history


def test_hives_separator_is_found_and_kept(train, tmp_path):
    rows = [[i % 7 / 10, ["New York", "Rio, RJ", "a;b"][i % 3], int(i % 3 == 0)] for i in range(90)]
    data = people.write(tmp_path / "data", rows, None, delimiter="\1")
    result = train(data, *JOB)
    assert "separator \\001" in result.log
    assert train(data, *JOB, "--separator", "\\001").history == result.history
    assert len(result.predict(data)) == 90


def test_libffm_tells_its_fields_apart(train, tmp_path):
    (tmp_path / "data.ffm").write_text("1 0:5:1 1:6:1\n0 0:6:1 1:5:1\n" * 50)
    result = train(tmp_path / "data.ffm", "--model", "linear")
    assert [label for label, _ in result.predict(tmp_path / "data.ffm")[:2]] == ["1", "0"]
    assert sorted(Scorer(result.model).tensors["wide.ids"]) == [5, 6, 2**48 + 5, 2**48 + 6]


def test_libsvm_labels_may_have_weights(train, tmp_path):
    (tmp_path / "data.svm").write_text("1:9 7:1\n0 7:1\n" * 500)
    result = train(tmp_path / "data.svm", "--model", "linear", "--epochs", 20)
    assert float(result.predict(tmp_path / "data.svm")[0][1]) == pytest.approx(0.9, abs=0.03)
    assert (
        "must start with a label"
        in run(SHARDWELL, "predict", "--model", result.model, stdin="7:1 8:1").stdout
    )
