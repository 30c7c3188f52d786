"""The keys that the window, the page and the terminal have in common."""

from collections.abc import Iterable, Iterator

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.state.controls import Controls, Point
from plotcast.viewer.state.view import PanelKey

HELP = (
    ("drag", "zoom; with Shift, pan; turn a cloud"),
    ("+  −  z", "zoom in and out at the pointer, and back"),
    ("Shift + arrows", "pan, or scroll a table"),
    ("Enter  Esc", "enlarge a panel, and go back"),
    ("s", "smoothing"),
    ("l  k", "log y, log x"),
    ("t  e", "on x: steps or time; each scalar in turn"),
    ("o", "leave outliers off the y axis"),
    ("n", "the last points only"),
    ("r", "trend"),
    ("m", "workers apart or merged"),
    ("g", "all like names in one panel: heat map, lines, apart"),
    ("b", "there, each name relative to its typical size"),
    ("h", "histograms and tables over time"),
    ("capitals", "the same for all panels"),
    ("i", "pin a panel to the top"),
    ("x", "one zoom for all panels"),
    ("c", "combine names that end alike"),
    ("y", "system metrics"),
    ("0 to 9", "hide or show that rank"),
    ("u  a", "one run at a time; show all"),
    ("Space", "pause"),
    (",  .", "earlier and later frames"),
    ("/", "filter by name"),
    ("d", "light or dark"),
    ("p", "save the plots as a PDF"),
)

_CYCLES: dict[str, tuple[str, tuple[object, ...]]] = {
    "s": ("smoothing", (0.0, 0.6, 0.9, 0.99)),
    "l": ("yscale", ("linear", "log")),
    "k": ("xscale", ("linear", "log")),
    "t": ("x", ("step", "time")),
    "o": ("outliers", ("show", "ignore")),
    "n": ("last", (0, 1000, 100)),
    "r": ("trend", (0, 1, 2, 3)),
    "m": ("workers", ("auto", "merged", "each")),
    "h": ("history", (True, False)),
    "b": ("relative", (False, True)),
}
_COUNTERS = tuple(
    word + ending
    for word in ("epoch", "token", "sample", "example", "episode", "flop", "iteration")
    for ending in ("", "s", "_seen", "s_seen")
)
_PANS = {"shift+left": (1, 0), "shift+right": (-1, 0), "shift+up": (0, 1), "shift+down": (0, -1)}
_ZOOMS = {"+": 2.0, "=": 2.0, "-": 0.5}


def press(
    controls: Controls, key: str, panel: PanelKey | None, axes: Axes | None, at: Point | None = None
) -> None:
    """Acts on a key, which is named as matplotlib names it.

    `panel` and `axes` are what it is aimed at. `at` is the pointer, in logical pixels from the
    panel's corner.
    """
    view = controls.panels.view
    if key.isupper():
        key, panel = key.lower(), None
    if key in _CYCLES:
        option, values = _CYCLES[key]
        if panel is None or option in panel.entry.options:
            controls.cycle(panel, option, values)
    elif key == "e":
        if panel is None or panel.entry.has_lines:
            names = controls.panels.arrangement.scalar_names
            controls.cycle(panel, "x", tuple(dict.fromkeys(["step", *counters(names), *names])))
    elif key.isdecimal():
        controls.toggle_rank(int(key))
    elif key == "z":
        controls.reset_zoom(panel)
    elif key == "u":
        _next_run(controls)
    elif key == "a":
        controls.change(hidden_workers=())
        controls.runs.show_all()
    elif key == "c":
        controls.change(combine=not view.combine)
    elif key == "x":
        controls.link(not view.linked)
    elif key == "y":
        controls.change(system=not view.system)
    elif key == " ":
        controls.change(paused=not view.paused)
    elif key == "d":
        controls.change(theme="light" if view.theme == "dark" else "dark")
    elif key == "escape":
        controls.change(enlarged=None, filter=view.filter if view.enlarged else "")
    elif key == "enter":
        controls.change(enlarged=None if view.enlarged else panel)
    elif panel is not None:
        _press_on(controls, key, panel, axes, at)


def counters(names: Iterable[str]) -> Iterator[str]:
    """Yields the names that are likely to be wanted on x, such as `epoch`."""
    return (name for name in names if name.lower().endswith(_COUNTERS))


def _press_on(
    controls: Controls, key: str, panel: PanelKey, axes: Axes | None, at: Point | None
) -> None:
    if key == "i":
        controls.pin(panel, panel not in controls.panels.view.pinned)
    elif key == "g" and panel.entry.is_glob:
        is_map = controls.panels.style(panel).together == "heatmap"
        controls.gather(panel.name, "lines" if is_map else "off")
    elif key == "g" and (glob := controls.panels.arrangement.natural_glob(panel)):
        controls.gather(glob, "heatmap")
    elif key in (",", ".") and controls.panels.steps(panel):
        controls.turn_to(panel, controls.place_of(panel) + (1 if key == "." else -1))
    elif axes and key in _ZOOMS:
        centre = at if at and axes.area.holds(*at) else axes.area.middle
        controls.magnify(panel, axes, centre, _ZOOMS[key])
    elif axes and key in _PANS:
        right, down = _PANS[key]
        controls.pan(
            panel, axes, (0, 0), (right * axes.area.width / 4, down * axes.area.height / 4)
        )


def _next_run(controls: Controls) -> None:
    """Shows the next run alone, and after the last run all of them."""
    runs, shown = [run.id for run in controls.panels.table.rows], controls.panels.selection.shown
    places = [place for place, run in enumerate(runs) if run in shown]
    place = places[0] + 1 if len(places) == 1 else 0
    if place < len(runs):
        controls.runs.show_only([runs[place]])
    else:
        controls.runs.show_all()
