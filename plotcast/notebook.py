"""`plotcast.show`: a live picture in a notebook cell.

Another process receives and draws, so the kernel pays only for passing pictures on. They travel
as ordinary outputs, which need no port or extension and stay in the saved notebook.
"""

import contextlib
import importlib
import multiprocessing
import os
import signal
import subprocess
import tempfile
import threading
from typing import Any

import msgspec

from plotcast.errors import PlotcastError
from plotcast.publisher.lifecycle import flush_all
from plotcast.publisher.viewer_process import start_viewer
from plotcast.sources.naming import Source, resolve_sources, with_paths
from plotcast.support import notices
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import Registry, ViewerEntry
from plotcast.viewer.cell_messages import Picture, PictureRequest

_START_SECONDS = 60.0  # matplotlib's first start lists all fonts
_FLUSH_SECONDS = 1.0
_DRAW_SECONDS = 5.0


class Shown:
    """A live dashboard. `url` is its interactive page, with `web=True`."""

    def __init__(
        self, shell: Any, sources: tuple[str, ...], request: PictureRequest, web: bool
    ) -> None:
        self.url: str | None = None
        self._shell, self._request = shell, request
        self._outputs: Any = importlib.import_module("IPython.display")
        self._handle: Any = None
        self._news = threading.Condition()
        self._answered, self._is_open = -1, True
        self._picture: Any = None
        self._is_settled = True
        self._start(sources, web)
        self._thread = threading.Thread(target=self._receive, name="plotcast-show", daemon=True)
        self._thread.start()
        self._ask(_START_SECONDS)
        if self._picture is None:
            said = self._last_words()
            self.close()
            raise PlotcastError(f"the viewer did not start ({said}); try `plotcast doctor`")
        self._handle = self._outputs.display(self._picture, display_id=True)
        if self.url:
            self._outputs.display(
                self._outputs.Markdown(f"[Open the interactive page]({self.url})")
            )
        shell.events.register("post_run_cell", self._settle)

    def close(self) -> None:
        """Stop updating. The last picture stays."""
        if self._handle is not None:
            self._settle()
            self._shell.events.unregister("post_run_cell", self._settle)
            self._handle = None
        self._is_open = False
        self._process.send_signal(signal.SIGTERM)
        try:
            self._process.wait(_DRAW_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._thread.join(_DRAW_SECONDS)
        self._connection.close()
        self._errors.close()

    def _ipython_display_(self) -> None:
        """Shows nothing when this is a cell's last value, since the picture is there already."""

    def _start(self, sources: tuple[str, ...], web: bool) -> None:
        selection, _ = resolve_sources(with_paths(sources), listen=None, multicast=None, key=None)
        self._connection, theirs = multiprocessing.Pipe()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (close() does)
        with theirs:
            self._process = start_viewer(
                Registry(),
                ViewerEntry(id=new_id(), selection=selection),
                "cell",
                [f"--kernel={theirs.fileno()}", *(["--web"] if web else []), "--", *sources],
                descriptors=[theirs.fileno()],
                stderr=self._errors,
            )

    def _settle(self, _: object = None) -> None:
        """Brings the picture up to date after each cell, in case the notebook ends there."""
        if self._is_open:
            flush_all(_FLUSH_SECONDS)
            self._ask(_DRAW_SECONDS)
        with self._news:
            # Programs that run notebooks ignore what is sent from other threads.
            if not self._is_settled:
                self._is_settled = True
                self._handle.update(self._picture)

    def _ask(self, seconds: float) -> None:
        """Asks the viewer for a current picture, and waits for it.

        A viewer that still owes an answer is not asked again, or every cell would be slow.
        """
        with self._news, contextlib.suppress(OSError):
            if self._answered < self._request.number and self._handle is not None:
                return
            self._request = msgspec.structs.replace(self._request, number=self._request.number + 1)
            self._connection.send_bytes(msgspec.msgpack.encode(self._request))
            self._news.wait_for(
                lambda: self._answered >= self._request.number or not self._is_open, seconds
            )

    def _receive(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._take(msgspec.msgpack.decode(self._connection.recv_bytes(), type=Picture))
        with self._news:
            if self._is_open and self._handle is not None:
                notices.warn(f"the dashboard stopped ({self._last_words()}); run show() again")
            self._is_open = False
            self._news.notify_all()

    def _take(self, picture: Picture) -> None:
        with self._news:
            self._answered, self.url = picture.answers, picture.url
            if picture.png:
                self._picture = self._outputs.Image(picture.png, format="png", width=picture.width)
                self._is_settled = self._handle is None
                if self._handle is not None:
                    self._handle.update(self._picture)
            self._news.notify_all()

    def _last_words(self) -> str:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return f"status {self._process.poll()}; its last line: {lines[-1] if lines else 'none'}"


_shown: dict[object, Shown] = {}


def show(*sources: Source, only: str = "", dark: bool = False, web: bool = False) -> Shown:
    """Show a live dashboard in this notebook cell, of the runs in `sources` or all on this host.

    `only` filters the panels by name. `web` also serves the interactive page, and links to it.
    Running the same call again stops the earlier dashboard.
    """
    if not isinstance(only, str):
        raise TypeError(f"only must be a part of a name, or a glob, not {only!r}")
    try:
        shell = importlib.import_module("IPython").get_ipython()
    except ImportError:
        shell = None
    if getattr(shell, "kernel", None) is None:
        raise PlotcastError(
            "show() needs a notebook; elsewhere, use `plotcast view` or Publisher(viewer=…)"
        )
    typed = tuple(
        os.path.abspath(source) if isinstance(source, os.PathLike) else source for source in sources
    )
    if earlier := _shown.pop((typed, only), None):
        earlier.close()
    _shown[typed, only] = Shown(shell, typed, PictureRequest(0, only, bool(dark)), bool(web))
    return _shown[typed, only]
