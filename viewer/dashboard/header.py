"""What stands above the panels: a strip with the runs and their workers, and then the findings."""

from collections import Counter
from typing import NamedTuple

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.support import notices
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import HEADING_SIZE, TITLE_SIZE, faded
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.scene import Look
from plotcast.viewer.panels.workers import condition_colour, condition_text
from plotcast.viewer.state.panels import Panels

_MOST_CHIPS = 32  # More would never fit.
_MOST_FINDINGS, _MOST_DETAILS = 4, 3
_LINE_HEIGHT, _PADDING = 20, 6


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
    if x + sum(chip.width for chip in chips) > right:
        # There is no room for a chip each, so all are counted, and only those in trouble get one.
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
    """One worker's badge and condition, measured but not yet drawn."""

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


class BannerLine(NamedTuple):
    text: str
    is_grave: bool
    is_detail: bool = False


def banner_lines(panels: Panels) -> list[BannerLine]:
    """Returns the first finding in full, and one line for each of the next few."""
    findings, lines = panels.findings(), list[BannerLine]()
    for finding in findings[:_MOST_FINDINGS]:
        run = f"{notices.printable(finding.run)}: " if len(panels.catalog.runs.started) > 1 else ""
        headline, details = (finding.brief, ()) if lines else (finding.headline, finding.details)
        sort = "warning: " if isinstance(finding, RunWarning) else ""
        lines.append(BannerLine(sort + run + headline, finding.stops_run))
        lines += [BannerLine(detail, finding.stops_run, True) for detail in details[:_MOST_DETAILS]]
    if more := len(findings[_MOST_FINDINGS:]):
        lines.append(BannerLine(f"and {more:,} more; see plotcast why", False, True))
    return lines


def banner_height(panels: Panels, gap: int) -> int:
    """Returns the height of the findings with the gap below them, or 0 if there are none."""
    count = len(banner_lines(panels))
    return count * _LINE_HEIGHT + 2 * _PADDING + gap if count else 0


def draw_banner(painter: Painter, box: Box, panels: Panels) -> None:
    theme, lines = painter.theme, banner_lines(panels)
    colours = [theme.alert if line.is_grave else theme.caution for line in lines]
    painter.rounded(box, 8, faded(colours[0], 0.12))
    for number, (line, colour) in enumerate(zip(lines, colours, strict=True)):
        x = box.left + (28 if line.is_detail else 12)
        y = box.top + _PADDING + (number + 0.5) * _LINE_HEIGHT
        if line.is_detail:
            text = painter.shorten(line.text, box.right - x - 12, TITLE_SIZE)
            painter.text(x, y, text, theme.ink, TITLE_SIZE)
        else:
            text = painter.shorten(line.text, box.right - x - 12, TITLE_SIZE, face="bold")
            painter.text(x, y, text, colour, TITLE_SIZE, face="bold")
