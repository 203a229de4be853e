"""How a script joins its job, and hands it a model."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import keras
from keras.src.utils.rng_utils import get_random_seed

from .._frameworks import script
from ..errors import Error
from ..job import Options
from ..worker import Worker
from . import _session
from ._backends import Backend
from ._fit import fit

if TYPE_CHECKING:
    from typing_extensions import Unpack

M = TypeVar("M", bound=keras.Model)


def init(**options: Unpack[Options]) -> Worker:
    """Joins the job. Only workers return: a ps rank serves, and exits when they are done.

    Unless the script has called `keras.utils.set_random_seed`, this does so with the job's seed, so
    that all workers, and a resumed job, split and shuffle their data alike.
    """
    if options.get("manual_checkpoints"):
        raise Error(
            "usage", "shardwell.keras can resume from any step, so leave manual_checkpoints off"
        )
    worker = _session.begin(options).worker
    if get_random_seed() is None:
        keras.utils.set_random_seed(options.get("seed", 0) % 2**32)
    if threads := script.thread_share(worker):
        Backend.limit_threads(threads)
    if worker.gpu is not None:
        Backend.use_gpu(worker.gpu)
    if not worker.is_chief:
        keras.config.disable_interactive_logging()
    return worker


def _refuse_single_batches(*_arguments: Any, **_named: Any) -> NoReturn:
    raise Error(
        "usage", "train_on_batch would train this worker alone. Give fit a generator of the batches"
    )


def _skip(*_arguments: Any, **_named: Any) -> None:
    """The chief writes the file."""


def distribute(model: M) -> M:
    """Has `model.fit` train with all workers, and only the chief save the model. Returns it.

    `evaluate` and `predict` stay Keras's own, so any worker may call them alone.
    """
    session = _session.current()
    if not isinstance(model, keras.Model):
        raise Error("usage", f"distribute takes a model of Keras 3, not a {type(model).__name__}")
    methods = vars(model)  # Keras would track what is set as an attribute.
    methods["fit"] = functools.partial(fit, session, model)
    methods["train_on_batch"] = _refuse_single_batches
    if not session.worker.is_chief:
        methods.update(dict.fromkeys(["save", "save_weights", "export"], _skip))
    session.has_model = True
    return model
