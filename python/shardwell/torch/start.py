"""How a script joins its job, and leaves it."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import socket
import sys
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn

import torch

from ..errors import Error
from ..job import Job, Options
from ..worker import Worker
from . import _clipping, _session

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _exit(error: Error, *, speaks: bool) -> NoReturn:
    """Python has no other way to set the status from a hook."""
    if speaks and error.category != "interrupted":  # Of that, ps 0 has told.
        print(f"shardwell: {error}", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    if "MPI_LOCALNRANKS" in os.environ:  # MPICH's launcher hears the status from an exit handler.
        ctypes.CDLL(None).exit(error.exit_status)
    os._exit(error.exit_status)


def _end_with_script(session: _session.Session) -> None:
    process = os.getpid()
    print_exception = sys.excepthook

    def finish() -> None:
        if os.getpid() != process:  # A forked child.
            return
        try:
            session.finish()
        except Error as error:
            _exit(error, speaks=session.worker.is_chief)

    def abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(finish)
        if not isinstance(error, Error) or error.category in ("usage", "input"):
            print_exception(kind, error, trace)
        elif session.worker.is_chief and error.category != "interrupted":
            print(f"shardwell: {error}", file=sys.stderr)
        content = None
        with contextlib.suppress(Exception):  # The script's own error matters more.
            content = session.content_after_exception()
        session.job.abort(error, content)
        if isinstance(error, Error):
            _exit(error, speaks=False)

    atexit.register(finish)
    if not hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
        sys.excepthook = abort


def _share_cores(worker: Worker) -> None:
    """Each worker of a host would otherwise start a thread for every core."""
    if worker.count == 1 or worker.is_elastic:
        return
    cores = os.sched_getaffinity(0)
    own = f"{socket.gethostname()} {sorted(cores)}".encode()
    sharers = sum(theirs.tobytes() == own for theirs in worker.all_gather(own))
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), len(cores) // sharers)))


def init(**options: Unpack[Options]) -> Worker:
    """Joins the job. Only workers return: a ps rank serves, and exits when they are done.

    The job is saved when the script ends, and then finished or, if that raises, aborted. A worker's
    GPU becomes PyTorch's current device.
    """
    if _session.has_begun():
        raise Error("usage", "shardwell.torch.init() has been called before")
    options.setdefault("device", "auto" if torch.cuda.is_available() else "cpu")
    if not options.setdefault("manual_checkpoints", True):
        raise Error("usage", "shardwell.torch saves between steps, so manual_checkpoints stays on")
    job = Job(**options)
    if job.role == "evaluator":
        print("shardwell: this program has nothing for an evaluator to do", file=sys.stderr)
    if not job.is_worker:
        try:
            job.finish()
        except Error as error:
            _exit(error, speaks=error.category != "program")
        sys.exit(0)

    try:
        session = _session.Session(job, options.get("seed", 0))
    except BaseException as error:
        job.abort(error)
        raise
    _session.begin(session)
    _end_with_script(session)
    _clipping.install()
    _share_cores(session.worker)
    if session.worker.gpu is not None:
        torch.cuda.set_device(session.worker.gpu)
    return session.worker


def keep(*objects: _session.Stateful) -> None:
    """Has the chief's `state_dict()` of each go into checkpoints, and come back in a resumed job.

    This is for schedulers and a `GradScaler`. The optimizers' hyperparameters then come back too.
    """
    session = _session.current()
    for each in objects:
        _session.dump(each.state_dict())  # So that it fails now, and not at the first checkpoint.
        session.kept.append(each)
        if (state := session.enrol("kept", each.state_dict)) is not None:
            each.load_state_dict(state)
