"""Panels: each holds one plot of all workers, or several scalars."""

import math
import time

import msgspec
import numpy as np

from plotcast.analysis.diagnosis.finder import LiveFinder
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.diagnosis.health import Health, assess
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.plots import Scalar
from plotcast.plots.series import is_system
from plotcast.plots.style import PLAIN, Bounds, Style, scalar_on_x
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.viewer.custom_plots import custom_plots_of
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.heatmap import crop
from plotcast.viewer.drawing.shortening import distinct_parts
from plotcast.viewer.drawing.theme import DARK, LIGHT, Theme
from plotcast.viewer.lines.derived import derived_traces
from plotcast.viewer.panels.marks import MarksByRun, marks_by_run
from plotcast.viewer.panels.scene import (
    ALL_OVERLAYS,
    ALL_ROWS,
    FIRST_VIEW,
    GlobData,
    Layer,
    Look,
    Scene,
    ShownWorker,
)
from plotcast.viewer.state import frames
from plotcast.viewer.state.arrangement import Arrangement
from plotcast.viewer.state.globs import Stacks
from plotcast.viewer.state.labels import Labels, Tag, told_apart
from plotcast.viewer.state.run_table import DrawnGroup, RunSelection, RunTable
from plotcast.viewer.state.view import DEFAULT_VIEW, WORKERS_PANEL, PanelKey, View

_MOST_LANES = 8
_READING_SECONDS = 0.25
_ARRANGING_SHARE, _ARRANGING_SAVED_SECONDS = 0.1, 0.1


