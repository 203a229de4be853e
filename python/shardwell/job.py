"""How a process takes its part in a job."""

from __future__ import annotations

import contextlib
import ctypes as c
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict

from . import _library, _signals
from ._buffers import lend
from ._library import Body, CBuffer, Function, Owner, api, fail, get, status_of, text
from .errors import Error
from .worker import Worker

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """The fields of the C++ `Options` and `Checkpoints`. Sizes are bytes, and times seconds."""

    mode: Literal["sync", "async"]
    staleness: int | None
    ps: int | Literal["auto", "colocated"]
    role: Literal["ps", "worker", "colocated", "evaluator"]
    transport: Literal["auto", "one-sided", "two-sided", "nccl"]
    device: Literal["auto", "cpu", "cuda"]
    seed: int
    clip_norm: float
    max_rejections: int
    buffer_bytes: int
    window_bytes: int
    memory_limit: int
    out: str | os.PathLike[str] | None
    checkpoint_every_steps: int
    checkpoint_every_seconds: float
    keep_checkpoints: int
    manual_checkpoints: bool
    checkpoint_on_signals: bool
    init_from: str | os.PathLike[str] | None
    timeout: float
    connect: str | None
    job: str
    secret_file: str | os.PathLike[str] | None
    compression: str
    evaluators: int
    trace: str | os.PathLike[str] | None


def _as_error(error: BaseException, who: str) -> Error:
    if isinstance(error, Error):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Error("interrupted", f"{who} was interrupted")
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    return Error("program", f"{who} failed: {summary}")


@dataclass(frozen=True, kw_only=True)
class Launcher:
    """The ranks of a launcher that has no MPI. The C++ `Launcher` has the contract."""

    address: str
    rank: int
    size: int
    concatenate: Callable[[bytes], bytes]


def _forwarding(concatenate: Callable[[bytes], bytes]) -> Any:
    lent: list[CBuffer] = []

    def forward(own: CBuffer, result: Any, _context: None) -> int:
        try:
            lent[:] = [lend(concatenate(c.string_at(own.data, own.size)))]
        except BaseException as error:
            return fail(error, f"the launcher's rendezvous has failed: {error!r}")
        result[0] = lent[0]
        return 0

    return Function(forward)


class Job(Owner):
    """This rank's part in a job, for programs that want errors raised or have a communicator.

    `communicator` is one of mpi4py, or a `Launcher`. As a context manager the job finishes, or
    aborts on an exception.
    """

    def __init__(self, communicator: Any = None, **options: Unpack[Options]) -> None:
        words = _library.options(options)
        if isinstance(communicator, Launcher):
            self._concatenate = _forwarding(communicator.concatenate)
            place = text(communicator.address), communicator.rank, communicator.size
            new = api.sw_job_new_with_launcher
            super().__init__(api.sw_job_free, new, words, *place, self._concatenate, None)
        else:
            ranks = None if communicator is None else c.byref(c.c_int64(communicator.py2f()))
            super().__init__(api.sw_job_free, api.sw_job_new, words, ranks)
        self.role: str = api.sw_job_role(self._pointer).decode()
        self.is_worker: bool = self.role in ("worker", "colocated")

    def __enter__(self) -> Job:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        else:
            self.abort(error)

    def worker(self) -> Worker:
        return Worker(get(c.c_void_p, api.sw_job_worker, self._pointer), self)

    def checkpoints(self) -> Iterator[Worker]:
        """On an evaluator: the one worker of a private copy of each new checkpoint."""
        while pointer := get(c.c_void_p, api.sw_job_next_checkpoint, self._pointer):
            copy = Worker(pointer, self)
            try:
                yield copy
            finally:
                copy._pointer = None

    def finish(self) -> None:
        """A worker leaves. Every rank then serves or sleeps until the last worker has left."""
        api.sw_job_finish(self._pointer)

    def abort(self, error: BaseException, remember: bytes | None = None) -> None:
        """Ends the job on every rank, once the ps ranks have saved its last whole step.

        Under `manual_checkpoints` that takes `remember`: what `Worker.checkpoint` would be given.
        """
        error = _as_error(error, "a rank")
        arguments = self._pointer, status_of(error), str(error).encode(errors="replace")
        if remember is None:
            api.sw_job_abort(*arguments)
        else:
            api.sw_job_abort_and_remember(*arguments, lend(remember))


def _entering(body: Callable[[Worker], object] | None) -> Any:
    if body is None:
        return None

    def enter(pointer: int, _context: None) -> int:
        worker = Worker(pointer, None)
        try:
            body(worker)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return 0
            if not isinstance(error, Error | KeyboardInterrupt):
                traceback.print_exc()
            failure = _as_error(error, f"worker {worker.index}")
            return fail(failure, str(failure))
        finally:
            worker._pointer = None
            sys.stdout.flush()  # A launcher may end this process for another's exit status.
        return 0

    return Body(enter)


def run(
    body: Callable[[Worker], object],
    evaluate: Callable[[Worker], object] | None = None,
    **options: Unpack[Options],
) -> NoReturn:
    """Runs a whole job, and raises `SystemExit` with its status.

    Workers enter `body`, and ps ranks serve until the last has returned. An evaluator enters
    `evaluate` with each new checkpoint. An exception on any rank ends the job, and is told once.
    """
    status = api.sw_run(_library.options(options), _entering(body), _entering(evaluate), None)
    with contextlib.suppress(KeyboardInterrupt):  # The status tells of it.
        _signals.raise_pending()
    sys.exit(status)
