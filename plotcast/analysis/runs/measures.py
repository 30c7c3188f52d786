"""Measures, such as `max(val/acc)`, and how they are taken from each worker's plots."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.analysis.diagnosis.logged import Logged
from plotcast.errors import RecordingError
from plotcast.plots import Histogram, Scalar, Tensors
from plotcast.plots.series import Points
from plotcast.plots.style import is_plot
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices

MEASURES = ("last", "first", "min", "max", "mean", "count", "summary")
PREDICATES = ("finite", "falls")
_SUMMARISED = ("first", "last", "min", "max", "count", "summary")  # These need no points.
_FINITE_KINDS = (Scalar.kind, Histogram.kind, Tensors.kind)
_ALL_FINITE = "all finite"
_MOST_COUNTED_FAILURES = 100


class Measure(msgspec.Struct, frozen=True):
    """A function of what was logged under a name, or under each name that matches a glob."""

    function: str
    name: str
    is_glob: bool = False

    def matches(self, name: str) -> bool:
        if not self.is_glob:
            return name == self.name
        return self.name in (name, "*") or fnmatchcase(name, self.name)

    def __str__(self) -> str:
        return f"{self.function}({self.name})"


SUMMARY = Measure("summary", "*", is_glob=True)


class Measured(NamedTuple):
    """One measure of one worker's plot."""

    name: str
    worker: str
    value: float | None
    """The number, or whether a predicate holds. If it is None, `detail` says why there is none."""
    detail: str = ""
    step: int | None = None
    is_final: bool = False
    """Whether it is settled, so that a check which it fails cannot be mended by a later point."""
    missing: int = 0
    superseded: int = 0


_Outcome = tuple[float | None, str, int | None, bool]  # a Measured, from `value` to `is_final`


class Measurements:
    """Gives the measures of some runs, by the cheapest way that each run allows.

    A closed recording ends with a summary of each plot, which answers most measures without a point
    being read. For the rest there are two cases. A viewer has all plots at hand: it passes its
    `catalog`, and any measure is taken when it is asked for. A reader of recordings has only a few
    plots in memory at a time: it names its `measures` in advance, and passes each batch to `add`.
    With `for_findings`, it also wants all other plots, since findings depend on them.
    """

    def __init__(
        self,
        measures: Iterable[Measure] = (),
        *,
        for_findings: bool = False,
        catalog: TraceCatalog | None = None,
        narrow: Callable[[Measure, list[str]], list[str]] = lambda _, names: names,
    ) -> None:
        """`narrow` may choose some of the names that a glob matches in the `catalog`."""
        self.missing_points = Counter[str]()
        """How many points the scalars of each run lack. They are counted only `for_findings`."""
        self._for_findings, self._catalog, self._narrow = for_findings, catalog, narrow
        self._taken: dict[Measure, dict[str, list[Measured]]] = {m: {} for m in measures}
        self._summaries: dict[str, Mapping[str, Summaries]] = {}
        self._read_for_finite: set[str] = set()

    @cached_property
    def logged(self) -> Logged:
        return Logged(self._catalog)

    @property
    def wants_any(self) -> bool:
        return self._for_findings or bool(self._taken)

    def wants(self, name: str) -> bool:
        """Tells whether that plot has to be added, for a run that has no summaries."""
        return self._for_findings or any(measure.matches(name) for measure in self._taken)

    @property
    def needs_any_points(self) -> bool:
        is_measured = any(m.function not in (*_SUMMARISED, "finite") for m in self._taken)
        doubtful = self._read_for_finite | (self.logged.undecided if self._for_findings else set())
        return is_measured or any(map(self.needs_points, doubtful))

    def needs_points(self, name: str) -> bool:
        """Tells whether that plot has to be added even for the runs whose summaries were."""
        known = _SUMMARISED if name in self._read_for_finite else (*_SUMMARISED, "finite")
        is_measured = any(m.function not in known and m.matches(name) for m in self._taken)
        return is_measured or (self._for_findings and name in self.logged.undecided)

    def add_summaries(self, run_id: str, by_worker: Mapping[str, Summaries]) -> None:
        self._summaries[run_id] = by_worker
        for worker, summaries in by_worker.items():
            self.logged.add_summaries((run_id, worker), summaries)
            if any(measure.function == "finite" for measure in self._taken):
                self._read_for_finite |= _read_for_finite(summaries)

    def add(self, catalog: TraceCatalog) -> None:
        """Takes the measures from a batch of plots, each of which must be whole in it."""
        self.logged.add_onsets(catalog)
        for name in catalog.revisions:
            measures = [pair for pair in self._taken.items() if pair[0].matches(name)]
            for trace in catalog.traces(name):
                self.logged.add_trace(name, trace)
                if self._for_findings and trace.kind == Scalar.kind:
                    self.missing_points[trace.run_id] += trace.content.missing
                for measure, by_run in measures:
                    if measured := _from_trace(measure, name, trace):
                        by_run.setdefault(trace.run_id, []).append(measured)

    def has(self, measure: Measure) -> bool:
        return self._catalog is not None or measure in self._taken

    def of(self, measure: Measure, run_id: str) -> list[Measured]:
        """Returns the measure of each plot that it matches, from each worker of that run."""
        if measure.function in _SUMMARISED and (summaries := self.summaries_of(run_id)):
            return list(_from_summaries(measure, summaries))
        if self._catalog is not None:
            names = [measure.name]
            if measure.is_glob:
                names = self._narrow(
                    measure, list(filter(measure.matches, self._catalog.revisions))
                )
            return list(_from_catalog(measure, names, self._catalog, run_id))
        taken = self._taken[measure].get(run_id, [])
        if measure.function != "finite" or not (summaries := self.summaries_of(run_id)):
            return taken
        return [measured for measured in taken if measured.name in self._read_for_finite] + [
            _finite_by_summary(name, worker, own)
            for name in _matching(measure, summaries)
            if name not in self._read_for_finite
            for worker, own in summaries.items()
            if name in own.layout
        ]

    def means(self, measure: Measure, run_id: str) -> dict[str, Any]:
        """Returns, for each name that the measure matches, its mean over the run's workers."""
        by_name: dict[str, list[float]] = {}
        if measure == SUMMARY and (summaries := self.summaries_of(run_id)):
            # Every table asks for this, so it is taken by columns, with no object for each name.
            for own in summaries.values():
                rows = zip(own.outlines().items(), own.column("last"), strict=True)
                for (name, (kind, held)), value in rows:
                    if held and kind == Scalar.kind and is_plot(name):
                        by_name.setdefault(name, []).append(value)
        else:
            for measured in self.of(measure, run_id):
                if measured.value is not None:
                    by_name.setdefault(measured.name, []).append(measured.value)
        return _means(by_name)

    def summaries_of(self, run_id: str) -> Mapping[str, Summaries]:
        """Returns the summaries of the run's workers, or none unless every worker has some."""
        if run_id not in self._summaries and (catalog := self._catalog) is not None:
            workers = _workers_of(catalog.runs, run_id)
            stored = {key[1]: found for key in workers if (found := catalog.summaries_of(key))}
            self._summaries[run_id] = stored if len(stored) == len(workers) else {}
        return self._summaries.get(run_id, {})


