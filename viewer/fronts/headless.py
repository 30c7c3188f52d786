"""The headless front: pictures and a summary in a directory."""

import hashlib
import io
import math
import os
import re
import time
from pathlib import Path

import PIL.Image

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.plots import KINDS
from plotcast.transport.locks import remove
from plotcast.viewer.dashboard import GAP, HEADER_HEIGHT, Dashboard
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.fronts.summary import PlotSummary, encode_summary, summarise_plot
from plotcast.viewer.panel import PanelKey, Panels
from plotcast.viewer.subscriber import FrontSubscriber

MOST_PANELS = 60
_SCALE = 1.5
_PANEL_SIZE = (400, 270)
_PLOT_SIZE = (640, 400)
_SHORTEST_PAUSE_SECONDS = 2.0
_PAUSE_PER_WORK = 4  # leaves most of a core to the job
_PLOT_SECONDS_PER_PASS = 1.0


class Headless:
    """Each file is replaced atomically, so a reader never sees half of one."""

    is_open = True
    stays_open = False

    def __init__(self, subscriber: FrontSubscriber, directory: Path) -> None:
        self._subscriber = subscriber
        self._directory = directory
        self._panels = Panels(subscriber.catalog)
        self._dashboard = Dashboard(self._panels, subscriber.waiting_text)
        self._plot_painter = Painter(
            round(_PLOT_SIZE[0] * _SCALE), round(_PLOT_SIZE[1] * _SCALE), _SCALE
        )
        self._versions: dict[PanelKey, object] = {}  # least recently written first
        self._summaries: dict[PanelKey, PlotSummary] = {}
        self._stale = False
        self._next_write = 0.0
        self._once = notices.Once()

    def update(self, changed: bool) -> None:
        self._stale |= changed
        started = time.monotonic()
        if not self._stale or started < self._next_write:
            return
        try:
            self._write(final=False)
        except OSError as error:
            self._once.warn(error.errno, f"cannot write to {self._directory}: {error}; retrying")
        work = time.monotonic() - started
        self._next_write = time.monotonic() + max(_SHORTEST_PAUSE_SECONDS, work * _PAUSE_PER_WORK)

    def close(self) -> None:
        try:
            self._write(final=True)
        except OSError as error:
            raise PlotcastError(
                f"cannot write to {self._directory}: {error}; make room, or choose another --out"
            ) from None
        for key, summary in self._summaries.items():
            if summary.error:
                notices.warn(f"{key.name!r} was not drawn. {summary.error}")
        plots = notices.counted(len(self._summaries), "plot")
        notices.tell(f"wrote {plots}; see {self._directory / 'dashboard.png'}")

    def _write(self, *, final: bool) -> None:
        self._panels.refresh()
        (self._directory / "plots").mkdir(parents=True, exist_ok=True)
        self._stale = not self._write_plots(math.inf if final else _PLOT_SECONDS_PER_PASS)
        self._replace("dashboard.png", _png(self._render_dashboard()))
        rejected = self._subscriber.stats().rejected
        summary = encode_summary(self._panels, self._summaries, rejected, final=final)
        self._replace("summary.json", summary)  # last: what it names exists

    def _write_plots(self, seconds: float) -> bool:
        """False if the time ran out before every changed plot was written."""
        deadline = time.monotonic() + seconds
        keys = set(self._panels.keys)
        unwritten = [key for key in self._panels.keys if key not in self._versions]
        for key in [*unwritten, *filter(keys.__contains__, self._versions)]:
            if self._versions.get(key) == (version := self._panels.version(key)):
                continue
            if time.monotonic() > deadline:
                return False
            error = self._panels.draw(self._plot_painter, key)
            file = self._file_for(key)
            self._replace(file, _png(self._plot_painter.pixels))
            self._summaries[key] = summarise_plot(self._panels, key, file, error)
            self._versions.pop(key, None)
            self._versions[key] = version
        return True

    def _file_for(self, key: PanelKey) -> str:
        if key in self._summaries:
            return self._summaries[key].file
        shared = any(PanelKey(key.name, kind) in self._summaries for kind in KINDS)
        return f"plots/{file_stem(key.name)}{f'~{key.kind}' * shared}.png"

    def _render_dashboard(self) -> Pixels:
        keys = self._panels.keys[:MOST_PANELS]
        columns = 4 if len(keys) > 9 else 3 if len(keys) > 4 else 2 if len(keys) > 1 else 1
        rows = max(1, math.ceil(len(keys) / columns))
        width, height = _PLOT_SIZE if columns == 1 else _PANEL_SIZE
        width, height = columns * (width + GAP) + GAP, rows * (height + GAP) + HEADER_HEIGHT
        size = (round(width * _SCALE), round(height * _SCALE))
        total = len(self._panels.keys)
        note = f"{len(keys)} of {total:,} plots; all are in plots/" if total > len(keys) else ""
        return self._dashboard.render(keys, size, (columns, rows), _SCALE, note)

    def _replace(self, name: str, content: bytes) -> None:
        draft = self._directory / f".plotcast-{os.getpid()}.tmp"
        try:
            draft.write_bytes(content)
            draft.replace(self._directory / name)
        except OSError:
            remove(str(draft))
            raise


def file_stem(name: str) -> str:
    """Distinct for distinct names, also where file systems ignore case, and never a path."""
    if len(name) <= 100 and re.fullmatch(r"[a-z0-9_][a-z0-9_-]*(/[a-z0-9_-]+)*", name):
        return name.replace("/", ".")
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "plot"
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _png(pixels: Pixels) -> bytes:
    encoded = io.BytesIO()
    PIL.Image.fromarray(pixels).convert("RGB").save(encoded, "png", compress_level=2)
    return encoded.getvalue()
