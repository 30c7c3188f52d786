"""summary.json, as docs/cli.md specifies it."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from plotcast.analysis.runs.run import runs_in
from plotcast.plots import Histogram
from plotcast.store.traces import Trace
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

VERSION = 1


class PlotSummary(msgspec.Struct, frozen=True):
    name: str
    kind: str
    file: str
    error: str | None
    failed_checks: list[str]
    workers: list[dict[str, Any]]


def summarise_plot(panels: Panels, key: PanelKey, file: str, error: str | None) -> PlotSummary:
    failures = list(panels.catalog.failures.get(key.name, ()))
    return PlotSummary(
        *key, file, error, failures, [_describe(trace) for _, trace in panels.traces(key)]
    )


def encode_summary(
    panels: Panels, plots: Mapping[PanelKey, PlotSummary], rejected: int, *, final: bool
) -> bytes:
    """Returns strict JSON, in which NaN and the infinities are null."""
    runs = runs_in(panels.catalog)
    summary = {
        "version": VERSION,
        "final": final,
        "runs": [run.label for run in runs],
        "run_ids": [run.id for run in runs],
        "outcomes": [run.outcome for run in runs],
        "findings": [finding.to_json() for run in runs for finding in run.findings],
        "workers": panels.catalog.runs.workers(),
        "plots": [plots[key] for key in panels.keys if key in plots],
        "rejected_messages": rejected,
    }
    return msgspec.json.format(msgspec.json.encode(summary)) + b"\n"


def _describe(trace: Trace) -> dict[str, Any]:
    """Returns one worker's entry under a plot."""
    content = trace.content
    facts: dict[str, Any] = {
        "run": trace.run,
        "worker": trace.worker,
        "count": len(content.points) + len(content.plots),
        "missing": content.missing,
        "superseded": content.superseded,
    }
    if not content.is_frame:
        facts["complete"] = content.missing == 0
    if content.plots:
        facts["step"] = content.plots[-1].step
        if isinstance(content.plots[-1], Histogram):
            facts["nonfinite"] = content.plots[-1].nonfinite
    elif len(content.points):
        values = content.points["value"]
        facts["step"], facts["last"], _ = content.points[-1].item()
        facts["min"], facts["max"] = finite_range(values) or (None, None)
        facts["nonfinite"] = len(values) - int(np.count_nonzero(np.isfinite(values)))
    return facts
