"""A panel: one plot of all workers, on a card with a title."""

import functools
from collections import Counter
from typing import NamedTuple

from plotcast import notices
from plotcast.store.catalog import Catalog, Trace, WorkerKey, natural_order
from plotcast.viewer.drawing import numbers, theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import Colour
from plotcast.viewer.panels import DRAWERS
from plotcast.viewer.panels.layers import Layer, Remarks

_PADDING = 12
_TITLE_HEIGHT = 22


class PanelKey(NamedTuple):
    """Two workers may use one name for different kinds, and then each kind has a panel."""

    name: str
    kind: str


class Panels:
    """Which panels a board has, and how its workers look on them."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.looks: dict[WorkerKey, tuple[str, Colour]] = {}
        self._colours: dict[WorkerKey, int] = {}
        self._kinds: dict[str, tuple[int, set[str]]] = {}
        self.keys: list[PanelKey] = []

    def refresh(self) -> None:
        """Call this after the catalog changed."""
        if self.catalog.worker_count != len(self.looks):
            self._assign_looks()
        grew = False
        for name, revision in self.catalog.revisions.items():
            seen, known = self._kinds.get(name, (0, set()))
            if seen != revision:
                kinds = {trace.content.kind for trace in self.catalog.traces(name)}
                self._kinds[name] = (revision, kinds)
                grew |= kinds != known
        if grew:
            keys = (PanelKey(name, k) for name, (_, kinds) in self._kinds.items() for k in kinds)
            self.keys = sorted(keys, key=_dashboard_order)

    def version(self, key: PanelKey) -> tuple[int, int]:
        """Changes whenever the panel would look different."""
        return self.catalog.revisions[key.name], len(self.looks)

    def traces(self, key: PanelKey) -> list[Trace]:
        return [each for each in self.catalog.traces(key.name) if each.content.kind == key.kind]

    def draw(self, painter: Painter, key: PanelKey) -> str | None:
        """Fill the painter with the panel. Returns why it could not be drawn, or None."""
        traces = self.traces(key)
        layers = [
            Layer(trace.run, *self.looks[trace.run, trace.worker], trace.content)
            for trace in traces
            if trace.content.plots or len(trace.content.points)
        ]
        remarks = Remarks()
        inner = painter.box.inset(_PADDING, _PADDING - 2, _PADDING, _PADDING - 2)
        body = inner.inset(top=_TITLE_HEIGHT)
        _draw_card(painter)
        if not layers:
            painter.paragraph(body, "It was logged, but no value has arrived.", theme.MUTED)
        else:
            try:
                DRAWERS[key.kind](painter, body, layers, remarks)
            except Exception as error:  # noqa: BLE001 (one panel must not end the viewer)
                remarks.error = f"This plot cannot be drawn: {notices.describe(error)}"
                _draw_card(painter)
                painter.paragraph(body, remarks.error, theme.ALERT)
            remarks.notes.append(f"step {numbers.integer(max(layer.step for layer in layers))}")
        if missing := sum(trace.content.missing for trace in traces):
            if traces[0].content.is_frame:
                remarks.notes.insert(0, f"{missing:,} skipped")
            else:
                remarks.alerts.append(f"{missing:,} missing")
        _draw_title(painter, inner, key.name, remarks)
        return remarks.error

    def _assign_looks(self) -> None:
        """A worker keeps its colour, and a rank gets the same one in every viewer if it is free."""
        workers = [(status.run, status.worker) for status in self.catalog.workers()]
        runs = [run for run, _ in workers]
        palette = range(len(theme.WORKER_COLOURS))
        uses = Counter(self._colours.values())
        for run, worker in workers:
            if (run, worker) not in self._colours:
                wished = [int(worker) % len(palette)] if worker.isdecimal() else []
                self._colours[run, worker] = min((*wished, *palette), key=uses.__getitem__)
                uses[self._colours[run, worker]] += 1
            if runs[0] == runs[-1]:
                label = worker if len(workers) > 1 else ""
            else:
                label = run if runs.count(run) == 1 else f"{run} · {worker}"
            self.looks[run, worker] = (label, theme.WORKER_COLOURS[self._colours[run, worker]])


def _dashboard_order(key: PanelKey) -> tuple[int, bool, bool, str]:
    """Scalars first; among them losses first and timings last."""
    timing, loss = key.name.startswith("time/"), "loss" in key.name.lower()
    return list(DRAWERS).index(key.kind), timing, not loss, natural_order(key.name)


def _draw_card(painter: Painter) -> None:
    painter.pixels[:] = _blank_card(*painter.size_of(painter.box), painter.scale)


@functools.lru_cache(maxsize=4)
def _blank_card(width: int, height: int, scale: float) -> Pixels:
    painter = Painter(width, height, scale)
    painter.clear(theme.PAGE)
    painter.rounded(painter.box, 8, theme.BORDER)
    painter.rounded(painter.box.inset(1, 1, 1, 1), 7, theme.CARD)
    return painter.pixels.copy()


def _draw_title(painter: Painter, box: Box, name: str, remarks: Remarks) -> None:
    """Alerts always show. Notes give way to the name."""
    y, right = box.top + 8, box.right
    name_width = painter.measure(name, theme.TITLE_SIZE, bold=True)
    items = [(text, theme.ALERT) for text in dict.fromkeys(remarks.alerts)]
    items += [(text, theme.MUTED) for text in dict.fromkeys(reversed(remarks.notes))]
    for text, colour in items:
        width = painter.measure(text, theme.TICK_SIZE) + 10
        if colour == theme.ALERT or right - width > box.left + min(name_width, box.width * 0.7):
            painter.text(right, y + 1, text, colour, theme.TICK_SIZE, align="right")
            right -= width
    title = painter.shorten(name, right - box.left, theme.TITLE_SIZE, bold=True)
    painter.text(box.left, y, title, theme.INK, theme.TITLE_SIZE, bold=True)
