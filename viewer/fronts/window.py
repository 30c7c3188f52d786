"""The window front."""

import math
import time
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from plotcast.viewer.dashboard import Dashboard, capacity, fitting_grid
from plotcast.viewer.fronts.toolkits import open_shell
from plotcast.viewer.panel import Panels
from plotcast.viewer.subscriber import FrontSubscriber

_SIZE = (1280, 800)
_DPI = 100
_SHORTEST_PAUSE_SECONDS = 1 / 30
_PAUSE_PER_WORK = 2  # leaves most of a core to the job
_PAGE_TURNS = {"pagedown": 1, "right": 1, "down": 1, "pageup": -1, "left": -1, "up": -1}


class _Page(Artist):
    """The figure's only artist: one page of the dashboard, at the canvas's size."""

    def __init__(self, subscriber: FrontSubscriber) -> None:
        super().__init__()
        self.number = 0
        self._panels = Panels(subscriber.catalog)
        self._dashboard = Dashboard(self._panels, subscriber.waiting_text)

    def draw(self, renderer: Any) -> None:
        target = np.asarray(renderer.buffer_rgba())
        height, width = target.shape[:2]
        scale = renderer.dpi / _DPI
        self._panels.refresh()
        keys = self._panels.keys
        per_page = math.prod(capacity(width / scale, height / scale))
        pages = max(1, math.ceil(len(keys) / per_page))
        self.number = min(max(0, self.number), pages - 1)
        shown = keys[self.number * per_page :][:per_page]
        grid = fitting_grid(min(len(keys), per_page), width / scale, height / scale)
        note = f"page {self.number + 1} of {pages}  ·  scroll for more" if pages > 1 else ""
        target[:] = self._dashboard.render(shown, (width, height), grid, scale, note)


class Window:
    def __init__(self, subscriber: FrontSubscriber, stays_open: bool) -> None:
        self.stays_open = stays_open
        self._figure = Figure((_SIZE[0] / _DPI, _SIZE[1] / _DPI), _DPI, frameon=False)
        self._page = _Page(subscriber)
        self._figure.add_artist(self._page)
        self._shell = open_shell(self._figure, "plotcast")
        self._figure.canvas.mpl_connect("key_press_event", self._on_key)
        self._figure.canvas.mpl_connect("scroll_event", self._on_scroll)
        self._quit = False
        self._stale = True
        self._next_draw = 0.0

    @property
    def is_open(self) -> bool:
        return self._shell.is_open and not self._quit

    def update(self, changed: bool) -> None:
        self._stale |= changed
        started = time.monotonic()
        if self._stale and started >= self._next_draw:
            self._stale = False
            self._figure.canvas.draw()
            work = time.monotonic() - started
            pause = max(_SHORTEST_PAUSE_SECONDS - work, work * _PAUSE_PER_WORK)
            self._next_draw = time.monotonic() + pause
        self._shell.handle_events()

    def close(self) -> None:
        self._shell.close()

    def _on_key(self, event: Any) -> None:
        self._quit |= event.key == "q"
        self._turn(_PAGE_TURNS.get(event.key, 0))

    def _on_scroll(self, event: Any) -> None:
        self._turn(_PAGE_TURNS[event.button])

    def _turn(self, pages: int) -> None:
        self._page.number += pages
        self._stale, self._next_draw = True, 0.0
