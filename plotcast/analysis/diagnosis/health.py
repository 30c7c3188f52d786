"""The state and the pace of each worker, as the header and the workers' table show them.

Nothing here passes a verdict. A worker is "hung", "waiting" or a "straggler" only because a finding
says so, and therefore the page cannot disagree with `healthy` or `why`. All else is plain fact:
how the worker ended, since when it has been quiet, and how its pace compares with its run's.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.plots import Scalar
from plotcast.plots.series import Points
from plotcast.store.activity import Place, short_place
from plotcast.store.identity import IMPORTED_HOST
from plotcast.store.runs import WorkerKey, WorkerStatus
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog

_CONDITION_OF_CAUSE = {"hang": "hung", "straggler": "straggler"}  # The keys are kinds of findings.
_CALM = ("live", "finished", "ended", "waiting")
_GRAVEST_FIRST = ("hung", "failed", "dead", "silent", "stalled", "interrupted", "straggler")
_SLOW_FACTOR = 1.25
_SHORTEST_COMPARED_SECONDS = 2.0  # A pace that is taken over less time is mostly noise.
_STALL_SECONDS = 30.0
_STALL_FACTOR = 3  # A stall lasts this many times the longest pause among the recent points.
_RECENT_POINTS = 256
_PACE_SECONDS = 30.0
_MOST_CANDIDATES = 8


class Health(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    worker: str
    host: str
    pid: int
    condition: str
    """One word for how the worker is doing.

    From a finding it is "hung", "waiting" or "straggler". For a worker that has ended it is
    "finished", "failed", "interrupted", "dead", or "ended" if nothing says how. Otherwise it is
    "live", "silent", or "stalled" if it has stopped logging and its stacks cannot tell why.
    """
    since: float | None = None
    """When a stalled worker last logged, or a silent or dead one was last heard."""
    place: str | None = None
    """The file and line at which it failed, was interrupted, hangs, waits or straggles."""
    paced_by: str | None = None
    """The name of the series that the step and the pace are taken from."""
    step: int | None = None
    seconds_per_step: float | None = None
    slowness: float = 1.0
    """Its seconds per step, divided by the median of its run."""

    @property
    def is_slow(self) -> bool:
        return self.slowness > _SLOW_FACTOR

    @property
    def is_troubled(self) -> bool:
        return self.condition not in _CALM

    @property
    def wording(self) -> tuple[str, float | None]:
        """The condition in words, and a time to follow them, which each front gives in its zone."""
        if self.place:
            return f"{self.condition} at {self.place}", None
        if self.condition == "stalled":
            return "stalled since", self.since
        if self.since is not None:
            return f"{self.condition}, last heard", self.since
        if self.is_slow and self.condition in ("live", "straggler"):
            return f"{self.condition}, {self.slowness:.1f}× slower", None
        return self.condition, None


def gravest_first(condition: str) -> int:
    """Returns a sort key that puts the conditions that most need a look first."""
    return (*_GRAVEST_FIRST, condition).index(condition)


def assess(
    catalog: TraceCatalog, scalar_names: Sequence[str], now: float, findings: Sequence[Finding] = ()
) -> list[Health]:
    """Returns the health of all workers. `scalar_names` are in the order of the dashboard."""
    verdicts = _verdicts(findings)
    names, points = _pacing_series(catalog, scalar_names)
    paces = {worker: pace for worker, own in points.items() if (pace := _seconds_per_step(own))}
    paces_by_run: dict[str, list[float]] = {}
    for (run_id, _), pace in paces.items():
        paces_by_run.setdefault(run_id, []).append(pace)
    usual = {run_id: statistics.median_low(own) for run_id, own in paces_by_run.items()}
    found = []
    for status in catalog.runs.workers():
        key = (status.run_id, status.worker)
        own = points.get(key)
        condition, since, place = _condition(catalog, status, verdicts.get(key), own, now)
        is_compared = key in paces and _seconds_covered(points[key]) >= _SHORTEST_COMPARED_SECONDS
        health = Health(
            run_id=status.run_id,
            worker=status.worker,
            host=status.host,
            pid=status.pid,
            condition=condition,
            since=since,
            place=short_place(place.file, place.line) if place else None,
            paced_by=None if own is None else names[status.run_id],
            step=None if own is None else int(own["step"][-1]),
            seconds_per_step=paces.get(key),
            slowness=paces[key] / usual[status.run_id] if is_compared else 1.0,
        )
        found.append(health)
    return found


class _Condition(NamedTuple):
    word: str
    since: float | None = None
    place: Place | None = None


def _verdicts(findings: Sequence[Finding]) -> dict[WorkerKey, _Condition]:
    """Returns what the findings say of single workers. Of several findings, the first counts."""
    verdicts: dict[WorkerKey, _Condition] = {}
    for finding in reversed(findings):
        for worker, place in finding.waiting.items():
            verdicts[finding.run_id, worker] = _Condition("waiting", place=place)
        if word := _CONDITION_OF_CAUSE.get(finding.kind):
            for worker, place in finding.causes.items():
                verdicts[finding.run_id, worker] = _Condition(word, place=place)
    return verdicts


def _condition(
    catalog: TraceCatalog,
    status: WorkerStatus,
    verdict: _Condition | None,
    points: Points | None,
    now: float,
) -> _Condition:
    processes = catalog.runs.processes_of((status.run_id, status.worker))
    about, is_imported = catalog.runs.presences[processes[-1]].about, status.host == IMPORTED_HOST
    if about.ending and status.outcome in ("failed", "interrupted"):
        return _Condition(status.outcome, place=about.ending.place)
    if verdict and (not status.ended or catalog.runs.lives_on(processes[-1])):
        return verdict
    if status.outcome == "killed":
        return _Condition("dead", status.last_heard)
    if status.outcome == "finished":
        return _Condition("finished")
    if status.outcome == "unknown" and (status.state != "dead" or is_imported or about.is_copy):
        return _Condition("ended")
    if status.state in ("silent", "dead"):
        return _Condition(status.state, status.last_heard)
    # Stacks tell more than a pause in the values does, and another tool saves its log in bursts.
    may_stall = status.state == "live" and not (about.activity or is_imported)
    if may_stall and (since := _stalled_since(catalog, processes, points, now)) is not None:
        return _Condition("stalled", since)
    return _Condition(status.state)


def _stalled_since(
    catalog: TraceCatalog, processes: Sequence[str], points: Points | None, now: float
) -> float | None:
    """Returns when the last value of a worker's processes came, if that is unusually long ago.

    A catalog that was read from files has no time of arrival, and shows no stall.
    """
    heard = [process for process in processes if process in catalog.latest_news]
    if points is None or len(points) < 2 or not heard:
        return None
    since, plot = catalog.latest_news[heard[-1]]
    if catalog.runs.presences[processes[-1]].is_local and plot.newest:
        since = max(plot.newest[1], float(points["time"][-1]))  # Its clock is ours, and more exact.
    if now - since < _STALL_SECONDS:
        return None
    with np.errstate(all="ignore"):  # Times may come from other programs, and be anything.
        longest_pause = float(np.diff(points["time"][-_RECENT_POINTS:]).max())
    return since if now - since > _STALL_FACTOR * longest_pause else None


# A run's pace is taken from one series: of its first few on the dashboard, the one with the most
# points. Most runs of a large viewer are closed recordings. Their summaries say which series that
# is, and the few points that give its pace are kept, since reading them every second would keep the
# viewer busy.


class _StoredPace(NamedTuple):
    name: str
    points: Points


_stored_paces: WeakKeyDictionary[Summaries, _StoredPace] = WeakKeyDictionary()


def _pacing_series(
    catalog: TraceCatalog, scalar_names: Sequence[str]
) -> tuple[dict[str, str], dict[WorkerKey, Points]]:
    """Returns the name of each run's series, and the points that each worker has of it."""
    workers_by_run: dict[str, list[WorkerKey]] = {}
    for worker in catalog.runs.arrivals:
        workers_by_run.setdefault(worker[0], []).append(worker)
    names: dict[str, str] = {}
    points: dict[WorkerKey, Points] = {}
    held: list[WorkerKey] = []
    for run_id, workers in workers_by_run.items():
        stored = {worker: found for worker in workers if (found := catalog.summaries_of(worker))}
        if len(stored) < len(workers):
            held += workers
        elif name := _longest(_stored_sizes(list(stored.values()), scalar_names)):
            names[run_id] = name
            for worker, summaries in stored.items():
                if (own := _stored_points(catalog, name, worker, summaries)) is not None:
                    points[worker] = own
    for run_id, series in _candidates(catalog, scalar_names, held).items():
        if name := _longest({name: sum(t.size for t in traces) for name, traces in series.items()}):
            names[run_id] = name
            points |= {(run_id, trace.worker): trace.content.points for trace in series[name]}
    return names, {worker: own for worker, own in points.items() if len(own)}


