"""The page: what a live tab costs, and its first screen beside TensorBoard's and trackio's."""

import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import plotcast
import screens
from benchmarks import sweeps
from benchmarks.harness import Result, confirm
from benchmarks.histories import curves, names_of, prepared
from benchmarks.slow_jobs import write_events
from netlab import Lab

LINES, STEPS_PER_SECOND = 12, 10
ROUNDS, SECONDS = 3, 10
SWEEP_RUNS, SWEEP_SHAPE = 40, (10, 400)
PYTHONS = {
    "plotcast": sys.executable,
    "TensorBoard": Path(sys.prefix, "peers", "tensorboard", "bin", "python"),
    "trackio": sweeps.TRACKIO,
}
_ROLE = Path(__file__).with_name("first_screen_role.py")


def live_tab() -> Iterator[Result]:
    for work, before, scale in (
        ("a tab with 12 live lines", 2000, 1),
        ("the same from the first step", 0, 1),
        ("the same as the first, on HiDPI", 2000, 2),
    ):
        rates, used, elapsed, lags = map(list, zip(*_live_rounds(before, scale), strict=True))
        yield Result(f"{work}: bytes a second", rates, [1e5] * ROUNDS, at_most=1, unit="bytes")
        yield Result("its viewer's CPU against elapsed time", used, elapsed, at_most=0.1)
        period = [1 / STEPS_PER_SECOND] * ROUNDS
        yield Result("the age of its oldest panel, against a step", lags, period)


def _live_rounds(before: int, scale: int) -> Iterator[tuple[float, float, float, float]]:
    rng, received = np.random.default_rng(0), []
    command = [sys.executable, "-m", "plotcast", "view", "bench", "--web"]
    viewer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with viewer, plotcast.Publisher("bench") as pub, screens.chromium() as browser:

        def log(step: int) -> None:
            values = rng.lognormal(0, 0.1, LINES) / np.sqrt(step + 1) ** 0.5
            pub.scalars({f"line/{n}": value for n, value in enumerate(values)}, step)

        try:
            for step in range(before + 2):
                log(step)
            size = {"width": 1600, "height": 1200}
            page = browser.new_page(viewport=size, device_scale_factor=scale)
            page.on(
                "websocket",
                lambda socket: socket.on("framereceived", lambda data: received.append(len(data))),
            )
            page.goto(screens.printed_url(viewer.stderr))
            page.locator(f'.painted[data-title="line/{LINES - 1}"]').wait_for()
            process = psutil.Process(viewer.pid)
            for number in range(ROUNDS + 1):  # the first is for warming up
                received.clear()
                started, used, lags = time.monotonic(), sum(process.cpu_times()[:2]), []
                for tick in range(1, SECONDS * STEPS_PER_SECOND + 1):
                    log(step := step + 1)
                    time.sleep(max(0, started + tick / STEPS_PER_SECOND - time.monotonic()))
                    if tick % 7 == 0:
                        lags.append((step - page.evaluate(_OLDEST_STEP) + 1) / STEPS_PER_SECOND)
                page.evaluate("0")  # takes in the last events
                elapsed, used = time.monotonic() - started, sum(process.cpu_times()[:2]) - used
                if number:
                    yield sum(received) / elapsed, used, elapsed, float(np.mean(lags))
            confirm(pub)
        finally:
            viewer.terminate()


_OLDEST_STEP = """Math.min(...[...document.querySelectorAll('[data-title^="line/"]')].map(
    (panel) => Number(panel.ariaLabel.match(/step ([\\d,]+)/)[1].replaceAll(",", ""))))"""


def table() -> Iterator[Result]:
    folder, timings = sweeps.sweep(sys.executable, sweeps.WIDE), []
    command = [sys.executable, "-m", "plotcast", "view", folder, "--web"]
    viewer = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with viewer, screens.chromium() as browser:
        try:
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.goto(screens.printed_url(viewer.stderr))
            page.locator(".painted").nth(5).wait_for()
            for script in (_SCROLL, _SORT):
                timings.append([page.evaluate(script) / 1000 for _ in range(7)])
        finally:
            viewer.terminate()
    works = ("a frame while scrolling", "from a click to the sorted rows")
    for work, seconds in zip(works, timings, strict=True):
        yield Result(f"a table of 1,000 runs: {work}, against a 60 Hz frame", seconds, [1 / 60] * 7)


_SCROLL = """async () => {
    const [grid, started] = [document.querySelector("[role=grid]"), performance.now()];
    for (let frame = 0; frame < 100; frame++) {
        grid.scrollTop = 100 * frame;
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - started) / 100;
}"""
_SORT = """async () => {
    const first = () => document.querySelector("#runs [data-run]").dataset.run;
    const [before, started] = [first(), performance.now()];
    document.querySelector('[title="Sort by val/acc"]').click();
    for (let frame = 0; frame < 1000 && first() === before; frame++) {
        await new Promise(requestAnimationFrame);
    }
    return performance.now() - started;
}"""


def first_screens() -> Iterator[Result]:
    """Each server and its browser have a namespace with only loopback."""
    names, steps = SWEEP_SHAPE
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        host = lab.host("alone", networks=())
        record_trackio = functools.partial(sweeps.run_trackio, host, SWEEP_SHAPE, "trackio")
        places = {
            "plotcast": sweeps.sweep(sys.executable, SWEEP_SHAPE, SWEEP_RUNS),
            "TensorBoard": prepared("sweep-events", functools.partial(_events, names, steps)),
            "trackio": prepared("sweep-trackio", lambda to: record_trackio(to, SWEEP_RUNS)),
        }

        def measure(tool: str) -> list[float]:
            command = host.command([sys.executable, _ROLE, tool, PYTHONS[tool], places[tool]])
            return json.loads(subprocess.check_output(command, text=True))

        rounds = [{tool: measure(tool) for tool in places} for _ in range(ROUNDS)]
    measures = (("from the command", "seconds"), ("opening a tab", "seconds"), ("bytes", "bytes"))
    for peer in ("TensorBoard", "trackio"):
        for place, (work, unit) in enumerate(measures):
            ours, theirs = (
                [measured[tool][place] for measured in rounds] for tool in ("plotcast", peer)
            )
            yield Result(
                f"first screen of 40 runs, {work}, against {peer}", ours, theirs, unit=unit
            )


def _events(names: int, steps: int, folder: Path) -> None:
    for seed in range(SWEEP_RUNS):
        (run := folder / f"trial-{seed}").mkdir()
        write_events(run, curves(names_of(names), steps, 1, seed))
