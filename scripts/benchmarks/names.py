"""What thousands of names a step cost a job, beside trackio and W&B.

The jobs of one round run at the same time, with their steps staggered, so that all meet the same
machine. They are in a network namespace that has only loopback.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from benchmarks.harness import OFFLINE, Result
from netlab import Host, Lab

NAMES, STEPS, PERIOD = 5000, 100, 0.25
FLOOD_RATE, FLOOD_SECONDS = 2_000_000, 60
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
_PEERS = ("trackio", "wandb")
_PATIENCE_SECONDS = 600

Figures = dict[str, Any]


@dataclass(frozen=True)
class Work:
    way: str
    """A peer, or the call of ours that logs."""
    names: int = NAMES
    has_viewer: bool = False
    role: str = "paced"
    length: int = STEPS
    period: float = PERIOD


class _Job:
    """One job, with directories of its own, and its viewer if it has one."""

    def __init__(self, stack: contextlib.ExitStack, host: Host, work: Work) -> None:
        self._host, self._work = host, work
        self._place = stack.enter_context(tempfile.TemporaryDirectory())
        self._shared = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        self._viewer = self._start("received", work.length) if work.has_viewer else None
        self._process = self._start(work.role, work.length)
        for process in filter(None, (self._viewer, self._process)):
            if "ready\n" not in process.stdout:
                raise RuntimeError(f"{work} did not start: {process.stderr.read()}")

    def begin(self, moment: float) -> None:
        print(moment, file=self._process.stdin, flush=True)

    def wait(self) -> Figures:
        figures = self._answer(self._process)
        figures["points"] = figures["steps"] * self._work.names
        # A journal that was left behind would complete the recording as soon as that is read.
        shutil.rmtree(self._shared)
        os.mkdir(self._shared)
        return figures

    def count_exact(self, steps: int) -> int:
        """Returns how many points are exact in the files, or in the viewer if that has fewer."""
        readers = filter(None, (self._viewer, self._start("stored", steps)))
        return min(map(self._answer, readers))

    def _start(self, role: str, length: int) -> "subprocess.Popen[str]":
        work = self._work
        python = f"{sys.prefix}/peers/{work.way}/bin/python"
        arguments = json.dumps([role, work.way, work.names, length, work.period])
        command = [python if work.way in _PEERS else sys.executable, "-m", "benchmarks.names_roles"]
        return self._host.start(
            ["env", "-C", self._place, *command, arguments],
            **OFFLINE,
            **dict.fromkeys(("HOME", "TRACKIO_DIR", "PLOTCAST_DIR"), self._place),
            PLOTCAST_SHM_DIR=self._shared,
            PYTHONPATH=str(Path(__file__).parents[1]),
        )

    def _answer(self, process: "subprocess.Popen[str]") -> Any:
        printed, said = process.communicate(timeout=_PATIENCE_SECONDS)
        if process.returncode:
            raise RuntimeError(f"{self._work} failed: {said}")
        if self._work.way not in _PEERS:
            for line in said.splitlines():
                if not line.startswith("plotcast: recording in"):
                    print(line, file=sys.stderr)
        return json.loads(printed.splitlines()[-1])


def _round(*works: Work) -> list[Figures]:
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        # The lab ends the processes, and so must close before their directories do.
        directories = stack.enter_context(contextlib.ExitStack())
        host = stack.enter_context(Lab(Path(directory))).host("localhost", networks=())
        jobs = [_Job(directories, host, work) for work in works]
        start = monotonic() + 0.5
        for number, job in enumerate(jobs):
            job.begin(start + PERIOD * number / len(jobs))
        results = [job.wait() for job in jobs]
        for job, figures in zip(jobs, results, strict=True):
            figures["exact"] = job.count_exact(figures["steps"])
            figures["cpu_per_point"] = figures["cpu"] / figures["points"]
    return results


def _rounds(*works: Work) -> list[dict[str, list[float]]]:
    """Returns for each work the values of each figure, round by round."""
    by_work = zip(*(_round(*works) for _ in range(ROUNDS)), strict=True)
    return [{key: [own[key] for own in rounds] for key in rounds[0]} for rounds in by_work]


def _whole(*results: Figures) -> Result:
    """The figures above this row count only if it is met."""
    exact, logged = (sum(sum(own[key]) for own in results) for key in ("exact", "points"))
    work = "in those jobs: points stored exactly, with no journal to help, against those logged"
    return Result(work, [exact], [logged], at_least=1, unit="")


def _cpu(work: str, ours: Figures, peer: Figures, times_faster: float = 1) -> Result:
    sides = ours["cpu_per_point"], peer["cpu_per_point"]
    return Result(f"5,000 names, all CPU a point: {work}", *sides, times_faster=times_faster)


def rows() -> Iterator[Result]:
    ours, trackio, wandb = _rounds(Work("scalars"), Work("trackio"), Work("wandb"))
    yield _cpu("`scalars` against trackio", ours, trackio, 10)
    yield _cpu("`scalars` against W&B", ours, wandb)
    call = "5,000 names, the call alone: against"
    yield Result(f"{call} 0.7 ms", ours["call"], [0.0007] * ROUNDS, at_most=1)
    yield Result(f"{call} 0.7 ms, in its thread's CPU time", ours["call_cpu"], [0.0007] * ROUNDS)
    yield Result(f"{call} trackio", ours["call"], trackio["call"], times_faster=1)
    yield Result(f"{call} W&B", ours["call"], wandb["call"], times_faster=1)
    yield _whole(ours, trackio, wandb)


def viewed() -> Iterator[Result]:
    ours, trackio = _rounds(Work("scalars", has_viewer=True), Work("trackio"))
    yield _cpu("`scalars` with a viewer, against trackio", ours, trackio, 8)
    yield _whole(ours, trackio)


def other_calls() -> Iterator[Result]:
    ways = ("wandb.log", "scalar", "add_scalar")
    *results, trackio = _rounds(*map(Work, ways), Work("trackio"))
    for way, ours in zip(ways, results, strict=True):
        yield _cpu(f"our `{way}` against trackio", ours, trackio, 3)
    yield _whole(*results, trackio)


def flood() -> Iterator[Result]:
    # The job aims a little higher, since it can only fall behind its schedule.
    period = NAMES / FLOOD_RATE / 1.01
    (ours,) = _round(Work("scalars", role="flood", length=FLOOD_SECONDS, period=period))
    work, rate = "5,000 names for a minute", ours["points"] / ours["seconds"]
    yield Result(f"{work}: points a second", [rate], [FLOOD_RATE], at_least=1, unit="")
    stored = f"{work}: exact points in the recording, against those logged"
    yield Result(stored, [ours["exact"]], [ours["points"]], at_least=1, unit="")
    quarter = len(ours["memory"]) // 4
    last, before = max(ours["memory"][-quarter:]), max(ours["memory"][:-quarter])
    peak = f"{work}: peak memory of the last 15 s, against that of the first 45"
    yield Result(peak, [last / 1e6], [before / 1e6], at_most=1.1, unit="MB")
    yield Result(f"{work}: all CPU, against elapsed time", [ours["cpu"]], [ours["seconds"]])


def growth() -> Iterator[Result]:
    many, few = _rounds(Work("scalars", 10 * NAMES), Work("scalars"))
    work = "50,000 names"
    yield Result(f"{work}: all CPU, against 5,000", many["cpu"], few["cpu"], at_most=10)
    yield Result(f"{work}: the call, against 5,000", many["call"], few["call"])
    yield Result(f"{work}: the longest call, likewise", many["longest_call"], few["longest_call"])
    yield Result(f"{work}: the exit, against 2 s", many["exit"], [2] * ROUNDS, at_most=1)
    yield _whole(many, few)


BENCHMARKS = {
    "names": rows,
    "names-viewed": viewed,
    "names-calls": other_calls,
    "names-flood": flood,
    "names-growth": growth,
}
