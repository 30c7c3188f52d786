"""The headless front: pictures and a summary in a directory."""

import contextlib
import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from plotcast.analysis.checks.reports import remove_report
from plotcast.errors import PlotcastError
from plotcast.plots import KINDS
from plotcast.plots.style import Style
from plotcast.recordings.disks import explain
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.files import file_stem, replace_file
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.dashboard.grid import PLOT_SIZE, Dashboard
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.fronts.summary import Picture, describe_workers, encode_summary
from plotcast.viewer.main_loop import drawing_allowance
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey, View

MOST_PANELS = 60
_SCALE = 1.5
_SHORTEST_PERIOD_SECONDS = 2.0
_SECONDS_PER_PASS = 1.0  # for the pictures, and as much for the summary
_MANY_PLOTS, _PROGRESS_SECONDS = 100, 5.0
_PICTURE = re.compile(r"plots/[\w.~-]+\.png")
_Item = TypeVar("_Item")
_Keys = dict[PanelKey, None]


class _ListedPicture(msgspec.Struct):
    file: str | None


class _EarlierSummary(msgspec.Struct):
    plots: list[_ListedPicture]


class Headless:
    """Writes the files, and replaces each atomically, so that a reader never sees half of one."""

    is_open = True
    stays_open = False

    def __init__(
        self,
        catalog: TraceCatalog,
        directory: Path,
        waiting_text: str,
        count_rejected: Callable[[], int],
    ) -> None:
        self._count_rejected = count_rejected
        self._directory, self._waiting_text = directory, waiting_text
        self._panels = Panels(catalog, View(style=Style(panel="")))  # each plot alone
        self._combined = Panels(catalog)
        self._dashboard = Dashboard(self._combined, waiting_text)
        self._plot_painter = Raster(
            round(PLOT_SIZE[0] * _SCALE), round(PLOT_SIZE[1] * _SCALE), _SCALE
        )
        # Each plot's version when it was last drawn and described, least recently done first.
        self._drawn: dict[PanelKey, object] = {}
        self._described: dict[PanelKey, object] = {}
        self._pictures: dict[PanelKey, Picture] = {}
        self._workers: dict[PanelKey, msgspec.Raw] = {}
        self._stale = False
        self._status: object = ([], [], 0)
        self._allowance = drawing_allowance(_SHORTEST_PERIOD_SECONDS, share=1 / 5)
        self._once = notices.Once()
        remove_report(directory)  # An earlier run's verdicts would pass for those of this one.

    def update(self, changed: bool) -> float:
        self._stale |= changed
        if self._allowance.wait:
            return self._allowance.wait
        self._combined.refresh()
        if self._stale or self._combined.status() != self._status:
            with self._panels.custom_plots.charging(self._allowance):
                try:
                    self._write_pass()
                except OSError as error:
                    text = f"cannot write to {self._directory}: {error}; retrying"
                    self._once.warn(error.errno, text)
        return math.inf

    def finish(self) -> None:
        """Writes the final files.

        If many pictures are due, the dashboard and the summary come first, so that a user need not
        wait for the rest.
        """
        if self._panels.custom_plots.end_rests():  # a plot's last frame may have been skipped
            self._drawn |= {key: None for key, picture in self._pictures.items() if picture.error}
            self._dashboard = Dashboard(self._combined, self._waiting_text)
        for key, picture in self._pictures.items():
            if not (self._directory / picture.file).exists():  # Another viewer has removed it.
                self._drawn[key] = None
        try:
            keys = self._refresh()
            self._describe(keys, math.inf)
            self._write_dashboard()
            due = list(self._due(keys, self._drawn))
            if len(due) >= _MANY_PLOTS:
                self._write_summary(final=False)
                notices.tell(f"wrote dashboard.png and summary.json; drawing {len(due):,} plots")
            self._draw(_with_progress(due), math.inf)
            self._write_summary(final=True)
        except OSError as error:
            raise PlotcastError(f"cannot write to {self._directory}: {explain(error)}") from None

    def close(self) -> None:
        self.finish()
        self._panels.warn_of_errors()
        plots = notices.counted(len(self._pictures), "plot")
        notices.tell(f"wrote {plots}; see {self._directory / 'dashboard.png'}")

    def _write_pass(self) -> None:
        """Writes what changed, as far as the time of one pass allows."""
        keys = self._refresh()
        are_described = self._describe(keys, _SECONDS_PER_PASS)
        self._write_dashboard()
        if len(keys) >= _MANY_PLOTS and not self._pictures:
            self._write_summary(final=False)
        are_drawn = self._draw(self._due(keys, self._drawn), _SECONDS_PER_PASS)
        self._write_summary(final=False)
        self._stale = not (are_described and are_drawn)

    def _refresh(self) -> _Keys:
        """Returns the plots, and forgets those of runs that were evicted."""
        self._panels.refresh()
        self._combined.refresh()
        self._status = self._combined.status()
        (self._directory / "plots").mkdir(parents=True, exist_ok=True)
        keys = dict.fromkeys(self._panels.keys)
        keys.pop(WORKERS_PANEL, None)
        for by_key in (self._drawn, self._described, self._pictures, self._workers):
            for key in by_key.keys() - keys.keys():
                del by_key[key]
        return keys

    def _due(self, keys: _Keys, done: dict[PanelKey, object]) -> Iterator[tuple[PanelKey, object]]:
        """Yields the new plots and then those that changed, each with its present version."""
        for key in [*itertools.filterfalse(done.__contains__, keys), *done]:
            if done.get(key) != (version := self._panels.version(key)):
                yield key, version

    def _describe(self, keys: _Keys, seconds: float) -> bool:
        """Updates the plots' entries in the summary. Returns False if the time ran out first."""
        deadline = time.monotonic() + seconds
        for key, version in self._due(keys, self._described):
            if time.monotonic() > deadline:
                return False
            self._workers[key] = describe_workers(self._panels, key, reads_files=False)
            self._described.pop(key, None)
            self._described[key] = version
        return True

    def _draw(self, due: Iterable[tuple[PanelKey, object]], seconds: float) -> bool:
        """Writes the plots' pictures. Returns False if the time ran out first."""
        deadline = time.monotonic() + seconds
        for key, version in due:
            if time.monotonic() > deadline:
                return False
            error = draw_card(self._panels, self._plot_painter, key).error
            file = self._file_for(key)
            self._replace(file, to_png(self._plot_painter.pixels))
            self._pictures[key] = Picture(file, error)
            self._workers[key] = describe_workers(self._panels, key, reads_files=True)
            self._drawn.pop(key, None)
            self._drawn[key] = version
        return True

    def _write_dashboard(self) -> None:
        pixels = self._dashboard.render_overview(MOST_PANELS, _SCALE, "all are in plots/")
        self._replace("dashboard.png", to_png(pixels))

    def _write_summary(self, *, final: bool) -> None:
        """Writes the summary, which names only pictures that exist."""
        rejected = self._count_rejected()
        summary = encode_summary(self._panels, self._workers, self._pictures, rejected, final=final)
        stale = self._listed_pictures() - {picture.file for picture in self._pictures.values()}
        self._replace("summary.json", summary)
        for file in stale:
            (self._directory / file).unlink(missing_ok=True)

    def _listed_pictures(self) -> set[str]:
        """Returns the pictures that the summary on disk lists. Only those are surely ours."""
        with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
            data = (self._directory / "summary.json").read_bytes()
            plots = msgspec.json.decode(data, type=_EarlierSummary).plots
            return {plot.file for plot in plots if plot.file and _PICTURE.fullmatch(plot.file)}
        return set()

    def _file_for(self, key: PanelKey) -> str:
        if key in self._pictures:
            return self._pictures[key].file
        if any(PanelKey(key.name, kind) in self._pictures for kind in KINDS):
            return f"plots/{file_stem(key.name)}~{key.kind}.png"
        return f"plots/{file_stem(key.name)}.png"

    def _replace(self, name: str, content: bytes) -> None:
        replace_file(self._directory / name, content)


def _with_progress(plots: list[_Item]) -> Iterator[_Item]:
    """Yields the plots and tells the progress, in plain lines since a CI log shows no bar."""
    told_at = time.monotonic()
    for done, plot in enumerate(plots):
        if len(plots) >= _MANY_PLOTS and time.monotonic() - told_at >= _PROGRESS_SECONDS:
            told_at = time.monotonic()
            notices.tell(f"drew {done:,} of {len(plots):,} plots")
        yield plot