class Panels:
    """A board's panels, as one view shows them."""

    def __init__(
        self, catalog: TraceCatalog, view: View = DEFAULT_VIEW, *, is_interactive: bool = False
    ) -> None:
        """An interactive front draws again by itself, so long work is spread over its frames."""
        self.catalog = self._live = catalog
        self.view = view
        self.arrangement = Arrangement()
        self.labels = Labels()
        self.selection = RunSelection()
        self.custom_plots = custom_plots_of(catalog)
        self.errors: dict[PanelKey, str | None] = {}
        """Why each panel could not be drawn the last time, or None if it could."""
        self._stacks = Stacks(_READING_SECONDS if is_interactive else math.inf)
        self._is_interactive = is_interactive
        self._arranging = Allowance(_ARRANGING_SHARE, savings=_ARRANGING_SAVED_SECONDS)
        self._newest: dict[PanelKey, tuple[int, list[str], int]] = {}
        self._now = 0.0
        self._table = RunTable()
        self._drawn_choice = view.runs  # sorting a table, say, changes no panel
        self._finder = LiveFinder(is_interactive=is_interactive)
        self._ended = (-1, False)
        self._health: tuple[object, list[Health], list[Finding]] = (None, [], [])
        self._marks: MarksByRun = {}

    def refresh(self) -> None:
        """Catches up with the catalog and the view. Call it after either has changed."""
        if not self.view.paused or self.catalog is self._live:
            self._now = time.time()
            # A page that is opened paused would otherwise stay empty.
            freezes = self.view.paused and (self._live.revisions or self.arrangement.members)
            self.catalog = self._live.frozen() if freezes else self._live
        selection, revision = self.selection, self.selection.revision
        selection.refresh(
            self.catalog, self.view, self.table if self.view.runs.needs_values else None
        )
        if selection.revision != revision:
            self._drawn_choice = self.view.runs
        self.labels.refresh(
            self.catalog, selection.shown, selection.groups or selection.colouring.runs
        )
        # Each new name has all of them sorted again, which takes a while if there are thousands.
        may_lag = self._is_interactive and self._arranging.wait > 0 and not self.have_ended
        with self._arranging.working():
            self.arrangement.refresh(self.catalog, self.view, may_lag=may_lag)

    def still(self, **changes: object) -> "Panels":
        """Returns a paused copy, which news does not reach, for work that takes a while."""
        still = Panels(self.catalog, msgspec.structs.replace(self.view, paused=True, **changes))
        still.refresh()
        still._now, still.custom_plots = self._now, self.custom_plots
        return still

    @property
    def keys(self) -> list[PanelKey]:
        return self.arrangement.keys

    @property
    def table(self) -> RunTable:
        """The table of runs. It costs nothing until it is asked for."""
        self._table.refresh(self.catalog, self.view.runs)
        return self._table

    def groups(self) -> list[DrawnGroup]:
        """Returns the table's groups, each with the runs that are in its line."""
        table = self.table
        return table.drawn_groups(() if self.view.runs.page else self.selection.shown)

    def shows(self, run: str, worker: str) -> bool:
        return run in self.selection.shown and (run, worker) not in self.view.hidden_workers

    def run_or_newest(self, chosen: str | None) -> str | None:
        """Returns the chosen run if the board has it, or else the newest, preferring shown ones."""
        runs = self.catalog.runs
        if chosen in runs.started:
            return chosen
        shown = [run for run in runs.started if run in self.selection.shown] or runs.ids()
        return max(shown, key=runs.started.__getitem__, default=None)

    def run_menu(self) -> list[tuple[str, str]]:
        """Returns the id and the label of every run, newest first."""
        runs = self.catalog.runs
        newest_first = sorted(runs.started, key=runs.started.__getitem__, reverse=True)
        return [(run, runs.label(run)) for run in newest_first]

    @property
    def theme(self) -> Theme:
        return DARK if self.view.theme == "dark" else LIGHT

    def __contains__(self, key: object) -> bool:
        return key in self.arrangement.members

    def is_system(self, key: PanelKey) -> bool:
        return any(map(is_system, self.arrangement.members[key][:1]))

    def style(self, key: PanelKey) -> Style:
        style = self.arrangement.style(key, self.view)
        if not key.entry.has_scalars:
            return style
        if shared := self._linked_limits(key):
            return msgspec.structs.replace(style, xlim=shared)
        if scalar_on_x(style) and self.quantity(key) != style.x:  # the job's limits are for that
            return msgspec.structs.replace(style, xlim=self.view.styles.get(key.name, PLAIN).xlim)
        return style

    def quantity(self, key: PanelKey) -> str:
        """Returns what a panel of scalars has on x. It is "step" if no run has the chosen one."""
        if key.entry.is_glob:
            return "step"
        style = self.arrangement.style(key, self.view)
        if name := scalar_on_x(style):
            runs = {trace.run_id for trace in self._scalars(name)}
            return name if any(t.run_id in runs for _, t in self.traces(key)) else "step"
        return style.x or "step"

    def is_zoomed(self, key: PanelKey) -> bool:
        chosen = self.view.styles.get(key.name, PLAIN)
        limits = (chosen.xlim, chosen.ylim, chosen.rows, self._linked_limits(key))
        return any(limits) or key.name in self.view.cameras

    def is_reading(self, key: PanelKey) -> bool:
        """Returns whether the panel was last drawn before all of its plots were read."""
        return key.entry.is_glob and self._stacks.is_reading(key.name)

    def health(self) -> list[Health]:
        is_settled = self.have_ended and not self._finder.is_behind
        moment = (self.catalog.revision, 0 if is_settled else int(self._now))
        if self._health[0] != moment:
            names, findings = self.arrangement.scalar_names, self._finder.findings(self.catalog)
            self._health = (moment, assess(self.catalog, names, self._now, findings), findings)
            self._marks = marks_by_run(self.catalog.runs, findings)
        return self._health[1]

    @property
    def have_ended(self) -> bool:
        if self._ended[0] != self.catalog.revision:
            self._ended = (self.catalog.revision, self.catalog.runs.have_ended)
        return self._ended[1]

    def findings(self) -> list[Finding]:
        """Returns the shown runs' findings, and then their warnings.

        Those that stopped a run come first, and then those of the newest runs.
        """
        self.health()
        shown = [finding for finding in self._health[2] if finding.run_id in self.selection.shown]
        started = self.catalog.runs.started
        return sorted(
            shown, key=lambda f: (isinstance(f, RunWarning), not f.stops_run, -started[f.run_id])
        )

    def marks(self, key: PanelKey) -> MarksByRun:
        """Returns the steps of findings, warnings and resumes, for a panel that has steps."""
        if key.kind != Scalar.kind or self.is_system(key):
            return {}
        self.health()
        return self._marks

    def status(self) -> tuple[object, ...]:
        """Returns what can change with time alone, so that a front can tell when to redraw."""
        system = sum(self.catalog.system_revisions.values()) if self.view.system else 0
        return self.health(), self.findings(), system, self._stacks.progress, len(self.keys)

    def version(self, key: PanelKey) -> tuple[object, object]:
        """Returns the versions of a panel's content and of the user's choices for it.

        If the panel would look different, one of the two is different.
        """
        view, names = self.view, self.arrangement.members[key]
        content: object
        if key.entry.is_glob:
            content = (len(names), self._newest_of(key), self._stacks.progress.get(key.name))
            names = []
        else:
            content = [(name, self._revision_of(name)) for name in names] or self.health()
        hidden = (view.hidden_runs, view.hidden_workers, self._drawn_choice)
        style = self.style(key)
        x = self.catalog.revisions.get(scalar_on_x(style) or "")
        title = (key in view.pinned, self.arrangement.telling.of(key.title))
        turned_to = (view.steps.get(key.name), view.repeats.get(key.name))
        media = (view.overlays.get(key.name), view.cameras.get(key.name))
        has_layers = len(names) > 1 or len(self.labels.workers) > 1
        tells_steps = has_layers and not key.entry.is_series and self._is_still
        choices = (names, style, turned_to, hidden, title, media, tells_steps)
        return (content, x, self.labels.layout, self.selection.revision, self.marks(key)), choices

    def traces(self, key: PanelKey) -> list[tuple[str, Trace]]:
        """Returns the traces of the panel's own kind that are not hidden, with their plots' names.

        A panel of a glob has none, since listing them all would cost as much as drawing it.
        """
        return [
            (key.name if is_system(name) else name, trace)
            for name in (() if key.entry.is_glob else self.arrangement.members[key])
            for trace in self._traces_of(name, key)
            if trace.kind == key.kind and self.shows(trace.run_id, trace.worker)
        ]

    def why_no_line(self, key: PanelKey) -> str | None:
        """Says why the panel of an expression is empty. For any other panel, it returns None."""
        if not self.arrangement.is_expression(key):
            return None
        if isinstance(expression := self.arrangement.expressions[key.name], str):
            return expression
        needed = [*expression.names, *map(str, expression.values)]
        together = " at one step" if len(expression.names) > 1 else ""
        return f"No run that is shown has {notices.listed(needed, 8)}{together}."

    def steps(self, key: PanelKey) -> list[int]:
        return frames.steps(trace.content for _, trace in self.traces(key))

    def compares_steps(self, key: PanelKey) -> bool:
        return key.entry.compares_steps and bool(self.style(key).history)

    def scene(self, key: PanelKey, theme: Theme) -> Scene:
        """Returns what it takes to show the panel. Raises RecordingError for a damaged frame."""
        if key.entry.is_glob:
            style = self.style(key)
            return Scene([], style, theme, glob=self._glob_data(key, style, theme))
        return Scene(
            self.layers(key, theme),
            self.style(key),
            theme,
            workers=self._shown_workers(theme) if key == WORKERS_PANEL else None,
            marks=self.marks(key),
            custom_plots=self.custom_plots,
            overlays=self.view.overlays.get(key.name, ALL_OVERLAYS),
            camera=self.view.cameras.get(key.name, FIRST_VIEW),
            rows=self.view.sheets.get(key.name, ALL_ROWS),
        )

    def layers(self, key: PanelKey, theme: Theme) -> list[Layer]:
        read = [(name, trace, trace.content) for name, trace in self.traces(key)]
        traces = [(name, trace, content) for name, trace, content in read if content.newest]
        names, step = self.arrangement.members[key], self.view.steps.get(key.name)
        parts = dict(zip(names, distinct_parts(names), strict=True))
        runs = list(self.labels.runs)
        # Many plots come from rank 0 alone, and saying so on each would be noise.
        from_first = all(t.worker == "0" for name in names for t in self._traces_of(name, key))
        has_steps = self.compares_steps(key)
        compared = frames.compared([content for *_, content in traces], step) if has_steps else []
        layers, x_of = [], self._x_contents(key, {trace.run_id for _, trace, _ in traces})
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
            if has_steps:
                content = compared[number]
            elif step is not None:
                content = frames.until(content, step, self.view.repeats.get(key.name))
            looks = (own.look(theme), merged.look(theme))
            started = self.catalog.runs.started[trace.run_id]
            layer = Layer(
                *(name, trace.run, trace.worker, content, looks[0], looks[1], started),
                run_id=trace.run_id,
                group=group.look(theme) if group else None,
                x=x_of.get((trace.run_id, trace.worker)) or x_of.get((trace.run_id, None)),
            )
            layers.append(layer)
        return layers if has_steps or key.entry.is_series else _with_steps(layers, self._is_still)

    @property
    def _is_still(self) -> bool:
        return self.view.paused or self.have_ended

    def _traces_of(self, name: str, key: PanelKey) -> list[Trace]:
        expression = self.arrangement.expressions.get(name) if key.entry.has_lines else None
        if expression is None:
            return self.catalog.traces(name)
        if isinstance(expression, str):
            return []
        return derived_traces(expression, self.catalog, self.shows)

    def _revision_of(self, name: str) -> object:
        if (expression := self.arrangement.expressions.get(name)) is None:
            return self.catalog.revision_of(name)
        if isinstance(expression, str) or expression.values:  # Those may change with any news.
            return self.catalog.revision
        return [self.catalog.revisions.get(part) for part in (name, *expression.names)]

    def _newest_of(self, key: PanelKey) -> int:
        """Returns the highest revision of the panel's plots. It is looked for only after news."""
        names, known = self.arrangement.members[key], self._newest.get(key)
        if not known or known[0] != self.catalog.revision or known[1] is not names:
            newest = max(filter(None, map(self.catalog.revisions.get, names)), default=0)
            known = self._newest[key] = (self.catalog.revision, names, newest)
        return known[2]

    def _glob_data(self, key: PanelKey, style: Style, theme: Theme) -> GlobData:
        """Gives a lane to each worker, or else each group or run, as long as they are few."""
        runs, names = self.catalog.runs, self.arrangement.members[key]
        workers = [w for w in runs.in_order(runs.arrivals) if self.shows(*w)]
        own = [self.labels.workers[worker] for worker in workers]
        by_run = [self.selection.groups.get(run) or self.labels.runs[run] for run, _ in workers]
        choices = [own] * (style.workers == "each") + [by_run, [Tag("", 0)] * len(workers)]
        tags = next(tags for tags in choices if len(set(tags)) <= _MOST_LANES)
        distinct = list(dict.fromkeys(tags))
        lanes = dict(zip(workers, map(distinct.index, tags), strict=True))
        rows = crop(len(names), style.rows)
        stack = self._stacks.current(self.catalog, key.name, names[rows], lanes, style)
        of_lanes, of_workers = ([tag.look(theme) for tag in some] for some in (distinct, own))
        return GlobData(self.catalog, names, rows.start, stack, of_lanes, of_workers)

    def _shown_workers(self, theme: Theme) -> list[ShownWorker]:
        shown = []
        for health in self.health():
            if self.shows(health.run_id, health.worker):
                label, colour = self.labels.workers[health.run_id, health.worker].look(theme)
                run = self.catalog.runs.label(health.run_id)
                shown.append(ShownWorker(run, Look(label or health.worker, colour), health))
        return shown

    def _linked_limits(self, key: PanelKey) -> Bounds | None:
        is_linked = self.view.linked and key.entry.has_scalars
        return self.view.linked_limits.get(self.quantity(key)) if is_linked else None

    def _scalars(self, name: str) -> list[Trace]:
        is_known = name in self.catalog.revisions
        return [t for t in self.catalog.traces(name) if t.kind == Scalar.kind] if is_known else []

    def _x_contents(self, key: PanelKey, runs: set[str]) -> dict[tuple[str, str | None], Snapshot]:
        """Returns the scalar on x, by run and worker.

        The worker None has the run's first, for the workers that did not log it.
        """
        name = scalar_on_x(self.style(key)) if key.entry.has_lines else None
        found: dict[tuple[str, str | None], Snapshot] = {}
        for trace in self._scalars(name) if name else ():
            if trace.run_id in runs and _has_finite(content := trace.content):
                found[trace.run_id, trace.worker] = content
                found.setdefault((trace.run_id, None), content)
        return found

    def warn_of_errors(self) -> None:
        for key, error in self.errors.items():
            if error:
                notices.warn(f"{key.title!r} was not drawn. {error}")


