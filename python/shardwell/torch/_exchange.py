"""The step of a script's only optimizer, which is open from the backward pass until the commit."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import nn

from ..errors import Error
from ..rules import Sgd
from ..step import Step
from ..variables import Handle, Table, Tensor
from ._all_reduce import AllReduce
from ._memory import lend
from ._parameters import Dense, Member, Sparse
from ._pending import PendingGradient, mark_pending, own
from ._session import Session

Rates = dict[Tensor | Table, float]

_EDIT = 2.0**-20  # The gradient that counts one edit. It is too small to matter in a norm.


@dataclass
class _Mean:
    """A gradient whose memory has been given the mean."""

    gradient: torch.Tensor
    mean: torch.Tensor  # A copy, which shows whether the script changes it.
    own: torch.Tensor | None  # What this worker has pushed, if anything.


class Exchange:
    """Pushes each gradient while the backward pass goes on, and serves the reads of `.grad`.

    It guesses that a step will be like the last. If the pushes turn out not to be the step's
    gradients, they are dropped and made again.

    One worker may read while the others go on to their commits, unless they edit their gradients or
    add to them on the way. To notice that, each pushes its number of edits as a gradient.
    """

    def __init__(
        self,
        session: Session,
        name: str,
        all_reduce: AllReduce,
        members: dict[nn.Parameter, Member],
        new_rates: Callable[[], Rates],
        send_writes: Callable[[], None],
    ) -> None:
        self._session = session
        self._all_reduce = all_reduce
        self._members = members
        self._new_rates = new_rates
        self._send_writes = send_writes  # Workers that do not read do that before they commit.
        self._edit_count = session.worker.tensor(f"{name}/edits", [1], optimizer=Sgd(lr=0))
        self._edits: Counter[Member] = Counter()  # Since the backward pass.
        self._pushed_edits = 0
        self._scale = 1.0  # That the open step has been given.
        self._passes = 1  # Backward passes in a step, or 0 if the script changes its gradients.
        self._arrivals: Counter[Member] = Counter()

        self._step: Step | None = None
        self._terms: tuple[int, Rates] = 0, {}  # The samples and rates that it was opened with.
        self._pushed: dict[Member, torch.Tensor | None] = {}  # The `.grad` of each at the time.
        self._copies: list[Handle] = []
        self._factors: dict[Member, float] = {}  # By which the script has scaled since.
        self._is_outdated = self._is_complete = False

        self._means: dict[Dense, _Mean] = {}
        self._norms: dict[Member, float] | None = None
        self._has_means = False
        self._was_changed = False
        self._is_committed = False
        self._is_read_after_steps = False
        self._has_stepped = False

    def receive(self, member: Member) -> None:
        """The backward pass has added to this gradient."""
        self._arrivals[member] += 1
        self._is_outdated |= member in self._pushed or bool(self._factors) or self._is_complete
        self._has_means = self._is_committed = False
        self._norms = None
        self._edits.clear()
        if isinstance(member, Dense):
            self._take_mean_out(member)
        is_new = not isinstance(member.parameter.grad, PendingGradient)
        mark_pending(member.parameter, self)
        if isinstance(member, Dense) and self._arrivals[member] == self._passes:
            self._push_early(member, is_new=is_new)

    def _push_early(self, dense: Dense, *, is_new: bool) -> None:
        """Only a newly allocated gradient is freed: `set_to_none=False` would need it again."""
        step = self._open()
        if is_new and self._has_stepped and dense not in self._pushed and dense.suits_a_view():
            dense.move_to_buffer(step, self)
        else:
            gradient = dense.lend(own(dense.parameter.grad))
            self._copies.append(step.push_async(dense.variable, gradient))
        self._pushed[dense] = dense.parameter.grad

    def _take_mean_out(self, dense: Dense) -> None:
        """New gradients were added to a mean, and belong on top of this worker's own."""
        before = self._means.pop(dense, None)
        if before is not None and before.gradient is dense.parameter.grad:
            own(before.gradient).sub_(before.mean).add_(0 if before.own is None else before.own)

    # What `PendingGradient` asks for:

    def has_peers(self) -> bool:
        return self._session.has_peers

    def has_lost_means(self) -> bool:
        return self._session.has_peers and self._is_committed and not self._has_means

    def average(self, parameter: nn.Parameter, operation: str) -> None:
        member = self._members[parameter]
        if isinstance(member, Sparse):
            return member.check_use(operation)
        if not self._session.has_peers:
            return self.note_write(parameter)
        if not self._session.can_read_means:
            self.note_write(parameter)
            return self._all_reduce.average_these(list(self._members))
        if self._is_committed:
            self._note_late_read()
        elif not self._has_means:
            self._fetch_means()
        return None

    def norm(self, parameter: nn.Parameter) -> float | None:
        member = self._members[parameter]
        if self._is_committed:
            return None
        if self._has_means and self._has_changed(member):
            self._norms = None
        if self._norms is None:
            tensors = [each for each in self._members.values() if isinstance(each, Dense)]
            tables = [each for each in self._members.values() if isinstance(each, Sparse)]
            self._send_writes()
            edits, *norms = self._complete().gradient_norms(
                [self._edit_count, *(each.variable for each in tensors)],
                [each.variable for each in tables],
            )
            self._check_edits(edits)
            scaled = (norm * self._scale for norm in norms)
            self._norms = dict(zip([*tensors, *tables], scaled, strict=True))
        return self._norms[member]

    def note_scaling(self, parameter: nn.Parameter, factor: float) -> None:
        member = self._members[parameter]
        if factor == 1:
            return
        self._await_copies()
        self._edits[member] += 1
        if member in self._pushed:
            self._factors[member] = self._factors.get(member, 1) * factor
        if self._norms is not None:
            self._norms[member] *= abs(factor)
        if isinstance(member, Dense) and (known := self._means.get(member)):
            known.mean.mul_(factor)
            if known.own is not None:
                known.own.mul_(factor)

    def note_write(self, parameter: nn.Parameter) -> None:
        member = self._members[parameter]
        self._await_copies()
        self._edits[member] += 1
        self._was_changed |= member in self._pushed
        self._is_outdated |= member in self._pushed
        self._norms = None

    def _check_edits(self, mean: float) -> None:
        if abs(mean / _EDIT - self._pushed_edits) > 1e-5 * (1 + self._pushed_edits):
            raise Error(
                "usage",
                f"worker {self._session.worker.index} has read .grad where other workers had "
                "already changed theirs. Make the same reads on every worker",
            )

    def _note_late_read(self) -> None:
        if not self._has_means:
            raise Error(
                "usage",
                "the mean gradient is gone once the optimizer has stepped. Read .grad before "
                "step(), or read it after the first step too, so that later steps keep it",
            )
        self._is_read_after_steps = True

    def _fetch_means(self, *, is_asked_for: bool = True) -> None:
        tensors = [each for each in self._members.values() if isinstance(each, Dense)]
        self._send_writes()
        variables = [self._edit_count, *(each.variable for each in tensors)]
        edits, *means = self._complete().mean_gradients(variables)
        if is_asked_for:
            self._check_edits(0 if edits is None else edits.item())
        for dense, values in zip(tensors, means, strict=True):
            parameter = dense.parameter
            if values is None or not parameter.requires_grad:
                continue
            mean = torch.from_numpy(values).mul_(self._scale).to(parameter)
            mine = self._own_gradient(dense)
            if parameter.grad is None and values.size and not mean.isfinite().all():
                continue  # A rejected step has NaN even where nobody has pushed.
            if parameter.grad is None:
                parameter.grad = torch.empty_like(parameter)
                mark_pending(parameter, self)
                self._pushed[dense] = parameter.grad
            self._means[dense] = _Mean(parameter.grad, mean, None if mine is None else mine.clone())
            own(parameter.grad).copy_(mean)
            parameter.grad.is_mean = True
        self._has_means = True

    def _has_changed(self, member: Member) -> bool:
        """Whether the script has written to a gradient that has its mean."""
        known = self._means.get(member) if isinstance(member, Dense) else None
        return known is not None and not (
            known.gradient is member.parameter.grad and own(known.gradient).equal(known.mean)
        )

    def _own_gradient(self, dense: Dense) -> torch.Tensor | None:
        """A mean that the script has changed is the same on all workers, and so is its own mean."""
        if self._has_changed(dense):
            del self._means[dense]
            self._edits[dense] += 1
        if known := self._means.get(dense):
            return known.own
        return None if dense.parameter.grad is None else own(dense.parameter.grad)

    def _open(self) -> Step:
        if self._step is None:
            self._terms = samples, rates = self._session.samples, self._new_rates()
            self._step = self._session.open_step(samples, on_drop=self._drop_step)
            for variable, lr in rates.items():
                self._step.set_learning_rate(lr, variable=variable)
        return self._step

    def _complete(self) -> Step:
        """The open step, with every gradient as it is now."""
        is_changed = any(
            member.parameter.grad is not gradient or self._has_changed(member)
            for member, gradient in self._pushed.items()
        )
        self._was_changed |= is_changed
        factors = {
            self._factors.get(member, 1)
            for member, grad in self._pushed.items()
            if grad is not None
        }
        factor = factors.pop() if factors else 1
        is_partial = len(self._pushed) < len(self._members)
        can_scale = not factors and (factor == 1 or (0 <= factor < 1 and not is_partial))
        self._was_changed |= not can_scale
        is_as_opened = self._terms == (self._session.samples, self._new_rates())
        if self._is_outdated or is_changed or not can_scale or not is_as_opened:
            self._drop_step()
        elif factor != 1:
            self._open().scale_gradients(factor)
            self._scale *= factor
        self._factors.clear()

        step = self._open()
        is_new, self._is_complete = not self._is_complete, True
        for member in self._members.values():
            if member in self._pushed:
                continue
            if isinstance(member, Sparse):
                member.push(step)
            elif (gradient := self._own_gradient(member)) is not None:
                member.end_view()
                step.push(member.variable, member.lend(gradient))
            self._pushed[member] = member.parameter.grad
        edits = max(self._edits.values(), default=0) + max(self._arrivals.values(), default=1) - 1
        if is_new and edits > 0:
            step.push(self._edit_count, lend(torch.tensor([edits * _EDIT])))
            self._pushed_edits = edits
        return step

    @contextlib.contextmanager
    def committing(self) -> Iterator[Step]:
        """Gives the step for the caller to commit.

        The first step keeps its means, and so does every one once the script has read them late.
        """
        keeps_means = self._is_read_after_steps or not self._has_stepped
        if keeps_means and self._session.has_peers and self._session.can_read_means:
            if not self._has_means:
                self._fetch_means(is_asked_for=False)
            if not self._has_stepped:
                self._warn_if_data_is_shared()
        try:
            yield self._complete()
        finally:
            self._passes = 0 if self._was_changed else max(self._arrivals.values(), default=1)
            self._has_stepped = self._is_committed = True
            self._was_changed = False
            self._edits.clear()
            self._arrivals.clear()
            self._drop_step()

    def _warn_if_data_is_shared(self) -> None:
        pairs = [(known.own, known.mean) for known in self._means.values() if known.own is not None]
        if any(mean.any() for _, mean in pairs) and all(
            torch.allclose(*each, atol=0) for each in pairs
        ):
            self._session.warn_of_equal_gradients()

    def clear(self) -> None:
        """The gradients are about to be cleared."""
        self._drop_step()
        self._arrivals.clear()
        self._means.clear()
        self._edits.clear()
        self._has_means = False

    def _await_copies(self) -> None:
        while self._copies:
            self._copies.pop().wait()

    def _drop_step(self) -> None:
        self._await_copies()
        self._pushed.clear()
        self._factors.clear()
        self._is_outdated = self._is_complete = False
        self._norms, self._pushed_edits, self._scale = None, 0, 1.0
        if self._step is not None:
            self._step.drop()
            self._step = None
