"""How fast each worker is going, and whether something is wrong with it."""

import statistics
from collections.abc import Sequence

import msgspec
import numpy as np

from plotcast.analysis.diagnosis.finding import STOPS, Finding
from plotcast.analysis.diagnosis.pace import pacing_series, seconds_per_step
from plotcast.plots.series import Points
from plotcast.store.activity import short_place
from plotcast.store.identity import IMPORTED_HOST
from plotcast.store.runs import WorkerStatus
from plotcast.store.traces import TraceCatalog

_CALM = ("live", "finished", "ended", "waiting")
_GRAVEST_FIRST = ("hung", "failed", "dead", "silent", "stalled", "interrupted", "straggler")
STRAGGLER_FACTOR = 1.25
STALL_SECONDS = 30.0
_STALL_GAPS = 3  # times the longest recent pause
_RECENT_POINTS = 256
_SHORTEST_SECONDS = 2.0


class Health(msgspec.Struct, frozen=True):
    run_id: str
    worker: str
    host: str
    pid: int
    condition: str
    """A worker's state or, more exactly, "hung", "waiting", "straggler", "failed", "interrupted",
    "ended" if nothing says how, or, where its stacks are not sampled, "stalled"."""
    since: float | None = None
    """When a stalled worker last logged, or a silent or dead one was last heard."""
    paced_by: str | None = None
    """The series that the step and the pace are taken from."""
    step: int | None = None
    seconds_per_step: float | None = None
    slowness: float = 1.0
    """Its seconds per step, over the median of its run."""
    place: str | None = None
    """The file and line at which it failed, was interrupted, hangs, waits or is slow."""

    @property
    def is_slow(self) -> bool:
        return self.slowness > STRAGGLER_FACTOR

    @property
    def is_troubled(self) -> bool:
        return self.condition not in _CALM


def gravest_first(condition: str) -> int:
    """A sort key."""
    return (*_GRAVEST_FIRST, condition).index(condition)


def assess(
    catalog: TraceCatalog, scalar_names: Sequence[str], now: float, findings: Sequence[Finding] = ()
) -> list[Health]:
    blamed = {
        (each.run_id, worker): each
        for each in reversed(findings)
        for worker in each.workers
        if each.kind in ("hang", "straggler")
    }
    stopped = {each.run_id for each in findings if each.kind in STOPS}
    names, points = pacing_series(catalog, scalar_names)
    paces = {worker: seconds_per_step(each) for worker, each in points.items()}
    by_run: dict[str, list[float]] = {}
    for (run, _), pace in paces.items():
        by_run.setdefault(run, []).extend([pace] if pace else [])
    usual = {run: statistics.median_low(each) for run, each in by_run.items() if each}
    found = []
    for status in catalog.runs.workers():
        key = (status.run_id, status.worker)
        own, pace = points.get(key), paces.get(key)
        condition = "finished" if status.outcome == "finished" else str(status.state)
        since = status.last_heard if condition in ("silent", "dead") else None
        slowness = pace / usual[status.run_id] if pace else 1
        about, place = catalog.runs.presences[catalog.runs.processes_of(key)[-1]].about, None
        activity, is_imported = about.activity, status.host == IMPORTED_HOST
        if not status.ended and (finding := blamed.get(key)):
            condition = "hung" if finding.kind == "hang" else "straggler"
            since, place = None, short_place(finding.file, finding.line)
        elif status.state == "live" and activity and activity.waits and activity.still:
            if status.run_id in stopped:
                condition, place = "waiting", short_place(activity.place.file, activity.place.line)
        elif status.outcome == "unknown" and (
            status.state != "dead" or is_imported or about.is_copy
        ):
            condition, since = "ended", None
        elif condition == "live" and not is_imported:  # another tool saves in bursts
            if not activity and (since := _stalled_since(catalog, status, own, now)) is not None:
                condition = "stalled"
            elif slowness > STRAGGLER_FACTOR and _has_run_a_while(own):
                condition = "straggler"
        if about.ending and status.outcome in ("failed", "interrupted"):
            ended = about.ending.place
            condition, since, place = status.outcome, None, short_place(ended.file, ended.line)
        step = None if own is None else int(own["step"][-1])
        name = None if own is None else names[status.run_id]
        found.append(
            Health(
                *key, status.host, status.pid, condition, since, name, step, pace, slowness, place
            )
        )
    return found


def _has_run_a_while(points: Points | None) -> bool:
    return points is not None and points[-1].item()[2] - points[0].item()[2] >= _SHORTEST_SECONDS


def _stalled_since(
    catalog: TraceCatalog, status: WorkerStatus, points: Points | None, now: float
) -> float | None:
    """When its last value came, if that is unusually long ago."""
    if points is None or len(points) < 2:
        return None
    processes = catalog.runs.processes_of((status.run_id, status.worker))
    since, newest = [catalog.latest_news[p] for p in processes if p in catalog.latest_news][-1]
    if status.transport in ("ipc", "inproc") and newest.newest:  # it has the same clock
        since = max(newest.newest[1], float(points["time"][-1]))
    if now - since < STALL_SECONDS:
        return None
    with np.errstate(all="ignore"):  # times come from other programs too
        longest_pause = float(np.diff(points["time"][-_RECENT_POINTS:]).max())
    return since if now - since > _STALL_GAPS * longest_pause else None
