"""A card: one panel with its title, its notes and the checks that it failed."""

from collections.abc import Callable

from plotcast.support import notices
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.shortening import Places
from plotcast.viewer.drawing.theme import TICK_SIZE, TITLE_SIZE
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

Body = Callable[[Painter, Box, Scene], None]

ZOOMED = "zoomed"
_PADDING = 12
_TITLE_HEIGHT = 22


def draw_card(
    panels: Panels,
    painter: Painter,
    key: PanelKey,
    body: Body | None = None,
    *,
    growing: bool = False,
    has_players: bool = False,
) -> Scene:
    """Fills the painter with the panel. `body`, if given, draws in place of the kind's entry."""
    theme = painter.theme
    scene = Scene([], panels.style(key))
    inner = painter.box.inset(_PADDING, _PADDING - 2, _PADDING, _PADDING - 2)
    box = inner.inset(top=_TITLE_HEIGHT)
    painter.backdrop()
    if failures := failures_of(panels, key):
        box = _draw_failures(painter, box, failures)
    try:
        scene = panels.scene(key, theme)
        scene.growing, scene.has_players = growing, has_players
        if scene.is_empty:
            painter.paragraph(box, why_empty(panels, key), theme.muted)
        else:
            (body or key.entry.draw)(painter, box, scene)
    except Exception as error:  # noqa: BLE001 (one panel must not end the viewer)
        scene = Scene(scene.layers, scene.style)
        scene.error = f"This plot cannot be drawn: {notices.describe(error)}"
        painter.backdrop()
        painter.paragraph(box, scene.error, theme.alert)
    panels.errors[key] = scene.error
    remark(panels, key, scene)
    if failures:
        scene.alerts.insert(0, "FAILED")
        xs, ys = painter.box.grown(-1.5).outline()
        painter.line(xs, ys, theme.alert, 3)
    _draw_title(painter, inner, key.title, panels.arrangement.telling.of(key.title), scene)
    return scene


def failures_of(panels: Panels, key: PanelKey) -> list[str]:
    """Returns the texts of the checks that the panel's plots have failed."""
    failures = panels.catalog.failures
    names = filter(failures.__contains__, panels.arrangement.members[key] if failures else ())
    texts = [text for name in names for text in failures[name]]
    return list(dict.fromkeys(texts)) if key.entry.is_glob else texts


def why_empty(panels: Panels, key: PanelKey) -> str:
    if reason := panels.why_no_line(key):
        return reason
    traces = panels.traces(key)
    if any(trace.content.superseded for _, trace in traces):
        return "A resume superseded all of its values."
    if traces:
        return "It was logged, but no value has arrived."
    return "Only hidden runs or workers logged this."


def remark(panels: Panels, key: PanelKey, scene: Scene) -> None:
    """Adds to the scene the notes that every kind of panel has."""
    traces = [trace for _, trace in panels.traces(key)]
    if missing := sum(trace.content.missing for trace in traces):
        if traces[0].content.is_frame:
            scene.notes.insert(0, f"{missing:,} skipped")
        else:
            scene.alerts.append(f"{missing:,} missing")
    if superseded := sum(trace.content.superseded for trace in traces):
        scene.counts.append(f"{superseded:,} superseded")
    if panels.compares_steps(key):
        shown = len({plot.step for layer in scene.layers for plot in layer.history})
        if shown < (count := len(set(panels.steps(key)))):
            scene.counts.append(f"{shown} of {count:,} steps")
    if key in panels.view.pinned:
        scene.notes.append("pinned")
    if panels.is_zoomed(key) and not any(axes.scrolls for axes in scene.axes):
        scene.notes.append(ZOOMED)
    steps = [newest[0] for layer in scene.layers if (newest := layer.content.newest)]
    if steps and not panels.is_system(key):
        mark = "◂ " if key.name in panels.view.steps else ""
        scene.notes.append(mark + numbers.steps([max(steps)] if key.entry.is_series else steps))


def _draw_failures(painter: Painter, box: Box, failures: list[str]) -> Box:
    """Names the checks under the plot. Returns the rest of the box."""
    text = painter.shorten("✗ " + "  ✗ ".join(failures), box.width)
    painter.text(box.left, box.bottom - 6, text, painter.theme.alert)
    return box.inset(bottom=18)


def _draw_title(painter: Painter, box: Box, title: str, telling: Places, scene: Scene) -> None:
    """Draws the title and the remarks. Alerts and counts always show; notes only if they fit."""
    theme, y, right = painter.theme, box.top + 8, box.right
    title_width = painter.measure(title, TITLE_SIZE, face="bold")
    items = [(text, theme.alert) for text in dict.fromkeys(scene.alerts)]
    items += [(text, theme.muted) for text in scene.counts]
    always = len(items)
    items += [(text, theme.muted) for text in dict.fromkeys(reversed(scene.notes))]
    for place, (text, colour) in enumerate(items):
        width = painter.measure(text, TICK_SIZE) + 10
        if place < always or right - width > box.left + min(title_width, box.width * 0.7):
            painter.text(right, y + 1, text, colour, TICK_SIZE, align="right")
            right -= width
    title = painter.shorten(title, right - box.left, TITLE_SIZE, face="bold", places=telling)
    painter.text(box.left, y, title, theme.ink, TITLE_SIZE, face="bold")
    scene.title = Box(box.left, box.top - 1, right - box.left, 19)
