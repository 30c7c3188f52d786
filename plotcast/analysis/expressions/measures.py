"""Takes the measures that expressions mention, from each worker's plots."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plotcast.analysis.diagnosis.logged import Logged
from plotcast.analysis.expressions.syntax import FINDINGS, SUMMARY, Measure
from plotcast.errors import RecordingError
from plotcast.plots import Histogram, Scalar, Tensors
from plotcast.plots.style import is_plot
from plotcast.store.runs import WorkerKey
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices

_KINDS = {"finite": (Scalar.kind, Histogram.kind, Tensors.kind)}
_SUMMARISED = ("first", "last", "min", "max", "count", "summary")


class Measured(NamedTuple):
    """One measure of one worker's plot."""

    name: str
    worker: str
    value: float | None
    """For a predicate, whether it holds. None if there is none; `detail` then says why."""
    detail: str = ""
    step: int | None = None
    is_final: bool = False
    """No later point can mend it."""
    missing: int = 0
    superseded: int = 0


class Measurements:
    """It is given catalogs one after the other, each with some of the plots."""

    def __init__(self, values: Iterable[object]) -> None:
        values = list(values)
        self.logged = Logged()
        self.lacking = Counter[str]()
        """By run: the scalar points that are missing, if findings are asked for."""
        self._has_findings = FINDINGS in values or SUMMARY in values
        self._found: dict[Measure, dict[str, list[Measured]]] = {
            value: {} for value in values if isinstance(value, Measure)
        }
        self._summaries: dict[str, Mapping[str, Summaries]] = {}

    def add_summaries(self, run: str, by_worker: Mapping[str, Summaries]) -> None:
        """Of that run's values, only those that `needs_values` names have to be added."""
        self._summaries[run] = by_worker
        for worker, summaries in by_worker.items():
            self.logged.add_summaries((run, worker), summaries)

    def needs_values(self, name: str) -> bool:
        is_measured = any(m.function not in _SUMMARISED and m.matches(name) for m in self._found)
        return is_measured or (self._has_findings and name in self.logged.undecided)

    @property
    def reads_values(self) -> bool:
        is_measured = any(each.function not in _SUMMARISED for each in self._found)
        return is_measured or (self._has_findings and bool(self.logged.undecided))

    def wants(self, name: str) -> bool:
        return self._has_findings or any(measure.matches(name) for measure in self._found)

    def has(self, measure: Measure) -> bool:
        return measure in self._found

    def of(self, measure: Measure, run: str) -> list[Measured]:
        if measure.function in _SUMMARISED and run in self._summaries:
            return list(_from_summaries(measure, self._summaries[run]))
        return self._found[measure].get(run, [])

    def add(self, catalog: TraceCatalog, runs: Collection[str] | None = None) -> None:
        """A glob passes over the kinds that its function is not for. `runs` are of a live one."""
        if runs is None:
            self.logged.add(catalog)
        if self._has_findings and runs is None:
            for trace in (t for name in catalog.revisions for t in catalog.traces(name)):
                if trace.content.missing and trace.content.kind == Scalar.kind:
                    self.lacking[trace.run_id] += trace.content.missing
        elif self._has_findings:
            self.logged = Logged(catalog)
        for measure, by_run in self._found.items():
            for name in filter(measure.matches, catalog.revisions):
                for trace in (t for t in catalog.traces(name) if runs is None or t.run_id in runs):
                    if found := _of_trace(measure, name, trace):
                        by_run.setdefault(trace.run_id, []).append(found)


class RunMeasurements(Measurements):
    """Of one run in a viewer. Each measure is taken when it is first asked for."""

    def __init__(self, catalog: TraceCatalog, workers: Sequence[WorkerKey], logged: Logged) -> None:
        super().__init__(())
        self.logged = logged
        self._catalog, self._workers = catalog, workers
        self._taken: dict[Measure, list[Measured]] = {}
        self._by_worker = {w[1]: each for w in workers if (each := catalog.summaries_of(w))}
        self.is_stored = len(self._by_worker) == len(workers)

    def has(self, measure: Measure) -> bool:
        return True

    def of(self, measure: Measure, run: str) -> list[Measured]:
        if measure not in self._taken:
            self._taken[measure] = list(self._take(measure))
        return self._taken[measure]

    def _take(self, measure: Measure) -> Iterator[Measured]:
        if self.is_stored and measure.function in _SUMMARISED:
            yield from _from_summaries(measure, self._by_worker)
            return
        catalog = self._catalog
        names = filter(measure.matches, catalog.revisions) if measure.is_glob else [measure.name]
        for name, worker in itertools.product(filter(is_plot, names), self._workers):
            trace = catalog.trace_of(name, worker)
            if trace and (found := _of_trace(measure, name, trace)):
                yield found


