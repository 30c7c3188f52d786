"""Which series tells how fast a run goes, and how fast that is."""

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from plotcast.plots import Scalar
from plotcast.plots.series import Points
from plotcast.store.runs import WorkerKey
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog

_PACE_SECONDS = 30.0
_CANDIDATES = 8


class _Ending(NamedTuple):
    name: str
    points: Points
    """Just those that give its pace."""


# Those of closed recordings never change, and reading them again would keep a viewer busy.
_endings: WeakKeyDictionary[Summaries, _Ending] = WeakKeyDictionary()


def pacing_series(
    catalog: TraceCatalog, scalar_names: Sequence[str]
) -> tuple[dict[str, str], dict[WorkerKey, Points]]:
    """For each run, of its first series on the dashboard, the one with the most points."""
    workers: dict[str, dict[WorkerKey, Summaries | None]] = {}
    for worker in catalog.runs.arrivals:
        workers.setdefault(worker[0], {})[worker] = catalog.summaries_of(worker)
    names: dict[str, str] = {}
    points: dict[WorkerKey, Points] = {}
    others: list[WorkerKey] = []
    for run, own in workers.items():
        stored = {worker: summaries for worker, summaries in own.items() if summaries}
        if len(stored) < len(own):
            others += own
        elif name := _longest(_stored_sizes(list(stored.values()), scalar_names)):
            names[run] = name
            endings = ((w, _ending(catalog, name, w, each)) for w, each in stored.items())
            points |= {worker: each for worker, each in endings if each is not None and len(each)}
    for run, series in _candidates(catalog, scalar_names, others).items():
        if name := _longest({name: sum(t.size for t in own) for name, own in series.items()}):
            names[run] = name
            read = (((run, each.worker), each.content.points) for each in series[name])
            points |= {worker: each for worker, each in read if len(each)}
    return names, points


def seconds_per_step(points: Points) -> float | None:
    if len(points) < 2:
        return None
    last_step, _, last_time = points[-1].item()
    for first_step, _, first_time in (points[_recent(points)].item(), points[-2].item()):
        if last_step > first_step and 0 < last_time - first_time < math.inf:
            return float((last_time - first_time) / (last_step - first_step))
    return None


def _recent(points: Points) -> int:
    since = points[-1].item()[2] - _PACE_SECONDS
    return bisect.bisect_left(points["time"], since, hi=len(points) - 2)


def _longest(sizes: Mapping[str, int]) -> str | None:
    """Within a tenth counts as a tie, so that the choice does not flicker."""
    most = max(sizes.values(), default=0)
    return next((name for name, size in sizes.items() if size >= 0.9 * most), None)


def _stored_sizes(workers: list[Summaries], names: Sequence[str]) -> dict[str, int]:
    def size(name: str) -> int:
        logging = (each for each in workers if each.layout.get(name, (0, ""))[1] == Scalar.kind)
        return sum(each.of(name).held for each in logging)

    sizes = ((name, count) for name in names if (count := size(name)))
    return dict(itertools.islice(sizes, _CANDIDATES))


def _ending(
    catalog: TraceCatalog, name: str, worker: WorkerKey, summaries: Summaries
) -> Points | None:
    if (known := _endings.get(summaries)) is None or known.name != name:
        if (trace := catalog.trace_of(name, worker)) is None:
            return None
        points = trace.content.points
        rows = sorted({_recent(points), len(points) - 2, len(points) - 1}) if points[1:].size else 0
        known = _endings[summaries] = _Ending(name, points[rows] if rows else points.copy())
    return known.points


def _candidates(
    catalog: TraceCatalog, names: Sequence[str], workers: list[WorkerKey]
) -> dict[str, dict[str, list[Trace]]]:
    """By run and name."""
    found: dict[str, dict[str, list[Trace]]] = {run: {} for run, _ in workers}
    are_all = len(workers) == len(catalog.runs.arrivals)
    for name in names:
        if all(len(each) >= _CANDIDATES for each in found.values()):
            break
        traces: Iterable[Trace | None] = (
            catalog.traces(name) if are_all else (catalog.trace_of(name, each) for each in workers)
        )
        for trace in filter(None, traces):
            series = found[trace.run_id]
            if trace.size and (name in series or len(series) < _CANDIDATES):
                series.setdefault(name, []).append(trace)
    return found
