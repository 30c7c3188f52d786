"""Real viewer processes: what they cost while nothing happens, and how soon they show a point."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import psutil
from playwright.sync_api import Page

import plotcast
import screens
from benchmarks.harness import Result, confirm

IDLE_ROUNDS, IDLE_SECONDS = 3, 5
DELAY_ROUNDS = 40
SCREEN_FRAME_SECONDS = 1 / 60

# A panel's label names its step, and changes along with its pixels. The timer that is set in the
# next animation frame runs once that frame is painted.
_WATCH_PAINTS = """() => {
    window.painted = {};
    const panel = document.querySelector('[data-title="line/0"]');
    new MutationObserver(() => {
        const label = panel.ariaLabel;
        requestAnimationFrame(() => setTimeout(() => (painted[label] ??= Date.now())));
    }).observe(panel, { attributeFilter: ["aria-label"] });
}"""


@contextlib.contextmanager
def _viewed(
    front: str, **variables: str
) -> Iterator[tuple[plotcast.Publisher, subprocess.Popen[str]]]:
    """A live job with 12 lines of 2,000 points, and a viewer of it."""
    with tempfile.TemporaryDirectory() as folder, plotcast.Publisher("bench") as pub:
        command = [sys.executable, "-m", "plotcast", "view", "bench", f"--{front}"]
        environment = os.environ | variables
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
        ) as viewer:
            try:
                for step, values in enumerate(np.random.default_rng(0).normal(0, 1, (2000, 12))):
                    pub.scalars({f"line/{n}": value for n, value in enumerate(values)}, step)
                yield pub, viewer
                confirm(pub)
                if viewer.poll() is not None:
                    raise RuntimeError("the viewer ended during the benchmark")
            finally:
                viewer.terminate()


@contextlib.contextmanager
def _page_of(viewer: subprocess.Popen[str], scale: int) -> Iterator[Page]:
    assert viewer.stderr is not None
    with screens.chromium() as browser:
        page = browser.new_page(
            viewport={"width": 1600, "height": 1200}, device_scale_factor=scale, bypass_csp=True
        )
        page.goto(screens.printed_url(viewer.stderr))
        page.locator('.painted[data-title="line/11"]').wait_for()
        yield page


def idle() -> Iterator[Result]:
    with _viewed("headless") as (_, viewer):
        yield _idle("headless", viewer)
    with _viewed("web") as (_, viewer), _page_of(viewer, 1):
        yield _idle("with a page open", viewer)
    with screens.virtual_screen() as display:
        for toolkit in ("Tk", "Qt"):
            with _viewed("window", DISPLAY=display, PLOTCAST_TOOLKIT=toolkit) as (_, viewer):
                yield _idle(f"with a {toolkit} window", viewer)
                if psutil.Process(viewer.pid).net_connections("tcp"):
                    raise RuntimeError("no window opened, and the viewer fell back to a page")


def _idle(front: str, viewer: subprocess.Popen[str]) -> Result:
    process = psutil.Process(viewer.pid)
    time.sleep(IDLE_SECONDS)  # it starts and draws
    used, elapsed = [], []
    for _ in range(IDLE_ROUNDS):
        before, started = sum(process.cpu_times()[:2]), time.monotonic()
        time.sleep(IDLE_SECONDS)
        used.append(sum(process.cpu_times()[:2]) - before)
        elapsed.append(time.monotonic() - started)
    return Result(f"idle viewer, {front}: CPU against elapsed time", used, elapsed, at_most=0.01)


def delay() -> Iterator[Result]:
    for work, lines, scale in (
        ("one line", 1, 1),
        ("one line, HiDPI", 1, 2),
        ("12 lines at once", 12, 1),
    ):
        with _viewed("web") as (pub, viewer), _page_of(viewer, scale) as page:
            page.evaluate(_WATCH_PAINTS.replace("line/0", f"line/{lines - 1}"))
            delays = []
            for step in range(2000, 2000 + DELAY_ROUNDS):
                time.sleep(0.5)
                called = time.time()
                pub.scalars({f"line/{n}": 0 for n in range(lines)}, step)
                label = f"line/{lines - 1}: step {step:,}"
                time.sleep(0.3)  # asking the browser meanwhile would slow it
                painted = page.wait_for_function("label => painted[label]", arg=label)
                delays.append(painted.json_value() / 1000 - called)
        frames = [SCREEN_FRAME_SECONDS] * len(delays)
        yield Result(f"call to painted pixels, {work}, against a 60 Hz frame", delays, frames)
