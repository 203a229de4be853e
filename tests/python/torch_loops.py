"""Ordinary PyTorch loops on the ranks of one job, each beside the same loop in one process."""

import contextlib
import copy
import io
import itertools

import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_
from torch.testing import assert_close

import shardwell
import shardwell.torch as sw
from shardwell.torch import _parameters, _pending, _session

# The weights' gradients become views, and the biases' do not.
_parameters._FEWEST_FOR_A_VIEW = 10
worker = sw.init()
DEVICE = "cpu" if worker.gpu is None else "cuda"
torch.manual_seed(0)
X, Y = torch.randn(57, 6), torch.randn(57, 2)  # The last batch leaves a worker without samples.
IDS = torch.randint(30, (57, 3))
DATA = torch.utils.data.TensorDataset(X, IDS, Y)

SHAPES = {"table.weight": (30, 4), "bags.weight": (30, 4), "top.weight": (2, 4), "top.bias": (2,)}


class Plain:
    SGD, Adam, AdamW = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW
    Adagrad, RMSprop = torch.optim.Adagrad, torch.optim.RMSprop
    Embedding, EmbeddingBag = nn.Embedding, nn.EmbeddingBag
    DataLoader = torch.utils.data.DataLoader


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2))
        self.unused = nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.randn(2), requires_grad=False)
        self.turned = nn.Parameter(torch.randn(2, 6).t())

    def forward(self, x, _ids):
        return self.layers(x) + self.frozen + x @ self.turned


class Sparse(nn.Module):
    def __init__(self, lib, **bag):
        super().__init__()
        self.table = lib.Embedding(30, 4, padding_idx=3)
        self.bags = lib.EmbeddingBag(30, 4, **bag)
        self.top = nn.Linear(4, 2)
        own = torch.Generator().manual_seed(1)
        self.load_state_dict(
            {key: torch.randn(value, generator=own) for key, value in SHAPES.items()}
        )

    def forward(self, _x, ids):
        return self.top(self.table(ids).sum(1) * self.table(ids[:, 0]) / 4 + self.bags(ids))


def losses(lib, model, batch=8, drop_last=False):
    order = torch.Generator().manual_seed(2)
    loader = lib.DataLoader(DATA, batch, True, generator=order, drop_last=drop_last)
    for _ in range(2):
        for x, ids, y in loader:
            yield lambda x=x, ids=ids, y=y: nn.functional.mse_loss(
                model(x.to(DEVICE), ids.to(DEVICE)).float(), y.to(DEVICE)
            )


def fit(lib, model, *optimizers, before=lambda: None, after=lambda: None):
    for loss in losses(lib, model):
        model.zero_grad()
        loss().backward()
        before()
        for optimizer in optimizers:
            optimizer.step()
        after()
    return model.state_dict()


compared = []


def forget_optimizers():
    """As if the next were the script's first."""
    _session.current().optimizers.clear()
    _session.current().models.clear()


def same(loop, *arguments, tolerance=2e-5):
    results = []
    for lib in Plain, sw:
        forget_optimizers()
        torch.manual_seed(3)
        with sw.local() if lib is Plain else contextlib.nullcontext():
            results.append(loop(lib, Net().to(DEVICE), *arguments))
    name = f"{loop.__name__}{arguments}"
    assert_close(
        *results,
        atol=tolerance,
        rtol=tolerance,
        check_device=False,
        check_stride=False,
        msg=lambda text: f"{name}: {text}",
    )
    compared.append(name)


def moved_after_training(lib, model):
    fit(lib, model, lib.SGD(model.parameters(), lr=0.1))
    return model.cpu().double().float().state_dict()


def each_optimizer(lib, model, name, options):
    optimizer = getattr(lib, name)(model.parameters(), lr=0.01, **options)
    return fit(lib, model, optimizer), optimizer.state_dict()["state"]


def groups_and_a_scheduler(lib, model):
    groups = [
        {"params": model.layers[0].parameters(), "weight_decay": 0.3},
        {"params": [model.turned]},
    ]
    optimizer = lib.AdamW(groups)
    optimizer.add_param_group({"params": model.layers[2].parameters(), "eps": 1e-3})
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.01, 0.02], 17)  # Betas too.
    return fit(lib, model, optimizer, after=cycle.step)


