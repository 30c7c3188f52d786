"""Marks on a panel of scalars, at the steps of its runs' findings, warnings and resumes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.store.runs import Runs
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour, Theme, faded
from plotcast.viewer.lines.line import Line

_MOST_MARKS = 24  # More would hide the lines.
_LABEL_HEIGHT, _LABEL_ROWS = 13, 3
_Tone = Literal["alert", "caution", "muted"]


class StepMark(NamedTuple):
    step: int
    label: str
    tone: _Tone

    def colour(self, theme: Theme) -> Colour:
        return {"alert": theme.alert, "caution": theme.caution, "muted": theme.muted}[self.tone]


MarksByRun = Mapping[str, Sequence[StepMark]]


def marks_by_run(registry: Runs, findings: Iterable[Finding]) -> MarksByRun:
    """Returns the marks of the runs that have any. `findings` include the warnings."""
    marks: dict[str, dict[StepMark, None]] = {}
    for finding in findings:
        if finding.step is not None:
            is_mild = isinstance(finding, RunWarning) or finding.kind == "alert"
            mark = StepMark(finding.step, finding.kind, "caution" if is_mild else "alert")
            marks.setdefault(finding.run_id, {})[mark] = None
    for worker in registry.arrivals:
        for process in registry.processes_of(worker)[1:]:
            membership = registry.memberships[process]
            step = membership.began if membership.purge_step is None else membership.purge_step
            if step is not None:
                marks.setdefault(worker[0], {})[StepMark(step, "resumed", "muted")] = None
    return {run_id: list(own) for run_id, own in marks.items()}


def placed(
    marks: MarksByRun, lines: Mapping[str, Line], origin: int | None
) -> list[tuple[float, StepMark]]:
    """Returns the x of each mark of the runs in `lines`, the gravest first.

    `origin` is the step at x = 0. Where x is no step it is None, and a mark stands at the first
    point of its run's line that is at or past its step.
    """
    found: dict[tuple[float, StepMark], None] = {}
    for run_id in filter(marks.__contains__, lines):
        for mark in marks[run_id]:
            if origin is not None:
                found[float(mark.step - origin), mark] = None
            elif len(rows := np.flatnonzero(lines[run_id].points["step"] >= mark.step)):
                found[lines[run_id].x_of(int(rows[0])), mark] = None
    return sorted(found, key=lambda pair: pair[1].tone)


def in_sight(axes: Axes, marks: Sequence[tuple[float, StepMark]]) -> list[tuple[float, StepMark]]:
    """Turns each x into a position, and keeps the first few marks that are on the axes."""
    places = axes.xs(np.array([x for x, _ in marks])).tolist()
    left, right = axes.area.left - 0.5, axes.area.right + 0.5
    seen = [(x, mark) for x, (_, mark) in zip(places, marks, strict=True) if left <= x <= right]
    return seen[:_MOST_MARKS]


def draw_step_marks(painter: Painter, axes: Axes, marks: Sequence[tuple[float, StepMark]]) -> None:
    """Draws a dashed rule for each mark, and its label at the top where there is room."""
    area, theme, seen = axes.area, painter.theme, in_sight(axes, marks)
    for x, mark in seen:
        colour = faded(mark.colour(theme), 0.8)
        painter.line(np.array([x, x]), np.array([area.top, area.bottom]), colour, 1, dashed=True)
    rows: list[list[Box]] = [[] for _ in range(_LABEL_ROWS if area.height > 100 else 1)]
    for x, mark in seen:
        width = painter.measure(mark.label, TICK_SIZE) + 4
        # What a mark tells of is to its right, so the label keeps to the left.
        left = x - width - 2 if x - width - 2 >= area.left else x + 2
        for number, taken in enumerate(rows):
            box = Box(left, area.top + number * _LABEL_HEIGHT, width, _LABEL_HEIGHT)
            if all(box.right < other.left or other.right < box.left for other in taken):
                taken.append(box)
                painter.rectangle(box, faded(theme.card, 0.75))
                painter.text(left + 2, box.middle[1], mark.label, mark.colour(theme), TICK_SIZE)
                break
