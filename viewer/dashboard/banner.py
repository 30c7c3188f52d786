"""The findings, between the header and the panels."""

from typing import NamedTuple

from plotcast.analysis.diagnosis.finding import STOPS
from plotcast.support.notices import printable
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TITLE_SIZE, faded
from plotcast.viewer.state.panels import Panels

_MOST_FINDINGS, _MOST_DETAILS = 4, 3
_LINE_HEIGHT, _PADDING = 20, 6


class BannerLine(NamedTuple):
    text: str
    is_grave: bool
    is_detail: bool = False


def banner_lines(panels: Panels) -> list[BannerLine]:
    """The first finding in full, and a line for each of the next."""
    findings, lines = panels.findings(), list[BannerLine]()
    for finding in findings[:_MOST_FINDINGS]:
        run = f"{printable(finding.run)}: " if len(panels.catalog.runs.started) > 1 else ""
        headline, *details = [finding.brief] if lines else finding.text.split("\n")
        is_grave = finding.kind in STOPS
        lines.append(BannerLine(run + headline, is_grave))
        lines += [BannerLine(each, is_grave, True) for each in details[:_MOST_DETAILS]]
    if more := len(findings[_MOST_FINDINGS:]):
        lines.append(BannerLine(f"and {more:,} more; see plotcast why", False, True))
    return lines


def banner_height(panels: Panels, gap: int) -> int:
    """With the gap below it."""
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
