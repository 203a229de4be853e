"""A custom trainer's checkpoints: other layouts, damage, and storage that fails."""

import os
import re
import shutil
import signal
import struct

import pytest
import xxhash
from launch import MPIRUN, ROOT, SAVER, SHARDWELL, fail, run, succeed, unsanitized
from running import ENDLESS, Running, checkpoints, contents, until

large = pytest.mark.skipif(
    "SHARDWELL_LARGE" not in os.environ, reason="needs SHARDWELL_LARGE, 20 GB of memory and of disk"
)


def saving_to(out, ps=1):
    return os.environ | {"SHARDWELL_OUT": str(out), "SHARDWELL_PS": str(ps)}


def save(out, *choices, ps=1, workers=1, **options):
    return succeed(SAVER, *choices, ranks=ps + workers, env=saving_to(out, ps), **options)


def digest(result):
    return re.search("digest .*", result.stdout)[0]


def undisturbed(*choices):
    return digest(succeed(SAVER, *choices))


@pytest.mark.parametrize("ps", [1, 2, 5])
def test_another_number_of_ps_gets_every_row_and_all_state(tmp_path, ps):
    job = ["size=700001", "rows=50000"]
    save(tmp_path, *job, "steps=3", ps=3)
    result = save(tmp_path, *job, "steps=8", ps=ps)
    assert "resumed 3 3 3" in result.stdout
    assert digest(result) == undisturbed(*job, "steps=8")


@unsanitized("a ps takes more memory")
def test_no_ps_loads_more_than_its_share(tmp_path):
    job = ["size=10000000", "rows=500000", "steps=2"]

    def peaks(out, *choices, ps):
        return [int(n) * 1024 for n in re.findall(r"peak (\d+)", save(out, *choices, ps=ps).stdout)]

    empty = max(peaks(tmp_path / "empty", ps=5))
    save(tmp_path, *job, ps=3)
    stored = sum(len(data) for data in contents(checkpoints(tmp_path)[-1]).values())
    for ps in 1, 2, 5:
        assert max(peaks(tmp_path, *job, ps=ps)) - empty < 1.2 * stored / ps + 15e6


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "part-1 is cut off": lambda path: os.truncate(path / "part-1", 100),
    "manifest is cut off": lambda path: os.truncate(path / "manifest", 0),
    "part-0 does not match its checksum": lambda path: flip(path / "part-0", 1000),
    "part-1 has an index that does not": lambda path: flip(path / "part-1", -3),
    "manifest does not match its checksum": lambda path: flip(path / "manifest", 8),
    "part-0 is missing": lambda path: (path / "part-0").unlink(),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_checkpoint_falls_back_loudly(tmp_path, how):
    save(tmp_path, "steps=6", "every=3", ps=2)
    damaged = checkpoints(tmp_path)[-1]
    DAMAGE[how](damaged)
    assert how in fail(2, SHARDWELL, "inspect", tmp_path)

    result = save(tmp_path, "steps=9")
    assert re.search(f"WARNING: .*{how}.* Falling back to 0+1-step-3", result.stderr)
    assert digest(result) == undisturbed("steps=9")
    assert damaged.with_name(f"damaged-{damaged.name}").exists()


def test_the_only_checkpoint_is_damaged(tmp_path):
    save(tmp_path)
    flip(checkpoints(tmp_path)[0] / "part-0", 5)
    before = contents(tmp_path)
    assert "there is no older one" in fail(2, SAVER, ranks=3, env=saving_to(tmp_path))
    assert contents(tmp_path) == before


def test_a_newer_format_is_refused_and_not_passed_over(tmp_path):
    save(tmp_path, "steps=6", "every=3")
    manifest = checkpoints(tmp_path)[-1] / "manifest"
    sealed = b"SHARDWEL" + struct.pack("<I", 3) + manifest.read_bytes()[12:-8]
    manifest.write_bytes(sealed + struct.pack("<Q", xxhash.xxh3_64_intdigest(sealed)))
    before = contents(tmp_path)
    assert "has the checkpoint format 3" in fail(2, SAVER, ranks=2, env=saving_to(tmp_path))
    assert contents(tmp_path) == before


def test_the_stored_sample_of_format_1(tmp_path):
    """`saver size=50 rows=20 steps=3` wrote it on 2 ps. It must never be made anew."""
    shutil.copytree(ROOT / "tests/samples/format-1/library", tmp_path / "checkpoints")
    result = save(tmp_path, "size=50", "rows=20", "steps=8")
    assert "resumed 3 3 3" in result.stdout
    assert digest(result) == undisturbed("size=50", "rows=20", "steps=8")


def test_the_stored_sample_of_format_2(tmp_path):
    """The job below wrote it with every=1, on 2 ps. It must never be made anew."""
    job = ["size=50", "rows=20", "spread=40"]
    shutil.copytree(ROOT / "tests/samples/format-2/library", tmp_path / "checkpoints")
    result = save(tmp_path, *job, "steps=50")
    assert "resumed 12 12 12" in result.stdout
    assert digest(result) == undisturbed(*job, "steps=50")


