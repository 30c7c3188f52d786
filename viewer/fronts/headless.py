"""The headless front: pictures and a summary in a directory."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Iterator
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
from plotcast.viewer.fronts.summary import PlotSummary, encode_summary, summarise_plot
from plotcast.viewer.main_loop import drawing_allowance
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey, View

MOST_PANELS = 60
_SCALE = 1.5
_SHORTEST_PERIOD_SECONDS = 2.0
_PLOT_SECONDS_PER_PASS = 1.0
_MANY_PLOTS, _PROGRESS_SECONDS = 100, 5.0
_PICTURE = re.compile(r"plots/[\w.~-]+\.png")
_Item = TypeVar("_Item")


class _ListedPicture(msgspec.Struct):
    file: str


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
        self._versions: dict[PanelKey, object] = {}  # least recently written first
        self._summaries: dict[PanelKey, PlotSummary] = {}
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
                    self._write(final=False)
                except OSError as error:
                    text = f"cannot write to {self._directory}: {error}; retrying"
                    self._once.warn(error.errno, text)
        return math.inf

    def finish(self) -> None:
        """Writes the final files. If there are many, it tells how far it has come."""
        if self._panels.custom_plots.end_rests():  # a plot's last frame may have been skipped
            self._versions |= {key: None for key in self._versions if self._panels.errors[key]}
            self._dashboard = Dashboard(self._combined, self._waiting_text)
        for key, plot in self._summaries.items():
            if not (self._directory / plot.file).exists():  # Another viewer has removed it.
                self._versions[key] = None
        try:
            self._write(final=True)
        except OSError as error:
            raise PlotcastError(f"cannot write to {self._directory}: {explain(error)}") from None

    def close(self) -> None:
        self.finish()
        self._panels.warn_of_errors()
        plots = notices.counted(len(self._summaries), "plot")
        notices.tell(f"wrote {plots}; see {self._directory / 'dashboard.png'}")

    def _write(self, *, final: bool) -> None:
        self._panels.refresh()
        self._combined.refresh()
        self._status = self._combined.status()
        (self._directory / "plots").mkdir(parents=True, exist_ok=True)
        seconds = math.inf if final else _PLOT_SECONDS_PER_PASS
        self._stale = not self._write_plots(seconds, tells=final)
        self._replace(
            "dashboard.png",
            to_png(self._dashboard.render_overview(MOST_PANELS, _SCALE, "all are in plots/")),
        )
        rejected = self._count_rejected()
        summary = encode_summary(self._panels, self._summaries, rejected, final=final)
        stale = self._listed_pictures() - {plot.file for plot in self._summaries.values()}
        self._replace("summary.json", summary)  # last: what it names exists
        for file in stale:
            (self._directory / file).unlink(missing_ok=True)

    def _listed_pictures(self) -> set[str]:
        """Returns the pictures that the summary on disk lists. Only those are surely ours."""
        with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
            data = (self._directory / "summary.json").read_bytes()
            plots = msgspec.json.decode(data, type=_EarlierSummary).plots
            return {plot.file for plot in plots if _PICTURE.fullmatch(plot.file)}
        return set()

    def _write_plots(self, seconds: float, *, tells: bool) -> bool:
        """Writes the plots that changed. Returns False if the time ran out first."""
        deadline = time.monotonic() + seconds
        keys = dict.fromkeys(key for key in self._panels.keys if key != WORKERS_PANEL)
        for key in self._versions.keys() - keys:  # its run was evicted
            del self._versions[key], self._summaries[key]
        unwritten = [key for key in keys if key not in self._versions]
        ordered = [*unwritten, *filter(keys.__contains__, self._versions)]
        versions = ((key, self._panels.version(key)) for key in ordered)
        due = [(key, version) for key, version in versions if self._versions.get(key) != version]
        for key, version in _with_progress(due) if tells else due:
            if time.monotonic() > deadline:
                return False
            error = draw_card(self._panels, self._plot_painter, key).error
            file = self._file_for(key)
            self._replace(file, to_png(self._plot_painter.pixels))
            self._summaries[key] = summarise_plot(self._panels, key, file, error)
            self._versions.pop(key, None)
            self._versions[key] = version
        return True

    def _file_for(self, key: PanelKey) -> str:
        if key in self._summaries:
            return self._summaries[key].file
        if any(PanelKey(key.name, kind) in self._summaries for kind in KINDS):
            return f"plots/{file_stem(key.name)}~{key.kind}.png"
        return f"plots/{file_stem(key.name)}.png"

    def _replace(self, name: str, content: bytes) -> None:
        replace_file(self._directory / name, content)


def _with_progress(plots: list[_Item]) -> Iterator[_Item]:
    """Yields the plots and tells the progress, in plain lines since a CI log shows no bar."""
    told_at = time.monotonic()
    if len(plots) >= _MANY_PLOTS:
        notices.tell(f"drawing {len(plots):,} plots")
    for done, plot in enumerate(plots):
        if len(plots) >= _MANY_PLOTS and time.monotonic() - told_at >= _PROGRESS_SECONDS:
            told_at = time.monotonic()
            notices.tell(f"drew {done:,} of {len(plots):,} plots")
        yield plot
