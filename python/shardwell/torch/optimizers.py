"""`torch.optim`'s optimizers, applied on the ps ranks. They take the same arguments."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import nn

from .. import rules
from ..errors import Error
from ..step import Step, StepResult
from ..variables import OptimizerState
from . import _session, start
from ._distributed import check_trainers
from ._exchange import Exchange, Rates
from ._memory import floats
from ._modules import first_forward, models_of, modules_in
from ._names import Place
from ._parameters import Buffers, Dense, Member, Sparse, buffers_in, has_served_buffers, pull
from ._pending import after_backward, own

Group = dict[str, Any]


def _before_first_use(*_: object) -> None:
    """A hook of the model. Unlike a method, it can be pickled with that."""
    if _session.has_begun():
        session = _session.current()
        session.has_validated_replay |= session.replays_epochs
        for optimizer in session.optimizers:
            optimizer._settle()


class ServedOptimizer(torch.optim.Optimizer):
    """All workers make the same optimizers in the same order. Worker 0's weights win.

    `updates` counts the steps over all runs of the job, and `last_result` is that of the last.
    """

    _step_supports_amp_scaling = True  # So that a worker that overflows still joins the step.

    def __init__(self, params: Iterable[Any], *args: Any, **kwargs: Any) -> None:
        self._session = _session.current()
        self._members: list[list[Member]] | None = None  # By group.
        super().__init__(params, *args, **kwargs)
        self.state.clear()
        for group in self.param_groups:
            self._check(group)

        self.last_result: StepResult | None = None
        self._name = f"optimizer{self._session.count('optimizers')}"
        self._members = []
        self._by_parameter: dict[nn.Parameter, Member] = {}
        self._rules: list[Any] = []  # By group. Each of them has an `lr`.
        self._all_reduce = start.replicas().all_reduce
        self._session.drop_step()
        self._exchange = Exchange(
            self._session,
            self._name,
            self._all_reduce,
            self._by_parameter,
            self._new_rates,
            self._send_writes,
        )
        for group in self.param_groups:
            self._declare(group)

        models = models_of(list(self._by_parameter))
        check_trainers(models, self._session.worker)
        self._own_buffers = Buffers(self._session.worker, f"{self._name}/buffers", models)
        self._buffers = buffers_in(models)
        self._earlier = self._session.enrol("optimizers", self._saved)
        self.updates: int = self._earlier["updates"] if self._earlier else 0
        self._restore()
        self._is_settled = False
        self._hooks: list[Any] = []
        for model in models:
            self._watch(model)
        self._session.optimizers.append(self)
        first_forward.arm()

    def _watch(self, model: nn.Module) -> None:
        self._session.add_model(model)
        for register in model.register_forward_pre_hook, model.register_state_dict_pre_hook:
            self._hooks.append(register(_before_first_use))

    def _meet(self, model: nn.Module) -> None:
        """A model runs for the first time. One that was copied or unpickled has been unknown."""
        if not any(map(self._holds, model.parameters())) or self.last_result is not None:
            return
        unknown = [each for each in modules_in([model]) if not has_served_buffers(each)]
        if not any(list(each.buffers(recurse=False)) for each in unknown):
            return
        suffix = len(self._buffers) if self._own_buffers else ""
        buffers = Buffers(self._session.worker, f"{self._name}/buffers{suffix}", [model])
        self._own_buffers = self._own_buffers or buffers
        self._buffers.append(buffers)
        self._watch(model)
        buffers.pull()
        self._settle()

    def _rule(self, group: Group) -> rules.Optimizer:
        raise NotImplementedError

    def _next_rule(self, group: Group, _before: rules.Optimizer) -> rules.Optimizer:
        """For a group that is already on the ps ranks."""
        return self._rule(group)

    def _slot_names(self, rule: Any) -> list[str | None]:
        """What `torch.optim` calls each slot of state, or None for one that it does without."""
        raise NotImplementedError

    def _holds(self, parameter: nn.Parameter) -> bool:
        return parameter in self._by_parameter

    def _all(self) -> Iterable[Member]:
        return self._by_parameter.values()

    def _dense(self) -> list[Dense]:
        return [member for member in self._all() if isinstance(member, Dense)]

    def _places(self) -> Iterator[tuple[torch.Tensor, Place]]:
        """Where the ps ranks hold each parameter and buffer."""
        for member in self._dense():
            yield member.parameter, (member.variable.name, 0)
        for buffers in self._buffers:
            yield from buffers.places()

    def _end_views(self) -> None:
        for member in self._dense():
            member.end_view()

    def _check(self, group: Group) -> None:
        for option in "amsgrad", "maximize", "differentiable":
            if group.get(option):
                raise Error(
                    "usage", f"shardwell's optimizers do not have {option}. PyTorch's own work too"
                )
        are_tables = all(id(each) in self._session.tables for each in group["params"])
        if group.get("rowwise") and not (are_tables and isinstance(self, Adagrad)):
            raise Error("usage", "only a group of tables can be rowwise, and only under Adagrad")
        for parameter in group["params"]:
            if parameter.dtype not in (torch.float32, torch.float16, torch.bfloat16):
                raise Error(
                    "usage", f"a parameter is {parameter.dtype}, but the ps ranks keep float32"
                )

    def _declare(self, group: Group) -> None:
        """On standing servers a variable that exists keeps its rule until our first step."""
        assert self._members is not None
        worker = self._session.worker
        rule, first = self._rule(group), sum(map(len, self._members))
        members: list[Member] = []
        for place, parameter in enumerate(group["params"], first):
            self._all_reduce.enrol(parameter)
            if table := self._session.tables.get(id(parameter)):
                table._retune(worker, rule, keeps_rule=worker.is_elastic)
                table.after_backward = functools.partial(self._receive, parameter)
                members.append(Sparse(table))
                if self._session.is_in_lockstep:  # Worker 0 alone may have had rows to write.
                    worker.barrier()
            else:
                members.append(Dense(worker, f"{self._name}/{place}", parameter, rule))
                after_backward(parameter, self._receive)
        self._by_parameter.update((each.parameter, each) for each in members)
        self._members.append(members)
        self._rules.append(rule)
        tensors = [member for member in members if isinstance(member, Dense)]
        pull(tensors)
        for each in tensors:
            each.watch_closely()

    def _restore(self) -> None:
        self._own_buffers.pull()
        if self._earlier:
            self._own_buffers.set_counts(self._earlier["counts"])

    def _restore_groups(self) -> None:
        for group, earlier in self._with_earlier_groups():
            group.update(earlier)

    def _with_earlier_groups(self) -> Iterator[tuple[Group, Group]]:
        earlier = self._earlier["groups"] if self._earlier else ()
        return zip(self.param_groups, earlier, strict=False)

    def _settle(self) -> None:
        """The script has loaded its pretrained weights by now. In a resumed job, the job's win."""
        if self._is_settled:
            return
        self._is_settled = True
        if self._session.is_resumed:
            pull(each for each in self._dense() if each.was_changed())
            self._restore()
        else:
            self._assign_what_was_changed([each for each in self._buffers if each.was_changed()])
        for each in self._dense():
            each.bind()
            each.watch_closely()

    def _saved(self) -> dict[str, Any]:
        groups = [
            {key: value for key, value in group.items() if key != "params"}
            for group in self.param_groups
        ]
        if self.last_result is None and self._earlier:
            groups = self._earlier["groups"]
        return {"updates": self.updates, "counts": self._own_buffers.counts(), "groups": groups}

    def _begin(self) -> None:
        self._settle()
        for hook in self._hooks:
            hook.remove()
        if self._session.worker.is_elastic:
            self._retune_all()
        if self._session.kept or not self._session.worker.is_chief:
            return
        for group, earlier in self._with_earlier_groups():
            if group["lr"] != earlier["lr"]:
                warnings.warn(
                    f"the job goes on at a learning rate of {group['lr']}, but had reached "
                    f"{earlier['lr']}. If a scheduler sets it, give that to shardwell.torch.keep",
                    stacklevel=4,
                )

    def _retune_all(self) -> None:
        for members, rule in self._with_rules():
            for member in members:
                member.retune(self._session.worker, rule)

    def _streams(self) -> bool:
        """A worker has one step open, so only a script's sole optimizer can push early."""
        optimizers = self._session.optimizers
        return len(optimizers) == 1 and optimizers[0] is self and self._session.pushes_early

    def _receive(self, parameter: nn.Parameter) -> None:
        if not self._holds(parameter):  # The declaration has failed.
            return
        self._session.backward_after_step = self._session.steps
        if own(parameter.grad).is_sparse:
            parameter.grad = parameter.grad.to_dense()
        if self._streams():
            self._exchange.receive(self._by_parameter[parameter])
        elif self in self._session.optimizers:
            self._all_reduce.receive(parameter)

    def _send_writes(self) -> None:
        self._settle()
        self._assign_what_was_changed()

    def _assign_what_was_changed(self, buffers: Sequence[Buffers] = ()) -> None:
        for each in self._dense():
            each.follow()
        changed = [each for each in self._dense() if each.was_changed()]
        if not changed and not buffers:
            return
        for each in changed:
            each.note_unannounced_write()
            each.end_view()
        self._session.dense_writes += 1
        with self._session.writing() as step:
            for each in changed:
                step.assign(each.variable, floats(each.parameter))
            for some in buffers:
                some.assign(step)
        pull(changed)
        for some in buffers:
            some.pull()

    def _new_rates(self) -> Rates:
        """The learning rates that have changed since the last step."""
        groups = zip(self.param_groups, self._members or (), self._rules, strict=False)
        return {
            member.variable: float(group["lr"])
            for group, members, rule in groups
            if group["lr"] != rule.lr
            for member in members
        }

    def _tune(self, step: Step) -> None:
        for index, (group, members) in enumerate(
            zip(self.param_groups, self._members or (), strict=False)
        ):
            before: Any = self._rules[index]
            rule: Any = self._next_rule(group, before)
            self._rules[index] = rule
            if rule == before and self.last_result is not None:
                continue
            for member in members:
                if dataclasses.replace(before, lr=rule.lr) != rule:
                    member.retune(self._session.worker, rule)
                step.set_learning_rate(rule.lr, variable=member.variable)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        if self._members is None:
            return
        try:
            self._check(self.param_groups[-1])
            self._declare(self.param_groups[-1])
        except Error:
            self.param_groups.pop()
            raise
        for member in self._members[-1] if self._is_settled else ():
            if isinstance(member, Dense):
                member.bind()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._exchange.clear()
        super().zero_grad(set_to_none)
        if self._session.loader is None and len(self._session.optimizers) == 1:
            self._session.save_if_due()

    def step(self, closure: Callable[[], Any] | None = None, *, samples: int | None = None) -> Any:
        """Commits the gradients, and pulls the new weights.

        `samples` weighs this worker's gradients against the others'. By default it comes from
        shardwell's `DataLoader`, and without one all workers weigh the same.
        """
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        self._session.before_step(self)
        is_first = self.last_result is None
        if is_first:
            self._begin()
        self._unscale()
        self._assign_what_was_changed()
        trained = [each for each in self._dense() if each.parameter.requires_grad or is_first]
        for each in trained:  # Now, while the GPU is still busy with the backward pass.
            if each.is_shard:
                torch.autograd.graph.increment_version(each.parameter)
        self._session.given_samples = samples
        self._session.expected_samples = 1 if samples is None else samples
        try:
            self._commit()
        finally:
            self._session.given_samples = None
        pull(trained)
        for buffers in self._buffers:
            buffers.pull()
        if is_first:  # A loop that writes through an alias of its own shows that by the next step.
            for each in self._dense():
                each.watch_closely()
        return loss

    def _unscale(self) -> None:
        """An overflow, which clipping may have hidden since, must reach the ps ranks."""
        scale = getattr(self, "grad_scale", None)
        if getattr(self, "found_inf", False):
            scale = torch.tensor(torch.nan)
        if scale is not None:
            for member in self._all():
                if (gradient := member.parameter.grad) is not None:
                    gradient.mul_(scale.reciprocal().to(gradient.device))

    @contextlib.contextmanager
    def _pushing_now(self) -> Iterator[Step]:
        step = self._session.open_step(self._session.samples)
        try:
            for member in self._all():
                member.push(step)
            yield step
        finally:
            step.drop()

    def _commit(self) -> None:
        worker = self._session.worker
        with self._exchange.committing() if self._streams() else self._pushing_now() as step:
            expected = worker.count if worker.mode == "sync" else 1
            for buffers in self._buffers:
                buffers.push(step, self.last_result.workers if self.last_result else expected)
            self._tune(step)
            self.last_result = self._session.commit(step)
        self.updates += 1

    def _with_rules(self) -> Iterator[tuple[list[Member], rules.Optimizer]]:
        next_rules = map(self._next_rule, self.param_groups, self._rules)
        return zip(self._members or (), next_rules, strict=False)

    def _with_names(self) -> Iterator[tuple[Dense, list[str | None]]]:
        for members, rule in self._with_rules():
            names = self._slot_names(rule)
            yield from ((each, names) for each in members if isinstance(each, Dense) and names)

    def state_dict(self) -> dict[str, Any]:
        """That of `torch.optim`. A table's state is only in the job's checkpoints."""
        for dense, names in self._with_names():
            stored = dense.variable.optimizer_state()
            if stored.updates > 0 or isinstance(self, Adagrad):
                state = self.state[dense.parameter]
                if not isinstance(self, SGD):
                    state["step"] = torch.tensor(float(stored.updates))
                for name, slot in zip(names, stored.slots, strict=False):
                    if name is not None:
                        state[name] = torch.from_numpy(slot).to(dense.parameter)
        try:
            return dict(super().state_dict())
        finally:
            self.state.clear()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Before the first step of a resumed job it does nothing: the job's own state is newer."""
        if self._session.is_resumed and self.last_result is None:
            return
        super().load_state_dict(state_dict)
        self._retune_all()
        if self._session.worker.is_chief and any(
            self._slot_names(rule) and any(isinstance(each, Sparse) for each in members)
            for members, rule in self._with_rules()
        ):
            warnings.warn(
                "a state_dict lacks the optimizer state of tables, which stays as it is. To resume "
                "that too, give shardwell.torch.init an `out`",
                stacklevel=2,
            )
        for dense, names in self._with_names():
            if state := self.state.get(dense.parameter):
                zeros = torch.zeros(dense.parameter.shape)
                slots = [
                    floats(zeros if state.get(name) is None else state[name].cpu())
                    for name in names
                ]
                dense.variable.set_optimizer_state(OptimizerState(int(state.get("step", 1)), slots))
        self.state.clear()