def accumulation(lib, model):
    optimizer = lib.Adam(model.parameters(), 0.01)
    for number, loss in enumerate(losses(lib, model, 4, drop_last=True)):
        (loss() / 3).backward()
        if number % 3 == 2 or number == 10:
            optimizer.step()
            optimizer.zero_grad(set_to_none=number < 15)
    return model.state_dict()


def clipping(lib, model, how):
    optimizer = lib.SGD(model.parameters(), 0.1)
    clip = {
        "norm": lambda: clip_grad_norm_(model.parameters(), 0.5),
        "some": lambda: nn.utils.clip_grad_norm_(model.layers.parameters(), 0.1),
        "largest": lambda: clip_grad_norm_(model.parameters(), 0.1, norm_type="inf"),
        "value": lambda: nn.utils.clip_grad_value_(model.parameters(), 0.1),
        "by hand": lambda: model.layers[0].bias.grad.data.mul_(3).sum() * 0,
    }[how]
    norms = []
    return fit(lib, model, optimizer, before=lambda: norms.append(clip())), norms


def only_the_chief_reads(lib, model, when):
    optimizer, seen = lib.Adam(model.parameters(), 0.01), []

    def read():
        if worker.is_chief:
            seen.append((model.turned.grad.norm(), model.layers[0].weight.grad.clone()))

    def read_and_clip():
        read()
        clip_grad_norm_(model.parameters(), 0.5)
        read()

    hooks = {
        "before": {"before": read},
        "after": {"after": read},
        "around": {"before": read_and_clip},
    }
    return fit(lib, model, optimizer, **hooks[when]), seen


def reads_between_accumulations(lib, model):
    optimizer, seen = lib.SGD(model.parameters(), 0.1), []
    for number, loss in enumerate(losses(lib, model, 4, drop_last=True)):
        loss().backward()
        seen.append(model.turned.grad.sum())
        if number % 2:
            optimizer.step()
            model.zero_grad(set_to_none=number < 15)
    return model.state_dict(), seen


def writes_through_data(lib, model):
    alias = model.layers[2].bias.detach().numpy() if DEVICE == "cpu" else model.layers[2].bias.data
    optimizer = lib.RMSprop(model.parameters(), 0.01)
    kept = model.turned.data

    def write():
        alias[0] *= 0.9
        kept.mul_(0.99)
        if next(steps) > 5:
            model.layers[0].weight.data.clamp_(-0.2, 0.2)

    steps = itertools.count()
    return fit(lib, model, optimizer, after=write)


def parameters_get_other_memory(lib, model):
    optimizer, steps, left = lib.Adam(model.parameters(), 0.01), itertools.count(), []
    weight = model.layers[0].weight

    def move():
        if (step := next(steps)) in (3, 6, 9):
            left.append(weight.data)
            weight.data = (
                (0.9 * weight.data).t().contiguous().t()
                if step == 6
                else torch.empty(8, 6, device=DEVICE).copy_(0.8 * weight.data)
            )

    return fit(lib, model, optimizer, after=move), left


def gradients_outlast_the_step(lib, model):
    optimizer = lib.SGD(model.parameters(), 0.01)
    for loss in losses(lib, model, 4, drop_last=True):
        loss().backward()
        optimizer.step()
    return model.state_dict()


def scaling_between_backward_passes(lib, model):
    optimizer = lib.SGD(model.parameters(), 0.1)
    for number, loss in enumerate(losses(lib, model, 4, drop_last=True)):
        loss().backward()
        clip_grad_norm_(model.parameters(), 0.3)
        if number % 4 != 2:
            optimizer.step()
        if number % 4 != 2 and number != 5:
            optimizer.zero_grad()
    return model.state_dict()


def a_write_after_clipping(lib, model):
    def clip_and_write():
        clip_grad_norm_(model.parameters(), 0.3)
        with torch.no_grad():
            model.layers[0].weight.mul_(0.9)

    return fit(lib, model, lib.SGD(model.parameters(), 0.1), before=clip_and_write)


