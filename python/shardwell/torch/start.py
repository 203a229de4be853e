"""How a script joins its job, and leaves it."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

import torch

from .._frameworks import script
from ..errors import Error
from ..job import Options
from ..worker import Worker
from . import _distributed, _session
from ._kept import Kept, Stateful, dump
from ._replicas import Replicas
from .data import REPLAY_ADVICE

if TYPE_CHECKING:
    from typing_extensions import Unpack

_replicas: Replicas | None = None


class _Script(_session.Session):
    def end(self) -> None:
        self.finish()
        if self.has_validated_replay and any(each._is_behind() for each in self.loaders):
            raise Error("usage", f"the script has ended before it caught up. {REPLAY_ADVICE}")
        _distributed.end_process_group()


def init(*, process_group: bool = True, **options: Unpack[Options]) -> Worker:
    """Joins the job. Only workers return: a ps rank serves, and exits when they are done.

    The job is saved when the script ends, and then finished or, if that raises, aborted. A worker's
    GPU becomes PyTorch's current device. Under a launcher the workers become the default group of
    `torch.distributed`, unless `process_group` is false.
    """
    global _replicas
    if _session.has_begun():
        raise Error("usage", "shardwell.torch.init() has been called before")
    options.setdefault("device", "auto" if torch.cuda.is_available() else "cpu")
    if not options.setdefault("manual_checkpoints", True):
        raise Error("usage", "shardwell.torch saves between steps, so manual_checkpoints stays on")
    launcher = None
    if _distributed.is_under_torchrun() and not (
        options.get("connect") or os.environ.get("SHARDWELL_CONNECT")
    ):
        launcher = _distributed.torchrun_launcher()
        if "SHARDWELL_PS" not in os.environ:
            options.setdefault("ps", "colocated")
    job = script.join(launcher, options)
    try:
        compression = options.get("compression") or os.environ.get("SHARDWELL_COMPRESSION", "")
        uses_top_k = compression.lower().startswith("top")
        session = _Script(job, options.get("seed", 0), uses_top_k=uses_top_k)
    except BaseException as error:
        job.abort(error)
        raise
    _session.begin(session)
    script.end_with(session)
    _replicas = Replicas(session)
    worker = session.worker
    if threads := script.thread_share(worker):
        torch.set_num_threads(min(torch.get_num_threads(), threads))
    if worker.gpu is not None and torch.cuda.is_available():
        torch.cuda.set_device(worker.gpu)
    is_alone = worker.count == 1 and worker.is_colocated
    if process_group and not worker.is_elastic and not is_alone:
        _distributed.start_process_group(worker)
    return worker


def replicas() -> Replicas:
    if _replicas is None:
        raise Error("usage", "call shardwell.torch.init() first")
    return _replicas


def local() -> contextlib.AbstractContextManager[None]:
    """Within it, PyTorch's own optimizers train for this worker alone, and nothing is averaged."""
    return replicas().local()


def keep(*objects: Stateful | dict[Any, Any]) -> None:
    """Has the chief's `state_dict()` of each go into checkpoints, and come back in a resumed job.

    This is for schedulers, a `GradScaler`, an averaged model, or a plain dict of the script's own.
    The optimizers' hyperparameters then come back too.
    """
    session = _session.current()
    for each in objects:
        kept = Kept(session.worker, len(session.kept), each)
        dump(kept.save(None))  # So that it fails now, and not at the first checkpoint.
        if (state := session.earlier("kept", len(session.kept))) is not None:
            kept.restore(state)
        session.kept.append(kept)