def _numbers(group: Group, *names: str) -> dict[str, Any]:
    return {name: float(group[name]) for name in ("lr", "weight_decay", *names)}


def _momentum(group: Group) -> rules.Momentum:
    return rules.Momentum(**_numbers(group, "momentum", "dampening"), nesterov=group["nesterov"])


class SGD(ServedOptimizer, torch.optim.SGD):
    """A group has room for momentum on the ps ranks only if it is made with some."""

    def _rule(self, group: Group) -> rules.Optimizer:
        return rules.Sgd(**_numbers(group)) if group["momentum"] == 0 else _momentum(group)

    def _next_rule(self, group: Group, before: rules.Optimizer) -> rules.Optimizer:
        if isinstance(before, rules.Momentum):
            return _momentum(group)
        if group["momentum"] != 0:
            raise Error(
                "usage",
                "a scheduler or a state_dict has given momentum to an SGD that was made "
                f"without. Make it with momentum={group['momentum']:g}",
            )
        return self._rule(group)

    def _slot_names(self, rule: Any) -> list[str | None]:
        return ["momentum_buffer"] if isinstance(rule, rules.Momentum) else []


class Adam(ServedOptimizer, torch.optim.Adam):
    def _rule(self, group: Group) -> rules.Optimizer:
        is_decoupled = group.get("decoupled_weight_decay", isinstance(self, torch.optim.AdamW))
        beta1, beta2 = map(float, group["betas"])
        kind = rules.AdamW if is_decoupled else rules.Adam
        return kind(**_numbers(group, "eps"), beta1=beta1, beta2=beta2)

    def _slot_names(self, rule: Any) -> list[str | None]:
        return ["exp_avg", "exp_avg_sq"]


class AdamW(ServedOptimizer, torch.optim.AdamW):
    _rule = Adam._rule
    _slot_names = Adam._slot_names


class Adagrad(ServedOptimizer, torch.optim.Adagrad):
    """A group of tables with `"rowwise": True` keeps one float of state for each row."""

    def _rule(self, group: Group) -> rules.Optimizer:
        first = group["initial_accumulator_value"]
        rule = rules.RowwiseAdagrad if group.get("rowwise") else rules.Adagrad
        return rule(**_numbers(group, "lr_decay", "eps"), initial_accumulator=first)

    def _slot_names(self, rule: Any) -> list[str | None]:
        return ["sum"]


class RMSprop(ServedOptimizer, torch.optim.RMSprop):
    def _rule(self, group: Group) -> rules.Optimizer:
        numbers = _numbers(group, "alpha", "eps", "momentum")
        return rules.RmsProp(**numbers, centered=group["centered"])

    def _slot_names(self, rule: Any) -> list[str | None]:
        velocity = "momentum_buffer" if rule.momentum > 0 else None
        if rule.centered:
            return ["square_avg", velocity, "grad_avg"]
        return ["square_avg", velocity] if velocity else ["square_avg"]