def pytorchs_own_optimizers(lib, model, name, beside_ours):
    theirs = model.layers if beside_ours else model
    optimizers = [getattr(torch.optim, name)(theirs.parameters(), lr=0.01)]
    if beside_ours:
        optimizers.append(lib.AdamW([model.turned]))
    return fit(lib, model, *optimizers, before=lambda: clip_grad_norm_(model.parameters(), 0.5))


def a_closure(lib, model):
    optimizer = torch.optim.LBFGS(
        model.layers.parameters(), max_iter=3, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    for loss in itertools.islice(losses(lib, model, 32), 2):  # noqa: B007  # The closure uses it.
        optimizer.step(closure)
    return model.layers.state_dict()


def validation(lib, model):
    optimizer, scores = lib.SGD(model.parameters(), 0.1), []
    fit(lib, model, optimizer)
    with torch.no_grad():
        scores.append(sum(loss() for loss in losses(lib, model)))
    model.eval()
    scores.append(sum(loss().detach() for loss in losses(lib, model)))
    return scores


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(DATA)


def a_stream(lib, model):
    optimizer = lib.SGD(model.parameters(), 0.1)
    for x, ids, y in lib.DataLoader(Stream(), 8):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x.to(DEVICE), ids), y.to(DEVICE)).backward()
        optimizer.step()
    return model.state_dict()


def a_compiled_copy(lib, model):
    model = copy.deepcopy(model)
    fit(
        lib,
        torch.compile(model, backend="aot_eager", fullgraph=True),
        lib.SGD(model.parameters(), 0.1),
    )
    return model.state_dict()


def after_a_refusal(lib, model):
    with contextlib.suppress(shardwell.Error):
        lib.Adam(model.parameters(), amsgrad=True)
    return fit(lib, model, lib.Adam(model.parameters()))


def mixed_precision(lib, model, sparse, unscales):
    model = Sparse(lib).to(DEVICE) if sparse else model
    optimizer = lib.SGD(model.parameters(), 0.02)
    scaler = torch.amp.GradScaler(DEVICE, 256.0)
    for number, loss in enumerate(losses(lib, model)):
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            value = loss()
        overflows = number == 4 and (lib is Plain or worker.is_chief)
        scaler.scale(value * torch.inf if overflows else value).backward()
        if unscales:
            scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    return model.state_dict()


def a_hidden_overflow(lib, model):
    optimizer = lib.SGD(model.parameters(), 0.02)
    scaler = torch.amp.GradScaler(DEVICE, 256.0)
    for number, loss in enumerate(losses(lib, model)):
        optimizer.zero_grad()
        overflows = number == 4 and (lib is Plain or worker.is_chief)
        scaler.scale(loss() + model.turned[0, 0] * (torch.inf if overflows else 0)).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_value_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()
    return model.state_dict()


def another_optimizer_takes_over(lib, model):
    def clip():
        clip_grad_norm_(model.parameters(), 0.1)

    fit(lib, model, lib.SGD(model.parameters(), 0.1), before=clip)
    return fit(lib, model, lib.SGD(model.parameters(), 0.2, momentum=0.5), before=clip)


def pretrained_buffers_outlast_a_rejected_step(lib, _model):
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 2)).to(DEVICE).eval()
    optimizer = lib.SGD(model.parameters(), 0.1)
    model[0].running_var.fill_(0.1)
    scaler = torch.amp.GradScaler(DEVICE)
    scaler.scale(model(X.to(DEVICE)).sum() * torch.inf).backward()
    scaler.step(optimizer)
    return model.state_dict()


def pretrained(lib, model):
    if lib is sw and not worker.is_chief:
        nn.init.normal_(model.turned)  # This also gives it other weights to load.
    optimizer = lib.SGD(model.parameters(), 0.05)
    model.layers.load_state_dict(Net().layers.state_dict())
    model.frozen.data.fill_(0.5)

    def clamp():
        with torch.no_grad():
            model.turned.clamp_(-0.5, 0.5)

    return fit(lib, model, optimizer, after=clamp)


def optimizer_moves_in(lib, model):
    plain = torch.optim.Adam(model.parameters(), 0.02)
    fit(Plain, model, plain)
    optimizer = lib.Adam(model.parameters())
    optimizer.load_state_dict(copy.deepcopy(plain.state_dict()))
    return fit(lib, model, optimizer)


