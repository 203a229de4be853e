"""A job that lasts as long as the script: how its processes join it, and leave it."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import socket
import sys
from types import TracebackType
from typing import NoReturn, Protocol

from ..errors import Error
from ..job import Job, Launcher, Options
from ..worker import Worker

_FIRST_FOLDER = os.getcwd()


class Script(Protocol):
    job: Job
    worker: Worker
    steps: int  # Of this run.

    def end(self) -> None:
        """Finishes the job, once the script has run to its end."""

    def content_after_exception(self) -> bytes | None:
        """For `Job.abort`."""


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


def join(launcher: Launcher | None, options: Options) -> Job:
    """Returns only on workers. A ps rank serves, and exits when they are done."""
    job = Job(launcher, **options)
    if job.role == "evaluator":
        print("shardwell: this program has nothing for an evaluator to do", file=sys.stderr)
    if not job.is_worker:
        try:
            job.finish()
        except Error as error:
            _exit(error, speaks=error.category != "program")
        sys.exit(0)
    return job


def end_with(script: Script) -> None:
    """Has the job finish when the interpreter exits, or abort on an uncaught exception."""
    process = os.getpid()
    print_exception = sys.excepthook

    def finish() -> None:
        if os.getpid() != process:  # A forked child.
            return
        try:
            script.end()
        except Error as error:
            _exit(error, speaks=script.worker.is_chief)

    def abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        atexit.unregister(finish)
        if script.worker.is_elastic and script.steps > 0:  # Else it might never get further.
            _start_again(error)
        if not isinstance(error, Error) or error.category in ("usage", "input"):
            print_exception(kind, error, trace)
        elif script.worker.is_chief and error.category != "interrupted":
            print(f"shardwell: {error}", file=sys.stderr)
        content = None
        with contextlib.suppress(Exception):  # The script's own error matters more.
            content = script.content_after_exception()
        script.job.abort(error, content)
        if isinstance(error, Error):  # Later, since this hook may run within another.
            atexit.register(_exit, error, speaks=False)

    atexit.register(finish)
    if not hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
        sys.excepthook = abort


def thread_share(worker: Worker) -> int | None:
    """Collective: this worker's share of its host's cores, or None to leave the threads alone."""
    if worker.count == 1 or worker.is_elastic:
        return None
    cores = os.sched_getaffinity(0)
    own = f"{socket.gethostname()} {sorted(cores)}".encode()
    sharers = sum(theirs.tobytes() == own for theirs in worker.all_gather(own))
    return None if "OMP_NUM_THREADS" in os.environ else max(1, len(cores) // sharers)
