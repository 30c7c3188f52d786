"""How a run is going: its step, its pace, and the course of its main metrics.

The fields of these structs are the keys of `plotcast status --json`.
"""

import math
import statistics
import time
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.diagnosis.health import assess
from plotcast.analysis.runs.measures import Measure, mean_by_step, mean_of
from plotcast.analysis.runs.queries import best_first, ranked_metrics
from plotcast.analysis.runs.run import Run
from plotcast.plots import Scalar
from plotcast.plots.series import columns_of
from plotcast.sources.archive import Archive
from plotcast.store.traces import Trace

MOST_METRICS, MOST_FINDINGS = 8, 3
_BARS, _NOT_FINITE_BAR, _MOST_BARS = "▁▂▃▄▅▆▇█", "×", 16
# A trend must be this share of the value, and this many standard errors.
_LEAST_CHANGE, _LEAST_ERRORS = 0.005, 2.5
_LONGEST_TEXT = 1000

_Values = NDArray[np.float64]


class Course(msgspec.Struct, frozen=True):
    """The course of one scalar. Several workers count by their mean at each step."""

    name: str
    last: float
    last_step: int
    best: float | None
    best_step: int | None
    trend: str | None
    sparkline: str


class RunProgress(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    state: str
    """Its outcome, or "hung"."""
    workers: int
    step: int | None
    total_steps: int | None
    seconds_per_step: float | None
    seconds: float | None
    seconds_left: float | None
    metrics: list[Course]
    more_metrics: int
    findings: list[dict[str, Any]]
    more_findings: int
    warnings: list[dict[str, Any]]


def progress_of(run: Run, archive: Archive) -> RunProgress:
    """Reads the run's main metrics. The run must have been measured for its findings."""
    archive = archive.only({run.id})
    scalars = {name: 1 for name, kind in archive.kinds.items() if kind == Scalar.kind}
    names = [metric.name for metric in ranked_metrics(scalars, ())[:MOST_METRICS]]
    # The metrics that are shown may all be logged once an epoch, which would give an epoch's pace.
    pacing = [*sorted(archive.longest_scalars().difference(names)), *names]
    catalog = archive.catalog(set(pacing).__contains__)
    paces = [p for h in assess(catalog, pacing, time.time()) if (p := h.seconds_per_step)]
    pace, step, total = statistics.median(paces) if paces else None, run.step, run.total_steps
    left = None
    if run.state == "running" and pace and total and step is not None and step <= total:
        left = (total - step) * pace
    courses = (_course(name, catalog.traces(name)) for name in names)
    return RunProgress(
        id=run.id,
        name=run.name,
        state=run.state,
        workers=run.rank_count,
        step=step,
        total_steps=total,
        seconds_per_step=pace,
        seconds=run.duration,
        seconds_left=left,
        metrics=list(filter(None, courses)),
        more_metrics=len(scalars) - len(names),
        findings=list(map(_in_brief, run.findings[:MOST_FINDINGS])),
        more_findings=max(0, len(run.findings) - MOST_FINDINGS),
        warnings=list(map(_in_brief, run.warnings)),
    )


def _in_brief(finding: Finding) -> dict[str, Any]:
    facts = {key: getattr(finding, key) for key in ("kind", "worker", "step", "file", "line")}
    return facts | {"text": finding.brief[:_LONGEST_TEXT]}


def trend_of(values: _Values) -> str | None:
    """Compares the last fifth of the values with the fifth before it."""
    if not math.isfinite(values[-1]):
        return "not finite"
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return None
    count = max(1, len(values) // 5)
    recent = values[-2 * count :]
    early, late = mean_of(recent[:count]), mean_of(recent[count:])
    with np.errstate(all="ignore"):
        # The noise is taken from the differences of neighbours, which a slope does not change.
        error = float(np.diff(recent).std()) / math.sqrt(count)
    if abs(late - early) <= max(_LEAST_ERRORS * error, _LEAST_CHANGE * max(abs(early), abs(late))):
        return "flat"
    return "rising" if late > early else "falling"


def sparkline_of(values: _Values) -> str:
    """Gives each stretch of the values a bar for its mean, or a cross if any is not finite."""
    means = np.array(
        [mean_of(part) for part in np.array_split(values, min(len(values), _MOST_BARS))]
    )
    finite = means[np.isfinite(means)] / 2  # Halved, so that their range cannot overflow.
    low, span = (finite.min(), np.ptp(finite) or 1.0) if len(finite) else (0.0, 1.0)
    return "".join(
        _BARS[round((mean / 2 - low) / span * (len(_BARS) - 1))]
        if math.isfinite(mean)
        else _NOT_FINITE_BAR
        for mean in means
    )


def _course(name: str, traces: Iterable[Trace]) -> Course | None:
    series = [points for trace in traces if len(points := trace.content.points)]
    if not series:
        return None
    steps, values, _ = columns_of(mean_by_step(series))
    best, best_step = None, None
    if len(finite := np.flatnonzero(np.isfinite(values))):
        is_higher_better = best_first(Measure("summary", name)).is_descending
        row = finite[values[finite].argmax() if is_higher_better else values[finite].argmin()]
        best, best_step = float(values[row]), int(steps[row])
    last, last_step = float(values[-1]), int(steps[-1])
    return Course(name, last, last_step, best, best_step, trend_of(values), sparkline_of(values))