def _of_trace(measure: Measure, name: str, trace: Trace) -> Measured | None:
    content, blank = trace.content, Measured(name, trace.worker, None)
    if measure.function == "count" or content.kind in _KINDS.get(measure.function, (Scalar.kind,)):
        return _measure(measure.function, content, blank)
    return None if measure.is_glob else _of_another_kind(content.kind, blank)


def _of_another_kind(kind: str, blank: Measured) -> Measured:
    return blank._replace(detail=f"it was logged by {kind}(), not scalar()", is_final=True)


def _from_summaries(measure: Measure, by_worker: Mapping[str, Summaries]) -> Iterator[Measured]:
    names: Iterable[str] = [measure.name]
    if measure.is_glob:
        listed = dict.fromkeys(name for each in by_worker.values() for name in each.layout)
        names = listed if measure.name == "*" else filter(measure.matches, listed)
    function = "last" if measure.function == "summary" else measure.function
    for name in filter(is_plot, names):
        for worker, summaries in by_worker.items():
            if name not in summaries.layout:
                continue
            kind, own = summaries.layout[name][1], summaries.of(name)
            if function == "count":
                yield Measured(name, worker, own.logged + own.dropped)
            elif kind == Scalar.kind and own.held:
                value, step = getattr(own, function), getattr(own, f"{function}_step")
                yield Measured(name, worker, value, "", step, function == "first")
            elif kind != Scalar.kind and not measure.is_glob:
                yield _of_another_kind(kind, Measured(name, worker, None))


def mean_of(values: Any) -> float:
    with np.errstate(all="ignore"):
        mean = float(values.mean())
        return mean if math.isfinite(mean) else float((values / len(values)).sum())


def _measure(function: str, content: Snapshot, blank: Measured) -> Measured:
    values = content.points["value"]
    if function == "count":  # what was skipped or thinned was logged all the same
        return blank._replace(value=content.count + content.missing, superseded=content.superseded)
    blank = blank._replace(missing=content.missing, superseded=content.superseded)
    if content.newest is None:
        return blank._replace(detail="it was logged, but no value of it is here")
    if function == "finite":
        return _finite(content, blank)
    if function == "falls":
        if len(values) < 2:
            return blank._replace(detail="it has only one point")
        tenth = max(1, len(values) // 10)
        early, late = mean_of(values[:tenth]), mean_of(values[-tenth:])
        return blank._replace(value=late < early, detail=f"from {early:.6g} to {late:.6g}")
    if function == "mean":
        return blank._replace(value=mean_of(values), is_final=bool(np.isnan(values).any()))
    if function in ("min", "max"):  # both stop at a NaN
        row = int(values.argmin() if function == "min" else values.argmax())
    else:
        row = 0 if function == "first" else -1
    step, value, _ = content.points[row].item()
    return blank._replace(value=value, step=step, is_final=function == "first")


def _finite(content: Snapshot, blank: Measured) -> Measured:
    if content.kind == Scalar.kind:
        steps = content.points["step"][~np.isfinite(content.points["value"])]
    else:
        on_disk = (each.load() for each in content.on_disk)
        plots: Any = on_disk if content.on_disk else content.plots
        counts = (
            (p.step, p.data[:, 4].sum() if isinstance(p, Tensors) else p.nonfinite) for p in plots
        )
        try:
            steps = np.array([step for step, count in counts if count])
        except RecordingError as error:
            return blank._replace(detail=f"cannot be told: {error}")
    if not len(steps):
        return blank._replace(value=True, detail="all finite")
    detail = f"not finite at {notices.counted(len(steps), 'step')}, first at {steps[0]:,}"
    return blank._replace(value=False, detail=detail, is_final=True)
