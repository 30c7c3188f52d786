"""What a user can do to a view. The window, the page and the terminal all come here."""

import bisect
import contextlib
import math
from typing import Any

from msgspec.structs import replace

from plotcast.analysis.expressions.parser import parse_series
from plotcast.plots import Scalar
from plotcast.plots.style import PLAIN, Style
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.panels.scene import (
    ALL_OVERLAYS,
    ALL_ROWS,
    FIRST_VIEW,
    LEAST_ZOOM,
    MOST_ZOOM,
    Overlays,
    RowChoice,
)
from plotcast.viewer.state import frames
from plotcast.viewer.state.arrangement import matches
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.run_controls import RunControls
from plotcast.viewer.state.view import MOST_EXPRESSIONS, PanelKey

Point = tuple[float, float]

# What an option is when nobody has set it.
_DEFAULTS: dict[str, object] = {
    "x": "step",
    "xscale": "linear",
    "yscale": "linear",
    "outliers": "show",
    "workers": "auto",
    "smoothing": 0,
    "last": 0,
    "trend": 0,
    "relative": False,
}
_SHORTEST_DRAG = 10  # logical pixels
_WHEEL_PER_DOUBLING = 200  # likewise
_DEGREES_PER_PIXEL = 0.5  # as in static/cloud.js


