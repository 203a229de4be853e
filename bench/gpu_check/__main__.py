"""Runs the chosen steps in order, and rewrites the report after each check."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from .checks import Check, Result
from .machine import ROOT, Machine, NoGpuError, find_gpus
from .report import Report
from .steps import STEPS, Step

STEP_SECONDS = 570  # With the start and the report, a step fits ten minutes.
GROUPS = list(dict.fromkeys(step.group for step in STEPS))


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {step.name:12} {step.group:10} {step.purpose}" for step in STEPS)
    parser = argparse.ArgumentParser(
        prog="gpu-check",
        description="Tests and measures shardwell on this machine's GPUs.",
        epilog=f"steps, and their groups:\n{listing}\n\nThe exit status is 0 if a check passed, "
        "none failed and no target was missed.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help="a step or a group (default all)")
    parser.add_argument(
        "--report", type=Path, default=Path("gpu-report.md"), metavar="FILE", help="(%(default)s)"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        metavar="FOLDER",
        help="Fashion-MNIST, for the accuracy step (%(default)s)",
    )
    parser.add_argument(
        "--emulator", action="store_true", help="rehearse without a GPU, and measure nothing"
    )
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build", metavar="FOLDER", help="the build to check"
    )
    arguments = parser.parse_args()
    known = dict.fromkeys([*GROUPS, *(step.name for step in STEPS)])
    for name in arguments.steps:
        if name not in known:
            parser.error(f"there is no step {name!r}. Choose from: {', '.join(known)}")
    return arguments


def restart_on_emulator(build: Path) -> None:
    """Does not return unless the emulator is in use: the loader reads its path only at start."""
    emulator = str(build / "tests/emulator")
    folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if folders[:1] != [emulator]:
        os.environ["LD_LIBRARY_PATH"] = ":".join([emulator, *folders])
        os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
        os.execv(sys.executable, sys.orig_argv)


def run_step(step: Step, machine: Machine, report: Report) -> None:
    deadline = time.monotonic() + STEP_SECONDS
    for check in step.checks(machine):
        result = check.run(deadline) if isinstance(check, Check) else check
        print(f"{step.name}: {result.title}: {result.summary()}", file=sys.stderr, flush=True)
        report.add(step.name, result)
    report.finish(step.name)


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    if arguments.emulator:
        restart_on_emulator(build)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the check's processes end.
    chosen = set(arguments.steps or GROUPS)
    steps = [step for step in STEPS if {step.name, step.group} & chosen]
    names = [step.name for step in steps]

    try:
        gpus = find_gpus()
    except NoGpuError as error:
        report = Report(arguments.report, [], names)
        report.add("start", Result("a GPU", "failed", f"{error}. --emulator rehearses without one"))
    else:
        report = Report(arguments.report, gpus, names)
        with tempfile.TemporaryDirectory() as scratch:
            machine = Machine(gpus, build, arguments.data.resolve(), Path(scratch))
            for step in steps:
                run_step(step, machine, report)
    print(report.text())
    return 0 if report.verdict() == "passed" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"gpu-check: {error}")
    except KeyboardInterrupt:
        sys.exit("gpu-check: interrupted. The report has the checks that had ended")
