"""A thousand runs: the first screen, the best run and exports, beside the release 4de8bda."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Browser

import screens
from benchmarks.harness import Result
from benchmarks.histories import curves, names_of, prepared, record
from netlab import Host, Lab

RUNS = 1000
WIDE, LONG = (110, 400), (10, 2000)  # names and steps
RELEASED = Path(sys.prefix, "releases", "4de8bda", "bin", "python")
TRACKIO = Path(sys.prefix, "peers", "trackio", "bin", "python")
_JOB = Path(__file__).with_name("sweep_job.py")
_IDLE_SECONDS, _IDLE_SHARE = 3.0, 0.3
_BEST = """
import sys, time, plotcast
runs = plotcast.runs
started = time.perf_counter()
best = runs(sys.argv[1], sort="-max(val/acc)")[0]
best.config, best.summary
print(time.perf_counter() - started, best.name)
"""
_HISTORY = """
import sys, time, pandas, plotcast
runs = plotcast.runs
started = time.perf_counter()
frame = runs(sys.argv[1]).history(*sys.argv[2:])
print(time.perf_counter() - started, frame["val/acc"].count())
"""


def sweep(python: str | Path, shape: tuple[int, int], runs: int = RUNS) -> Path:
    """Recorded by real Publishers of that Python's plotcast."""
    name = f"sweep-{'released' if python == RELEASED else 'today'}-{runs}-{shape[0]}-{shape[1]}"
    return prepared(name, lambda to: _run(python, _JOB, "plotcast", to, runs, *shape))


def first_screen() -> Iterator[Result]:
    with screens.chromium() as browser:
        rounds = [
            [
                _first_screen(browser, python, sweep(python, WIDE))
                for python in (sys.executable, RELEASED)
            ]
            for _ in range(2)
        ]
    seconds, peaks = ([[pair[side][n] for pair in rounds] for side in (0, 1)] for n in (0, 1))
    work = "1,000 recordings: the page's first screen, against 4de8bda"
    yield Result(work, *seconds, times_faster=10)
    yield Result("the viewer's peak memory", *peaks, at_most=0.1, unit="bytes")


def best_run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        host = lab.host("alone", networks=())
        for names, steps in (LONG, WIDE):
            trackio = functools.partial(run_trackio, host, (names, steps))
            ours = sweep(sys.executable, (names, steps))
            theirs = prepared(f"trackio-{names}", functools.partial(trackio, "trackio"))
            rounds = [(_best(ours), trackio("query", theirs)[-2:]) for _ in range(3)]
            assert len({name for pair in rounds for _, name in pair}) == 1, rounds
            times = ([float(pair[side][0]) for pair in rounds] for side in (0, 1))
            work = f"the best of 1,000 runs of {names} scalars and {steps:,} steps, against trackio"
            yield Result(work, *times, times_faster=1)


def run_trackio(
    host: Host, shape: tuple[int, int], role: str, place: Path, runs: int = RUNS
) -> list[str]:
    offline = {"HF_HUB_OFFLINE": "1", "TRACKIO_DIR": str(place)}
    return _run(*host.command([TRACKIO, _JOB, role, place, runs, *shape], **offline))


def growth() -> Iterator[Result]:
    def fill(folder: Path, runs: int) -> None:
        for seed in range(runs):
            record(folder, curves(names_of(10), 100, 1, seed), 100)

    many, few = (prepared(f"runs-{n}", functools.partial(fill, runs=n)) for n in (10 * RUNS, RUNS))
    rounds = [[_best(folder)[0] for folder in (many, few)] for _ in range(3)]
    yield Result("the best of 10,000 runs, against 1,000", *map(list, zip(*rounds, strict=True)))


def history() -> Iterator[Result]:
    def seconds(*names: str) -> float:
        taken, count = _run(sys.executable, "-c", _HISTORY, sweep(sys.executable, LONG), *names)
        assert int(count) == RUNS * LONG[1]
        return float(taken)

    whole, one = map(list, zip(*((seconds(), seconds("val/acc")) for _ in range(5)), strict=True))
    work = "the history of 1,000 runs of 10 scalars and 2,000 steps"
    yield Result(f"{work}, against 3 s", whole, [3.0] * len(whole), at_most=1)
    yield Result("one of those scalars, against all", one, whole)


def export() -> Iterator[Result]:
    def seconds(python: str | Path, suffix: str) -> float:
        source = sweep(python, WIDE, 300)
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            _run(python, "-m", "plotcast", "export", source, "--out", f"{folder}/all{suffix}")
            return time.perf_counter() - started

    ways = [(sys.executable, ".csv"), (sys.executable, ".parquet"), (RELEASED, ".csv")]
    csv, parquet, released = map(
        list, zip(*([seconds(*w) for w in ways] for _ in "12"), strict=True)
    )
    yield Result("CSV export of 300 runs, against 4de8bda", csv, released, times_faster=5)
    yield Result("Parquet export, against that CSV", parquet, released, times_faster=1)


def headless() -> Iterator[Result]:
    def seconds(python: str | Path) -> float:
        source = sweep(python, (500, 400), 1)
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            _run(python, "-m", "plotcast", "check", source, "--check", "workers == 1", "--out", out)
            assert len(os.listdir(f"{out}/plots")) == 500
            return time.perf_counter() - started

    rounds = [(seconds(sys.executable), seconds(RELEASED)) for _ in range(3)]
    work = "headless pictures of 500 names, against 4de8bda"
    yield Result(work, *map(list, zip(*rounds, strict=True)), times_faster=1)


def _best(folder: Path) -> tuple[float, str]:
    seconds, name = _run(sys.executable, "-c", _BEST, folder)
    return float(seconds), name


def _run(*command: object) -> list[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.split()


def _first_screen(browser: Browser, python: str | Path, folder: Path) -> tuple[float, int]:
    """Seconds until the viewer has nothing left to read or draw, and its peak memory."""
    command = [python, "-m", "plotcast", "view", folder, "--web"]
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    started = time.monotonic()
    viewer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with viewer, contextlib.closing(page):
        try:
            page.goto(screens.printed_url(viewer.stderr))
            process, busy_at, used = psutil.Process(viewer.pid), time.monotonic(), 0.0
            painted = page.locator(".painted").first
            while time.monotonic() < min(busy_at + _IDLE_SECONDS, started + 300):
                time.sleep(0.1)
                before, used = used, sum(process.cpu_times()[:2])
                if used - before > 0.1 * _IDLE_SHARE:
                    busy_at = time.monotonic()
            painted.wait_for()
            status = Path(f"/proc/{viewer.pid}/status").read_text()
            return busy_at - started, int(status.split("VmHWM:")[1].split()[0]) * 1024
        finally:
            viewer.kill()
