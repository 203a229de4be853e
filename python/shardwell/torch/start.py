"""How a script joins its job, and leaves it."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import socket
import sys
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from ..errors import Error
from ..job import Job, Options
from ..worker import Worker
from . import _distributed, _session
from ._kept import Kept, Stateful, dump
from ._replicas import Replicas
from .data import REPLAY_ADVICE

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FIRST_FOLDER = os.getcwd()
_replicas: Replicas | None = None


def _exit(error: Error, *, speaks: bool) -> NoReturn:
    """Python has no other way to set the status from a hook."""
    if speaks and error.category != "interrupted":  # Of that, ps 0 has told.
        print(f"shardwell: {error}", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    if "MPI_LOCALNRANKS" in os.environ:  # MPICH's launcher hears the status from an exit handler.
        ctypes.CDLL(None).exit(error.exit_status)
    os._exit(error.exit_status)


def _start_again(error: BaseException) -> None:
    """On standing servers a script that has lost its job runs anew, and so resumes."""
    if isinstance(error, Error) and error.category == "peer_lost" and sys.argv[0] not in ("", "-"):
        print(f"shardwell: {error}. Starting the script again", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os.chdir(_FIRST_FOLDER)
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _end_with_script(session: _session.Session) -> None:
    process = os.getpid()
    print_exception = sys.excepthook

    def finish() -> None:
        if os.getpid() != process:  # A forked child.
            return
        try:
            session.finish()
            if session.has_validated_replay and any(each._is_behind() for each in session.loaders):
                raise Error("usage", f"the script has ended before it caught up. {REPLAY_ADVICE}")
        except Error as error:
            _exit(error, speaks=session.worker.is_chief)
        _distributed.end_process_group()

    def abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(finish)
        if session.worker.is_elastic and session.steps > 0:  # Else it might never get further.
            _start_again(error)
        if not isinstance(error, Error) or error.category in ("usage", "input"):
            print_exception(kind, error, trace)
        elif session.worker.is_chief and error.category != "interrupted":
            print(f"shardwell: {error}", file=sys.stderr)
        content = None
        with contextlib.suppress(Exception):  # The script's own error matters more.
            content = session.content_after_exception()
        session.job.abort(error, content)
        if isinstance(error, Error):  # Later, since this hook may run within another.
            atexit.register(_exit, error, speaks=False)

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
    job = Job(launcher, **options)
    if job.role == "evaluator":
        print("shardwell: this program has nothing for an evaluator to do", file=sys.stderr)
    if not job.is_worker:
        try:
            job.finish()
        except Error as error:
            _exit(error, speaks=error.category != "program")
        sys.exit(0)

    try:
        compression = options.get("compression") or os.environ.get("SHARDWELL_COMPRESSION", "")
        uses_top_k = compression.lower().startswith("top")
        session = _session.Session(job, options.get("seed", 0), uses_top_k=uses_top_k)
    except BaseException as error:
        job.abort(error)
        raise
    _session.begin(session)
    _end_with_script(session)
    _replicas = Replicas(session)
    worker = session.worker
    _share_cores(worker)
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
