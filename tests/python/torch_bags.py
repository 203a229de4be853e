"""A collection of bags for 100 steps with prefetching, beside `nn.EmbeddingBag` in one process.

usage: torch_bags.py TRANSPORT. It prints a digest of the rows.
"""

import hashlib
import sys

import torch
from torch import nn
from torch.testing import assert_close

import shardwell.torch as sw

worker = sw.init(transport=sys.argv[1])
torch.manual_seed(0)
ROWS, WIDTH, BATCH = 900, 12, 16
OPTIONS = {
    "sum": {"mode": "sum"},
    "mean": {"mode": "mean"},
    "padded": {"mode": "mean", "padding_idx": 1},
    "max": {"mode": "max"},
}
theirs = {name: nn.EmbeddingBag(ROWS, WIDTH, **options) for name, options in OPTIONS.items()}
theirs["weighted"], theirs["learned"] = (nn.EmbeddingBag(ROWS, WIDTH, mode="sum") for _ in "ab")
ours = {
    name: sw.EmbeddingBag.from_pretrained(
        bag.weight.detach().clone(),
        False,
        mode=bag.mode,
        padding_idx=bag.padding_idx,
        preallocate=name == "sum",
    )
    for name, bag in theirs.items()
}
ours["shared"], theirs["shared"] = ours["sum"], theirs["sum"]
plain = sw.EmbeddingBagCollection({name: ours[name] for name in [*OPTIONS, "shared"]})
weighted = sw.EmbeddingBagCollection({"weighted": ours["weighted"]})
gains = [nn.Parameter(torch.ones(())) for _ in "ab"]
optimizer = sw.SGD([*nn.ModuleDict(ours).parameters(), gains[0]], 0.1)
reference = torch.optim.SGD([*nn.ModuleDict(theirs).parameters(), gains[1]], 0.1)


class Keyed:
    """What the collection uses of TorchRec's KeyedJaggedTensor."""

    def __init__(self, features):
        ids, lengths, _ = map(torch.cat, zip(*features.values(), strict=True))
        self.keys, self.weights_or_none = lambda: list(features), lambda: None
        self.values, self.lengths = lambda: ids, lambda: lengths.int()
        self.variable_stride_per_key = lambda: False


def random_bags():
    lengths = torch.randint(30, (BATCH,)) * (torch.rand(BATCH) > 0.2)
    count = int(lengths.sum())
    return (torch.rand(count) ** 2 * ROWS).long(), lengths, torch.rand(count)


def single(bag, ids, lengths, weights=None):
    return bag(ids, lengths.cumsum(0) - lengths, weights)


def loss(pooled):
    return torch.cat(pooled, 1).mul(torch.linspace(0, 1, 7 * WIDTH)).sin().mean()


def all_batches():
    return [{name: random_bags() for name in ours} for _ in range(worker.count)]


def keyed(batch):
    return Keyed(dict(reversed(batch.items())))


def prefetch(step, batch):
    """Some steps name another batch than the one that comes."""
    plain.prefetch(keyed(batch))
    ids, lengths, weights = batch["weighted"]
    weighted.prefetch(ids, lengths, weights + (step % 7 == 0))


following = all_batches()
for step in range(100):
    batches, following = following, all_batches()
    own = batches[worker.index]
    prefetch(step, following[worker.index])
    if step % 10 == 5:  # What the last step has prefetched is then out of date.
        halved = {"weight": ours["mean"].state_dict()["weight"] / 2}
        ours["mean"].load_state_dict(halved)
        theirs["mean"].weight.data /= 2
    ids, lengths, weights = own["learned"]
    optimizer.zero_grad()
    loss(
        [
            plain(keyed(own)),
            weighted(*own["weighted"]),
            single(ours["learned"], ids, lengths, weights * gains[0]),
        ]
    ).backward()
    optimizer.step()

    with sw.local():
        reference.zero_grad()
        for batch in batches:
            ids, lengths, weights = batch["learned"]
            pooled = [single(theirs[name], *batch[name][:2]) for name in plain.features]
            pooled.append(single(theirs["weighted"], *batch["weighted"]))
            pooled.append(single(theirs["learned"], ids, lengths, weights * gains[1]))
            (loss(pooled) / worker.count).backward()
        reference.step()

rows = {name: bag.state_dict()["weight"] for name, bag in ours.items()}
assert_close(rows, {name: bag.weight for name, bag in theirs.items()}, atol=1e-5, rtol=0)
assert_close(*gains, atol=1e-5, rtol=0)
if worker.is_chief:
    print(hashlib.sha256(torch.cat(list(rows.values())).numpy().tobytes()).hexdigest())
