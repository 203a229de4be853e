"""`shardwell predict`, on files and alive on standard input."""

import csv
import select
import subprocess

import idx
import people
import pytest
from launch import SHARDWELL, fail, run, succeed

ROW = "1003,Zürich,2500.5,41,0.25"


@pytest.fixture
def model(train, customers):
    return train(customers, "--model", "wide-deep", "--epochs", 2).model


def answers(model, text):
    return succeed(SHARDWELL, "predict", "--model", model, stdin=text).stdout.splitlines()[1:]


def about(line):
    """Matches the same answer but for its last digit, which depends on the rows scored with it."""
    label, probability = line.split(",")
    return [label, pytest.approx(float(probability), rel=1e-5)]


def parsed(line):
    label, probability = line.split(",")
    return [label, float(probability)]


def test_each_line_is_answered_before_the_next_is_sent(model):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([SHARDWELL, "predict", "--model", model], bufsize=0, **pipes) as live:

        def ask(line):
            live.stdin.write(line)
            assert select.select([live.stdout], [], [], 30)[0]
            return live.stdout.readline().decode()

        assert ask(b"") == "label,probability\n"
        first = ask(f"{ROW}\n".encode())
        assert first.split(",")[0] in ("yes", "no")
        assert ask(b"1,2\n").startswith('error,"line 2: 2 fields, but the training data has 6')
        assert "is not a number" in ask(b"1003,Oslo,lots,41,0\n")
        assert "never closes" in ask(b'1003,"Oslo,1,41,0\n')
        assert ask(b"\n") == "error,line 5: it is empty\n"
        assert ask(bytes(range(14, 256)) + b"\n").startswith("error,")
        assert ask(f"{ROW}\r\n".encode()) == first
        live.stdin.close()
        assert live.wait(30) == 0


def test_the_label_a_header_and_the_separator_make_no_difference(model):
    lines = [ROW, f"{ROW},yes", f"{ROW},", ROW.replace(",", "\t"), "Score,age,income,city,user_id"]
    lines += [",".join(ROW.split(",")[::-1])]
    lines += ['{"city": "Zürich", "user_id": 1003, "income": 2500.5, "age": 41, "score": 0.25}']
    assert list(map(parsed, answers(model, "\n".join(lines)))) == [about(*answers(model, ROW))] * 6


def test_rows_after_a_refused_header_are_not_guessed_at(model):
    lines = ["user_id,town,income,age,score", ROW, "user_id,city,income,age,score", ROW]
    first, second, third = answers(model, "\n".join(lines))
    assert 'no column ""city""' in first
    assert "header on line 1 was refused" in second
    assert [third] == answers(model, ROW)


def test_sparse_rows_and_lone_columns_each_get_their_line(train, customers, tmp_path):
    (tmp_path / "new.csv").write_text(f",Oslo,,,\n{ROW}\n,,,,\n{ROW}\n")
    assert len(train(customers, "--epochs", 1).predict(tmp_path / "new.csv")) == 4

    lone = train(people.write(tmp_path / "x.csv", [[i, i % 2] for i in range(9)], ["x", "y"]))
    (tmp_path / "new.csv").write_text('x\n0.5\n""\n0,5\n')
    result = run(SHARDWELL, "predict", "--model", lone.model, "--data", tmp_path / "new.csv")
    assert [line[:5] == "error" for line in result.stdout.splitlines()[1:]] == [False, False, True]


def test_a_line_over_the_limit_is_refused_and_the_next_answered(model):
    refusal, answer = answers(model, "x" * (17 << 20) + "\n" + ROW)
    assert "longer than the 16 MiB" in refusal
    assert [answer] == answers(model, ROW)


def test_a_bad_row_of_a_file_keeps_its_place_and_sets_the_status(model, tmp_path):
    (tmp_path / "new.csv").write_text(f"{ROW}\n{ROW}\n1,2\n{ROW}\n")
    result = run(SHARDWELL, "predict", "--model", model.parent, "--data", tmp_path / "new.csv")
    first, second, refusal, last = result.stdout.splitlines()[1:]
    assert list(map(parsed, [first, second, last])) == [about(*answers(model, ROW))] * 3
    assert refusal.startswith('error,"line 3')
    assert result.returncode == 2
    assert "1 row got an error line" in result.stderr


def test_labels_stay_text(train, tmp_path):
    labels = ["=1+1", 'a "b", c', "-1", "@x"]
    data = people.write(
        tmp_path / "data.csv", [[i % 4, labels[i % 4]] for i in range(400)], ["x", "y"]
    )
    printed = train(data, "--categorical", "x").predict(data)[:4]
    assert [row[0] for row in printed] == ["'=1+1", 'a "b", c', "-1", "'@x"]


def test_images_come_from_a_folder_or_as_lines(train, images):
    result = train(images, "--hidden", 8, "--epochs", 3)
    pixels, labels = idx.samples(301, seed=301)
    printed = result.predict(images)
    correct = sum(int(row[0]) == label for row, label in zip(printed, labels, strict=True))
    assert correct / 301 == result.history["val_accuracy"][-1]
    (line,) = csv.reader(answers(result.model, ",".join(map(str, pixels[0].flat))))
    assert (line[0], float(line[1])) == (
        printed[0][0],
        pytest.approx(float(printed[0][1]), abs=1e-5),
    )


def test_libsvm_lines(train, tmp_path):
    model = train(people.write_libsvm(tmp_path / "data", 500), "--model", "linear").model
    labelled, bare, bad = answers(model, "+1 1:5000 7:1\n1:5000 7:1 999999:1\nnonsense\n")
    assert labelled == bare
    assert bad.startswith("error,")


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda data: b"", "not a safetensors file"),
        (lambda data: data[:100], "cut off in its header"),
        (lambda data: data[:-4], "cut off in the tensor"),
        (lambda data: data.replace(b'_format":"1"', b'_format":"9"'), "needs a newer shardwell"),
        (lambda data: data.replace(b'"shape":[256]', b'"shape":[257]'), "wrong type or shape"),
        (lambda data: data.replace(b'"shape":[256]', b'"shape":[9e9]'), "not a whole number"),
    ],
)
def test_a_damaged_model_says_how(model, damage, expected):
    model.write_bytes(damage(model.read_bytes()))
    assert expected in fail(2, SHARDWELL, "predict", "--model", model)
