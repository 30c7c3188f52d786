"""Findings, as rows of characters."""

from collections.abc import Sequence

from rich.style import Style

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.viewer.dashboard.header import banner_lines
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import DIM, PLAIN, Row, span
from plotcast.viewer.state.panels import Panels


def banner_rows(panels: Panels, most: int) -> list[Row]:
    return [
        [span(f"  {line.text}", PLAIN) if line.is_detail else span(line.text, _tone(line.is_grave))]
        for line in banner_lines(panels)[:most]
    ]


def finding_rows(findings: Sequence[Finding], width: int) -> list[Row]:
    """Returns the findings in full, with their stacks."""
    rows: list[Row] = []
    for finding in findings:
        sort = "warning: " if isinstance(finding, RunWarning) else ""
        rows += cells.wrapped(sort + finding.title, width, _tone(finding.stops_run))
        for detail in finding.details:
            rows += cells.wrapped(f"  {detail}", width)
        for frame in finding.stack:
            rows += cells.wrapped(f"    {frame}", width, DIM)
    return rows


def _tone(is_grave: bool) -> Style:
    return cells.ALERT if is_grave else cells.CAUTION
