"""Series that are worked out from others, such as `val/loss - train/loss`.

The result has a point wherever the sparsest of its scalars has one. Each other scalar gives the
value that it logged for that step, or else the height of its line there. Before another's start
and after its end there is no point. If a step repeats, its nth point takes the nth value. Scalars
whose steps have nothing to do with each other are matched by time instead, as on the x axis; a
point then takes the value that was logged last before it.

A result is a Snapshot like any other, and keeps its lineage while it only grows. So a live line
costs only its new points, here and in all that draws it.
"""

import bisect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from plotcast.analysis.expressions.syntax import SeriesExpression, SeriesName
from plotcast.analysis.runs.formulas import as_float, calculate
from plotcast.analysis.runs.measures import Measure, Measurements
from plotcast.analysis.runs.run import STEP, Run, Value
from plotcast.plots import Scalar
from plotcast.plots.series import POINT, Points
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.cache import GrowingArray, cache
from plotcast.viewer.lines.joining import join_field, values_at

# Names that are logged together are often a point apart. That must not change which one leads.
_ALIKE = 1.1
_FIELDS = len(POINT.names or ())


def derived_traces(
    expression: SeriesExpression,
    catalog: TraceCatalog,
    wanted: Callable[[str, str], bool] = lambda _run, _worker: True,
) -> list[Trace]:
    """Returns the line of each `wanted` worker that has one, in order of run and rank."""
    by_run: dict[str, dict[str, dict[str, Trace]]] = {}
    for name in filter(catalog.revisions.__contains__, expression.names):
        for trace in catalog.traces(name):
            if trace.kind == Scalar.kind:
                by_run.setdefault(trace.run_id, {}).setdefault(trace.worker, {})[name] = trace
    registry, measurements = catalog.runs, Measurements(catalog=catalog)
    found: dict[WorkerKey, Trace] = {}
    for run_id, traces in by_run.items():
        if not any(wanted(run_id, worker) for worker in traces):
            continue
        by_worker = {
            worker: {name: trace.content for name, trace in traces[worker].items()}
            for _, worker in registry.in_order([(run_id, worker) for worker in traces])
        }
        run = Run(registry, run_id, measurements)
        for worker, line in derived_lines(expression, run, by_worker).items():
            if wanted(run_id, worker):
                size = len(line.points)
                found[run_id, worker] = Trace(run.label, worker, run_id, Scalar.kind, size, line)
    return [found[worker] for worker in registry.in_order(found)]


def derived_lines(
    expression: SeriesExpression, run: Run, by_worker: Mapping[str, Mapping[str, Snapshot]]
) -> dict[str, Snapshot]:
    """Returns a line for each of a run's workers that logged all of the expression's names.

    If none did, as with an actor's reward and a learner's loss, those that logged the first name
    take the others from the first worker that has them.
    """
    names, lines = set(expression.names), {}
    if not any(names <= own.keys() for own in by_worker.values()):
        firsts = {name: s for own in reversed(list(by_worker.values())) for name, s in own.items()}
        first_name = expression.names[0]
        by_worker = {w: {**firsts, **own} for w, own in by_worker.items() if first_name in own}
    for worker, own in by_worker.items():
        if names <= own.keys() and (numbers := numbers_of(expression, run, worker)) is not None:
            lines[worker] = derive(expression, [own[name] for name in expression.names], numbers)
    return lines


def numbers_of(expression: SeriesExpression, run: Run, worker: str) -> dict[Value, float] | None:
    """Returns the expression's measures and settings, or None if one of them is no number."""
    numbers = {}
    for value in expression.values:
        is_own = isinstance(value, Measure) and value.function != "summary"
        taken = run.measured(value) if isinstance(value, Measure) and is_own else ()
        own = [measured.value for measured in taken if measured.worker == worker]
        if (number := as_float(own[0] if own else run.value(value))) is None:
            return None
        numbers[value] = number
    return numbers


