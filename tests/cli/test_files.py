"""Text files as people really save them."""

import bz2
import csv
import gzip
import json
import os
import re

import people
import pyarrow
import pytest
from launch import SHARDWELL, fail, run, succeed
from people import HEADER
from scorer import Scorer

JOB = ["--model", "wide-deep", "--hidden", 4, "--epochs", 1]
ROWS = list(people.rows(300))


def saved(rows=ROWS, **options):
    return lambda path: people.write(path, rows, **options)


def edited(change, **options):
    return lambda path: path.write_bytes(change(saved(**options)(path).read_bytes()))


def with_cells(change, columns=range(6)):
    return [[change(c) if i in columns else c for i, c in enumerate(row)] for row in ROWS]


def in_parts(path):
    (path / "day=1").mkdir(parents=True)
    people.write(path / "day=1/part-9.csv", ROWS[:100])
    second = people.write(path / "day=1/part-10.csv", [r[::-1] for r in ROWS[100:]], HEADER[::-1])
    second.write_bytes(gzip.compress(second.read_bytes()))
    (path / "day=1/part-11.csv").touch()
    people.write(path / "day=1/part-12.csv", [])
    (path / "_SUCCESS").write_text("ok")
    (path / ".DS_Store").write_bytes(bytes(9))


def joined(path):
    parts = [
        people.write(path, rows, encoding="utf-8-sig").read_bytes() for rows in (ROWS[:9], ROWS[9:])
    ]
    path.write_bytes(b"".join(parts))


SAME = {
    "byte-order mark": saved(encoding="utf-8-sig"),
    "CRLF": edited(lambda data: data.replace(b"\n", b"\r\n")),
    "CR": edited(lambda data: data.replace(b"\n", b"\r")),
    "no last line end": edited(bytes.rstrip),
    "gzip": edited(gzip.compress),
    "bzip2": edited(bz2.compress),
    "zstd": edited(lambda data: pyarrow.compress(data, "zstd", asbytes=True)),
    "tabs": saved(delimiter="\t"),
    "blanks around quotes": edited(lambda data: data.replace(b',"Rio, RJ",', b', "Rio, RJ" ,')),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "padded": saved(with_cells(lambda cell: f" {cell}  ")),
    "decimal commas": saved(with_cells(lambda c: c.replace(".", ","), [2, 4]), delimiter=";"),
    "thousands": saved(with_cells(lambda cell: f"${float(cell):,}", [2])),
    "words for missing": saved(with_cells(lambda cell: cell or "N/A")),
    "ids as floats": saved(with_cells(lambda cell: cell + ".0", [0])),
    "blank rows": saved([[], *ROWS[:5], [""] * 6, [" "], *ROWS[5:], [], []]),
    "title": edited(lambda data: b"Customers\nExported on 3 May, 10:00\n\n" + data),
    "padded title": edited(lambda data: b"Customers,,,,,\n,,,,,\n" + data),
    "trailing separators": saved([[*row, ""] for row in ROWS], header=[*HEADER, ""]),
    "pandas index": saved([[i, *row] for i, row in enumerate(ROWS)], header=["", *HEADER]),
    "labels in any case": saved(
        [[*r[:5], [str.upper, str.title, str][i % 3](r[5])] for i, r in enumerate(ROWS)]
    ),
    "R's row numbers": saved(
        [[i + 1, *row] for i, row in enumerate(ROWS)], delimiter=" ", quoting=csv.QUOTE_ALL
    ),
    "NumPy's header": edited(lambda data: b"# " + data),
    "parts": in_parts,
    "joined with cat": joined,
}


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_clean_files_result(train, tmp_path, name):
    clean = train(people.write(tmp_path / "clean.csv", ROWS), *JOB)
    SAME[name](tmp_path / "other.csv")
    other = train(tmp_path / "other.csv", *JOB)
    assert other.history == clean.history
    answers = clean.predict(tmp_path / "other.csv")
    if name == "blank rows":  # The one that has separators is a row whose values are all missing.
        del answers[5]
    expected = clean.predict(tmp_path / "clean.csv")
    assert [label for label, _ in answers] == [label for label, _ in expected]
    assert [float(p) for _, p in answers] == pytest.approx([float(p) for _, p in expected], 1e-5)