class Controls:
    """Changes a view. A method that is given None for its panel acts on all panels."""

    def __init__(self, panels: Panels) -> None:
        self.panels = panels
        self.runs = RunControls(panels)

    def change(self, **fields: Any) -> None:
        if fields.get("paused") is False:
            fields |= {"steps": {}, "repeats": {}}
        if fields.get("filter", self.panels.view.filter) != self.panels.view.filter:
            fields |= {"page": 0}
        self.panels.view = replace(self.panels.view, **fields)
        self.panels.refresh()

    def restyle(self, panel: PanelKey | None, /, **options: Any) -> None:
        """Sets options. None gives one back to the job. Raises ValueError for a wrong value."""
        view, undone = self.panels.view, dict.fromkeys(options)
        linked = {} if panel is None and "xlim" in options else view.linked_limits
        # Limits that were chosen for one quantity make no sense for another.
        stale = {"xlim": None} if "x" in options else {"ylim": None} if "history" in options else {}
        stale |= {"ylim": None} if "relative" in options else {}
        if panel is None:
            style = _changed(view.style, options)
            styles = {name: _changed(own, stale | undone) for name, own in view.styles.items()}
        else:
            style, styles = view.style, dict(view.styles)
            if view.linked and panel.entry.has_scalars and "xlim" in options:
                quantity, limits = self.panels.quantity(panel), options["xlim"]
                _changed(PLAIN, {"xlim": limits})  # for its check
                styles, options["xlim"] = self._without_xlim(quantity), None
                linked = {
                    on_x: bounds for on_x, bounds in (linked | {quantity: limits}).items() if bounds
                }
            # A value that equals the job's is not stored, so that the job can still change it.
            for option in options.keys() & _DEFAULTS:
                if options[option] == self._unchosen(panel, option):
                    options[option] = None
            for name in (
                self.panels.arrangement.members[panel] if "panel" in options else [panel.name]
            ):
                styles[name] = _changed(styles.get(name, PLAIN), stale | options)
        styles = {name: own for name, own in styles.items() if own != PLAIN}
        self.change(style=style, styles=styles, linked_limits=linked)

    def cycle(self, panel: PanelKey | None, option: str, values: tuple[Any, ...]) -> None:
        """Sets an option to the next of the values. The job's own is among them, so it returns."""
        view, unchosen = self.panels.view, self._unchosen(panel, option)
        chosen = getattr(view.styles.get(panel.name, PLAIN) if panel else view.style, option)
        if unchosen not in values:
            values = (unchosen, *values)
        current = unchosen if chosen is None else chosen
        following = values[(values.index(current) + 1) % len(values) if current in values else 0]
        self.restyle(panel, **{option: None if following == unchosen else following})

    def pin(self, panel: PanelKey, on: bool) -> None:
        self.change(pinned=_with(self.panels.view.pinned, panel, on))

    def link(self, on: bool) -> None:
        """Links or unlinks the panels of lines. Unlinked, each has its own zoom again."""
        if on != self.panels.view.linked:
            self.change(linked=on, linked_limits={})

    def add_expression(self, text: str) -> None:
        """Gives an expression a panel at the top. Raises ValueError with the parser's message."""
        view, key = self.panels.view, PanelKey(text := text.strip(), Scalar.kind)
        if text in self.panels.arrangement.scalar_names:
            self.pin(key, True)
        else:
            parse_series(text, "", self.panels.table.vocabulary)
            if len(expressions := _with(view.expressions, text, True)) > MOST_EXPRESSIONS:
                raise ValueError(f"a view holds {MOST_EXPRESSIONS} expressions; remove one first")
            self.change(expressions=expressions)
        self.change(page=0, filter=view.filter if matches(text, view.filter) else "")

    def remove_expression(self, text: str) -> None:
        view, key = self.panels.view, PanelKey(text, Scalar.kind)
        self.change(
            expressions=_with(view.expressions, text, False),
            pinned=_with(view.pinned, key, False),
            enlarged=None if view.enlarged == key else view.enlarged,
            styles={
                name: own for name, own in view.styles.items() if text not in (name, own.panel)
            },
        )

    def add_names(self, panel: PanelKey, wanted: str) -> None:
        """Moves the scalars whose names match into this panel."""
        names = [name for name in self.panels.arrangement.scalar_names if matches(name, wanted)]
        if not (names and wanted.strip(" ,")):
            raise ValueError(f"no scalar's name matches {wanted!r}; type a part of one, or a glob")
        styles = self.panels.view.styles
        moved = {name: replace(styles.get(name, PLAIN), panel=panel.name) for name in names}
        self.change(styles=styles | moved)

    def gather(self, glob: str, together: str) -> None:
        """Shows all scalars of a glob in one panel, or with "off" gives each its own again."""
        view, key = self.panels.view, PanelKey(glob, "glob")
        arrangement = self.panels.arrangement
        if not any(arrangement.scalars_of(glob)):
            raise ValueError(f"no scalar's name matches {glob!r}; type a glob, as in layer*/loss")
        style = PLAIN if together == "off" else view.styles.get(glob, PLAIN)
        # A value that equals the job's is not stored, so that the job can still change it.
        is_own = together != (arrangement.logged_together(glob) or "off")
        style = _changed(style, {"together": together if is_own else None})
        styles = {name: own for name, own in (view.styles | {glob: style}).items() if own != PLAIN}
        if together != "off":
            self.change(styles=styles, enlarged=view.enlarged and key, page=0)
        else:
            pinned = tuple(other for other in view.pinned if other != key)
            self.change(styles=styles, enlarged=None, pinned=pinned)

    def zoom(self, panel: PanelKey, axes: Axes, start: Point, end: Point) -> None:
        if axes.scrolls or axes.turns:
            self.pan(panel, axes, start, end)
            return
        area = axes.area
        if box := selection(area, start, end):
            xs = None if box.width == area.width else (box.left, box.right)
            self._limit(
                panel, axes, xs, None if box.height == area.height else (box.top, box.bottom)
            )

    def pan(self, panel: PanelKey, axes: Axes, start: Point, end: Point) -> None:
        """Moves the view by a drag. `axes` must be those from when the drag began."""
        area, right, down = axes.area, end[0] - start[0], end[1] - start[1]
        if axes.turns:
            moves = ((axes.x.low, right), (axes.y.low, down))
            yaw, pitch = (round((a + by * _DEGREES_PER_PIXEL) % 360, 2) for a, by in moves)
            self._aim(panel, yaw=yaw, pitch=pitch)
            return
        xs = None if axes.scrolls else (area.left - right, area.right - right)
        moves_y = self._has_own_y(panel) or abs(down) > max(abs(right), _SHORTEST_DRAG)
        self._limit(panel, axes, xs, (area.top - down, area.bottom - down) if moves_y else None)

    def magnify(self, panel: PanelKey, axes: Axes, centre: Point, factor: float) -> None:
        def around(middle: float, *edges: float) -> Point:
            low, high = (middle + (edge - middle) / factor for edge in edges)
            if axes.downward and factor < 1:  # cells are whole, so a small step would round away
                return low - (edges[1] - edges[0]) / 8, high + (edges[1] - edges[0]) / 8
            return low, high

        if axes.turns:
            zoom = self.panels.view.cameras.get(panel.name, FIRST_VIEW).zoom * factor
            self._aim(panel, zoom=min(max(round(zoom, 3), LEAST_ZOOM), MOST_ZOOM))
        elif not axes.scrolls:
            area = axes.area
            ys = around(centre[1], area.top, area.bottom) if self._has_own_y(panel) else None
            self._limit(panel, axes, around(centre[0], area.left, area.right), ys)

    def wheel(self, panel: PanelKey, axes: Axes, at: Point, down: float) -> None:
        if axes.scrolls:
            self.pan(panel, axes, (0, 0), (0, -down))
        else:
            self.magnify(panel, axes, at, 2 ** (-down / _WHEEL_PER_DOUBLING))

    def reset_zoom(self, panel: PanelKey | None) -> None:
        self.restyle(panel, xlim=None, ylim=None, rows=None)
        cameras = self.panels.view.cameras.items()
        self.change(
            cameras={name: camera for name, camera in cameras if panel and name != panel.name}
        )

    def choose_overlays(self, panel: PanelKey, chosen: Overlays) -> None:
        choices = (self.panels.view.overlays | {panel.name: chosen}).items()
        self.change(
            overlays={name: overlays for name, overlays in choices if overlays != ALL_OVERLAYS}
        )

    def choose_rows(self, panel: PanelKey, chosen: RowChoice) -> None:
        choices = (self.panels.view.sheets | {panel.name: chosen}).items()
        self.change(sheets={name: rows for name, rows in choices if rows != ALL_ROWS})

    def turn_to(self, panel: PanelKey, place: int) -> None:
        """Shows the step at this place in `Panels.steps`, and pauses so that the frame stays."""
        self.change(paused=True)
        self.change(**frames.turned(self.panels.view, panel.name, self.panels.steps(panel), place))

    def turn_to_step(self, panel: PanelKey, step: int) -> None:
        """Shows the frame of that step, or else the nearest earlier one, or the first."""
        self.change(paused=True)
        self.turn_to(panel, bisect.bisect_right(self.panels.steps(panel), step) - 1)

    def place_of(self, panel: PanelKey) -> int:
        return frames.place_in(self.panels.view, panel.name, self.panels.steps(panel))

    def show_worker(self, run: str, worker: str, on: bool) -> None:
        self.change(hidden_workers=_with(self.panels.view.hidden_workers, (run, worker), not on))

    def toggle_rank(self, rank: int) -> None:
        """Hides or shows that rank in all shown runs. Named workers are counted in order."""
        view, chosen = self.panels.view, []
        by_run: dict[str, list[str]] = {}
        for run, worker in self.panels.catalog.runs.ranks():
            by_run.setdefault(run, []).append(worker)
        for run, workers in by_run.items():
            numbered = [worker for worker in workers if worker.isdecimal()]
            found = [w for w in numbered if int(w) == rank] if numbered else workers[rank:][:1]
            chosen += [(run, worker) for worker in found if run in self.panels.selection.shown]
        others = tuple(worker for worker in view.hidden_workers if worker not in chosen)
        is_hidden = set(chosen) <= set(view.hidden_workers)
        self.change(hidden_workers=others if is_hidden else (*others, *chosen))

    def _aim(self, panel: PanelKey, **changes: float) -> None:
        cameras = dict(self.panels.view.cameras)
        cameras[panel.name] = replace(cameras.get(panel.name, FIRST_VIEW), **changes)
        self.change(
            cameras={name: camera for name, camera in cameras.items() if camera != FIRST_VIEW}
        )

    def _unchosen(self, panel: PanelKey | None, option: str) -> object:
        """Returns what an option would be without the user's choice for this panel, or all."""
        panels, style = self.panels, PLAIN
        if panel:
            style = panels.arrangement.style(panel, replace(panels.view, styles={}))
        if (value := getattr(style, option)) is not None:
            return value
        if option != "history":
            return _DEFAULTS[option]
        if panel is None:
            return len(panels.selection.shown) == 1
        if panel.entry.compares_steps:
            return False
        is_apart = panels.style(panel).workers == "each"
        return len({(t.run_id, is_apart and t.worker) for _, t in panels.traces(panel)}) == 1

    def _without_xlim(self, quantity: str) -> dict[str, Style]:
        """Returns the view's styles, less the x limits of panels with this quantity on x."""
        styles = dict(self.panels.view.styles)
        for name, style in styles.items():
            keys = (PanelKey(name, Scalar.kind), PanelKey(name, "glob"))
            if any(key in self.panels and self.panels.quantity(key) == quantity for key in keys):
                styles[name] = replace(style, xlim=None)
        return styles

    def _has_own_y(self, panel: PanelKey) -> bool:
        """Returns False for lines whose y range follows whatever is in view."""
        style = self.panels.style(panel)
        is_map = panel.entry.is_glob and style.together != "lines"
        return is_map or not panel.entry.has_scalars or style.ylim is not None

    def _limit(self, panel: PanelKey, axes: Axes, xs: Point | None, ys: Point | None) -> None:
        limits = {}
        if xs:
            limits["xlim"] = _tidy(*(axes.origin + axes.x_at(x) for x in xs))
        if ys:
            option = "rows" if panel.entry.is_glob and axes.downward else "ylim"
            limits[option] = _tidy(*sorted(map(axes.y_at, ys)))
        with contextlib.suppress(ValueError):  # it is zoomed as far as floats go
            self.restyle(panel, **limits)