def _has_finite(content: Snapshot) -> bool:
    values = content.points["value"]
    return bool(np.isfinite(values[-1:]).any() or np.isfinite(values).any())


def _with_steps(layers: list[Layer], is_still: bool) -> list[Layer]:
    """Adds the step to the labels if the layers show different steps.

    A live run's workers are often apart for a moment, so until it stands still only runs are
    compared.
    """
    steps: dict[Look | None, list[int]] = {}
    newest: dict[str, int] = {}
    for layer in layers:
        step = layer.latest.step
        newest[layer.run_id] = max(step, newest.get(layer.run_id, step))
        for look in (layer.look, layer.merged_look, layer.group):
            steps.setdefault(look, []).append(step)
    compared = [layer.latest.step for layer in layers] if is_still else newest.values()
    if len(set(compared)) < 2:
        return layers

    def labelled(look: Look) -> Look:
        label = _joined(look.label, numbers.steps(steps[look])) if look.label else ""
        return Look(label, look.colour)

    return [
        msgspec.structs.replace(
            layer,
            look=labelled(layer.look),
            merged_look=labelled(layer.merged_look),
            group=layer.group and labelled(layer.group),
        )
        for layer in layers
    ]


def _joined(*labels: str) -> str:
    return " · ".join(filter(None, labels))
