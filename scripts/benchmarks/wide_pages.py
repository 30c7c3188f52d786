"""Seeing a large model: the page of 50,000 names, and one panel of 5,000."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
import psutil
from playwright.sync_api import Page

import plotcast
import screens
from benchmarks.drawing import GRID, SIZE, front_subscriber
from benchmarks.harness import Result, confirm
from benchmarks.histories import curves, prepared, record
from plotcast.viewer.dashboard.grid import Dashboard
from plotcast.viewer.state.panels import Panels

NAMES, STEPS, ROUNDS = 50_000, 20, 5
GLOB_NAMES, GLOB_STEPS, GLOB_ROUNDS = 5000, 500, 15
_PARTS = ("grad_norm", "weight_norm", "update", *(f"statistic_{letter}" for letter in "abcdefg"))
_ARE_PAINTED = """() => {
    const inSight = [...document.querySelectorAll("main .panel")].slice(0, 30).filter(
        (panel) => panel.getBoundingClientRect().top < innerHeight);
    return inSight.length > 0 && inSight.every((panel) => panel.matches(".painted"));
}"""


def first_screen() -> Iterator[Result]:
    folder = prepared("wide-screen", lambda to: record(to, curves(_names(), STEPS, 1), STEPS))
    rounds = []
    with screens.chromium() as browser:
        for _ in range(ROUNDS):
            with contextlib.closing(browser.new_page()) as page:
                before, started = _cpu_of_children(), time.monotonic()
                with _viewer(page, folder) as viewer:
                    page.wait_for_function(_ARE_PAINTED, timeout=300_000)
                    shown, used = time.monotonic(), sum(viewer.cpu_times()[:2])
                    both = sum(t - before.get(pid, 0) for pid, t in _cpu_of_children().items())
                    rounds.append((shown - started, used, both, _gather(page)))
    elapsed, used, both, gathered = map(list, zip(*rounds, strict=True))
    target, second = [3.0] * ROUNDS, [1.0] * ROUNDS
    yield Result("a recording of 50,000 names: the first screen, against 3 s", elapsed, target, 1)
    yield Result("the viewer's CPU until then", used, target)
    yield Result("with the browser's", both, target)
    yield Result("from the click to the whole heat map of 5,000, against 1 s", gathered, second)


def live_screen() -> Iterator[Result]:
    names, rng, sizes = _names(), np.random.default_rng(0), list[int]()
    with plotcast.Publisher("bench") as pub, screens.chromium() as browser:
        page = browser.new_page()
        page.on("websocket", lambda s: s.on("framereceived", lambda data: sizes.append(len(data))))
        with _viewer(page, "bench") as viewer:

            def drawing_seconds() -> float:
                return float(sum(min(viewer.threads())[1:]))

            rounds = []
            for step in range(3 + 2 * ROUNDS):
                used, started = drawing_seconds(), time.monotonic()
                pub.scalars(dict(zip(names, rng.random(NAMES).tolist(), strict=True)), step)
                confirm(pub)
                page.locator(f'[aria-label^="loss"][aria-label$="step {step}"]').wait_for()
                clicked = time.monotonic()
                page.evaluate("document.getElementById('log').click()")
                page.locator(f"#log[aria-pressed={'false' if step % 2 else 'true'}]").wait_for()
                answered = time.monotonic() - clicked
                time.sleep(max(0, started + 1 - time.monotonic()))
                rounds.append((drawing_seconds() - used, answered))
    used, answers = map(list, zip(*rounds[3:], strict=True))
    second = [1.0] * len(used)
    yield Result("50,000 live names: the drawing thread's CPU a step, against 1 s", used, second)
    yield Result("from a click to its answer", answers, second)
    yield Result("the largest message, against 1 MB", [max(sizes)], [1e6], unit="bytes")


def glob_panel() -> Iterator[Result]:
    rng, steps = np.random.default_rng(0), iter(range(10**6))
    layers = [f"layer{number}/grad_norm" for number in range(GLOB_NAMES)]
    with front_subscriber("bench") as sub, plotcast.Publisher("bench") as pub:
        panels = Panels(sub.catalog)
        dashboards = {"glob": Dashboard(panels, ""), "scalar": Dashboard(panels, "")}

        def log() -> None:
            values = rng.lognormal(0, 0.1, GLOB_NAMES).tolist()
            row = dict(zip(layers, values, strict=True))
            pub.scalars(row | {f"line/{n}": values[n] for n in range(12)}, next(steps))
            confirm(pub)

        def frame(kind: str) -> float:
            keys = [key for key in panels.keys if key.kind == kind]
            size, grid = ((640, 450), (1, 1)) if kind == "glob" else (SIZE, GRID)
            started = time.thread_time()
            dashboards[kind].render(keys, size, grid, 1)
            if any(scene.error for _, scene in dashboards[kind].scenes.values()):
                raise RuntimeError("a panel was not drawn")
            return time.thread_time() - started

        for _ in range(GLOB_STEPS):
            log()
        for together in ("heatmap", "lines"):
            pub.style("layer*/grad_norm", together=together)
            rounds = []
            for _ in range(1 + GLOB_ROUNDS):
                log()
                sub.poll()
                panels.refresh()
                rounds.append((frame("glob"), frame("scalar")))
            ours, baseline = map(list, zip(*rounds[1:], strict=True))
            yield Result(f"5,000 live names as {together}, against 12 panels", ours, baseline)


def _cpu_of_children() -> dict[int, float]:
    seconds = {}
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds[child.pid] = sum(child.cpu_times()[:2])
    return seconds


def _names() -> list[str]:
    return ["loss", *(f"layer{n // 10}/{_PARTS[n % 10]}" for n in range(NAMES - 1))]


@contextlib.contextmanager
def _viewer(page: Page, source: str | os.PathLike[str]) -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "plotcast", "view", os.fspath(source), "--web"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            page.set_viewport_size({"width": 1280, "height": 800})
            page.set_default_timeout(300_000)
            page.goto(screens.printed_url(viewer.stderr))
            yield psutil.Process(viewer.pid)
        finally:
            viewer.kill()


def _gather(page: Page) -> float:
    member = page.locator('.panel[data-title="layer0/grad_norm"]')
    member.hover()
    started = time.monotonic()
    member.locator(".gather").click()
    page.locator('.painted[data-title="layer*/grad_norm"]:not([aria-label*=reading])').wait_for()
    return time.monotonic() - started


BENCHMARKS = {"wide-screen": first_screen, "wide-tab": live_screen, "glob": glob_panel}