def selection(area: Box, start: Point, end: Point) -> Box | None:
    """Returns the box that a drag zooms to. A direction in which it hardly moved stays whole."""
    left, right = sorted(min(max(x, area.left), area.right) for x in (start[0], end[0]))
    top, bottom = sorted(min(max(y, area.top), area.bottom) for y in (start[1], end[1]))
    box = area
    if right - left >= _SHORTEST_DRAG:
        box = box._replace(left=left, width=right - left)
    if bottom - top >= _SHORTEST_DRAG:
        box = box._replace(top=top, height=bottom - top)
    return None if box == area else box


def _changed(style: Style, options: dict[str, Any]) -> Style:
    changed = replace(style, **options)
    changed.__post_init__()  # older versions of msgspec leave this out
    return changed


def _with(items: tuple[Any, ...], item: object, is_in: bool) -> tuple[Any, ...]:
    if is_in:
        return items if item in items else (*items, item)
    return tuple(other for other in items if other != item)


def _tidy(low: float, high: float) -> Point:
    """Drops digits that are far below a pixel, since limits end up in addresses and forms."""
    if not 0 < high - low < math.inf:
        return low, high
    digits = 4 - math.floor(math.log10(high - low))
    return round(low, digits) if abs(low) > high - low else float(f"{low:.5g}"), round(high, digits)
