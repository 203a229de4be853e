"""IDX folders as people have them."""

import gzip

import idx
import numpy as np
import pytest
from idx import IMAGES, LABELS
from launch import SHARDWELL, fail

JOB = ["--hidden", 8, "--epochs", 1]


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (lambda name: name + ".gz", True),
        (lambda name: name + ".gz", False),  # A browser unpacked it and kept the name.
        (lambda name: name, True),
        (lambda name: name.replace("-idx", ".idx"), False),
        (lambda name: "emnist-digits-" + name.replace("t10k", "test"), False),
        (str.upper, False),
    ],
)
def test_other_spellings_give_the_same_result(train, images, rename, pack):
    expected = train(images, *JOB).history
    for path in list(images.iterdir()):
        data = path.read_bytes()
        path.unlink()
        (images / rename(path.name)).write_bytes(gzip.compress(data) if pack else data)
    (images / f"._{IMAGES}").write_bytes(b"a resource fork")
    assert train(images, *JOB).history == expected


def test_every_element_type_reads_the_same_numbers(train, tmp_path):
    values, labels = idx.samples(200, seed=1)
    losses = set()
    for kind in "i1", "i2", "i4", "f4", "f8":
        (tmp_path / IMAGES).write_bytes(idx.encode(values // 50 - 2, kind))
        (tmp_path / LABELS).write_bytes(idx.encode(labels, kind))
        losses.add(train(tmp_path, *JOB).history["loss"][0])
    assert len(losses) == 1


@pytest.mark.parametrize(
    ("name", "damage", "expected"),
    [
        (IMAGES, lambda data: b"", "cut off in its header"),
        (IMAGES, lambda data: gzip.compress(data)[:-500], "Truncated compressed stream"),
        (IMAGES, lambda data: gzip.compress(data)[:-8] + bytes(8), "it is damaged"),
        (IMAGES, lambda data: b"<html>Not found</html>", "not an IDX file"),
        (IMAGES, lambda data: data + b"more", "goes on after"),
        (IMAGES, lambda data: data[:4] + b"\xff" * 4 + data[8:], "1000 of its 4294967295 items"),
        (IMAGES, lambda data: data[:8] + b"\xff" * 8 + data[16:], "values allowed"),
        (IMAGES, lambda data: idx.encode(np.full((1000, 36), np.nan), "f4"), "not finite"),
        (LABELS, lambda data: idx.encode(np.ones(999)), "999 labels"),
        (LABELS, lambda data: idx.encode(np.full(1000, -1), "i1"), "label 1 is -1"),
    ],
)
def test_damage_names_the_file_and_the_cause(images, name, damage, expected):
    (images / name).write_bytes(damage((images / name).read_bytes()))
    message = fail(2, SHARDWELL, "train", "--data", images)
    assert name in message
    assert expected in message


def test_a_missing_half_of_a_pair_is_named(images):
    (images / LABELS).unlink()
    assert LABELS in fail(2, SHARDWELL, "train", "--data", images)
