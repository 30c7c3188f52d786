"""Reading and viewing runs with very many names. As a program, it is the job that logs them."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil

import plotcast
from benchmarks.harness import Result
from benchmarks.histories import prepared
from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber

NAMES, FEWER_NAMES, RANKS, STEPS, ROUNDS = 50_000, 5000, 8, 20, 3
_PLOTCAST = (sys.executable, "-m", "plotcast")
_PATIENCE_SECONDS = 300
_MEASURES = ("grad_norm", "weight_norm", "update", "mean", "std", "max", "m1", "m2", "dead", "lr")
_CHECKS = ("--check", "finite(*)", "--check", "max(*) < 1")
_LOAD = "import sys, plotcast; assert len(plotcast.load(sys.argv[1]).names()) == int(sys.argv[2])"
Job = subprocess.Popen[str]


def reading() -> Iterator[Result]:
    few = _recording(10)
    yield from _commands("a run of 50,000 names", _recording(NAMES), few, has_targets=True)
    yield from _commands("8 such ranks", _recording(NAMES, RANKS), few)
    with tempfile.TemporaryDirectory() as folder, _jobs(folder, NAMES) as jobs:
        _log(jobs, STEPS)
        yield from _commands("one that is live", Path(folder), few)
        jobs[0].kill()
        jobs[0].wait()
        yield from _commands("one that was killed", Path(folder), few)


def ranks() -> Iterator[Result]:
    entry = ViewerEntry(id=new_id(), selection=Selection())
    process, polls, steps = psutil.Process(), [], []
    before = process.memory_info().rss
    with (
        tempfile.TemporaryDirectory() as folder,
        FrontSubscriber(entry, None, Network(), None) as viewer,
        _jobs(folder, NAMES, RANKS) as jobs,
    ):
        panels = Panels(viewer.catalog)
        for _ in range(STEPS):
            started = time.process_time()
            _log(jobs, 1)
            received = time.process_time()
            viewer.poll()
            panels.refresh()
            panels.status()
            polls.append(time.process_time() - received)
            steps.append(time.process_time() - started)
        grown = process.memory_info().rss - before
        values = [
            np.array([_values(NAMES, r, step) for step in range(STEPS)]) for r in range(RANKS)
        ]
        exact = sum(
            np.array_equal(trace.series.values, values[int(trace.worker)][:, column])
            for column, name in enumerate(_names(NAMES))
            for trace in viewer.catalog.traces(name)
        )
    work = "8 ranks of 50,000 names in one viewer: exact series, against those logged"
    yield Result(work, [exact], [RANKS * NAMES], at_least=1, unit="series")
    work = "the main thread's CPU for a step of all ranks, against the whole viewer's"
    yield Result(work, polls[1:], steps[1:])
    work = "the viewer's growth, against the bytes of the points"
    yield Result(work, [grown], [RANKS * NAMES * STEPS * 24], unit="bytes")


def headless() -> Iterator[Result]:
    source = _recording(FEWER_NAMES)
    for words in (("check", source, *_CHECKS), ("view", source, "--headless")):
        seconds = [_until_summary(words) for _ in range(ROUNDS)]
        work = f"`{words[0]}`: the dashboard and summary of 5,000 names, against 3 s"
        yield Result(work, seconds, [3.0] * ROUNDS, at_most=1)
    with tempfile.TemporaryDirectory() as out:
        whole = _seconds(*_PLOTCAST, "check", source, *_CHECKS, "--out", out)
        assert len(os.listdir(f"{out}/plots")) == FEWER_NAMES
    yield Result("all of its pictures, against that", [whole], [min(seconds)])


def _commands(what: str, source: Path, few: Path, *, has_targets: bool = False) -> Iterator[Result]:
    def words(folder: Path, names: int) -> dict[str, tuple[object, ...]]:
        return {
            "runs": (*_PLOTCAST, "runs", folder),
            "check": (*_PLOTCAST, "check", folder, *_CHECKS),
            "why": (*_PLOTCAST, "why", folder),
            "load": (sys.executable, "-c", _LOAD, folder, names),
        }

    targets = {"runs": 1.0, "check": 3.0} if has_targets else {}
    for (name, wide), narrow in zip(
        words(source, NAMES).items(), words(few, 10).values(), strict=True
    ):
        status = int(name == "why" and "killed" in what)
        rounds = [(_seconds(*wide, status=status), _seconds(*narrow)) for _ in range(ROUNDS)]
        ours, baseline = map(list, zip(*rounds, strict=True))
        yield Result(f"`{name}` on {what}, against 10 names", ours, baseline)
        if target := targets.get(name):
            yield Result(f"the same, against {target:g} s", ours, [target] * ROUNDS, at_most=1)


def _seconds(*command: object, status: int = 0) -> float:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise RuntimeError(done.stdout + done.stderr)
    return time.perf_counter() - started


def _until_summary(words: Sequence[object]) -> float:
    with tempfile.TemporaryDirectory() as out:
        summary, started = Path(out, "summary.json"), time.perf_counter()
        command = [*_PLOTCAST, *map(str, words), "--out", out]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdout=quiet, stderr=quiet) as viewer:
            try:
                while (seconds := time.perf_counter() - started) < _PATIENCE_SECONDS:
                    plots = json.loads(summary.read_text())["plots"] if summary.exists() else []
                    if len(plots) == FEWER_NAMES and Path(out, "dashboard.png").exists():
                        return seconds
                    time.sleep(0.02)
            finally:
                viewer.kill()
    raise TimeoutError("the summary never had all plots")


def _recording(names: int, count: int = 1) -> Path:
    def make(folder: Path) -> None:
        with _jobs(folder, names, count) as jobs:
            _log(jobs, STEPS)

    return prepared(f"wide-{count}-{names}", make)


@contextlib.contextmanager
def _jobs(folder: str | Path, names: int, count: int = 1) -> Iterator[list[Job]]:
    """Starts the ranks of one run. They close, one after the other, when the block ends."""
    command, run = [sys.executable, "-m", __spec__.name, str(folder), str(names)], new_id()
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                subprocess.Popen([*command, run, str(rank)], stdin=pipe, stdout=pipe, text=True)
            )
            for rank in range(count)
        ]


def _log(jobs: list[Job], steps: int) -> None:
    """Has each rank log and flush that many steps."""
    for job in jobs:
        print(steps, file=job.stdin, flush=True)
    for job in jobs:
        if job.stdout.readline() != "True\n":
            raise RuntimeError("not everything was delivered")


def _names(count: int) -> list[str]:
    return ["loss", *(f"layer{n // 10}/{_MEASURES[n % 10]}" for n in range(count - 1))]


def _values(count: int, rank: int, step: int) -> np.ndarray:
    return np.random.default_rng([rank, step]).random(count, np.float32)


def _job(folder: str, count: str, run: str, rank: str) -> None:
    names, done = _names(int(count)), 0
    with plotcast.Publisher("wide", id=run, worker=rank, record=folder) as pub:
        for line in sys.stdin:
            for step in range(done, done := done + int(line)):
                values = _values(len(names), int(rank), step).tolist()
                pub.scalars(dict(zip(names, values, strict=True)), step)
            print(pub.flush(_PATIENCE_SECONDS), flush=True)


BENCHMARKS = {"wide-reading": reading, "wide-ranks": ranks, "wide-headless": headless}

if __name__ == "__main__":
    _job(*sys.argv[1:])
