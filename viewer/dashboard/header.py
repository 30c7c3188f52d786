"""The strip above the panels: the runs, and how each worker is doing."""

from collections import Counter

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.support import notices
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import HEADING_SIZE, faded
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.scene import Look
from plotcast.viewer.panels.workers import condition_colour, condition_text
from plotcast.viewer.state.panels import Panels

_MOST_CHIPS = 32  # more never fit


def draw_header(painter: Painter, box: Box, panels: Panels, note: str) -> None:
    theme, y, workers = painter.theme, box.middle[1], panels.health()
    known = panels.catalog.runs
    shown = [run for run in known.ids() if run in panels.selection.shown]
    runs = list(map(known.label, shown))
    if painter.measure(", ".join(runs), HEADING_SIZE, face="bold") > box.width * 0.35:
        names = Counter(map(known.name, shown))
        runs = [name if count == 1 else f"{name}: {count} runs" for name, count in names.items()]
    title = painter.shorten(
        ", ".join(runs) or "plotcast", box.width * 0.35, HEADING_SIZE, face="bold"
    )
    x = box.left + painter.text(box.left, y, title, theme.ink, HEADING_SIZE, face="bold") + 20
    note = painter.shorten(note, box.right - x)
    right = box.right - painter.text(box.right, y, note, theme.muted, align="right") - 16
    labels = tuple(tag.label for tag in panels.labels.workers.values())
    chips = [_Chip(painter, panels, health, labels) for health in workers[:_MOST_CHIPS]]
    if x + sum(chip.width for chip in chips) > right:  # count them all, and name those in trouble
        counts = Counter(health.condition for health in workers)
        summary = ", ".join(f"{count:,} {condition}" for condition, count in counts.items())
        summary = f"{notices.counted(len(workers), 'worker')}: {summary}"
        if x + painter.measure(summary) > right:
            return
        x += painter.text(x, y + 1, summary) + 16
        troubled = [health for health in workers if health.is_troubled]
        troubled.sort(key=lambda health: gravest_first(health.condition))
        chips = [_Chip(painter, panels, health, labels) for health in troubled[:_MOST_CHIPS]]
    for chip in chips:
        if x + chip.width > right + 16:
            break
        indent = draw_badge(painter, x, y + 1, chip.look) + 5 if chip.look.label else 0
        painter.text(x + indent, y + 1, chip.text, chip.colour)
        x += chip.width


class _Chip:
    def __init__(
        self, painter: Painter, panels: Panels, health: Health, among: tuple[str, ...]
    ) -> None:
        theme = painter.theme
        self.look = shortened(
            painter, panels.labels.workers[health.run_id, health.worker].look(theme), 140, among
        )
        self.text, self.colour = condition_text(health), condition_colour(health, theme)
        if not panels.shows(health.run_id, health.worker):
            self.look = Look(self.look.label, faded(self.look.colour, 0.3))
            self.text = self.text if health.is_troubled else "hidden"
            self.colour = self.colour if health.is_troubled else theme.muted
        self.width = badge_width(painter, self.look.label) + painter.measure(self.text) + 20
