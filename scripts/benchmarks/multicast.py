"""Multicast between network namespaces: egress, a late viewer, no viewer, and shared helpers."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from benchmarks.harness import Result
from netlab import Host, Lab

Process = subprocess.Popen[str]
LATE_WORKERS, POINTS = 4, 400_000
LOSSES = (0, 10)
_QUIET_SECONDS = 10


@contextlib.contextmanager
def _lab() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        with Lab(Path(directory)) as lab:
            yield lab


def _start(role: str, *places: tuple[object, ...]) -> list[Process]:
    """Each place is a host and the role's arguments. Returns when all are ready."""
    processes = []
    for host, *arguments in places:
        assert isinstance(host, Host)
        command = [sys.executable, "-m", "benchmarks.multicast_roles", role, *arguments]
        processes.append(host.start(command, PLOTCAST_LAUNCH="bench"))
    for process in processes:
        _answer(process)
    return processes


def _train(
    hosts: list[Host], points: int, way: str = "multicast", frames: str = ""
) -> list[Process]:
    per_worker = points // len(hosts)
    return _start(
        "train", *((host, rank, per_worker, way, frames) for rank, host in enumerate(hosts))
    )


def _answer(process: Process) -> str:
    if not (line := process.stdout.readline()):
        raise RuntimeError(process.stderr.read())
    return line


def _go(process: Process) -> None:
    print(file=process.stdin, flush=True)


def _at(loss: int) -> str:
    return f", at {loss}% loss" if loss else ""


def _egress(viewers: int, loss: int) -> float:
    with _lab() as lab:
        trainer, desks = lab.host("trainer"), [lab.host(f"desk{n}") for n in range(viewers)]
        for host in (trainer, *desks):
            host.lose(loss)
        (sender,) = _start("send_frames", (trainer,))
        watchers = _start("watch_frames", *((desk,) for desk in desks))
        before = trainer.bytes_sent()
        _go(sender)
        for watcher in watchers:
            _answer(watcher)
        return trainer.bytes_sent() - before


def egress(losses: tuple[int, ...] = LOSSES) -> Iterator[Result]:
    for loss in losses:
        pairs = [(_egress(8, loss), _egress(1, loss)) for _ in range(3)]
        eight, one = map(list, zip(*pairs, strict=True))
        work = f"multicast egress with 8 viewers, against 1{_at(loss)}"
        yield Result(work, eight, one, at_most=1.1, unit="bytes")


def _come_late(points: int, loss: int, rounds: int) -> tuple[list[float], list[float]]:
    """The workers share a host, and so one helper and one rate."""
    with _lab() as lab:
        trainer, desk = lab.host("trainer"), lab.host("desk")
        for host in (trainer, desk):
            host.lose(loss)
        _train([trainer] * LATE_WORKERS, points)
        times = []
        for _ in range(rounds):
            (viewer,) = _start("come_late", (desk, LATE_WORKERS, points // LATE_WORKERS))
            _go(viewer)
            times.append(json.loads(_answer(viewer)))
            viewer.wait()
    return [pair[0] for pair in times], [pair[1] for pair in times]


def late(losses: tuple[int, ...] = LOSSES) -> Iterator[Result]:
    for loss in losses:
        newest, whole = _come_late(POINTS, loss, rounds=5)
        work = f"a late viewer of 4 workers with 400,000 points{_at(loss)}: the newest, against 2 s"
        yield Result(work, newest, [2] * len(newest), at_most=1)
        yield Result("all of them, against 5 s", whole, [5] * len(whole), at_most=1)
        newest, longer = _come_late(10 * POINTS, loss, rounds=1)
        yield Result("ten times the points: the newest, against 2 s", newest, [2], at_most=1)
        yield Result("all of them, against the usual size", longer, [median(whole)], at_most=10)


def _unwatched(workers: int, points: int, loss: int) -> float:
    with _lab() as lab:
        trainer = lab.host("trainer")
        trainer.lose(loss)
        _train([trainer] * workers, points, frames="frames")
        before, started = trainer.bytes_sent(), time.monotonic()
        time.sleep(_QUIET_SECONDS)
        return (trainer.bytes_sent() - before) / (time.monotonic() - started)


def unwatched() -> Iterator[Result]:
    for workers, points, loss in ((4, POINTS, 0), (4, POINTS, 10), (8, 10 * POINTS, 0)):
        work = f"no viewer of {workers} workers with frames and {points:,} points{_at(loss)}"
        sent = _unwatched(workers, points, loss)
        yield Result(f"{work}, against 50 kB/s", [sent], [50_000], at_most=1, unit="bytes/s")


def _footprint(workers: int, way: str) -> tuple[int, float]:
    """The helpers, and the megabytes of them and the workers, with shared pages counted once."""
    with _lab() as lab:
        jobs = [
            psutil.Process(job.pid)
            for job in _train([lab.host("trainer")] * workers, 4000 * workers, way)
        ]
        helpers = [child for job in jobs for child in job.children(recursive=True)]
        helpers = [helper for helper in helpers if "multicast" in " ".join(helper.cmdline())]
        return len(helpers), sum(process.memory_full_info().pss for process in jobs + helpers) / 1e6


def helpers(sizes: tuple[int, ...] = (8,)) -> Iterator[Result]:
    for workers in sizes:
        (count, memory), (_, without) = (_footprint(workers, way) for way in ("multicast", "local"))
        work = f"helpers of {workers} workers on a host, against its interfaces"
        yield Result(work, [count], [1], at_most=1, unit="")
        yield Result("the memory of all, against without multicast", [memory], [without], unit="MB")


BENCHMARKS = {"egress": egress, "late": late, "unwatched": unwatched, "helpers": helpers}
