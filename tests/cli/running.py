"""A job that goes on while a test does things to it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from launch import MPIRUN

NOTE_PID = ["sh", "-c", 'echo $$ > "$0/pid${OMPI_COMM_WORLD_RANK:-0}"; exec "$@"']


def until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)
    return result


def checkpoints(out):
    """Oldest first."""
    return sorted(out.glob("checkpoints/[0-9]*-step-*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Running:
    def __init__(self, *command, ranks=None, via=(), env=os.environ):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name)
        launcher = via or ([MPIRUN, "-n", ranks] if ranks else [])
        with (self.path / "log").open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in [*launcher, *NOTE_PID, self.path, *command]],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env | {"OMPI_MCA_odls_base_sigkill_timeout": "0"},
            )
        self.has_launcher = bool(launcher)
        self.handles = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.signal(signal.SIGKILL, *self.handles)
        self.process.terminate() if self.has_launcher else self.process.kill()
        self.process.wait(30)
        for handle in self.handles.values():
            os.close(handle)
        self.folder.cleanup()

    @property
    def log(self):
        return (self.path / "log").read_text()

    def await_line(self, text):
        until(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log

    def signal(self, number, *ranks):
        for rank in ranks:
            with contextlib.suppress(ProcessLookupError):
                if rank not in self.handles:  # A handle never comes to mean another process.
                    self.handles[rank] = os.pidfd_open(self.pid_of(rank))
                signal.pidfd_send_signal(self.handles[rank], number)

    def pid_of(self, rank):
        note = self.path / f"pid{rank}"
        until(lambda: self.process.poll() is not None or (note.exists() and note.read_text()))
        if self.process.poll() is not None:
            raise ProcessLookupError
        return int(note.read_text())

    def wait(self, timeout=60):
        return self.process.wait(timeout)
