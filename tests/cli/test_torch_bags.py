"""Pooled embeddings in PyTorch."""

import random

from launch import PYTHON_PROGRAMS, QUICK_ENV, ROOT, needs_torch, succeed
from launch import TORCH_PYTHON as PYTHON

pytestmark = needs_torch


def test_bags_match_one_process_and_have_the_same_bits_wherever_they_are_pooled():
    def digest(ranks, ps, transport):
        env = QUICK_ENV | {"SHARDWELL_PS": ps}
        return succeed(PYTHON, PYTHON_PROGRAMS / "torch_bags.py", transport, ranks=ranks, env=env)

    on_workers, on_ps_ranks = digest(3, "1", "one-sided"), digest(2, "colocated", "two-sided")
    assert on_workers.stdout == on_ps_ranks.stdout != ""


def test_the_loader_has_each_batch_looked_up_once_and_a_step_early():
    code = """import torch, shardwell, shardwell.torch as sw
sw.init()
bags = sw.EmbeddingBagCollection({"items": sw.EmbeddingBag(9, 2)})
optimizer, one, events = sw.SGD(bags.parameters(), 1), torch.ones(1, dtype=torch.int64), []
pull = shardwell.Table.pull_bags_async
shardwell.Table.pull_bags_async = lambda *given: events.append("pull") or pull(*given)
for ids in sw.DataLoader(range(3), prefetch=lambda ids: bags.prefetch(ids, one)):
    events.append(int(ids))
    bags(ids, one).sum().backward()
    optimizer.step()
print(*events)"""
    assert succeed(PYTHON, "-c", code, env=QUICK_ENV).stdout == "0 pull pull 1 pull 2\n"


def test_the_dlrm_example_learns(tmp_path):
    draw = random.Random(0)
    films = [f"{film},Film {film},{'Drama' if film % 2 else 'Comedy|War'}" for film in range(50)]
    ratings = [
        f"{time % 100},{film},{4.5 if (film % 2 == 1) == (draw.random() < 0.9) else 2},{time}"
        for time, film in enumerate(draw.choices(range(50), k=8000))
    ]
    (tmp_path / "movies.csv").write_text("\n".join(["movieId,title,genres", *films]))
    (tmp_path / "ratings.csv").write_text("\n".join(["userId,movieId,rating,timestamp", *ratings]))
    command = [PYTHON, ROOT / "examples/dlrm.py", tmp_path, "--storage", "bfloat16", "--epochs", 2]
    assert float(succeed(*command, ranks=3, env=QUICK_ENV).stdout.split()[-1]) > 0.85


def test_what_a_collection_would_misread_is_refused():
    code = """import types, torch, shardwell.torch as sw
sw.init()
bag, one = sw.EmbeddingBag(None, 2, mode="sum"), torch.ones(2, dtype=torch.int64)
bags = sw.EmbeddingBagCollection({"items": bag, "user.id": bag})
uneven = types.SimpleNamespace(weights_or_none=None, variable_stride_per_key=lambda: True)
assert bags(one, one).shape == (1, 4)
for mistake, message in [
    (lambda: bags(uneven), "a bag for each sample"),
    (lambda: bags(uneven, weights=one), "tensors of one dimension"),
    (lambda: sw.Embedding(None, 2, preallocate=True), "needs num_embeddings"),
    (lambda: sw.Embedding(9, 2, preallocate=True, admit_after=2)(one), "wait for admit_after"),
    (lambda: sw.DataLoader(range(9), prefetch=2), "prefetch takes a function"),
    (lambda: bags.prefetch(one.float(), one), "must be integers"),
    (lambda: bags(one), "or a KeyedJaggedTensor"),
    (lambda: bags(one, one.view(1, 2)), "tensors of one dimension"),
    (lambda: bags(one, 2 * one), "do not fit 2 features with 2 ids"),
    (lambda: bags(one, one, one[:1]), "1 weights for 2 ids"),
    (lambda: sw.Adam([{"params": bags.parameters(), "rowwise": True}]), "only under Adagrad"),
    (lambda: sw.Adam(bags.parameters()), "was used before it had an optimizer"),
]:
    try:
        mistake()
    except Exception as error:
        assert message in str(error), error
    else:
        raise AssertionError(message)"""
    succeed(PYTHON, "-c", code, env=QUICK_ENV)
