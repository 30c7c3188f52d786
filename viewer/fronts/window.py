"""The window front: a matplotlib canvas around a WindowContent."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import MouseButton
from matplotlib.figure import Figure

from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.fronts.toolkits import open_shell
from plotcast.viewer.fronts.window_content import WindowContent
from plotcast.viewer.main_loop import drawing_allowance
from plotcast.viewer.state.controls import Point
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber

_SIZE = (1280, 800)
_DPI = 100
_IDLE_TICK_SECONDS, _BUSY_TICK_SECONDS = 0.3, 0.02
_BUSY_SECONDS = 1.0  # after the last news


class _ContentArtist(Artist):
    """The figure's only artist: the window's content, at the canvas's size."""

    def __init__(self, content: WindowContent) -> None:
        super().__init__()
        self._content = content

    def draw(self, renderer: Any) -> None:
        target = np.asarray(renderer.buffer_rgba())
        height, width = target.shape[:2]
        target[:] = self._content.render((width, height), renderer.dpi / _DPI)


class Window:
    def __init__(self, subscriber: FrontSubscriber, pdf_saver: PdfSaver, stays_open: bool) -> None:
        self.stays_open = stays_open
        self._pdf_saver = pdf_saver
        self._content = WindowContent(
            Panels(subscriber.catalog, is_interactive=True), subscriber.waiting_text, pdf_saver
        )
        self._figure = Figure((_SIZE[0] / _DPI, _SIZE[1] / _DPI), _DPI, frameon=False)
        self._figure.add_artist(_ContentArtist(self._content))
        self._shell = open_shell(self._figure, "plotcast")
        self._allowance = drawing_allowance(1 / 30)
        self._is_stale = self._was_used = True
        self._changed_at = 0.0
        self._status: object = None
        self._listen()

    @property
    def is_open(self) -> bool:
        return self._shell.is_open and not self._content.has_quit

    def update(self, changed: bool) -> float:
        """Draws, and then waits in the toolkit, so that keys and the pointer act at once."""
        panels, now = self._content.panels, time.monotonic()
        panels.refresh()
        if changed:
            self._is_stale |= not panels.view.paused
            self._changed_at = now
        if self._was_used or not self._allowance.wait:
            status = (panels.status(), self._pdf_saver.status)
            if self._was_used or self._is_stale or status != self._status:
                with (
                    contextlib.nullcontext()
                    if self._was_used
                    else panels.custom_plots.charging(self._allowance)
                ):
                    self._is_stale = self._was_used = False
                    self._status = status
                    self._figure.canvas.draw()
        is_busy = self._is_stale or now - self._changed_at < _BUSY_SECONDS
        patience = _BUSY_TICK_SECONDS if is_busy else _IDLE_TICK_SECONDS
        self._shell.handle_events(0 if self._pdf_saver.is_busy else patience)
        return 0

    def close(self) -> None:
        self._shell.close()

    def _listen(self) -> None:
        content, at = self._content, self._point
        self._on("key_press_event", lambda event: content.press(event.key or ""))
        self._on("motion_notify_event", lambda event: content.move(at(event)))
        self._on("figure_leave_event", lambda _: content.move(None))
        self._on("button_release_event", lambda event: content.release(at(event)))
        self._on(
            "button_press_event",
            lambda event: content.push(
                at(event),
                pans=event.button != MouseButton.LEFT or "shift" in event.modifiers,
                twice=event.dblclick,
            ),
        )
        self._on(
            "scroll_event",
            lambda event: content.scroll(
                at(event), 1 if event.button == "down" else -1, zooms="ctrl" in event.modifiers
            ),
        )

    def _on(self, name: Any, handle: Callable[[Any], None]) -> None:
        def used(event: Any) -> None:
            handle(event)
            self._was_used = True

        self._figure.canvas.mpl_connect(name, used)

    def _point(self, event: Any) -> Point:
        scale = self._figure.dpi / _DPI
        return event.x / scale, (self._figure.bbox.height - event.y) / scale
