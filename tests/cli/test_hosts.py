"""Three hosts in network namespaces, with MPI as it is installed and no extra flags."""

import shutil

import pytest
from launch import LAUNCHER, SHARDWELL, TEST_CLUSTER, TWO_HOSTS, needs_namespaces, run, succeed

pytestmark = needs_namespaces
THREE_HOSTS = [TEST_CLUSTER, LAUNCHER, "--host", "n1:2,n2:2,n3:2"]
JOB = ["--model", "wide-deep", "--hidden", "300,40", "--dropout", 0.2, "--epochs", 2]


@pytest.fixture(autouse=True, scope="module")
def _skip_unless_mpi_works_between_hosts():
    succeed(TWO_HOSTS, "true")


@pytest.mark.parametrize("data", ["images", "customers"])
def test_the_same_bits_as_on_one_host(train, request, data):
    data = request.getfixturevalue(data)
    expected = train(data, *JOB, "--ps", 3, ranks=6).model.read_bytes()

    with_get = train(data, *JOB, "--transport", "one-sided", via=THREE_HOSTS)
    assert (with_get.summary["ps"], with_get.summary["transport"]) == (3, "one-sided")
    assert with_get.model.read_bytes() == expected

    # Debian's Open MPI 4 cannot make a window between hosts by default. Others can.
    automatic = train(data, *JOB, via=THREE_HOSTS)
    assert automatic.log.count("using send and receive") == (
        automatic.summary["transport"] == "mixed"
    )
    assert automatic.model.read_bytes() == expected


@pytest.mark.skipif(
    LAUNCHER != "mpirun" or bool(shutil.which("prterun")), reason="it is for Open MPI 4"
)
def test_mpirun_with_keepalive_returns_after_a_host_is_cut_off(images):
    """As in docs/clusters.md, with all times shortened."""
    keepalive = [f"OMPI_MCA_oob_tcp_keepalive_{each}" for each in ("time=1", "intvl=1", "probes=2")]
    script = "until grep -q ^epoch /run/log; do sleep 0.1; done; ip link set n3 down"
    train = [SHARDWELL, "train", "--data", images, "--epochs", 100_000, "--timeout", 10]
    mpirun = ["env", *keepalive, LAUNCHER, "--host", "n1,n2,n3", *train]
    result = run(
        TEST_CLUSTER,
        "sh",
        "-c",
        f'"$@" >/run/log 2>&1 & {script}; wait $! || cat /run/log',
        "sh",
        *mpirun,
        timeout=60,
    )
    assert "lost communication" in result.stdout


def test_doctor(tmp_path):
    report = succeed(*THREE_HOSTS, SHARDWELL, "doctor", "--out", tmp_path).stdout
    assert "6 on 3 host(s): 3 ps and 3 workers" in report
    assert report.count("works: a small step takes") == 2
    assert "every ps sees it" in report
    assert "cannot be used: CUDA was asked for" in report
