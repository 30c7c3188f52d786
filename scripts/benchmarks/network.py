"""A relay under load, between network namespaces."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Result
from benchmarks.network_roles import POINTS_PER_SECOND, RELAY, SECONDS
from netlab import Host, Lab

PROCESSES, PUBLISHERS_EACH = 4, 64


def start_role(host: Host, role: str, *arguments: object) -> "subprocess.Popen[str]":
    command = [sys.executable, "-m", "benchmarks.network_roles", role, *arguments]
    process = host.start(command, PLOTCAST_LAUNCH="bench")
    answer(process)
    return process


def answer(process: "subprocess.Popen[str]") -> str:
    if not (line := process.stdout.readline()):
        raise RuntimeError(process.stderr.read())
    return line


class CpuMeter:
    """Of named groups of processes, from when it is made."""

    def __init__(self, groups: dict[str, list["subprocess.Popen[str]"]]) -> None:
        self._groups = groups
        self._before, self._started = self._read(), time.monotonic()

    def results(self) -> list[Result]:
        elapsed = time.monotonic() - self._started
        return [
            Result(f"CPU of the {name}, against elapsed time", [after - before], [elapsed])
            for name, before, after in zip(self._groups, self._before, self._read(), strict=True)
        ]

    def _read(self) -> list[float]:
        return [
            sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in group)
            for group in self._groups.values()
        ]


def relay() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        hub = lab.host("hub").start([sys.executable, "-m", "plotcast", "relay", "--listen", RELAY])
        hub.stderr.readline()
        workers = [
            start_role(lab.host(f"node{n}"), "send_points", n * PUBLISHERS_EACH, PUBLISHERS_EACH)
            for n in range(PROCESSES)
        ]
        arguments = (PROCESSES * PUBLISHERS_EACH, SECONDS, POINTS_PER_SECOND, RELAY)
        viewer = start_role(lab.host("desk"), "watch_points", *arguments)
        meter = CpuMeter({"relay": [hub], "viewer": [viewer], "256 publishers": workers})
        for worker in workers:
            print(file=worker.stdin, flush=True)
        seen = json.loads(answer(viewer))
        used = meter.results()
    logged = PROCESSES * PUBLISHERS_EACH * POINTS_PER_SECOND * SECONDS
    work = "256 publishers through a relay: points in place, against logged"
    yield Result(work, [seen["exact"]], [logged], at_least=1, unit="points")
    work = "their median delay in the last 10 s, against the first"
    yield Result(work, [seen["last"]], [seen["first"]], at_most=1.5)
    yield from used
