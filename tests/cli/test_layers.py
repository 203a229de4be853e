"""Incremental saves of tables: their size, pruning, damage, and kills while layers are merged."""

import os
import random
import re
import shutil
import signal
import time

import pytest
from launch import SAVER, SHARDWELL, fail, succeed
from running import Running, checkpoints, until
from test_checkpoints import digest, flip, save, saving_to, undisturbed

KILLS = int(os.environ.get("SHARDWELL_KILLS", "6"))
GROWING = ["rows=400", "spread=1000"]  # Each step has the next hundred ids, and those before.


def layers(checkpoint):
    return {path.name: path.stat().st_size for path in checkpoint.glob("rows-*")}


def test_a_save_writes_only_the_rows_that_changed(tmp_path):
    save(tmp_path, *GROWING, "steps=300", "every=1")
    before, last = map(layers, checkpoints(tmp_path)[-2:])
    newest = max(last, key=lambda name: int(name.split("-")[-1]))
    assert newest not in before
    assert last[newest] < 0.02 * sum(last.values())
    assert 1 < len(last) < 20
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {
        path.name for path in checkpoints(tmp_path)
    }


@pytest.mark.parametrize("ps", [1, 3])
def test_a_copy_of_one_checkpoint_resumes_on_any_number_of_ps(tmp_path, ps):
    save(tmp_path / "first", *GROWING, "steps=40", "every=1", ps=2)
    last = checkpoints(tmp_path / "first")[-1]
    shutil.copytree(last, tmp_path / "copy/checkpoints" / last.name)
    shutil.rmtree(tmp_path / "first")
    result = save(tmp_path / "copy", *GROWING, "steps=50", ps=ps)
    assert "resumed 40" in result.stdout
    assert digest(result) == undisturbed(*GROWING, "steps=50")


def test_a_damaged_layer_that_the_newest_checkpoints_share(tmp_path):
    save(tmp_path, *GROWING, "steps=100")
    save(tmp_path, *GROWING, "steps=110", "every=1")
    spare, *newest = checkpoints(tmp_path)
    assert len(newest) == 3
    base = max(newest[-1].glob("rows-*"), key=lambda path: path.stat().st_size)
    flip(base, 100)
    assert f"{base.name} does not match" in fail(2, SHARDWELL, "inspect", tmp_path)
    result = save(tmp_path, *GROWING, "steps=120")
    assert f"Falling back to {spare.name}" in result.stderr
    assert digest(result) == undisturbed(*GROWING, "steps=120")


def is_merging(out, old_chains):
    """Whether a ps has a layer that no save has begun, or linked."""
    return not [*out.glob("checkpoints/draft-*")] and any(
        layer.stat().st_nlink == 1
        for chain in set(out.glob("checkpoints/chain-*")) - old_chains
        for layer in chain.iterdir()
    )


def stop_in_a_merge(running, out, old_chains, ranks):
    while True:
        running.signal(signal.SIGSTOP, *range(ranks))
        time.sleep(0.01)  # A call that is under way goes on.
        if is_merging(out, old_chains):
            return
        running.signal(signal.SIGCONT, *range(ranks))
        time.sleep(0.007)


def test_kills_of_which_some_hit_a_merge(tmp_path):
    job, chance = ["rows=20000", "spread=40"], random.Random(0)
    for kill in range(KILLS):
        ps, old_chains = chance.choice([1, 2]), set(tmp_path.glob("checkpoints/chain-*"))
        before = checkpoints(tmp_path)[-1:]
        endless = SAVER, *job, "steps=1000000", "every=3", "nap=30"
        with Running(*endless, ranks=ps + 1, env=saving_to(tmp_path, ps)) as running:
            running.await_line("resumed ")
            assert re.findall("resuming from (.*)", running.log) == list(map(str, before))
            until(lambda before=before: checkpoints(tmp_path)[-1:] != before)
            time.sleep(chance.uniform(0, 0.3))
            if kill % 3 == 2:
                stop_in_a_merge(running, tmp_path, old_chains, ps + 1)
            running.signal(signal.SIGKILL, *range(ps + 1))
            running.wait()
    succeed(SHARDWELL, "inspect", tmp_path)
    steps = f"steps={int(checkpoints(tmp_path)[-1].name.split('-')[-1]) + 2}"
    assert digest(save(tmp_path, *job, steps)) == undisturbed(*job, steps)
    assert not [*tmp_path.glob("checkpoints/chain-*")]
