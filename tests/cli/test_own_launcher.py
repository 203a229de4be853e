"""Ranks without MPI, as under torchrun."""

import sys
from concurrent.futures import ThreadPoolExecutor

from launch import PYTHON_ENV, PYTHON_PROGRAMS, needs_namespaces, run

UNSHARE = ["unshare", "--user", "--map-root-user"]
OTHER_HOST = [*UNSHARE, "--uts", "sh", "-c", 'hostname other && exec "$@"', "sh"]
OTHER_CONTAINER = [*UNSHARE, "--pid", "--fork", "--mount-proc"]


def three_ranks(folder, before_last=(), after_last=()):
    def start(rank):
        before, after = (before_last, after_last) if rank == 2 else ((), ())
        program = [sys.executable, PYTHON_PROGRAMS / "own_launcher.py", folder, rank, 3]
        return run(*before, *program, *after, env=PYTHON_ENV, timeout=60)

    folder.mkdir()
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(start, range(3)))


@needs_namespaces
def test_neighbours_share_memory_if_they_can_and_the_weights_are_the_same(tmp_path):
    digests = set()
    for expected, before in ("one-sided", ()), ("mixed", OTHER_HOST), ("socket", OTHER_CONTAINER):
        results = three_ranks(tmp_path / expected, before)
        assert [each.returncode for each in results] == [0, 0, 0], results
        transport, digest = results[0].stdout.split()
        assert transport == expected
        assert ("cannot share memory" in results[0].stderr) == (expected == "socket")
        digests.add(digest)
    assert len(digests) == 1


def test_a_killed_neighbour_is_named_long_before_the_timeout(tmp_path):
    for survivor in three_ranks(tmp_path / "job", after_last=[3])[:2]:
        assert survivor.returncode == 1
        assert "worker 2" in survivor.stderr
        assert "is lost" in survivor.stderr
