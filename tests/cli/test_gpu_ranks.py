"""Training on several ranks with GPUs. Real ones may be shared, so each job names its layout."""

import pytest
from gpus import JOB, assert_near, for_nccl, needs_gpus, path_of
from launch import SHARDWELL, run, succeed

pytestmark = needs_gpus
NCCL = ["--transport", "nccl"]


@pytest.mark.parametrize("clip", [[], ["--clip-norm", 0.3]])
def test_three_workers_train_over_nccl_to_the_result_of_the_mpi_path(train, images, clip):
    job = [images, *JOB, *clip]
    staged = train(*job, "--ps", 2, "--transport", "one-sided", **for_nccl(5))
    dedicated = train(*job, "--ps", 2, *NCCL, **for_nccl(5))
    colocated = train(*job, "--ps", "colocated", *NCCL, **for_nccl(3))
    assert [path_of(result) for result in (staged, dedicated, colocated)] == [
        "staged one-sided, cuda",
        "nccl, cuda",
        "nccl, cuda",
    ]
    assert "3 workers, 3 colocated ps" in colocated.log
    assert dedicated.model.read_bytes() == staged.model.read_bytes()
    assert_near(colocated, staged, 1e-4)
    assert_near(dedicated, train(*job, "--ps", 2, ranks=5), 1e-4)


@pytest.mark.parametrize("layout", [["--ps", 2], ["--ps", "colocated"]])
@pytest.mark.parametrize("more", [[], ["--staleness", 1], ["--clip-norm", 1]])
def test_async_workers_learn_over_nccl(train, images, layout, more):
    job = ["--hidden", 32, "--epochs", 4, "--lr", 0.01, "--mode", "async", *layout, *more]
    result = train(images, *job, *NCCL, **for_nccl(5))
    assert path_of(result) == "nccl, cuda"
    assert result.history["val_accuracy"][-1] > 0.93
    assert result.summary["samples"] == 4 * result.summary["train_rows"]


def test_one_async_worker_gives_the_bits_of_the_mpi_path(train, images):
    job = [images, *JOB, "--mode", "async", "--ps", 2, "--transport"]
    nccl, mpi = (train(*job, path, **for_nccl(3)) for path in ("nccl", "two-sided"))
    assert nccl.model.read_bytes() == mpi.model.read_bytes()


def test_tables_stay_on_the_hosts_beside_nccl(train, customers):
    job = [*JOB, "--model", "wide-deep", "--validation", customers, "--ps", 2, "--clip-norm", 0.5]
    result = train(customers, *job, *NCCL, **for_nccl(4))
    assert_near(result, train(customers, *job, ranks=4), 1e-4)


def test_steps_that_the_gpus_reject_count_towards_divergence(images):
    job = [SHARDWELL, "train", "--data", images, "--optimizer", "sgd", "--lr", 1e30, "--batch", 8]
    launch = for_nccl(2)
    result = run(*launch.pop("via"), *job, "--ps", "colocated", *NCCL, **launch)
    assert result.returncode == 1
    assert result.stderr.count("50 steps in a row were rejected") == 1


def test_a_job_moves_between_gpus_and_cpus(train, images):
    job = ["--hidden", "70,20", "--batch", 101, "--checkpoint-every", 4]
    result = train(images, *job, "--epochs", 1, "--ps", "colocated", *NCCL, **for_nccl(2))
    again = [SHARDWELL, "train", "--data", images, "--out", result.out, *job]
    assert ", cpu" in succeed(*again, "--epochs", 2, ranks=3).stderr
    launch = for_nccl(3)
    last = succeed(*launch.pop("via"), *again, "--epochs", 3, "--ps", 2, *NCCL, **launch)
    assert "nccl, cuda" in last.stderr
    assert result.summary["resumed_from_step"] == 20
    assert_near(result, train(images, *job, "--epochs", 3), 5e-3)
