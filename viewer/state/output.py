"""What follows from a view's choice of output. The page and the terminal only lay it out."""

import time
from collections.abc import Iterator, Mapping

from plotcast.analysis.output import has_output, printers_of, printing_workers
from plotcast.analysis.transcript import Excerpt, Mark, Source, Transcript
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.viewer.drawing.theme import Colour, Theme
from plotcast.viewer.state.panels import Panels

_TIME_SHARE, _PERIOD_SECONDS = 0.1, 1.0
_SLICE_SECONDS = 0.05  # The viewer reads for this long between two looks at what users did.


def has_only_output(panels: Panels) -> bool:
    """Returns whether the shown runs have no plot, so that their output is the thing to show."""
    runs, arrangement = panels.catalog.runs, panels.arrangement
    if not (arrangement.members and panels.selection.shown):
        return False
    shown = (worker for worker in runs.arrivals if worker[0] in panels.selection.shown)
    return not (panels.catalog.revisions and any(map(runs.has_publisher, shown)))


class ShownOutput:
    """Reads the chosen output. New output wakes no loop, so call `refresh` while it is in sight."""

    def __init__(self, panels: Panels) -> None:
        self.run: str | None = None
        self.worker: str | None = None
        """`run` and `worker` are the view's, unless those are gone or it leaves the choice open."""
        self.workers: list[str] = []
        self.transcript = Transcript()
        self._panels = panels
        self._choice: object = None
        self._layout: object = None
        self._survey: Iterator[None] | None = None
        self._is_surveyed = False
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)
        self._unpaid = 0.0
        self._excerpt: tuple[object, Excerpt] = (None, Excerpt([], 0, 0))

    @property
    def is_busy(self) -> bool:
        """Whether `refresh` has more to read right away."""
        return self._survey is not None

    @property
    def revision(self) -> object:
        return self.transcript, self.transcript.revision, self._is_surveyed, self._layout

    @property
    def count_text(self) -> str:
        """How many lines there are, or how many of them match."""
        transcript, search = self.transcript, self._panels.view.output.search
        if not self._is_surveyed:
            return "searching…" if search else "reading…"
        total = notices.counted(transcript.total, "line")
        return f"{transcript.matches:,} of {total}" if search else total

    @property
    def empty_text(self) -> str:
        """Why no line is shown, if none is."""
        if self.transcript.matches or not self._is_surveyed:
            return ""
        if self.transcript.total:
            return "No line matches."
        return "Nothing was printed, or it was not kept." if self.run else "There is no run."

    def has_kept_output(self) -> bool:
        self._choose()
        return self.run is not None and has_output(self._panels.catalog, self.run)

    def refresh(self, instead: Source | None = None, *, at_once: bool = False) -> None:
        """Reads a little, if that is due or the choice is new. `instead` replaces the workers."""
        self._choose()
        search = self._panels.view.output.search
        if (choice := (self.run, self.worker, search, instead)) != self._choice:
            self._choice, self.transcript = choice, Transcript(search)
            self._survey, self._is_surveyed = None, False
        if self._survey is None or at_once:
            if self._is_surveyed and self._allowance.wait and not at_once:
                return
            self._survey = self.transcript.survey({None: instead} if instead else self._printers())
        began, cpu = time.monotonic(), time.thread_time()
        is_done = not any(time.monotonic() > began + _SLICE_SECONDS for _ in self._survey)
        self._unpaid += time.thread_time() - cpu
        if is_done:
            # A user waits for the first survey, so it is not paid for by standing still afterwards.
            self._allowance.spend(self._unpaid if self._is_surveyed else 0)
            self._survey, self._is_surveyed, self._unpaid = None, True, 0.0

    def excerpt(self, at: Mark | None, before: int, after: int) -> Excerpt:
        if self._excerpt[0] != (basis := (self.revision, at, before, after)):
            cpu = time.thread_time()
            self._excerpt = (basis, self.transcript.excerpt(at, before, after))
            self._unpaid += time.thread_time() - cpu
        return self._excerpt[1]

    def colour_of(self, worker: str, theme: Theme) -> Colour:
        """Returns the colour of a worker's plots. A helper process has none, and is grey."""
        tag = self._panels.labels.workers.get((self.run or "", worker))
        return tag.look(theme).colour if tag else theme.muted

    def _choose(self) -> None:
        panels, runs = self._panels, self._panels.catalog.runs
        chosen = panels.view.output
        layout = (runs.layout, panels.selection.shown, chosen.run, chosen.worker)
        if layout == self._layout:
            return
        self._layout = layout
        self.run = panels.run_or_newest(chosen.run)
        self.workers = printing_workers(runs, self.run) if self.run else []
        self.worker = chosen.worker if chosen.worker in self.workers else None

    def _printers(self) -> Mapping[object, Source]:
        return printers_of(self._panels.catalog, self.run, self.worker) if self.run else {}