@pytest.mark.parametrize("encoding", ["UTF-16", "windows-1252", "UTF-32BE"])
def test_another_encoding_must_be_named(train, tmp_path, encoding):
    clean = train(people.write(tmp_path / "clean.csv", ROWS), *JOB)
    other = people.write(tmp_path / "other.csv", ROWS, encoding=encoding)
    assert re.search(
        r"other.csv line \d+: .*--encoding", fail(2, SHARDWELL, "train", "--data", other)
    )
    assert train(other, *JOB, "--encoding", encoding).history == clean.history
    assert clean.predict(other, "--encoding", encoding) == clean.predict(tmp_path / "clean.csv")


def test_it_prints_what_it_decided(train, tmp_path):
    SAME["decimal commas"](tmp_path / "data.csv")
    log = train(tmp_path / "data.csv", *JOB).log
    assert 'CSV, UTF-8, separator ";", decimal commas, quoted fields, a header' in log
    assert 'numbers: "income", "age", "score"\n  categories: "user_id", "city"' in log
    assert 'label: "churned"\n  the last column was taken for the label' in log
    assert 'missing values: ""' in log
    assert '"yes" is positive' in log


def test_ids_are_told_from_numbers(train, tmp_path):
    columns = {
        "paid": (lambda i: i % 7, "number"),
        "price": (lambda i: 2_000_000 + i % 9 * 50_000, "number"),
        "when": (lambda i: 1_700_000_000 + i % 50, "number"),
        "movieId": (lambda i: i % 7, "category"),
        "area": (lambda i: f"{i % 7:05}", "category"),
        "a": (lambda i: i % 9 * 123_456_789, "category"),
        "b": (lambda i: 2**63 + i % 9, "category"),
        "name": (lambda i: f"person {i}", "ignored"),
        "target": (lambda i: i % 2, "label"),
        "given": (lambda i: i % 3, "category"),
        "item": (lambda i: i % 3, "number"),
    }
    rows = [[value(i) for value, _ in columns.values()] for i in range(200)]
    data = people.write(tmp_path / "data.csv", rows, list(columns))
    found = Scorer(train(data, *JOB, "--categorical", "10-10", "--numeric", "item").model).encoding
    assert [c["kind"] for c in found["columns"]] == [kind for _, kind in columns.values()]


def test_validation_columns_are_matched_by_name_or_else_by_position(train, customers, tmp_path):
    def history(rows, header):
        held = people.write(tmp_path / "held.csv", rows, header)
        return train(customers, *JOB, "--validation", held).history

    expected = history(ROWS, HEADER)
    assert (
        history([["x", *r[::-1]] for r in ROWS], ["note", *map(str.upper, HEADER[::-1])])
        == expected
    )
    assert history([[*row[:5], f"'{row[5].upper()}.'"] for row in ROWS], None) == expected


