"""Panels: each holds one plot of all workers, or several scalars."""

import time

import msgspec

from plotcast import notices
from plotcast.analysis.health import Health, assess
from plotcast.plots.series import is_system
from plotcast.plots.style import Style
from plotcast.store.findings.finder import LiveFinder
from plotcast.store.findings.finding import STOPS, Finding
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.viewer.drawing.theme import DARK, LIGHT, Theme
from plotcast.viewer.panels.scene import Layer
from plotcast.viewer.state import frames
from plotcast.viewer.state.arrangement import Arrangement
from plotcast.viewer.state.labels import Labels, Tag, told_apart
from plotcast.viewer.state.run_selection import RunSelection
from plotcast.viewer.state.run_table import RunTable
from plotcast.viewer.state.view import DEFAULT_VIEW, PanelKey, View


class Panels:
    """A board's panels, as one view shows them."""

    def __init__(self, catalog: TraceCatalog, view: View = DEFAULT_VIEW) -> None:
        self.catalog = self._live = catalog
        self.view = view
        self.arrangement = Arrangement()
        self.labels = Labels()
        self.selection = RunSelection()
        self.errors: dict[PanelKey, str | None] = {}
        """Why each panel, when it was last drawn, was empty."""
        self._now = 0.0
        self._table = RunTable()
        self._finder = LiveFinder()
        self._ended = (-1, False)
        self._health: tuple[object, list[Health], list[Finding]] = (None, [], [])

    def refresh(self) -> None:
        """Call this after the catalog or the view changed."""
        if not self.view.paused or self.catalog is self._live:
            self._now = time.time()
            # A page that is opened paused would otherwise stay empty.
            freezes = self.view.paused and self._live.revisions
            self.catalog = self._live.frozen() if freezes else self._live
        if self.view.hidden_runs or self.view.hidden_workers:
            self.view = self.view.with_ids(self.catalog.runs.naming.numbered)
        selection = self.selection
        selection.refresh(
            self.catalog, self.view, self.table if self.view.runs.needs_values else None
        )
        self.labels.refresh(
            self.catalog, selection.shown, selection.groups or selection.colouring.runs
        )
        self.arrangement.refresh(self.catalog, self.view)

    def still(self, **changes: object) -> "Panels":
        """These panels as they are now, for work that takes a while."""
        still = Panels(self.catalog, msgspec.structs.replace(self.view, paused=True, **changes))
        still.refresh()
        still._now = self._now
        return still

    @property
    def keys(self) -> list[PanelKey]:
        return self.arrangement.keys

    @property
    def table(self) -> RunTable:
        """It costs nothing until it is asked for."""
        self._table.refresh(self.catalog, self.view.runs)
        return self._table

    def shows(self, run: str, worker: str) -> bool:
        return run in self.selection.shown and (run, worker) not in self.view.hidden_workers

    @property
    def theme(self) -> Theme:
        return DARK if self.view.theme == "dark" else LIGHT

    def __contains__(self, key: object) -> bool:
        return key in self.arrangement.members

    def is_system(self, key: PanelKey) -> bool:
        return any(map(is_system, self.arrangement.members[key]))

    def style(self, key: PanelKey) -> Style:
        return self.arrangement.style(key, self.view)

    def health(self) -> list[Health]:
        moment = (self.catalog.revision, 0 if self._have_ended() else int(self._now))
        if self._health[0] != moment:
            names, findings = self.arrangement.scalar_names, self._finder.findings(self.catalog)
            self._health = (moment, assess(self.catalog, names, self._now, findings), findings)
        return self._health[1]

    def _have_ended(self) -> bool:
        if self._ended[0] != self.catalog.revision:
            self._ended = (self.catalog.revision, self.catalog.runs.have_ended)
        return self._ended[1]

    def findings(self) -> list[Finding]:
        """Of the runs that are shown: those that stopped a run first, and the newest run first."""
        self.health()
        shown = [each for each in self._health[2] if each.run_id in self.selection.shown]
        started = self.catalog.runs.started
        return sorted(shown, key=lambda each: (each.kind not in STOPS, -started[each.run_id]))

    def status(self) -> tuple[object, ...]:
        """What changes without news."""
        system = sum(self.catalog.system.revisions.values()) if self.view.system else 0
        return self.health(), self.findings(), system

    def version(self, key: PanelKey) -> tuple[object, object]:
        """Its content and the user's choices. If the panel would look different, one changes."""
        view, names = self.view, self.arrangement.members[key]
        content = [(name, self.catalog.revision_of(name)) for name in names] or self.health()
        hidden = (view.hidden_runs, view.hidden_workers, view.runs)
        choices = (names, self.style(key), view.steps.get(key.name), hidden)
        return (content, self.labels.layout, self.selection.revision), choices

    def traces(self, key: PanelKey) -> list[tuple[str, Trace]]:
        """Those that are not hidden, each with its plot's name."""
        return [
            (key.name if is_system(name) else name, trace)
            for name in self.arrangement.members[key]
            for trace in self.catalog.traces(name)
            if trace.kind == key.kind and self.shows(trace.run_id, trace.worker)
        ]

    def steps(self, key: PanelKey) -> list[int]:
        return frames.steps(trace.content for _, trace in self.traces(key))

    def layers(self, key: PanelKey, theme: Theme) -> list[Layer]:
        read = [(name, trace, trace.content) for name, trace in self.traces(key)]
        traces = [(name, trace, content) for name, trace, content in read if content.newest]
        names, step = self.arrangement.members[key], self.view.steps.get(key.name)
        parts = dict(zip(names, _distinct_parts(names), strict=True))
        runs = list(self.labels.runs)
        # Many plots come from rank 0 alone, and saying so on each would be noise.
        from_first = all(t.worker == "0" for name in names for t in self.catalog.traces(name))
        layers = []
        tags = [self.labels.workers[t.run_id, t.worker] for _, t, _ in traces]
        if len(runs) == 1:  # among several runs, colours must agree with their table
            tags = told_apart(tags)
        for number, ((name, trace, content), own) in enumerate(zip(traces, tags, strict=True)):
            merged = self.labels.runs[trace.run_id]
            group = self.selection.groups.get(trace.run_id)
            if from_first:
                own = merged if len(runs) > 1 else own._replace(label=merged.label)
            if names != [key.name] and not self.is_system(key):  # hues tell the names apart instead
                own = Tag(_joined(parts[name], own.label), number)
                hue = runs.index(trace.run_id) * len(names) + names.index(name)
                merged = Tag(_joined(parts[name], merged.label), hue)
                if group:
                    hue = group.hue * len(names) + names.index(name)
                    group = Tag(_joined(parts[name], group.label), hue)
            content = content if step is None else frames.until(content, step)
            looks = (own.look(theme), merged.look(theme))
            started = self.catalog.runs.started[trace.run_id]
            own_run = (started, trace.run_id, group.look(theme) if group else None)
            layers.append(
                Layer(name, trace.run, trace.worker, content, looks[0], looks[1], *own_run)
            )
        return layers

    def warn_of_errors(self) -> None:
        for key, error in self.errors.items():
            if error:
                notices.warn(f"{key.title!r} was not drawn. {error}")


def _distinct_parts(names: list[str]) -> list[str]:
    """`train/loss` and `val/loss` become `train` and `val`."""
    parts = [name.split("/") for name in names]
    for end in (0, -1):
        while len(names) > 1 and all(
            len(each) > 1 and each[end] == parts[0][end] for each in parts
        ):
            parts = [each[1:] if end == 0 else each[:-1] for each in parts]
    return ["/".join(each) or name for each, name in zip(parts, names, strict=True)]


def _joined(*labels: str) -> str:
    return " · ".join(filter(None, labels))