def mean_by_step(series: Sequence[Points]) -> Points:
    """Returns the workers' mean at each step that any of them has. One series stays as it is."""
    if len(series) == 1:
        return series[0]
    points = np.concatenate(series)
    _, rows, places, counts = np.unique(
        points["step"], return_index=True, return_inverse=True, return_counts=True
    )
    means: Points = points[rows]
    with np.errstate(all="ignore"):
        # Dividing first rounds more often, so that is only for sums that would overflow.
        plain = np.bincount(places, points["value"]) / counts
        divided = np.bincount(places, points["value"] / counts[places])
        means["value"] = np.where(np.isfinite(plain), plain, divided)
    return means


def mean_of(values: Sequence[float] | NDArray[Any]) -> float:
    """Returns the mean, even where the sum of the values would overflow."""
    with np.errstate(all="ignore"):
        mean = float(np.add.reduce(values, dtype=float) / len(values))
        return mean if math.isfinite(mean) else float(np.divide(values, len(values)).sum())


def _means(by_name: Mapping[str, list[float]]) -> dict[str, Any]:
    """Takes the means of all names that have equally many values in one call."""
    means = {name: values[0] for name, values in by_name.items()}
    for count in set(map(len, by_name.values())) - {1}:
        names = [name for name, values in by_name.items() if len(values) == count]
        rows = np.array([by_name[name] for name in names], float)
        with np.errstate(all="ignore"):
            plain = rows.mean(axis=1)
            safe = np.where(np.isfinite(plain), plain, (rows / count).sum(axis=1))
        means.update(zip(names, safe.tolist(), strict=True))
    return means


def _workers_of(registry: Runs, run_id: str) -> list[WorkerKey]:
    keys = {registry.worker_of(process.identity.id) for process in registry.members(run_id)}
    return list(registry.in_order(keys))


def _read_for_finite(summaries: Summaries) -> set[str]:
    """Returns the names whose values `finite` reads: all that are no scalars, and the first few
    scalars that fail, of which it then says how many of their points do.
    """
    outlines = summaries.outlines().items()
    others = {name for name, (kind, held) in outlines if kind != Scalar.kind or not held}
    failing = filter(summaries.nonfinite.__contains__, summaries.layout)
    return set(filter(is_plot, [*others, *itertools.islice(failing, _MOST_COUNTED_FAILURES)]))


