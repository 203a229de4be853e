"""The report in Markdown, and the speed targets that it judges."""

from dataclasses import dataclass
from pathlib import Path

from .checks import Figures, Result

OUTPUT_SHOWN = 6000  # Characters, from the end of what a failed check printed.


@dataclass(frozen=True)
class Target:
    """One figure divided by another must reach `least`."""

    title: str
    dividend: str
    divisor: str
    least: float
    gpus: int = 1  # With fewer, ranks take turns on one card and the ratio means nothing.


TARGETS = [
    Target("fused Adam against the card's copy bandwidth", "Adam GB/s", "copy GB/s", 0.9),
    Target("fused Adam against PyTorch's", "PyTorch fused Adam ms", "Adam ms", 1.0),
    *(
        Target(
            f"a transformer's {what} against fused AdamW's",
            f"transformer {figure}, torch",
            f"transformer {figure}, shardwell",
            0.953,
        )
        for what, figure in [("step time", "ms a step"), ("peak memory", "peak GiB")]
    ),
    Target("push and pull against raw NCCL", "push and pull GB/s", "raw NCCL GB/s", 0.9, gpus=2),
    Target(
        "scaling efficiency",
        "MLP samples/s per GPU, float32, all GPUs",
        "MLP samples/s, float32",
        0.9,
        gpus=2,
    ),
    Target(
        "shardwell.torch against DistributedDataParallel",
        "PyTorch MLP samples/s, shardwell",
        "PyTorch MLP samples/s, ddp",
        1.0,
        gpus=2,
    ),
]


class Report:
    """Its file is up to date at all times, so a run that is killed leaves what it had found."""

    def __init__(self, path: Path, gpus: list[str], steps: list[str]) -> None:
        self._path = path
        self._gpus = gpus
        self._unfinished = list(steps)
        self._results: list[tuple[str, Result]] = []
        self._figures: Figures = {}
        self._write()

    def add(self, step: str, result: Result) -> None:
        self._results.append((step, result))
        self._figures |= result.figures
        self._write()

    def finish(self, step: str) -> None:
        self._unfinished.remove(step)
        self._write()

    def verdict(self) -> str:
        statuses = {result.status for _, result in self._results}
        if "failed" in statuses:
            return "failed"
        if any(self._judge(target) == "missed" for target in TARGETS):
            return "a target was missed"
        if self._unfinished:
            return "unfinished"
        return "passed" if "passed" in statuses else "nothing ran"

    def text(self) -> str:
        machine = f"{len(self._gpus)} x {self._gpus[0]}" if self._gpus else "No GPU"
        sections = [[f"# {machine}: {self.verdict()}"], self._checks(), self._targets()]
        sections.append([f"- {name}: {value:,}" for name, value in self._figures.items()])
        for step, result in self._results:
            if result.status == "failed" and result.output:
                end = result.output[-OUTPUT_SHOWN:].splitlines()
                sections.append([f"## {step}: {result.title}", "", *(f"    {e}" for e in end)])
        return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"

    def _write(self) -> None:
        self._path.write_text(self.text(), encoding="utf-8")

    def _checks(self) -> list[str]:
        lines = ["| step | check | result | seconds |", "|---|---|---|--:|"]
        for step, result in self._results:
            summary = result.summary().replace("|", r"\|")
            lines.append(f"| {step} | {result.title} | {summary} | {result.seconds:.0f} |")
        return lines + [f"| {step} | | not finished | |" for step in self._unfinished]

    def _targets(self) -> list[str]:
        lines = ["| target | ratio | at least | result |", "|---|--:|--:|---|"]
        for target in TARGETS:
            ratio = self._ratio(target)
            shown = "" if ratio is None else f"{ratio:.3f}"
            lines.append(f"| {target.title} | {shown} | {target.least} | {self._judge(target)} |")
        return lines

    def _ratio(self, target: Target) -> float | None:
        dividend, divisor = self._figures.get(target.dividend), self._figures.get(target.divisor)
        return dividend / divisor if dividend is not None and divisor else None

    def _judge(self, target: Target) -> str:
        if len(self._gpus) == 1 < target.gpus:
            return "not judged on one GPU"
        ratio = self._ratio(target)
        if ratio is None:
            return "not measured"
        return "holds" if ratio >= target.least else "missed"
