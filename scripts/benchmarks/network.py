"""Multicast egress, and a relay under load, between network namespaces."""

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


def _start(host: Host, role: str, *arguments: object) -> "subprocess.Popen[str]":
    command = [sys.executable, "-m", "benchmarks.network_roles", role, *arguments]
    process = host.start(command, PLOTCAST_LAUNCH="bench")
    _answer(process)
    return process


def _answer(process: "subprocess.Popen[str]") -> str:
    if not (line := process.stdout.readline()):
        raise RuntimeError(process.stderr.read())
    return line


def _go(process: "subprocess.Popen[str]") -> None:
    print(file=process.stdin, flush=True)


def _egress(viewers: int) -> float:
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        trainer = lab.host("trainer")
        sender = _start(trainer, "send_frames")
        watchers = [_start(lab.host(f"desk{n}"), "watch_frames") for n in range(viewers)]
        before = trainer.bytes_sent()
        _go(sender)
        _answer(sender)
        sent = trainer.bytes_sent() - before
        for watcher in watchers:
            _answer(watcher)
        return sent


def egress() -> Iterator[Result]:
    pairs = [(_egress(8), _egress(1)) for _ in range(3)]
    eight, one = map(list, zip(*pairs, strict=True))
    yield Result(
        "multicast egress with 8 viewers, against 1", eight, one, at_most=1.1, unit="bytes"
    )


def relay() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        hub = lab.host("hub").start([sys.executable, "-m", "plotcast", "relay", "--listen", RELAY])
        hub.stderr.readline()
        viewer = _start(lab.host("desk"), "watch_points", PROCESSES * PUBLISHERS_EACH)
        workers = [
            _start(lab.host(f"node{n}"), "send_points", n * PUBLISHERS_EACH, PUBLISHERS_EACH)
            for n in range(PROCESSES)
        ]
        groups = {"relay": [hub], "viewer": [viewer], "256 publishers": workers}

        def cpu() -> list[float]:
            return [
                sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in group)
                for group in groups.values()
            ]

        before, started = cpu(), time.monotonic()
        for worker in workers:
            _go(worker)
        seen = json.loads(_answer(viewer))
        after, elapsed = cpu(), time.monotonic() - started
    logged = PROCESSES * PUBLISHERS_EACH * POINTS_PER_SECOND * SECONDS
    work = "256 publishers through a relay: points in place, against logged"
    yield Result(work, [seen["exact"]], [logged], at_least=1, unit="points")
    work = "their median delay in the last 10 s, against the first"
    yield Result(work, [seen["last"]], [seen["first"]], at_most=1.5)
    for name, used_before, used_after in zip(groups, before, after, strict=True):
        yield Result(
            f"CPU of the {name}, against elapsed time", [used_after - used_before], [elapsed]
        )