def test_the_stored_sample_of_the_trainer(train, tmp_path):
    """The command below wrote it, and stands at step 10 of 12. It must never be made anew."""
    sample = ROOT / "tests/samples/format-1"
    shutil.copytree(sample / "train", tmp_path / "old/checkpoints")
    job = [
        sample / "customers.csv",
        "--model",
        "wide-deep",
        "--hidden",
        3,
        "--embedding-dim",
        2,
        "--batch",
        10,
        "--epochs",
        3,
    ]
    assert (
        "step-10" in succeed(SHARDWELL, "train", "--data", *job, "--out", tmp_path / "old").stderr
    )
    fresh = train(*job)
    resumed = type(fresh)(tmp_path / "old", "")
    for name, values in fresh.history.items():
        assert resumed.history[name] == pytest.approx(values, rel=1e-4)
    for name, values in fresh.weights.items():
        assert resumed.weights[name] == pytest.approx(values, abs=1e-5)


def test_a_kill_during_a_save(tmp_path):
    job = ["size=3000000", "every=1"]
    with Running(SAVER, *job, "steps=1000", ranks=3, env=saving_to(tmp_path, 2)) as running:
        until(lambda: checkpoints(tmp_path))
        while True:
            running.signal(signal.SIGSTOP, 0, 1)
            if [*tmp_path.glob("checkpoints/draft-*/part-0")]:
                break
            running.signal(signal.SIGCONT, 0, 1)
            until(lambda: [*tmp_path.glob("checkpoints/draft-*")])
        running.signal(signal.SIGKILL, 0, 1)
        running.wait()
    succeed(SHARDWELL, "inspect", tmp_path)
    steps = f"steps={int(checkpoints(tmp_path)[-1].name.split('-')[-1]) + 2}"
    assert digest(save(tmp_path, *job, steps)) == undisturbed(*job, steps)
    assert not [*tmp_path.glob("checkpoints/draft-*")]


def test_a_full_disk(tmp_path):
    succeed(SAVER, "steps=2", "size=100000", env=saving_to(tmp_path, "auto"))
    before = contents(tmp_path)
    little_room = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh"]
    result = run(
        *little_room, SAVER, "steps=9", "every=4", "size=100000", env=saving_to(tmp_path, "auto")
    )
    assert result.returncode == 1
    assert re.search(
        "WARNING: the checkpoint of step 4 failed: ps 0 .*part-0: File too large", result.stderr
    )
    assert "the checkpoint of step 9 failed" in result.stderr.splitlines()[-1]
    assert contents(tmp_path) == before


def test_without_memory_for_a_snapshot(tmp_path):
    job = ["size=3000000", "limit=50000000"]
    save(tmp_path, *job, "steps=4", "every=2")
    shutil.rmtree(checkpoints(tmp_path)[-1])
    assert digest(save(tmp_path, *job, "steps=5")) == undisturbed(job[0], "steps=5")


def test_ps_ranks_that_see_different_folders(tmp_path):
    def rank(out):
        return ["-n", 1, "env", f"SHARDWELL_OUT={tmp_path / out}", "SHARDWELL_PS=2", SAVER]

    message = fail(2, MPIRUN, *rank("a"), ":", *rank("b"), ":", *rank("a"))
    assert re.search("ps 1 .* does not see the same folder", message)


def test_a_claim_from_another_host(tmp_path):
    claim = tmp_path / "checkpoints/claim-1"
    claim.parent.mkdir()
    claim.write_text("1 1 n07 elsewhere 12 34\n")
    with Running(SAVER, env=saving_to(tmp_path, "auto")) as running:
        beats = iter(range(2, 10**9))
        with claim.open("r+", buffering=1) as file:
            until(
                lambda: (
                    file.seek(0),
                    print(next(beats), "1 n07 elsewhere 12 34", file=file),
                    running.process.poll(),
                )[2]
            )
        assert "(process 12 on n07)" in running.log
    save(tmp_path)  # It now stands still.


def test_a_signal_stops_a_custom_trainer_where_it_can_go_on(tmp_path):
    with Running(*ENDLESS, "nap=5", ranks=3, env=saving_to(tmp_path)) as running:
        running.await_line("resumed 0")
        running.process.send_signal(signal.SIGUSR1)  # mpirun passes it on.
        assert running.wait() == 75
        step = int(re.search(r"stopped after step (\d+)", running.log)[1])
    assert f"resumed {step} {step} {step}" in save(tmp_path, f"steps={step + 1}", workers=2).stdout


@large
def test_a_tensor_of_5_gib(tmp_path):
    job = [f"size={5 << 28}", "plain=1", "steps=1"]
    saved = digest(save(tmp_path, *job, timeout=900))
    assert (checkpoints(tmp_path)[-1] / "part-0").stat().st_size > 5 << 30
    result = save(tmp_path, *job, ps=2, timeout=900)
    assert "resumed 1" in result.stdout
    assert digest(result) == saved
    shutil.rmtree(tmp_path)
