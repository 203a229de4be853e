"""Learns of the script's modules through hooks, since a parameter does not know its own."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import nn
from torch.nn.modules import module as hooks

_known: WeakKeyDictionary[nn.Module, None] = WeakKeyDictionary()  # In order of creation.


def _note(module: nn.Module, *_: object) -> None:
    _known.setdefault(module)
    first_forward.arm()


def models_of(parameters: Sequence[nn.Parameter]) -> list[nn.Module]:
    """The outermost modules that hold any of these, in the order of their first."""
    places = {id(parameter): place for place, parameter in enumerate(parameters)}
    first_place = {}
    for module in list(_known):
        own = [places[id(each)] for each in module.parameters() if id(each) in places]
        if own:
            first_place[module] = min(own)
    inner = {child for module in first_place for child in module.children()}
    return sorted((each for each in first_place if each not in inner), key=first_place.__getitem__)


def any_is_trainable() -> bool:
    return any(each.requires_grad for module in list(_known) for each in module.parameters(False))


def modules_in(models: Iterable[nn.Module]) -> list[nn.Module]:
    return list(dict.fromkeys(module for model in models for module in model.modules()))


class FirstForward:
    """Calls `listener` when a module that is not part of an earlier one first runs for training.

    That also finds a model that was copied or unpickled. A hook on all modules slows each call, so
    it is there only from the creation of a module or an optimizer until the next step.
    """

    def __init__(self) -> None:
        self.listener: Callable[[nn.Module], None] | None = None
        self._seen: WeakSet[nn.Module] = WeakSet()
        self._hook: Any = None

    def arm(self) -> None:
        if self._hook is None and self.listener is not None:
            self._hook = hooks.register_module_forward_pre_hook(self._before_forward)

    def disarm(self) -> None:
        if self._hook is not None:
            self._hook.remove()
            self._hook = None

    def _before_forward(self, module: nn.Module, _inputs: object) -> None:
        if torch.compiler.is_compiling() or module in self._seen or not torch.is_grad_enabled():
            return
        self._seen.update(module.modules())
        _known.setdefault(module)
        if self.listener is not None:
            self.listener(module)


first_forward = FirstForward()
warnings.filterwarnings("ignore", r"Using `torch.compile\(module\)` when there are global hooks")
hooks.register_module_module_registration_hook(_note)
hooks.register_module_parameter_registration_hook(_note)
