"""The time per frame of a live dashboard, against clearing and replotting the same data."""

import contextlib
from collections.abc import Iterator
from time import perf_counter

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import plotcast
from benchmarks.harness import Result, confirm
from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.dashboard.grid import Dashboard
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber

SIZE, GRID = (1280, 800), (4, 3)
FRAMES = 20
STEPS_PER_FRAME = 100
LINES = ["scalar"] * 12
MIXED = ["scalar"] * 8 + ["histogram", "histogram", "image", "matrix"]


def panels() -> Iterator[Result]:
    yield _compare("12 live panels of lines", LINES, workers=1, target=20)
    yield _compare("the same with 4 workers on each", LINES, workers=4, target=20)
    yield _compare("8 of lines, 2 histograms, an image, a matrix", MIXED, workers=1, target=20)


def front_subscriber(run: str) -> FrontSubscriber:
    entry = ViewerEntry(id=new_id(), selection=Selection(runs=(run,)))
    return FrontSubscriber(entry, None, Network(), False)


def _compare(work: str, kinds: list[str], workers: int, target: float) -> Result:
    rng = np.random.default_rng(0)
    figure = Figure((SIZE[0] / 100, SIZE[1] / 100), dpi=100)
    FigureCanvasAgg(figure)
    figure.subplots(GRID[1], GRID[0])
    ours, replots = [], []
    with contextlib.ExitStack() as stack:
        sub = stack.enter_context(front_subscriber("bench"))
        pubs = [stack.enter_context(plotcast.Publisher("bench", worker=w)) for w in range(workers)]
        panel_set = Panels(sub.catalog)
        dashboard = Dashboard(panel_set, "")
        for frame in range(1 + FRAMES):
            for pub in pubs:
                _log(pub, kinds, frame, rng)
                confirm(pub)
            started = perf_counter()
            sub.poll()
            panel_set.refresh()
            dashboard.render(panel_set.keys[: len(kinds)], SIZE, GRID, 1)
            middle = perf_counter()
            _replot(figure, sub.board)
            ours.append(middle - started)
            replots.append(perf_counter() - middle)
    return Result(work, ours[1:], replots[1:], times_faster=target)


def _log(pub: plotcast.Publisher, kinds: list[str], frame: int, rng: np.random.Generator) -> None:
    """Noisy values whose range grows along with the steps, so both axes change in every frame."""
    steps = range(frame * STEPS_PER_FRAME, (frame + 1) * STEPS_PER_FRAME)
    for number, kind in enumerate(kinds):
        name = f"{kind}/{number}"
        if kind == "scalar":
            for step, noise in zip(steps, rng.normal(0, 0.1, len(steps)), strict=True):
                pub.scalar(name, step / 1000 + noise, step)
        else:
            shape = {"histogram": (10_000,), "image": (64, 64, 3), "matrix": (64, 64)}[kind]
            getattr(pub, kind)(name, rng.random(shape) * (1 if kind == "image" else 1 + frame))


def _replot(figure: Figure, board: plotcast.Board) -> None:
    for ax, name in zip(figure.axes, board.names(), strict=True):
        ax.clear()
        title = name
        for worker in board.workers():
            latest = board.latest(name, worker=worker)
            if latest.kind == "scalar":
                series = board.series(name, worker=worker)
                ax.plot(series.steps, series.values)
                title += f" {latest.value:.4g}"
            elif latest.kind == "histogram":
                ax.stairs(latest.counts, latest.edges)
            else:
                ax.imshow(latest.data)
        ax.set_title(title)
    figure.canvas.draw()
