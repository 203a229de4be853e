"""The `.grad` of a parameter between `backward` and the step.

Its memory has this worker's own gradient, which is all that a step needs. Whatever reads it must
see the mean over the workers, so that is fetched on the first read. The two things that clipping
does, taking the L2 norm and scaling, work without it.

Once it is pushed, it may be a mere view of the step's buffer. It gets memory of its own as soon as
anything but those two things is done to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch import nn

from ..errors import Error

_DESCRIBES = frozenset(
    """shape dtype device layout ndim requires_grad requires_grad_ grad_fn detach_ is_leaf is_sparse
    is_cuda is_cpu is_meta size dim numel nelement stride element_size is_contiguous is_complex
    is_floating_point __len__ __hash__
    _has_compatible_shallow_copy_type""".split()  # noqa: SIM905  # A list would fill a page.
)
# What `Module.to` and its relatives do to a gradient that is left over from the last step.
_MOVES = frozenset(
    ["to", "cpu", "cuda", "type", "float", "double", "half", "bfloat16", "share_memory_", "__set__"]
)
_CLEARS = frozenset(["zero_", "_foreach_zero_"])
_UNSCALES = "_amp_foreach_non_finite_check_and_unscale_"
_SCALES = frozenset(["mul_", "__imul__", "_foreach_mul_"])
_NORMS = frozenset(["norm", "linalg_vector_norm"])


class Averager(Protocol):
    """What turns own gradients into means."""

    def has_peers(self) -> bool:
        """Without any, a worker's own gradient is the mean."""

    def has_lost_means(self) -> bool:
        """Whether the step is over, and nobody has fetched them."""

    def average(self, parameter: nn.Parameter, operation: str) -> None:
        """Puts the means into the gradients' memory, before an operation on this parameter's."""

    def norm(self, parameter: nn.Parameter) -> float | None:
        """The L2 norm of the mean, if that can be had without `average`."""

    def note_scaling(self, parameter: nn.Parameter, factor: float) -> None:
        """The gradient is about to be multiplied."""

    def note_write(self, parameter: nn.Parameter) -> None:
        """This worker's own gradient is about to be cleared or unscaled."""


class PendingGradient(torch.Tensor):
    parameter: nn.Parameter
    averager: Averager | None = None
    is_mean = False  # Whether its memory has the mean.
    factor: float | None = None  # While it is a view: by how much the script has scaled it.

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        with torch._C.DisableTorchFunctionSubclass():
            if name in _DESCRIBES:
                return func(*args, **kwargs)
            if name in _MOVES and _has_lost_mean(args[0]):
                args[0].leave_buffer()
                return _as_pending(func(*args, **kwargs), args[0])
            result = _prepare(name, args, kwargs)
            return func(*args, **kwargs) if result is None else result

    def leave_buffer(self) -> None:
        """Gives a view memory of its own."""
        factor, self.factor = self.factor, None
        if factor is not None:
            with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode(False):
                self.data = self.as_subclass(torch.Tensor) * factor

    def __deepcopy__(self, _memo: Any) -> torch.Tensor:
        """A copy of a model gets this worker's own gradients, as plain tensors."""
        return own(self).clone()


def _has_lost_mean(gradient: object) -> bool:
    averager = gradient.averager if isinstance(gradient, PendingGradient) else None
    return averager is not None and averager.has_lost_means()


def _as_pending(moved: Any, original: PendingGradient) -> Any:
    if isinstance(moved, torch.Tensor) and moved is not original:
        moved = moved.as_subclass(PendingGradient)
        moved.parameter, moved.averager = original.parameter, original.averager
    return moved


def _pending_in(values: Any) -> Iterator[tuple[PendingGradient, Averager]]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _pending_in(value)
        elif isinstance(value, PendingGradient) and value.averager is not None:
            yield value, value.averager


def _is_scalar(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.numel() == 1 and not isinstance(value, PendingGradient)
    return isinstance(value, int | float)


def _is_whole_l2_norm(args: Any, kwargs: Any) -> bool:
    named = {key: value for key, value in kwargs.items() if value not in (None, False)}
    order = args[1] if len(args) > 1 else named.pop("p", named.pop("ord", 2))
    return len(args) in (1, 2) and not named and order in (2, "fro")


def _prepare(name: str, args: Any, kwargs: Any) -> torch.Tensor | None:
    """Readies the gradients among the arguments. Returns the result, if the call is not needed."""
    for gradient, averager in list(_pending_in([*args, *kwargs.values()])):
        parameter = gradient.parameter
        is_scaling = name in _SCALES and len(args) == 2 and _is_scalar(args[1])
        if gradient is not parameter.grad:  # The script has kept it past `zero_grad`.
            if not (gradient.is_mean or is_scaling or name in _CLEARS):
                raise Error(
                    "usage",
                    "this gradient is no longer its parameter's .grad, and its mean over the "
                    "workers was never fetched. To keep a gradient, take .grad.clone() before "
                    "step() or zero_grad()",
                )
        elif name in _CLEARS or name == _UNSCALES:
            averager.note_write(parameter)
        elif is_scaling:
            averager.note_scaling(parameter, factor := float(args[1]))
            if gradient is args[0] and gradient.factor is not None:
                gradient.factor *= factor
                return gradient
        elif (
            name in _NORMS
            and _is_whole_l2_norm(args, kwargs)
            and (norm := averager.norm(parameter)) is not None
        ):
            return gradient.new_tensor(norm)
        else:
            averager.average(parameter, name)
        gradient.leave_buffer()
    return None


def own(gradient: torch.Tensor) -> torch.Tensor:
    """The memory of a gradient as it is, with no mean fetched."""
    if not isinstance(gradient, PendingGradient):
        return gradient
    gradient.leave_buffer()
    with torch._C.DisableTorchFunctionSubclass():
        return gradient.as_subclass(torch.Tensor)


def mark_pending(parameter: nn.Parameter, averager: Averager) -> None:
    gradient = parameter.grad
    if not isinstance(gradient, PendingGradient):
        parameter.grad = gradient = gradient.as_subclass(PendingGradient)
        gradient.parameter = parameter
    gradient.averager, gradient.is_mean = averager, not averager.has_peers()


def mark_as_view(
    parameter: nn.Parameter, averager: Averager, buffer: torch.Tensor
) -> PendingGradient:
    """Replaces the gradient with a view of the buffer that it has been pushed to."""
    parameter.grad = buffer
    mark_pending(parameter, averager)
    view: PendingGradient = parameter.grad
    view.factor = 1.0
    return view


def unmark(parameter: nn.Parameter) -> None:
    """The gradient has its mean, and is a plain tensor from now on."""
    if isinstance(gradient := parameter.grad, PendingGradient):
        gradient.averager = None
        parameter.grad = own(gradient)


def after_backward(parameter: nn.Parameter, receive: Callable[[nn.Parameter], None]) -> None:
    """Has `receive` called with each new gradient, even if the parameter is frozen for now."""
    is_trained = parameter.requires_grad
    parameter.requires_grad_(True).register_post_accumulate_grad_hook(receive)
    parameter.requires_grad_(is_trained)
