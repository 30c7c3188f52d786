"""The web front's part in the viewer's main loop, which owns the board and does all drawing."""

import contextlib
import functools
import math
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from plotcast.support import notices
from plotcast.viewer.custom_plots import custom_plots_of
from plotcast.viewer.fronts.web.access import Access
from plotcast.viewer.fronts.web.send_window import Send
from plotcast.viewer.fronts.web.server import Server
from plotcast.viewer.fronts.web.tab import Tab
from plotcast.viewer.main_loop import drawing_allowance
from plotcast.viewer.panels.scene import MediaFile
from plotcast.viewer.state.view import PanelKey
from plotcast.viewer.subscriber import FrontSubscriber

_Result = TypeVar("_Result")

_SLICE_SECONDS = 0.03  # of drawing, between two looks at what users did
_FAREWELL_SECONDS = 2.0
_DOWNLOAD_SECONDS = 60.0


class Web:
    def __init__(self, subscriber: FrontSubscriber, access: Access, patience: float) -> None:
        """After the job, it stays until no page has been open for `patience` seconds."""
        self.is_open = True
        self._subscriber = subscriber
        self._patience = patience
        self._wanted_at = time.monotonic()
        self._tabs: dict[str, Tab] = {}
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._allowance = drawing_allowance(0)
        self._custom_plots = custom_plots_of(subscriber.catalog)
        subscriber.list_recorded_frames()
        subscriber.drop_deleted_runs()
        self._server = Server(access, self)
        self.url = self._server.url
        notices.tell(f"showing plots at {self.url}")

    @property
    def stays_open(self) -> bool:
        return time.monotonic() - self._wanted_at < self._patience

    def update(self, changed: bool) -> float:
        for _ in range(self._tasks.qsize()):
            self._tasks.get()()
        if self._tabs or changed:
            self._wanted_at = time.monotonic()
        for tab in self._tabs.values():
            self.is_open &= not tab.wants_quit
            tab.tell()
            tab.send_window.flush()  # a slow panel must not hold up the answer to a click
        wait = self._send_panels(eagerly=False)
        return 0 if any(tab.is_busy for tab in self._tabs.values()) else wait

    def close(self) -> None:
        """Sends the final pictures, which the pages keep, and lets running downloads finish."""
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self._tabs and time.monotonic() < deadline:
            self.update(False)
            is_drawn = self._send_panels(eagerly=True) == math.inf
            if is_drawn and all(
                tab.send_window.seen == tab.send_window.sent for tab in self._tabs.values()
            ):
                break
            time.sleep(0.01)
        for tab in self._tabs.values():
            tab.tell_end()
        while self._server.downloads and time.monotonic() < deadline + _DOWNLOAD_SECONDS:
            with contextlib.suppress(queue.Empty):
                self._tasks.get(timeout=0.05)()
        self._server.close()

    # The server's thread calls these.

    def open_tab(self, name: str, send: Send, has_origin: bool) -> "Future[None]":
        return self.run(
            lambda: self._tabs.update({name: Tab(name, self._subscriber, send, has_origin)})
        )

    def close_tab(self, name: str) -> "Future[Any]":
        return self.run(lambda: self._tabs.pop(name))

    def receive(self, name: str, text: str | bytes) -> "Future[None]":
        return self.run(lambda: self._tabs[name].receive(text))

    def download(
        self, name: str, key: PanelKey | None, suffix: str
    ) -> "Future[tuple[str, Iterator[bytes]]]":
        return self.run(lambda: self._tabs[name].download(key, suffix))

    def media(self, media_id: str, part: str) -> "Future[MediaFile]":
        def find() -> MediaFile:
            for tab in self._tabs.values():
                if file := tab.tiles.media(media_id, part):
                    return file
            raise LookupError(media_id)

        return self.run(find)

    def run(self, work: Callable[[], _Result]) -> "Future[_Result]":
        """Hands work to the main loop, from any thread."""
        future: Future[_Result] = Future()
        self._tasks.put(functools.partial(_fulfil, future, work))
        self._subscriber.wake()
        return future

    def _send_panels(self, *, eagerly: bool) -> float:
        """Sends the pictures and supplements that are due. Returns the seconds until more is."""
        wait = min(self._draw(eagerly=eagerly), self._supplement(eagerly=eagerly))
        for tab in self._tabs.values():
            tab.send_window.flush()
        return wait

    def _supplement(self, *, eagerly: bool) -> float:
        wait, deadline = math.inf, time.monotonic() + _SLICE_SECONDS
        for tab in self._tabs.values():
            for due, key in sorted(tab.tiles.supplements()):
                now = time.monotonic()
                if not tab.send_window.is_clear:  # the page's next answer wakes the loop
                    break
                if now > deadline or (due > now and not eagerly):
                    wait = min(wait, 0 if eagerly else max(0, due - now))
                    break
                tab.tiles.supplement(key, tab.theme)
        return wait

    def _draw(self, *, eagerly: bool) -> float:
        """Draws what is longest due, in whichever tab. Returns the seconds until more is."""
        outdated = [
            (due, name, key)
            for name, tab in self._tabs.items()
            if tab.send_window.has_room
            for due, key in tab.tiles.outdated(tab.theme)
        ]
        if not outdated:
            return math.inf
        outdated.sort(key=lambda panel: panel[0])
        started = time.monotonic()
        # A user who has just done something is waiting, so that is drawn without a pause.
        horizon = math.inf if eagerly else -math.inf if self._allowance.wait else started
        if outdated[0][0] > horizon:
            return max(self._allowance.wait, outdated[0][0] - started)
        # Nor does it count against the share, or live panels would stand still after a drag.
        with (
            contextlib.nullcontext()
            if outdated[0][0] == -math.inf
            else self._custom_plots.charging(self._allowance)
        ):
            for due, name, key in outdated:
                if due > horizon or time.monotonic() > started + _SLICE_SECONDS:
                    break
                if (tab := self._tabs[name]).send_window.has_room:
                    tab.tiles.draw(key, tab.theme)
        return 0


def _fulfil(future: "Future[_Result]", work: Callable[[], _Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (it belongs to the request that asked)
            future.set_exception(error)
