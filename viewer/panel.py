"""Panels: each shows one plot of all workers, or several scalars, on a card with a title."""

import time

import msgspec

from plotcast import notices
from plotcast.plots.style import Style
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.viewer.arrangement import Arrangement
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import DARK, LIGHT, TICK_SIZE, TITLE_SIZE, Theme
from plotcast.viewer.health import Health, assess
from plotcast.viewer.looks import Looks, Tag, told_apart
from plotcast.viewer.panels import DRAWERS, workers
from plotcast.viewer.panels.scene import Layer, Scene
from plotcast.viewer.view import DEFAULT_VIEW, WORKERS_PANEL, PanelKey, View

ZOOMED = "zoomed"
_PADDING = 12
_TITLE_HEIGHT = 22


class Panels:
    """A board's panels, as one view shows them."""

    def __init__(self, catalog: TraceCatalog, view: View = DEFAULT_VIEW) -> None:
        self.catalog = self._live = catalog
        self.view = view
        self.arrangement = Arrangement()
        self.looks = Looks()
        self.errors: dict[PanelKey, str | None] = {}
        """Why each panel, when it was last drawn, was empty."""
        self._now = 0.0
        self._health: tuple[object, list[Health]] = (None, [])

    def refresh(self) -> None:
        """Call this after the catalog or the view changed."""
        if not self.view.paused or self.catalog is self._live:
            self._now = time.time()
            # A page that is opened paused would otherwise stay empty.
            freezes = self.view.paused and self._live.revisions
            self.catalog = self._live.frozen() if freezes else self._live
        self.looks.refresh(self.catalog)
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
    def theme(self) -> Theme:
        return DARK if self.view.theme == "dark" else LIGHT

    def __contains__(self, key: object) -> bool:
        return key in self.arrangement.members

    def style(self, key: PanelKey) -> Style:
        return self.arrangement.style(key, self.view)

    def health(self) -> list[Health]:
        if self._health[0] != (moment := (self.catalog.revision, int(self._now))):
            self._health = (moment, assess(self.catalog, self.arrangement.scalar_names, self._now))
        return self._health[1]

    def version(self, key: PanelKey) -> tuple[object, object]:
        """Its content and the user's choices. If the panel would look different, one changes."""
        view, names = self.view, self.arrangement.members[key]
        content = [(name, self.catalog.revisions[name]) for name in names] or self.health()
        hidden = (view.hidden_runs, view.hidden_workers)
        choices = (names, self.style(key), view.steps.get(key.name), hidden)
        return (content, len(self.looks.workers)), choices

    def traces(self, key: PanelKey) -> list[tuple[str, Trace]]:
        """Those that are not hidden, each with its plot's name."""
        return [
            (name, trace)
            for name in self.arrangement.members[key]
            for trace in self.catalog.traces(name)
            if trace.content.kind == key.kind and self.view.shows(trace.run, trace.worker)
        ]

    def steps(self, key: PanelKey) -> list[int]:
        """Those that the panel can be turned back to."""
        contents = [trace.content for _, trace in self.traces(key)]
        return sorted({plot.step for each in contents for plot in (*each.on_disk, *each.plots)})

    def layers(self, key: PanelKey, theme: Theme) -> list[Layer]:
        traces = [(name, trace) for name, trace in self.traces(key) if trace.content.newest]
        names, step = self.arrangement.members[key], self.view.steps.get(key.name)
        parts = dict(zip(names, _distinct_parts(names), strict=True))
        runs = list(self.looks.runs)
        # Many plots come from rank 0 alone, and saying so on each would be noise.
        from_first = all(t.worker == "0" for name in names for t in self.catalog.traces(name))
        layers = []
        tags = told_apart([self.looks.workers[trace.run, trace.worker] for _, trace in traces])
        for number, ((name, trace), own) in enumerate(zip(traces, tags, strict=True)):
            merged = self.looks.runs[trace.run]
            own = Tag(merged.label, own.hue) if from_first else own
            if names != [key.name]:  # hues tell the names apart instead
                own = Tag(_joined(parts[name], own.label), number)
                hue = runs.index(trace.run) * len(names) + names.index(name)
                merged = Tag(_joined(parts[name], merged.label), hue)
            content = trace.content if step is None else _until(trace.content, step)
            looks = (own.look(theme), merged.look(theme))
            started = self.catalog.started[trace.run]
            layers.append(Layer(name, trace.run, trace.worker, content, *looks, started))
        return layers

    def draw(self, painter: Painter, key: PanelKey) -> Scene:
        """Fill the painter with the panel."""
        theme = painter.theme
        scene = Scene([], self.style(key))
        inner = painter.box.inset(_PADDING, _PADDING - 2, _PADDING, _PADDING - 2)
        body = inner.inset(top=_TITLE_HEIGHT)
        painter.backdrop()
        failures = [
            text
            for name in self.arrangement.members[key]
            for text in self.catalog.failures.get(name, ())
        ]
        if failures:
            body = _draw_failures(painter, body, failures)
        try:
            scene.layers = self.layers(key, theme)
            self._draw_body(painter, body, key, scene)
        except Exception as error:  # noqa: BLE001 (one panel must not end the viewer)
            scene = Scene(scene.layers, scene.style)
            scene.error = f"This plot cannot be drawn: {notices.describe(error)}"
            painter.backdrop()
            painter.paragraph(body, scene.error, theme.alert)
        self.errors[key] = scene.error
        self._remark(key, scene)
        if failures:
            scene.alerts.insert(0, "FAILED")
            xs, ys = painter.box.grown(-1.5).outline()
            painter.line(xs, ys, theme.alert, 3)
        _draw_title(painter, inner, key.title, scene)
        return scene

    def warn_of_errors(self) -> None:
        for key, error in self.errors.items():
            if error:
                notices.warn(f"{key.title!r} was not drawn. {error}")

    def _draw_body(self, painter: Painter, box: Box, key: PanelKey, scene: Scene) -> None:
        if key == WORKERS_PANEL:
            shown = [each for each in self.health() if self.view.shows(each.run, each.worker)]
            looks = [
                self.looks.workers[each.run, each.worker].look(painter.theme) for each in shown
            ]
            workers.draw(painter, box, scene, list(zip(looks, shown, strict=True)))
        elif scene.layers:
            DRAWERS[key.kind].draw(painter, box, scene)
        elif self.traces(key):
            painter.paragraph(box, "It was logged, but no value has arrived.", painter.theme.muted)
        else:
            painter.paragraph(box, "Only hidden workers logged this.", painter.theme.muted)

    def _remark(self, key: PanelKey, scene: Scene) -> None:
        traces = [trace for _, trace in self.traces(key)]
        if missing := sum(trace.content.missing for trace in traces):
            if traces[0].content.is_frame:
                scene.notes.insert(0, f"{missing:,} skipped")
            else:
                scene.alerts.append(f"{missing:,} missing")
        chosen = self.view.styles.get(key.name)
        if chosen and (chosen.xlim or chosen.ylim) and not any(a.scrolls for a in scene.axes):
            scene.notes.append(ZOOMED)
        if steps := [newest[0] for layer in scene.layers if (newest := layer.content.newest)]:
            turned_back = key.name in self.view.steps
            scene.notes.append(f"{'◂ ' * turned_back}step {numbers.integer(max(steps))}")


