"""Findings, as rows of characters."""

from collections.abc import Sequence

from rich.style import Style

from plotcast.analysis.diagnosis.finding import STOPS, Finding
from plotcast.viewer.dashboard.banner import banner_lines
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import DIM, PLAIN, Row, span
from plotcast.viewer.state.panels import Panels


def banner_rows(panels: Panels, most: int) -> list[Row]:
    return [
        [span(f"  {each.text}", PLAIN) if each.is_detail else span(each.text, _tone(each.is_grave))]
        for each in banner_lines(panels)[:most]
    ]


def finding_rows(findings: Sequence[Finding], width: int) -> list[Row]:
    """Whole, with their stacks."""
    rows: list[Row] = []
    for finding in findings:
        headline, _, details = finding.report.partition("\n")
        rows += cells.wrapped(headline, width, _tone(finding.kind in STOPS))
        rows += cells.wrapped(details, width) if details else []
        rows += [
            row for frame in finding.stack for row in cells.wrapped(f"    {frame}", width, DIM)
        ]
    return rows


def _tone(is_grave: bool) -> Style:
    return cells.ALERT if is_grave else cells.CAUTION
