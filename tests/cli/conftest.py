import itertools

import idx
import people
import pytest

pytest.register_assert_rewrite("gpus", "launch")
from launch import SHARDWELL, Trained, succeed  # noqa: E402


@pytest.fixture
def images(tmp_path):
    return idx.write_folder(tmp_path / "images")


@pytest.fixture
def customers(tmp_path):
    return people.write(tmp_path / "customers.csv", people.rows(600))


@pytest.fixture
def train(tmp_path):
    """Runs `shardwell train` into a new folder, with `via` before it on the command line."""
    numbers = itertools.count()

    def run(data, *flags, via=(), **options):
        out = tmp_path / f"out{next(numbers)}"
        result = succeed(*via, SHARDWELL, "train", "--data", data, "--out", out, *flags, **options)
        return Trained(out, result.stderr)

    return run