def _until(content: Snapshot, step: int) -> Snapshot:
    """Up to the last plot of that step or an earlier one, or else the oldest."""
    if content.on_disk and not any(plot.step == step for plot in content.plots):
        earlier = (each for each in reversed(content.on_disk) if each.step <= step)
        chosen = next(earlier, content.on_disk[0])
        if not any(chosen.step <= plot.step <= step for plot in content.plots):
            return msgspec.structs.replace(content, plots=(chosen.load(),))
    ends = (end for end, plot in enumerate(content.plots, 1) if plot.step <= step)
    return msgspec.structs.replace(content, plots=content.plots[: max(ends, default=1)])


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


def _draw_failures(painter: Painter, box: Box, failures: list[str]) -> Box:
    """Names the checks under the plot. Returns the rest of the box."""
    text = painter.shorten("✗ " + "  ✗ ".join(failures), box.width)
    painter.text(box.left, box.bottom - 6, text, painter.theme.alert)
    return box.inset(bottom=18)


def _draw_title(painter: Painter, box: Box, title: str, scene: Scene) -> None:
    """Alerts always show. Notes give way to the title."""
    theme, y, right = painter.theme, box.top + 8, box.right
    title_width = painter.measure(title, TITLE_SIZE, face="bold")
    items = [(text, theme.alert) for text in dict.fromkeys(scene.alerts)]
    items += [(text, theme.muted) for text in dict.fromkeys(reversed(scene.notes))]
    for text, colour in items:
        width = painter.measure(text, TICK_SIZE) + 10
        if colour == theme.alert or right - width > box.left + min(title_width, box.width * 0.7):
            painter.text(right, y + 1, text, colour, TICK_SIZE, align="right")
            right -= width
    title = painter.shorten(title, right - box.left, TITLE_SIZE, face="bold")
    painter.text(box.left, y, title, theme.ink, TITLE_SIZE, face="bold")