def _longest(sizes: Mapping[str, int]) -> str | None:
    """Returns the first name within a tenth of the largest size, so the choice does not flicker."""
    most = max(sizes.values(), default=0)
    return next((name for name, size in sizes.items() if size >= 0.9 * most), None)


def _stored_sizes(workers: list[Summaries], names: Sequence[str]) -> dict[str, int]:
    def size(name: str) -> int:
        logging = (own for own in workers if own.layout.get(name, (0, ""))[1] == Scalar.kind)
        return sum(summaries.of(name).held for summaries in logging)

    sizes = ((name, count) for name in names if (count := size(name)))
    return dict(itertools.islice(sizes, _MOST_CANDIDATES))


def _stored_points(
    catalog: TraceCatalog, name: str, worker: WorkerKey, summaries: Summaries
) -> Points | None:
    """Returns just those points of a closed recording's series that give its step and pace."""
    if (known := _stored_paces.get(summaries)) is None or known.name != name:
        if (trace := catalog.trace_of(name, worker)) is None:
            return None
        points = trace.content.points
        if (count := len(points)) > 1:
            points = points[sorted({_first_recent_row(points), count - 2, count - 1})]
        known = _stored_paces[summaries] = _StoredPace(name, points.copy())
    return known.points


def _candidates(
    catalog: TraceCatalog, names: Sequence[str], workers: list[WorkerKey]
) -> dict[str, dict[str, list[Trace]]]:
    """Returns those workers' traces of each run's first few series, by run and then by name."""
    found: dict[str, dict[str, list[Trace]]] = {run_id: {} for run_id, _ in workers}
    are_all = len(workers) == len(catalog.runs.arrivals)
    for name in names:
        if all(len(series) >= _MOST_CANDIDATES for series in found.values()):
            break
        traces: Iterable[Trace | None] = (
            catalog.traces(name) if are_all else (catalog.trace_of(name, w) for w in workers)
        )
        for trace in filter(None, traces):
            series = found[trace.run_id]
            if trace.size and (name in series or len(series) < _MOST_CANDIDATES):
                series.setdefault(name, []).append(trace)
    return found


def _seconds_per_step(points: Points) -> float | None:
    """Returns the pace over the last 30 s, or else that between the last two points."""
    if len(points) < 2:
        return None
    last_step, _, last_time = points[-1].item()
    for row in (_first_recent_row(points), -2):
        first_step, _, first_time = points[row].item()
        if last_step > first_step and 0 < last_time - first_time < math.inf:
            return float((last_time - first_time) / (last_step - first_step))
    return None


def _seconds_covered(points: Points) -> float:
    return float(points[-1].item()[2] - points[0].item()[2])


def _first_recent_row(points: Points) -> int:
    since = points[-1].item()[2] - _PACE_SECONDS
    return bisect.bisect_left(points["time"], since, hi=len(points) - 2)