def _finite_by_summary(name: str, worker: str, summaries: Summaries) -> Measured:
    if name not in summaries.nonfinite:
        return Measured(name, worker, True, _ALL_FINITE)
    detail = f"not finite, first at {summaries.of(name).nonfinite_step:,}"
    return Measured(name, worker, False, detail, is_final=True)


def _matching(measure: Measure, by_worker: Mapping[str, Summaries]) -> Iterator[str]:
    if not measure.is_glob:
        return filter(is_plot, [measure.name])
    layouts = {id(summaries.layout): summaries.layout for summaries in by_worker.values()}
    names = dict.fromkeys(itertools.chain.from_iterable(layouts.values()))
    return filter(is_plot, filter(measure.matches, names))


def _from_summaries(measure: Measure, by_worker: Mapping[str, Summaries]) -> Iterator[Measured]:
    function = "last" if measure.function == "summary" else measure.function
    for name in _matching(measure, by_worker):
        for worker, summaries in by_worker.items():
            if name not in summaries.layout:
                continue
            kind, plot = summaries.layout[name][1], summaries.of(name)
            if function == "count":
                yield Measured(name, worker, plot.logged + plot.dropped)
            elif kind == Scalar.kind and plot.held:
                value, step = getattr(plot, function), getattr(plot, f"{function}_step")
                yield Measured(name, worker, value, "", step, function == "first")
            elif kind != Scalar.kind and not measure.is_glob:
                yield _wrong_kind(name, worker, kind)


def _from_catalog(
    measure: Measure, names: list[str], catalog: TraceCatalog, run_id: str
) -> Iterator[Measured]:
    for name, worker in itertools.product(
        filter(is_plot, names), _workers_of(catalog.runs, run_id)
    ):
        trace = catalog.trace_of(name, worker)
        if trace and (measured := _from_trace(measure, name, trace)):
            yield measured


def _from_trace(measure: Measure, name: str, trace: Trace) -> Measured | None:
    """Returns None for a plot that a glob passes over, since its function is not for that kind."""
    content, kinds = trace.content, _FINITE_KINDS if measure.function == "finite" else [Scalar.kind]
    if measure.function == "count" or content.kind in kinds:
        missing = 0 if measure.function == "count" else content.missing
        outcome = _from_content(measure.function, content)
        return Measured(name, trace.worker, *outcome, missing, content.superseded)
    return None if measure.is_glob else _wrong_kind(name, trace.worker, content.kind)


def _wrong_kind(name: str, worker: str, kind: str) -> Measured:
    return Measured(name, worker, None, f"it was logged by {kind}(), not scalar()", is_final=True)


def _from_content(function: str, content: Snapshot) -> _Outcome:
    values = content.points["value"]
    if function == "count":  # What was skipped or thinned was logged all the same.
        return content.count + content.missing, "", None, False
    if not (content.plots or len(values)):
        return None, "it was logged, but no value of it is here", None, False
    if function == "finite":
        return _finite(content)
    if function == "falls":
        if len(values) < 2:
            return None, "it has only one point", None, False
        tenth = max(1, len(values) // 10)
        early, late = mean_of(values[:tenth]), mean_of(values[-tenth:])
        return late < early, f"from {early:.6g} to {late:.6g}", None, False
    if function == "mean":
        mean = mean_of(values)
        return mean, "", None, math.isnan(mean) and bool(np.isnan(values).any())
    if function in ("min", "max"):  # NumPy gives the first NaN for both, if there is one.
        row = int(values.argmin() if function == "min" else values.argmax())
    else:
        row = 0 if function == "first" else -1
    step, value, _ = content.points.item(row)
    return value, "", step, function == "first"


def _finite(content: Snapshot) -> _Outcome:
    if content.kind == Scalar.kind:
        steps = content.points["step"][~np.isfinite(content.points["value"])]
    else:
        on_disk = (frame.load() for frame in content.on_disk)
        plots: Any = on_disk if content.on_disk else content.plots
        try:
            steps = np.array([plot.step for plot in plots if _nonfinite_count(plot)])
        except RecordingError as error:
            return None, f"cannot be told: {error}", None, False
    if not len(steps):
        return True, _ALL_FINITE, None, False
    detail = f"not finite at {notices.counted(len(steps), 'step')}, first at {steps[0]:,}"
    return False, detail, None, True


def _nonfinite_count(plot: Histogram | Tensors) -> float:
    # A row of `tensors` starts with the minimum, maximum, mean and deviation, and then this count.
    return float(plot.data[:, 4].sum()) if isinstance(plot, Tensors) else plot.nonfinite
