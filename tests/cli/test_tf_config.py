"""TF_CONFIG, as TensorFlow's users write it, with only the secret added."""

import contextlib
import json

import pytest
from launch import SCENARIOS, SHARDWELL, TEST_CLUSTER, Trained, fail, needs_namespaces, succeed
from running import Running, checkpoints
from servers import ENV, free_addresses


def task(cluster, kind, index, key="cluster"):
    return ENV | {"TF_CONFIG": json.dumps({key: cluster, "task": {"type": kind, "index": index}})}


def run_tasks(command, cluster, tasks):
    with contextlib.ExitStack() as stack:
        running = [
            stack.enter_context(Running(*command, env=task(cluster, *each))) for each in tasks
        ]
        return [(each.wait(), each.log) for each in running]


@pytest.mark.parametrize(
    ("listed", "tasks"),
    [
        ({"chief": ["c:1"], "worker": ["w:1"]}, [("chief", 0), ("worker", "0"), ("evaluator", 0)]),
        ({"worker": ["w:1"]}, [("chief", 0), ("worker", 0)]),
        ({"worker": ["w:1", "w:2"]}, [("worker", 0), ("worker", 0)]),
    ],
)
def test_every_task_runs_the_same_command_and_exits(images, tmp_path, listed, tasks):
    train = [SHARDWELL, "train", "--data", images, "--epochs", 20, "--out", tmp_path / "run"]
    results = run_tasks(train, listed | {"ps": free_addresses(2)}, [*tasks, ("ps", 0), ("ps", "1")])
    assert [status for status, _ in results] == [0] * len(results), results
    assert Trained(tmp_path / "run", "").history["val_accuracy"][-1] > 0.9
    assert checkpoints(tmp_path / "run")
    if ("evaluator", 0) in tasks:
        assert "val_accuracy" in results[2][1].splitlines()[-1]


def test_a_program_that_links_the_library():
    cluster = {"ps": free_addresses(1), "worker": ["w:1", "w:2", "w:3"]}
    results = run_tasks(
        [SCENARIOS, "sum-indices"],
        cluster,
        [("worker", 2), ("worker", 0), ("worker", 1), ("ps", 0)],
    )
    assert results[:3] == [(0, f"worker {index} of 3: 3\n") for index in (2, 0, 1)]
    assert results[3][0] == 0


def test_kubeflows_sparse_cluster_tells_a_ps_only_its_own_address(images, tmp_path):
    ps = free_addresses(2)
    views = [("ps", index, {"ps": [address], "worker": {}}) for index, address in enumerate(ps)]
    views += [("worker", index, {"ps": ps, "worker": {str(index): "w:1"}}) for index in (0, 1)]
    train = [SHARDWELL, "train", "--data", images, "--epochs", 20, "--out", tmp_path / "run"]
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(Running(*train, env=task(view, kind, index, key="sparseCluster")))
            for kind, index, view in views
        ]
        assert [each.wait() for each in tasks] == [0] * 4, [each.log for each in tasks]
    assert Trained(tmp_path / "run", "").summary["ps"] == 2


def test_a_failed_job_ends_its_ps():
    results = run_tasks(
        [SCENARIOS, "diverge"],
        {"ps": free_addresses(2), "worker": ["w:1"]},
        [("worker", 0), ("ps", 0), ("ps", 1)],
    )
    assert [status for status, _ in results] == [1, 1, 1]


@needs_namespaces
def test_a_service_name_that_is_not_a_local_address():
    # n1 cannot bind to the name that it is given, as with a Kubernetes service.
    ps = task({"ps": ["head:7070"], "worker": ["w:1"]}, "ps", 0)
    script = 'ssh n1 "$0 train" & SHARDWELL_CONNECT=n1:7070 "$0" train && wait $!'
    assert (
        "listening on 0.0.0.0:7070"
        in succeed(TEST_CLUSTER, "sh", "-c", script, SCENARIOS, env=ps).stderr
    )


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("{'cluster': {}}", "TF_CONFIG: "),
        ('{"cluster": {"ps": ["a:1"]}, "task": {"type": "ps", "index": 1}}', "the task is ps 1"),
        ('{"cluster": {"ps": ["a"]}, "task": {"type": "worker"}}', "is not HOST:PORT"),
        ('{"cluster": {"ps": ["a:1"]}, "task": {"type": "boss"}}', '"boss" is not one of'),
        ('{"cluster": {"ps": ["a:1"]}, "task": {"type": "worker", "index": -1}}', "whole number"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}}', 'no "ps"'),
        ('{"sparseCluster": {"worker": {"1": "a:1"}}}', 'lists no "ps"'),
        ('{"task": {"type": "worker", "index": 1}}', "one of several"),
        ('{"hosts": {"ps": ["a:1"]}}', 'under "hosts"'),
    ],
)
def test_a_config_that_cannot_work(images, config, expected):
    assert expected in fail(
        2, SHARDWELL, "train", "--data", images, env=ENV | {"TF_CONFIG": config}
    )
