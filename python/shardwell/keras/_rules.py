"""Which of Keras's optimizers the ps ranks can run, and how."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras

from .. import rules


@dataclass(frozen=True)
class Slot:
    """Keras's variables for one slot of `OptimizerState`, by trainable variable."""

    variables: list[Any]  # Empty if Keras has no use for the slot.
    sign: int = 1


def inner_of(optimizer: Any) -> Any:
    is_scaler = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    return optimizer.inner_optimizer if is_scaler else optimizer


def _kind(optimizer: Any) -> str | None:
    """Keras has a subclass of each for PyTorch. A script's own subclass may do anything."""
    kind = type(optimizer)
    return kind.__name__ if kind.__module__.startswith("keras.") else None


def obstacle(optimizer: Any, variables: list[Any]) -> str | None:
    """What keeps the ps ranks from running it, if anything."""
    if _kind(optimizer) not in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad"):
        return f"the optimizer {type(optimizer).__name__}"
    for option in "amsgrad", "use_ema", "gradient_accumulation_steps":
        if getattr(optimizer, option, None):
            return f"the optimizer's {option}"
    if any(
        callable(getattr(optimizer, each, None)) for each in ("beta_1", "beta_2", "weight_decay")
    ):
        return "a hyperparameter that is a function"
    for variable in variables:
        if variable.constraint is not None or variable.overwrite_with_gradient:
            return f"the constraint on {variable.path}"
    return None


def _rule(optimizer: Any, lr: float, decay: float) -> rules.Optimizer:
    match _kind(optimizer):
        case "SGD" if optimizer.momentum == 0:
            return rules.Sgd(lr, weight_decay=decay)
        case "SGD":
            return rules.Momentum(
                lr, momentum=optimizer.momentum, nesterov=optimizer.nesterov, weight_decay=decay
            )
        case "RMSprop":
            return rules.RmsProp(
                lr,
                alpha=optimizer.rho,
                eps=optimizer.epsilon,
                momentum=optimizer.momentum,
                centered=optimizer.centered,
                weight_decay=decay,
            )
        case "Adagrad":
            first = optimizer.initial_accumulator_value
            return rules.Adagrad(
                lr, initial_accumulator=first, eps=optimizer.epsilon, weight_decay=decay
            )
    return rules.AdamW(
        lr,
        beta1=optimizer.beta_1,
        beta2=optimizer.beta_2,
        eps=optimizer.epsilon,
        weight_decay=decay,
    )


def training_of(optimizer: Any, variable: Any) -> dict[str, Any]:
    """The options of `Worker.tensor` under which a ps updates the variable as Keras would."""
    decay = (
        optimizer.weight_decay
        if optimizer.weight_decay and optimizer._use_weight_decay(variable)
        else 0
    )
    return {
        "optimizer": _rule(optimizer, learning_rate(optimizer), decay),
        "clip_value": max(optimizer.clipvalue or 0, 0),
        "convention": "keras",
    }


def learning_rate(optimizer: Any) -> float:
    rate = optimizer.learning_rate
    return float(rate.numpy() if isinstance(rate, keras.Variable) else rate)


def slots_of(optimizer: Any) -> list[Slot]:
    match _kind(optimizer):
        case "SGD":
            return [Slot(optimizer.momentums, sign=-1)]
        case "RMSprop":
            return [
                *map(
                    Slot,
                    (optimizer._velocities, optimizer._momentums, optimizer._average_gradients),
                )
            ]
        case "Adagrad":
            return [Slot(optimizer._accumulators)]
    return [Slot(optimizer._momentums), Slot(optimizer._velocities)]
