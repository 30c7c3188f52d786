"""The notebook front: pictures for `plotcast.show`, which started this viewer."""

import math
import threading
from multiprocessing.connection import Connection

import msgspec

from plotcast.viewer.cell_messages import Picture, PictureRequest
from plotcast.viewer.dashboard.grid import Dashboard
from plotcast.viewer.drawing.raster import to_png
from plotcast.viewer.main_loop import drawing_allowance
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import View
from plotcast.viewer.subscriber import FrontSubscriber

_MOST_PANELS = 24
_SCALE = 1.5
_PERIOD_SECONDS = 0.5


class NotebookFront:
    stays_open = True

    def __init__(self, subscriber: FrontSubscriber, descriptor: int, url: str | None) -> None:
        self.is_open = True
        self._subscriber, self._url = subscriber, url
        self._connection = Connection(descriptor)
        self._request = self._receive()
        self._answered = -1
        view = View(filter=self._request.only, theme="dark" if self._request.dark else "light")
        self._panels = Panels(subscriber.catalog, view)
        self._dashboard = Dashboard(self._panels, subscriber.waiting_text)
        self._allowance = drawing_allowance(_PERIOD_SECONDS)
        self._shown: object = None
        threading.Thread(target=self._listen, name="plotcast-cell", daemon=True).start()

    def update(self, changed: bool) -> float:
        asked = self._request.number
        if asked == self._answered and self._allowance.wait:
            return self._allowance.wait
        self._subscriber.poll()  # the answer must cover all that came before the question
        panels = self._panels
        panels.refresh()
        state = (panels.catalog.revision, panels.status())
        if state != self._shown:
            self._shown = state
            with self._panels.custom_plots.charging(self._allowance):
                pixels = self._dashboard.render_overview(
                    _MOST_PANELS, _SCALE, "choose with only=", 3
                )
                self._send(
                    Picture(asked, self._url, to_png(pixels), round(pixels.shape[1] / _SCALE))
                )
        elif asked != self._answered:
            self._send(Picture(asked, self._url))
        return math.inf

    def close(self) -> None:
        self.is_open = False

    def _send(self, picture: Picture) -> None:
        self._answered = picture.answers
        try:
            self._connection.send_bytes(msgspec.msgpack.encode(picture))
        except OSError:
            self.is_open = False

    def _receive(self) -> PictureRequest:
        try:
            return msgspec.msgpack.decode(self._connection.recv_bytes(), type=PictureRequest)
        except (EOFError, OSError):  # the kernel is gone
            self.is_open = False
            return PictureRequest()

    def _listen(self) -> None:
        while self.is_open:
            self._request = self._receive()
            self._subscriber.wake()