def tables(lib, _model, bag):
    model = Sparse(lib, **bag).to(DEVICE)
    rows = lib.Adagrad([*model.table.parameters(), *model.bags.parameters()], 0.1, eps=1e-3)
    return fit(lib, model, rows, lib.Adam(model.top.parameters(), 0.01))


def batch_norm(lib, _model, optimizers, is_copy=False):
    model = nn.Sequential(nn.BatchNorm1d(6, affine=False), nn.Linear(6, 2)).to(DEVICE)
    model = copy.deepcopy(model) if is_copy else model
    ours = [lib.SGD(model.parameters(), 0.1) for _ in range(optimizers)]
    optimizer = ours[-1] if ours else torch.optim.SGD(model.parameters(), 0.1)
    torch.save(model, io.BytesIO())
    for x, _, y in lib.DataLoader(DATA, 8, drop_last=True):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x.to(DEVICE)), y.to(DEVICE)).backward()
        optimizer.step()
    for theirs in worker.all_gather(model[0].running_var.cpu()):
        assert_close(torch.from_numpy(theirs), model[0].running_var.cpu())
    return model[0].running_mean, model[0].num_batches_tracked


def pushes_start_in_the_backward_pass():
    forget_optimizers()
    model, seen = Net().to(DEVICE), []
    optimizer = sw.SGD(model.parameters(), 0.1)
    model.layers[0].weight.register_hook(lambda _: seen.append(type(model.layers[2].weight.grad)))
    fit(sw, model, optimizer)
    assert set(seen) == {_pending.PendingGradient}
    assert optimizer.updates == 16


def a_view_that_is_kept_keeps_its_values():
    forget_optimizers()
    model, kept = nn.Linear(6, 2), []
    optimizer = sw.SGD(model.parameters(), 0.1)
    values = [worker.index + step for step in (1.0, 2.0, 3.0, 4.0)]
    for value in values:
        optimizer.zero_grad()
        model(torch.full((6,), value)).sum().backward()
        for parameter in model.parameters():
            parameter.grad.mul_(0.5)
        kept.append((model.weight.grad, model.weight.grad.factor))
        optimizer.step()
    assert [factor for _, factor in kept] == [None, 0.5, 0.5, 0.5]
    assert [2 * _pending.own(each).unique().item() for each, _ in kept[1:]] == values[1:]


def a_kept_gradient_has_its_mean_or_is_refused(make):
    forget_optimizers()
    torch.manual_seed(0)
    model, kept = nn.Linear(6, 2).to(DEVICE), []
    optimizer = make(model.parameters(), 0.1)
    for step in range(5):
        optimizer.zero_grad()
        model(torch.full((6,), 10.0 * step + worker.index, device=DEVICE)).sum().backward()
        kept.append(model.weight.grad)
        if step in (2, 4):
            model.bias.grad.sum()
        if step != 3:
            optimizer.step()
    refused = []
    for step, gradient in enumerate(kept):
        try:
            value = gradient[0, 0].item()
        except shardwell.Error as error:
            refused.append((step, "take .grad.clone()" in str(error)))
        else:
            assert_close(value, 10 * step + (worker.count - 1) / 2, rtol=1e-5, atol=1e-5)
    assert set(refused) <= ({(0, True), (1, True), (3, True)} if worker.count > 1 else set())


def workers_weigh_the_same_once_a_loader_or_samples_are_gone():
    forget_optimizers()
    model = nn.Linear(1, 1, bias=False).to(DEVICE)
    optimizer = sw.SGD(model.parameters(), 1.0)

    def mean_of(batches, **samples):
        """Their values are the gradients."""
        before = model.weight.item()
        optimizer.zero_grad()
        for batch in batches:
            model(batch.to(DEVICE)).mean().backward()
        optimizer.step(**samples)
        return round(before - model.weight.item(), 4)

    own, workers = [torch.tensor([float(worker.index)])], range(worker.count)
    # One pass is one step, which comes after it. The workers get unequal parts.
    assert mean_of(sw.DataLoader(torch.arange(5.0)[:, None], 5, split=True)) == 2
    assert mean_of(own) == sum(workers) / len(workers)
    assert mean_of(own, samples=int(worker.is_chief)) == 0
    assert mean_of(own) == sum(workers) / len(workers)