def derive(
    expression: SeriesExpression, scalars: Sequence[Snapshot], numbers: Mapping[Value, float]
) -> Snapshot:
    """Returns one line. `scalars` has the points of each of the expression's names.

    For an expression that has no name, it has the one series whose steps are to be taken.
    """
    if isinstance(expression.term, SeriesName):
        return scalars[0]
    counts = [len(scalar.points) for scalar in scalars]
    lead = next(n for n, count in enumerate(counts) if count <= _ALIKE * min(counts))
    fields = tuple(join_field(scalars[lead], scalar) for scalar in scalars)
    lineages = tuple(scalar.lineage for scalar in scalars)
    key: tuple[object, ...] = (expression.term, lineages, lead, fields)
    if None in lineages:
        line = _DerivedLine()
    else:
        line = cache.get(key, _DerivedLine)
        if any(seen > count for seen, count in zip(line.counts, counts, strict=False)):
            line = cache.get(key := (*key, *counts), _DerivedLine)  # A paused view lags.
    line.follow(expression, [scalar.points for scalar in scalars], lead, fields, numbers)
    if None not in lineages:
        cache.account(key)
    points = line.points
    return Snapshot(
        Scalar.kind,
        missing=max(scalar.missing for scalar in scalars),
        implicit=len(points) if scalars[lead].implicit == counts[lead] else 0,
        points=points,
        lineage=line.lineage,
        superseded=scalars[lead].superseded,
    )


class _DerivedLine:
    """The points of one result, kept up as its scalars grow."""

    def __init__(self) -> None:
        self.counts: list[int] = []
        """How many points of each scalar it has seen."""
        self._numbers = ""
        self._is_ordered = True
        self.lineage = object()
        self._array = GrowingArray(_FIELDS)  # Each row holds the bytes of a point.
        # No later point can change the first `_settled` rows, which come from `_read` of the lead.
        self._read = self._settled = 0

    @property
    def nbytes(self) -> int:
        return self._array.rows.nbytes

    @property
    def points(self) -> Points:
        points: Points = self._array.rows.view(POINT)[:, 0]
        points.flags.writeable = False
        return points

    def follow(
        self,
        expression: SeriesExpression,
        scalars: Sequence[Points],
        lead: int,
        fields: Sequence[str],
        numbers: Mapping[Value, float],
    ) -> None:
        """Takes in what is new. Each call's scalars must begin with those of the call before."""
        seen, self.counts = self.counts or [0] * len(scalars), list(map(len, scalars))
        if self._numbers != (text := repr(list(numbers.values()))):  # As text, NaN equals NaN.
            self._numbers, self._read, self._settled = text, 0, 0
        elif seen == self.counts:
            return
        if len(scalars) > 1:
            self._is_ordered &= all(
                _ascends(points[field][max(0, count - 1) :])
                for points, count in zip(scalars, seen, strict=True)
                for field in set(fields)
            )
            if not self._is_ordered:
                self._read = self._settled = 0
        pending = scalars[lead][self._read :]
        has_all, is_settled = np.ones(len(pending), bool), np.ones(len(pending), bool)
        variables: dict[Any, Any] = {**numbers, STEP: pending["step"].astype(float)}
        for place, name in enumerate(expression.names):
            values = pending["value"]
            if place != lead and len(pending):
                keys, other = pending[fields[place]], scalars[place]
                values, has_value = _read_off(other, fields[place], keys, self._is_ordered)
                has_all &= has_value
                is_settled &= keys < min(keys[-1], other[fields[place]][-1])
            variables[SeriesName(name)] = values
        points = pending.copy()
        points["value"] = calculate(expression.term, variables.get)
        self._replace_unsettled(points[has_all].view(np.float64).reshape(-1, _FIELDS))
        if self._is_ordered:
            self._read += int(np.count_nonzero(is_settled))
            self._settled += int(np.count_nonzero(is_settled & has_all))

    def _replace_unsettled(self, rows: Floats) -> None:
        """Replaces the unsettled rows, in a new array if they differ, as snapshots share them."""
        shown = self._array.rows[self._settled :]
        if shown.tobytes() == rows[: len(shown)].tobytes():
            self._array.append(rows[len(shown) :])
            return
        settled, self._array = self._array.rows[: self._settled], GrowingArray(_FIELDS)
        self._array.append(np.concatenate([settled, rows]))
        self.lineage = object()


def _ascends(keys: Any) -> bool:
    return bool((keys[:-1] <= keys[1:]).all())


def _read_off(scalar: Points, field: str, keys: Any, is_ordered: bool) -> tuple[Floats, Any]:
    """Returns the scalar's value at each of those steps or times, and whether it has one there."""
    order: Any = slice(None)
    if is_ordered:
        scalar = scalar[max(0, bisect.bisect_left(scalar[field], keys[0]) - 1) :]
    else:
        scalar, order = scalar[scalar[field].argsort(kind="stable")], keys.argsort(kind="stable")
    known, values = np.ascontiguousarray(scalar[field]), np.empty(len(keys))
    if field == "time":
        return scalar["value"][known.searchsorted(keys, "right") - 1], keys >= known[0]
    values[order] = values_at(np.ascontiguousarray(keys[order]), known, scalar["value"])
    return values, (keys >= known[0]) & (keys <= known[-1])
