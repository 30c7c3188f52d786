"""summary.json, as docs/cli.md specifies it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from plotcast.analysis.runs.run import runs_in
from plotcast.plots import Histogram, Scalar
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

VERSION = 1


class Picture(NamedTuple):
    file: str
    error: str | None


class _PlotEntry(msgspec.Struct, frozen=True, gc=False):
    name: str
    kind: str
    file: str | None
    error: str | None
    failed_checks: Sequence[str]
    workers: msgspec.Raw


def describe_workers(panels: Panels, key: PanelKey, *, reads_files: bool) -> msgspec.Raw:
    """Returns a plot's `workers` as JSON, which takes far less memory than dicts.

    Without `reads_files`, a closed file's summary is trusted, so damage to the plot goes unseen.
    """
    facts = [
        (None if reads_files else _from_summary(panels.catalog, name, trace)) or _describe(trace)
        for name, trace in panels.traces(key)
    ]
    return msgspec.Raw(msgspec.json.encode(facts))


def encode_summary(
    panels: Panels,
    workers: Mapping[PanelKey, msgspec.Raw],
    pictures: Mapping[PanelKey, Picture],
    rejected: int,
    *,
    final: bool,
) -> bytes:
    """Returns strict JSON, in which NaN and the infinities are null."""
    runs, failures = runs_in(panels.catalog), panels.catalog.failures
    plots = []
    for key in filter(workers.__contains__, panels.keys):
        file, error = pictures.get(key, (None, None))
        plots.append(_PlotEntry(*key, file, error, failures.get(key.name, ()), workers[key]))
    summary = {
        "version": VERSION,
        "final": final,
        "runs": [run.label for run in runs],
        "run_ids": [run.id for run in runs],
        "outcomes": [run.outcome for run in runs],
        "findings": [finding.to_json() for run in runs for finding in run.findings],
        "warnings": [warning.to_json() for run in runs for warning in run.warnings],
        "workers": panels.catalog.runs.workers(),
        "plots": plots,
        "rejected_messages": rejected,
    }
    return msgspec.json.format(msgspec.json.encode(summary)) + b"\n"


def _from_summary(catalog: TraceCatalog, name: str, trace: Trace) -> dict[str, Any] | None:
    """Returns what `_describe` would, or None if only the plot's values can tell that."""
    stored = catalog.summaries_of((trace.run_id, trace.worker))
    if not (stored and trace.kind == Scalar.kind and trace.size) or name in stored.nonfinite:
        return None
    plot = stored.of(name)
    return {
        "run": trace.run,
        "worker": trace.worker,
        "count": plot.held,
        "missing": 0,
        "superseded": 0,
        "complete": True,
        "step": plot.last_step,
        "last": plot.last,
        "min": plot.min,
        "max": plot.max,
        "nonfinite": 0,
    }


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
