"""What Slurm's variables mean. No Slurm runs here; tests/slurm has the tests on a real one."""

import json
import os
import random
import shutil

import pytest
from launch import BUILD, IS_MPICH, MPIRUN, ROOT, SHARDWELL, fail, run, succeed

RECORDED = json.loads((ROOT / "tests/slurm/environments.json").read_text())


def plan(*flags, **variables):
    return json.loads(
        succeed(SHARDWELL, "plan", "--json", *flags, env=os.environ | variables).stdout
    )


def hosts(node_list):
    return [rank["host"] for rank in plan(SLURM_JOB_NODELIST=node_list)]


@pytest.mark.parametrize(
    ("node_list", "expected"),
    [
        ("n[08-11]", "n08 n09 n10 n11"),
        ("r[1-2]n[1-4]", "r1n1 r1n2 r1n3 r1n4 r2n1 r2n2 r2n3 r2n4"),
        ("n[1-2]-ib", "n1-ib n2-ib"),
        ("a,b[1,3-4]", "a b1 b3 b4"),
        ("n[9-10],m", "n9 n10 m"),
    ],
)
def test_host_lists(node_list, expected):
    assert hosts(node_list) == expected.split()


@pytest.mark.parametrize("node_list", ["n[1-", "n[3-1]", "n]", "n[a]", "n[]", "n[1-9999]r[1-9999]"])
def test_host_lists_that_are_wrong_or_too_long(node_list):
    env = os.environ | {"SLURM_JOB_NODELIST": node_list}
    assert "is not a list of hosts" in fail(2, SHARDWELL, "plan", env=env)


@pytest.mark.skipif(not shutil.which("scontrol"), reason="scontrol is not installed")
def test_generated_host_lists_agree_with_scontrol(tmp_path):
    (tmp_path / "slurm.conf").write_text("ClusterName=none\nSlurmctldHost=localhost\n")
    env = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    chance = random.Random(0)

    def numbers():
        low, width = chance.choice([0, 1, 7, 9, 98, 999]), chance.choice([1, 1, 2, 4])
        return f"{low:0{width}}" + chance.choice(["", f"-{low + chance.randrange(4):0{width}}"])

    def group():
        return (
            chance.choice(["n", "gpu-", "a.b", "r2x"])
            + f"[{','.join(numbers() for _ in range(chance.randint(1, 3)))}]"
        )

    for _ in range(200):
        entries = [
            "".join(group() for _ in range(chance.randint(0, 2))) or "login1"
            for _ in range(chance.randint(1, 3))
        ]
        node_list = ",".join(entries)
        assert (
            hosts(node_list)
            == succeed("scontrol", "show", "hostnames", node_list, env=env).stdout.split()
        ), node_list


def test_tasks_per_node_and_the_step_before_the_job():
    job = {"SLURM_JOB_NODELIST": "n[1-4]", "SLURM_TASKS_PER_NODE": "4(x3),2"}
    assert [rank["rank"] for rank in plan(**job) if rank["role"] == "ps"] == [0, 4, 8, 12]
    assert len(plan(**job)) == 14
    step = plan(**job, SLURM_STEP_NODELIST="n[3-4]", SLURM_STEP_TASKS_PER_NODE="2,1")
    assert [rank["host"] for rank in step] == ["n3", "n3", "n4"]


@pytest.mark.parametrize("name", ["batch", "heterogeneous batch"])
def test_a_batch_script_foresees_what_its_tasks_become(name):
    def brief(ranks):
        return [(rank["host"], rank["role"]) for rank in ranks]

    assert brief(plan(**RECORDED[name]["shell"])) == brief(RECORDED[name]["plan"])


def test_the_shell_of_an_interactive_allocation_is_no_step():
    shell = {"SLURM_STEP_ID": "4294967290", "SLURM_STEP_NODELIST": "n1"}
    shell |= {"SLURM_STEP_TASKS_PER_NODE": "1", "SLURM_STEP_NUM_TASKS": "1"}
    assert len(plan(**RECORDED["batch"]["shell"], **shell)) == 4


