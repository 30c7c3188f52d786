"""Whether a frame costs more with longer series, or with more plots out of sight."""

import contextlib
from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np

import plotcast
from benchmarks.drawing import GRID, SIZE, STEPS_PER_FRAME, front_subscriber
from benchmarks.harness import Result, confirm
from plotcast.viewer.dashboard.grid import Dashboard
from plotcast.viewer.state.panels import Panels

ROUNDS, FRAMES_PER_ROUND = 15, 10
ONE_PANEL = (640, 450)


class _Live:
    """A run of its own with a dashboard, which shows its first panels."""

    def __init__(self, stack: contextlib.ExitStack, run: str, plots: int) -> None:
        self.sub = stack.enter_context(front_subscriber(run))
        self.pub = stack.enter_context(plotcast.Publisher(run))
        self._names = [f"line/{number}" for number in range(plots)]
        self._panels = Panels(self.sub.catalog)
        self._dashboard = Dashboard(self._panels, "")
        self._rng = np.random.default_rng(0)
        self._step = 0

    def append(self, count: int) -> None:
        steps = range(self._step, self._step + count)
        values = self._rng.normal(0, 1, count).tolist()
        for name in self._names:
            for step, value in zip(steps, values, strict=True):
                self.pub.scalar(name, value, step)
        self._step += count
        confirm(self.pub)

    def draw(self, size: tuple[int, int], grid: tuple[int, int]) -> None:
        self.sub.poll()
        self._panels.refresh()
        self._dashboard.render(self._panels.keys[: grid[0] * grid[1]], size, grid, 1)
        if any(scene.error for _, scene in self._dashboard.scenes.values()):
            raise RuntimeError("a panel was not drawn")


def long_series() -> Iterator[Result]:
    def frame(live: _Live) -> float:
        started = perf_counter()
        live.append(10)
        live.draw(ONE_PANEL, (1, 1))
        return perf_counter() - started

    def redraw(live: _Live) -> float:
        live.append(10)
        started = perf_counter()
        live.draw(ONE_PANEL, (1, 1))
        return perf_counter() - started

    with contextlib.ExitStack() as stack:
        long, short = _Live(stack, "long", 1), _Live(stack, "short", 1)
        for _ in range(10):
            long.append(1_000_000)
        short.append(10_000)
        yield _compare("append to and redraw 10M points, against 10k", frame, long, short)
        yield _compare("the redraw alone", redraw, long, short)
        for live in (long, short):
            live.pub.style("*", smoothing=0.99)
        yield _compare("the redraw alone, smoothed", redraw, long, short)
        if not long.sub.board.series("line/0").complete:
            raise RuntimeError("the long series was thinned")


def many_plots() -> Iterator[Result]:
    def frame(live: _Live) -> float:
        live.append(STEPS_PER_FRAME // 10)
        started = perf_counter()
        live.draw(SIZE, GRID)
        return perf_counter() - started

    with contextlib.ExitStack() as stack:
        many, few = _Live(stack, "many", 1000), _Live(stack, "few", GRID[0] * GRID[1])
        for live in (many, few):
            live.append(1000)
        yield _compare("a frame of 12 among 1,000 live plots, against 12 alone", frame, many, few)


def _compare(work: str, frame: Callable[[_Live], float], large: _Live, small: _Live) -> Result:
    rounds = [
        [
            sum(frame(live) for _ in range(FRAMES_PER_ROUND)) / FRAMES_PER_ROUND
            for live in (large, small)
        ]
        for _ in range(1 + ROUNDS)
    ]
    ours, baseline = zip(*rounds[1:], strict=True)  # the first builds the summaries
    return Result(work, list(ours), list(baseline), at_most=1.5)
