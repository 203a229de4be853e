"""A job that goes on while a test does things to it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from launch import MPIRUN, SAVER, SLOWDOWN

ENDLESS = [SAVER, "steps=1000000000"]
NOTE_PID = [
    "sh",
    "-c",
    'echo $$ > "$RUNNING_IN/pid${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}"; exec "$@"',
    "sh",
]


def until(condition, timeout=60):
    deadline = time.monotonic() + timeout * SLOWDOWN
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
        self.mark = f"RUNNING_IN={self.path}"
        launcher = via or ([MPIRUN, "-n", ranks] if ranks else [])
        with (self.path / "log").open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in [*launcher, "env", self.mark, *NOTE_PID, *command]],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env | {"OMPI_MCA_odls_base_sigkill_timeout": "0"},
            )
        self.has_launcher = bool(launcher)
        self.pids = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.signal(signal.SIGKILL, *self.pids)
        self.process.terminate() if self.has_launcher else self.process.kill()
        self.process.wait(30)
        self.folder.cleanup()

    @property
    def log(self):
        return (self.path / "log").read_text()

    def await_line(self, text):
        until(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log, self.log

    def signal(self, number, *ranks):
        for rank in ranks:
            with contextlib.suppress(ProcessLookupError, FileNotFoundError, PermissionError):
                if rank not in self.pids:
                    self.pids[rank] = self.pid_of(rank)
                # The id may have passed to a process that is not ours.
                if self.is_ours(self.pids[rank]):
                    os.kill(self.pids[rank], number)

    def is_alive(self, rank):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError, PermissionError):
            return self.is_ours(self.pids[rank])
        return False

    def is_ours(self, pid):
        for _ in range(20):  # It reads as empty during an exec, and once the process has died.
            if variables := Path(f"/proc/{pid}/environ").read_bytes():
                return self.mark.encode() in variables
            time.sleep(0.001)
        return False

    def pid_of(self, rank):
        note = self.path / f"pid{rank}"
        until(lambda: self.process.poll() is not None or (note.exists() and note.read_text()))
        if self.process.poll() is not None:
            raise ProcessLookupError
        return int(note.read_text())

    def wait(self, timeout=60):
        return self.process.wait(timeout * SLOWDOWN)
