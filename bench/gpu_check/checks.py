"""One command, run with a time limit and judged by its exit status and by what it printed."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Word = str | int | Path
Figures = dict[str, float]
Status = Literal["passed", "failed", "skipped"]
Judge = Callable[[str], tuple[str, Figures]]
"""From the output of a command that exited with 0, to a few words and the measured figures."""

# mpirun gives its ranks a terminal, and colours would hide the words that a judge looks for.
NO_COLOURS = {"GTEST_COLOR": "no", "PY_COLORS": "0"}


class CheckError(Exception):
    """Says why a check has failed."""


@dataclass(frozen=True)
class Result:
    title: str
    status: Status
    detail: str = ""
    seconds: float = 0
    figures: Figures = field(default_factory=dict)
    output: str = ""

    def summary(self) -> str:
        return f"{self.status} ({self.detail})" if self.detail else self.status


def skipped(title: str, why: str) -> Result:
    return Result(title, "skipped", why)


@dataclass(frozen=True)
class Check:
    title: str
    command: Sequence[Word]
    judge: Judge
    seconds: int
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, deadline: float) -> Result:
        """Ends by `deadline`, a time of `time.monotonic`, if its own limit is later."""
        start = time.monotonic()
        output = ""
        try:
            limit = max(0.0, min(self.seconds, deadline - start))
            status, output = self._execute(limit)
            if status is None:
                raise CheckError(f"not done in {limit:.0f} s")
            if status != 0:
                raise CheckError(f"exit status {status}")
            detail, figures = self.judge(output)
        except (CheckError, OSError) as error:
            return Result(self.title, "failed", str(error), time.monotonic() - start, {}, output)
        return Result(self.title, "passed", detail, time.monotonic() - start, figures, output)

    def _execute(self, limit: float) -> tuple[int | None, str]:
        """The exit status, or None if time ran out, and both output streams."""
        with tempfile.TemporaryFile() as log:  # An orphan could hold a pipe open for ever.
            child = subprocess.Popen(
                [str(word) for word in self.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **NO_COLOURS, **self.environment},
                start_new_session=True,
            )
            try:
                status = child.wait(limit)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                _end(child)
            log.seek(0)
            return status, log.read().decode(errors="replace")


def _end(child: subprocess.Popen[bytes]) -> None:
    for how in signal.SIGTERM, signal.SIGKILL:  # The first lets mpirun end its ranks.
        if child.poll() is None:
            os.killpg(child.pid, how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(5)


def counts_tests(passed: str) -> Judge:
    """For a test runner. The pattern's group is how many tests passed; each rank may print it."""

    def judge(output: str) -> tuple[str, Figures]:
        count = min(map(int, re.findall(passed, output)), default=0)
        if count == 0:
            raise CheckError("no test ran")
        return f"{count} test{'s' if count > 1 else ''}", {}

    return judge


googletest = counts_tests(r"\[  PASSED  \] (\d+) test")
pytest = counts_tests(r"(\d+) passed")


def benchmark(output: str) -> tuple[str, Figures]:
    """A benchmark prints `figures: ` and a flat JSON object, perhaps amid NCCL's log."""
    found = re.search(r"figures: (\{.*?\})", output)
    if found is None:
        raise CheckError("it printed no figures")
    try:
        figures: Figures = json.loads(found[1])
    except ValueError as error:
        raise CheckError(f"its figures cannot be read: {found[1]}") from error
    return "" if figures else "rehearsed", figures