def test_brackets_in_a_json_string_are_text(tmp_path):
    rows = ({"x": i + 0.5, "face": '\\"' + "[{]"[i % 3] * 99, "y": i % 2} for i in range(30))
    (tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = succeed(SHARDWELL, "train", "--data", tmp_path / "data.jsonl", "--out", tmp_path)
    assert 'categories: "face"' in result.stderr


PLAIN = "x,kind,y\n" + "".join(f"{i}.5,k{i % 3},{'ab'[i % 2]}\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAIN + "1,k1\n", ' line 32, column 3 ("y"): 2 fields, but the header has 3'),
        (PLAIN + "1,k1,a,b\n", " line 32, column 4: 4 fields, but the header has 3"),
        (PLAIN + '1,"k\n1",a\n\nten,k1,a\n', ' line 35, column 1 ("x"): "ten" is not a number'),
        (PLAIN + "1e99,k1,a\n", ' line 32, column 1 ("x"): "1e99" is too large'),
        (PLAIN + "1,k1,\n", ' line 32, column 3 ("y"): the label is missing'),
        (PLAIN + '1,"k1,a\n2,k2,b\n', " line 32, column 2: a quote opens and never closes"),
        (PLAIN.replace(",b", ",A"), ' line 2, column 3 ("y"): every label from here on is "a"'),
        ("1,2\n" + PLAIN[9:], " line 1, column 3: 2 fields, but the other rows have 3"),
        ("1,0\n2,1\n3,oops\n4,1\n", ' line 3, column 2: "oops" is not a number'),
        ("x\ty\n1,234\t0\n2,345\t1\n", ' line 2, column 1: the comma in "1,234" could mark'),
        ("1 1:1\n0 2:1\n1 3:1 4:x\n", ' line 3, column 3: "4:x" is not index:value'),
        ("a," * 70_000 + "b\n", " line 1: more than the 65536 columns allowed"),
        (PLAIN + "x" * (20 << 20), " line 32: it is longer than the 16 MiB allowed"),
        ("1,2 1:1\n0 2:1\n", ' line 1, column 1: "1,2" is several labels'),
        ("x,kind,y\n", ": the file holds no rows"),
        ("k0,,\n" + "k1,1,a\nk0,2,b\n" * 9, " line 1, column 3: the label is missing"),
        ("\n\n", ": the file holds no data"),
        ("PAR1\x15\x04", ": it is damaged, or cannot be read: "),
        ('[{"x": 1}]\n', ": its format is JSON"),
        ('{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n{"x": \n', " line 3: JSON parse error"),
        ('{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n{"x":' + "[" * 999, " line 3: it nests more than"),
        ("1 |user u1 |item i2\n0 |user u2 |item i1\n", " line 1: its format is Vowpal Wabbit's"),
        ("PK\x03\x04", ": its format is zip or Excel"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_fault_names_the_file_the_line_and_the_column(tmp_path, text, expected):
    (tmp_path / "data.csv").write_text(text)
    assert f"data.csv{expected}" in fail(2, SHARDWELL, "train", "--data", tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAIN + "1,k1,c\n", 'line 32, column 3 ("y"): the label "c" is not one of'),
        (PLAIN.replace("kind", "sort"), 'line 1: the header has no column "kind"'),
        ("1,k1,a,9\n2,k1,a,9\n", "line 1: 4 fields, but the training data has 3"),
    ],
    ids=["label", "name", "width"],
)
def test_so_does_one_in_the_validation_data(tmp_path, text, expected):
    (tmp_path / "data.csv").write_text(PLAIN)
    (tmp_path / "held.csv").write_text(text)
    command = [SHARDWELL, "train", "--data", "data.csv", "--validation", "held.csv"]
    assert f"held.csv {expected}" in fail(2, *command, cwd=tmp_path, ranks=3)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0,1,2\n" + "1,0,0\n0,1,2\n2,2,1\n" * 20, 61),  # The first line is like any other.
        ("0,1,2\n" + "0.5,0.1,0\n0.2,0.3,1\n" * 20, 40),
        ("land,2019,2020\nUS,1.5,2.5\nDE,3.5,4.5\nUS,5.5,6.5\n", 3),
        ("color,shape,kind\nred,box,cat\nblue,ball,dog\nred,ball,cat\nblue,box,dog\n", 4),
        ('text\ta\ty\n"I said\t1\t0\nfoo\t2\t1\n32"\t4\t1\nfoo\t5\t0\n', 4),
        ("x,y\n" + "1,1234567890123456780\n2,1234567890123456781\n" * 3, 6),
        ("Report,,\n" + "1,a,0\n2,b,1\n" * 3, 6),
        ("sep=;\n" + "1;a;0\n2;b;1\n" * 3, 6),
    ],
    ids=["numbers", "pandas", "years", "words", "stray quotes", "long labels", "title", "sep"],
)
def test_every_row_is_a_row_and_nothing_else_is(train, tmp_path, text, rows):
    (tmp_path / "data.csv").write_text(text)
    assert train(tmp_path / "data.csv", *JOB).summary["train_rows"] == rows