def test_the_first_group_of_a_heterogeneous_step_serves():
    """mpirun starts the tasks here, and each gets the variables that srun gave it."""
    recorded = RECORDED["heterogeneous batch"]
    words = []
    for variables in recorded["tasks"]:
        own = [
            f"{name}={value}"
            for name, value in variables.items()
            if name.startswith("SLURM_") and "JOB" not in name and "NTASKS_HET" not in name
        ]
        words += [
            ":",
            "-n",
            1,
            "env",
            "-u",
            "OMPI_COMM_WORLD_SIZE",
            "-u",
            "MPI_LOCALNRANKS",
            *own,
            SHARDWELL,
            "plan",
            "--json",
        ]
    roles = [rank["role"] for rank in json.loads(succeed(MPIRUN, *words[1:]).stdout)]
    assert (
        roles
        == [rank["role"] for rank in recorded["plan"]]
        == ["ps", "ps", "worker", "worker", "worker"]
    )


def test_srun_without_pmix_is_told_the_cure_once(images):
    results = [
        run(SHARDWELL, "train", "--data", images, env=os.environ | task)
        for task in RECORDED["no mpi"]["tasks"]
    ]
    assert [result.returncode for result in results] == [2] * 3
    cure = "own mpirun, or srun --mpi=pmix" if IS_MPICH else "Use srun --mpi=pmix"
    assert "".join(result.stderr for result in results).count(cure) == 1


def test_one_task_of_srun_needs_no_mpi(train, images):
    task = RECORDED["no mpi"]["tasks"][0] | {"SLURM_STEP_NUM_TASKS": "1"}
    assert "one process" in train(images, "--epochs", 1, env=os.environ | task).log


@pytest.mark.parametrize("gpus", ["cpu=4,gres/gpu=1", "gres/gpu:h100=1", "gres/gpu:1"])
def test_gpus_for_each_task(gpus):
    ranks = plan(SLURM_JOB_NODELIST="n1", SLURM_TASKS_PER_NODE="3", SLURM_TRES_PER_TASK=gpus)
    assert [(rank["role"], rank["gpu"]) for rank in ranks] == [("colocated", 0)] * 3


@pytest.mark.parametrize("gpus", ["2", "h100:2", "h100:1,a100:1"])
def test_gpus_from_slurms_variables(gpus):
    job = {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_GPUS_PER_NODE": gpus}
    colocated = plan(**job, SLURM_TASKS_PER_NODE="2(x2)")
    assert [(rank["role"], rank["gpu"]) for rank in colocated] == [
        ("colocated", 0),
        ("colocated", 1),
    ] * 2
    assert [rank["gpu"] for rank in plan(**job, SLURM_TASKS_PER_NODE="3(x2)")] == [None, 0, 1] * 2


@pytest.mark.skipif(
    not (BUILD / "tests/emulator").exists(), reason="this build has no CUDA, or no NCCL"
)
def test_however_srun_shows_the_gpus():
    def launch(visible, *flags):
        words = []
        for devices in visible:
            words += [
                ":",
                "-n",
                1,
                "env",
                f"CUDA_VISIBLE_DEVICES={devices}",
                SHARDWELL,
                "plan",
                "--json",
                *flags,
            ]
        return run(
            MPIRUN, *words[1:], env=os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/emulator")}
        )

    def gpus(*arguments):
        return [(rank["role"], rank["gpu"]) for rank in json.loads(launch(*arguments).stdout)]

    assert gpus(["0", "1", "2"]) == [("colocated", 0)] * 3
    assert gpus(["0,1,2"] * 3) == [("colocated", 0), ("colocated", 1), ("colocated", 2)]
    assert gpus(["0,1"] * 3) == [("ps", None), ("worker", 0), ("worker", 1)]
    lacking = launch(["0", "", "1"], "--device", "cuda", "--ps", "colocated")
    assert lacking.returncode == 2
    assert "CUDA was asked for, but worker 1 (rank 1" in lacking.stderr
