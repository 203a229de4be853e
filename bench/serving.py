#!/usr/bin/env python3
"""Measures `predict --listen --follow` on a click log: while standing servers train, the age of
the weights, the lost requests and the memory, and afterwards the latency of one row.
"""

import bisect
import contextlib
import http.client
import json
import random
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from standing import (
    Process,
    anonymous_mebibytes,
    free_addresses,
    job_step,
    killed_at_the_end,
    standing_servers,
    start,
)
from text import clicks

RELOADS = 100


class Client:
    """Sends rows one at a time. It uses a bare socket, whose own time is next to nothing."""

    def __init__(self, address: str, rows: list[dict[str, str]]) -> None:
        while not self._is_ready(address):
            time.sleep(0.1)
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._requests = []
        for row in rows:
            inputs = [
                {"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]}
                for name, cell in row.items()
            ]
            body = json.dumps({"inputs": inputs})
            head = f"POST /v2/models/model/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            self._requests.append((head + body).encode())

    @staticmethod
    def _is_ready(address: str) -> bool:
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            try:
                connection.request("GET", "/v2/health/ready")
            except ConnectionError:
                return False
            return connection.getresponse().status == 200

    def ask(self) -> tuple[int, float]:
        """The step of the answer, and its seconds. A request that fails ends the benchmark."""
        request = random.choice(self._requests)
        began = time.perf_counter()
        self._socket.sendall(request)
        answer = self._socket.recv(65536)
        seconds = time.perf_counter() - began
        if not answer.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"the server answered {answer!r}")
        return int(json.loads(answer.partition(b"\r\n\r\n")[2])["model_version"]), seconds


def percentiles(values: list[float], unit: float) -> str:
    values = sorted(value * unit for value in values)
    median, tail = values[len(values) // 2], values[len(values) * 99 // 100]
    return f"median {median:.1f}, 99% {tail:.1f}, most {values[-1]:.1f}, of {len(values)}"


@contextlib.contextmanager
def job_history() -> Iterator[list[tuple[int, float]]]:
    """The job's step, and the time just before it was asked for, five times a second."""
    history: list[tuple[int, float]] = []
    is_done = threading.Event()

    def watch() -> None:
        while not is_done.wait(0.2):
            asked = time.monotonic()
            history.append((job_step(), asked))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield history
    finally:
        is_done.set()
        thread.join()


def measure_age(client: Client, seconds: float) -> None:
    answers = []
    with job_history() as history:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            answers.append((client.ask()[0], time.monotonic()))
            time.sleep(0.01)
    # The last time at which the job had not passed the answer's step: a bound on the age.
    places = [(bisect.bisect(history, (step, end)) - 1, at) for step, at in answers]
    ages = [at - history[place][1] for place, at in places if place >= 0]
    print("age of the weights in seconds:", percentiles(ages, 1))


def measure_reloads(client: Client, server: Process) -> None:
    steps: set[int] = set()
    times, memory = [], {}
    while len(steps) <= RELOADS:
        step, seconds = client.ask()
        times.append(seconds)
        if step not in steps and len(steps) % 20 == 0:
            memory[len(steps)] = round(anonymous_mebibytes(server))
        steps.add(step)
    print(f"no request of {len(times)} was lost. MiB after so many reloads: {memory}")
    print("microseconds beside the training:", percentiles(times, 1e6))


def main(folder: Path) -> None:
    draw = random.Random(0)
    lines = [clicks(draw) for _ in range(200_000)]
    (folder / "clicks.csv").write_text("\n".join(lines))
    rows = [
        {f"column{number}": cell for number, cell in enumerate(line.split(",")[:-1], 1)}
        for line in lines[:5000]
    ]
    train = ["train", "--data", folder / "clicks.csv", "--model", "wide-deep", "--epochs", 10**6]
    for name, saves in ("default", []), ("often", ["--checkpoint-every", "0.1s"]):
        (address,) = free_addresses(1)
        follow = ["predict", "--model", folder / name / "live", "--follow", "--listen", address]
        with killed_at_the_end([start(follow)]) as (server,):
            with (
                standing_servers(2, folder / name),
                killed_at_the_end([start([*train, "--job", "live", *saves])]),
            ):
                client = Client(address, rows)
                measure_reloads(client, server) if saves else measure_age(client, 40)
            if saves:
                times = [client.ask()[1] for _ in range(20_000)]
                print("microseconds on an idle host:", percentiles(times, 1e6))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