def any_id_has_a_row():
    table, other = sw.Embedding(None, 2), sw.Embedding(None, 2)
    optimizer = sw.SGD(table.parameters(), 1.0)
    ids = torch.tensor([-5, 2**60], device=DEVICE)
    before = table(ids)
    before.sum().backward()
    optimizer.step()
    other.load_state_dict(table.state_dict())
    assert_close(other(ids), before - 1)


def padding_outlasts_eviction():
    table = sw.Embedding(None, 2, padding_idx=0, evict_after=2)
    optimizer = sw.SGD(table.parameters(), 1.0)
    for _ in range(5):
        rows = table(torch.tensor([0, 1], device=DEVICE))
        assert not rows[0].any()
        rows.sum().backward()
        optimizer.step()


def only_the_chief_has_pretrained_rows():
    rows = torch.arange(6.0).view(3, 2)
    table = sw.Embedding.from_pretrained(rows, False) if worker.is_chief else sw.Embedding(3, 2)
    sw.SGD(table.parameters(), 1.0)
    assert_close(table.state_dict()["weight"], rows)


def loading_a_table_forgets_later_rows():
    forget_optimizers()
    table, ids = sw.Embedding(None, 2), torch.tensor([1, 2], device=DEVICE)
    optimizer = sw.SGD(table.parameters(), 1.0)
    table(ids[:1]).sum().backward()
    optimizer.step()
    best, rows = table.state_dict(), table(ids).detach()
    table(ids).sum().backward()
    optimizer.step()
    table.load_state_dict(best)
    assert_close((table.state_dict(), table(ids)), (best, rows))


def a_sampler_draws_alike_on_all_workers():
    torch.manual_seed(worker.index)
    sampler = torch.utils.data.SubsetRandomSampler(range(50))
    own = torch.cat(list(sw.DataLoader(range(50), 10, sampler=sampler, split=True)))
    assert sorted(int(each) for part in worker.all_gather(own) for each in part) == list(range(50))


for name, options in [
    ("SGD", {"weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"weight_decay": 0.1, "betas": (0.8, 0.9)}),
    ("AdamW", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True}),
    ("RMSprop", {"momentum": 0.5, "alpha": 0.9}),
]:
    same(each_optimizer, name, options)
for loop in (
    groups_and_a_scheduler,
    accumulation,
    pretrained,
    optimizer_moves_in,
    reads_between_accumulations,
    writes_through_data,
    parameters_get_other_memory,
    gradients_outlast_the_step,
    scaling_between_backward_passes,
    a_write_after_clipping,
    validation,
    a_stream,
    a_compiled_copy,
    after_a_refusal,
    a_hidden_overflow,
    moved_after_training,
    another_optimizer_takes_over,
    pretrained_buffers_outlast_a_rejected_step,
):
    same(loop)
if worker.transport != "nccl":  # There every worker must read.
    for when in "before", "after", "around":
        same(only_the_chief_reads, when)
for case in ("NAdam", False), ("RAdam", True):
    same(pytorchs_own_optimizers, *case)
same(a_closure, tolerance=1e-3)
for case in [0], [1], [2], [1, True]:
    same(batch_norm, *case)
for how in "norm", "some", "largest", "value", "by hand":
    same(clipping, how)
for case in (False, False), (False, True), (True, False), (True, True):
    same(mixed_precision, *case, tolerance=5e-3)
for bag in {"mode": "sum"}, {"mode": "max"}, {"padding_idx": 7}:
    same(tables, bag)
if DEVICE == "cpu" or worker.count > 1:
    pushes_start_in_the_backward_pass()
if DEVICE == "cpu":
    a_view_that_is_kept_keeps_its_values()
for optimizer_class in sw.SGD, torch.optim.SGD:
    a_kept_gradient_has_its_mean_or_is_refused(optimizer_class)
workers_weigh_the_same_once_a_loader_or_samples_are_gone()
any_id_has_a_row()
padding_outlasts_eviction()
only_the_chief_has_pretrained_rows()
loading_a_table_forgets_later_rows()
a_sampler_draws_alike_on_all_workers()
print(f"passed {len(compared)} loops on {DEVICE}, {worker.transport}")
