"""Saves the plots to one PDF, a page at a time."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.files import replace_file
from plotcast.viewer.state.panels import Panels


class PdfSaver:
    """A front that shows nothing until it is asked, by a key or by setting `signalled`."""

    is_open = True
    stays_open = False

    def __init__(self, catalog: TraceCatalog, directory: Path, signalled: threading.Event) -> None:
        self.status = ""
        self._panels = Panels(catalog)
        self._directory = directory
        self._signalled = signalled
        self._work: Iterator[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._work is not None

    def begin(self, panels: Panels) -> None:
        """Starts saving with the filter, runs and styles of these panels, but on white."""
        if self._work is None:
            self._work = self._save(panels.still(theme="light"))

    def update(self, changed: bool) -> float:
        if self._signalled.is_set() and self._work is None:
            self._signalled.clear()
            self._panels.refresh()
            self.begin(self._panels)
        if self._work is not None and next(self._work, self) is self:
            self._work = None
        return 0 if self.is_busy else math.inf

    def close(self) -> None:
        while not self.update(False):
            pass

    def _save(self, panels: Panels) -> Iterator[None]:
        from plotcast.viewer.export.documents import write_pdf  # slow, and most viewers never save

        if not panels.keys:
            is_filtered = bool(panels.arrangement.members)
            self._say(
                "no plot matches the filter" if is_filtered else "there are no plots to save yet"
            )
            return
        parts = []
        for part in write_pdf(panels, panels.keys):
            parts.append(part)
            self.status = f"saving page {len(parts):,}"
            yield
        try:
            self._say(f"saved {self._write(b''.join(parts))}")
        except OSError as error:
            self._say(f"cannot save to {self._directory}: {error.strerror}; choose another --out")

    def _write(self, content: bytes) -> Path:
        """Writes the file atomically, under a name that is not taken, and returns its path."""
        self._directory.mkdir(parents=True, exist_ok=True)
        stem = time.strftime("plots-%Y%m%d-%H%M%S")
        names = (f"{stem}-{n}.pdf" if n > 1 else f"{stem}.pdf" for n in itertools.count(1))
        paths = (self._directory / name for name in names)
        path = next(candidate for candidate in paths if not candidate.exists())
        replace_file(path, content)
        return path

    def _say(self, text: str) -> None:
        self.status = text
        notices.tell(text)