def test_lines_that_are_not_one_row_each_are_counted(train, tmp_path):
    (tmp_path / "data.csv").write_text(PLAIN + ',,\nx,kind,y\n1,"k,a\n2,k",b\n')
    log = train(tmp_path / "data.csv", *JOB).log
    for line, words in enumerate(["no values", "repeats of the header", "span lines"], start=32):
        assert re.search(f"{words}.*: 1, the first at .*data.csv line {line}", log)
    assert train(tmp_path / "data.csv", *JOB, "--quotes", "no").summary["train_rows"] == 32


def test_numbers_far_from_zero_keep_their_differences(train, tmp_path):
    rows = [[1_700_000_000_000 + i, int(i >= 2000)] for i in range(4000)]
    result = train(people.write(tmp_path / "data.csv", rows, ["when", "y"]), "--model", "linear")
    assert result.history["auc"][-1] > 0.99
    expected = Scorer(result.model).csv(list(map(str, rows[1900])))[1]
    assert float(result.predict(tmp_path / "data.csv")[1900][1]) == pytest.approx(expected, 1e-4)


def test_bad_rows_are_skipped_only_on_request_and_are_counted(train, tmp_path):
    (tmp_path / "data.csv").write_text(PLAIN + "1,k1\nten,k1,a\n3,k0,b\n")
    result = train(tmp_path / "data.csv", *JOB, "--skip-bad-rows")
    assert result.summary["train_rows"] == 31
    assert "skipped 2 bad rows, the first at" in result.log


@pytest.mark.parametrize("inside", ["just words", "1,k1,a"])
def test_a_large_file_is_cut_between_rows_and_never_inside_quotes(train, tmp_path, inside):
    note = "\r\n".join([inside] * 100)
    rows = [[i % 10, f"{note}{i % 3}", "ab"[i % 2]] for i in range(25_000)]
    data = people.write(tmp_path / "data.csv", rows, ["x", "note", "y"], lineterminator="\r\n")
    packed = tmp_path / "whole.gz"  # Is read from start to end.
    packed.write_bytes(gzip.compress(data.read_bytes(), 1))
    assert data.stat().st_size > 17 << 20
    assert train(data, *JOB, ranks=3).history == train(packed, *JOB, ranks=3).history

    with data.open("a") as file:
        file.write("oops,k,a\n")
    assert f"line {25_000 * 100 + 2}, column 1" in fail(
        2, SHARDWELL, "train", "--data", data, ranks=3
    )


def test_a_cache_is_reused_mended_and_never_stale(train, customers, tmp_path):
    def again(*flags):
        return train(customers, *JOB, "--cache", tmp_path / "cache", *flags, ranks=3)

    first, second = again(), again()
    assert ["already parsed" in result.log for result in (first, second)] == [False, True]
    assert first.history == second.history
    (rows,) = (tmp_path / "cache").glob("*/*.rows")
    rows.write_bytes(rows.read_bytes()[:100])
    assert again().history == first.history

    assert "already parsed" not in again("--ignore", "age").log
    people.write(customers, ROWS)
    assert again().summary["train_rows"] == len(ROWS)


@pytest.mark.parametrize(("text", "status"), [(PLAIN, 0), (PLAIN + "1\n", 2)], ids=["good", "bad"])
def test_without_a_cache_nothing_is_left_behind(tmp_path, text, status):
    (tmp_path / "data.csv").write_text(text)
    (tmp_path / "tmp").mkdir()
    command = [SHARDWELL, "train", "--data", tmp_path / "data.csv", *JOB, "--resample", 0.5]
    assert (
        run(*command, env=os.environ | {"TMPDIR": tmp_path / "tmp"}, ranks=3).returncode == status
    )
    assert list((tmp_path / "tmp").glob("shardwell*")) == []
