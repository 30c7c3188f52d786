"""Finds a job whose steps wait for data, and the line in the loader's workers that takes the time.

The first third of a run is left out, since caches fill then. The wait must be there all along, so
that a validation or the start of an epoch does not count.
"""

import time
from collections.abc import Iterator

import numpy as np

from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.profiled import timeline_of
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.analysis.profile.breakdown import DATA_WAIT, Breakdown
from plotcast.analysis.profile.timeline import Timeline
from plotcast.store.activity import Place
from plotcast.support.durations import duration

_SHORTEST_SECONDS, _POSTED_SECONDS, _LONGEST_SECONDS = 6.0, 40.0, 3600.0
_SHORTEST_RUN_SECONDS = 9.0  # The samples of a shorter one are not even read.
_LEAST_WAIT = 0.2
# Workers that are mostly idle are not what holds the job up: then it is the handing over.
_LEAST_BUSY = 0.5
_LOADERS = ("torch/utils/data/", "tensorflow/python/data/")


def input_waits(evidence: RunEvidence) -> Iterator[RunWarning]:
    heard = max((w.presence.last_heard for w in evidence.workers), default=time.time())
    if heard - evidence.registry.started[evidence.run_id] < _SHORTEST_RUN_SECONDS:
        return
    timelines = timeline_of(evidence).by_worker()
    starved = {name: found for name, own in timelines.items() if (found := _starved(own))}
    if not starved:
        return
    worst = max(starved.values(), key=lambda found: found.by_key[DATA_WAIT].share)
    wait, place = worst.by_key[DATA_WAIT], _slowest_place(worst)
    whose = f" of {named(list(starved))}" if len(timelines) > 1 else ""
    if not place.file:
        detail = f"the loader{whose} has no worker processes that can be seen, so no line is known"
    else:
        line = worst.loader_lines[0]
        cost = f" ({duration(line.seconds_per_step)} a step)" if line.seconds_per_step else ""
        detail = (
            f"the loader's workers{whose} spend {line.share:.0%} of their time{cost} in {place}"
        )
        if alike := [other for other in worst.loader_lines[1:3] if other.rank == 1]:
            detail += f", and about as much in {' and in '.join(str(o.place) for o in alike)}"
    yield RunWarning(
        kind="input",
        headline=f"waits for data {wait.share:.0%} of {'each step' if worst.steps else 'its time'}",
        details=[detail],
        causes={name: _slowest_place(found) for name, found in starved.items()},
        place=place,
        step=None,
        is_early=worst.seconds < _POSTED_SECONDS and not evidence.has_ended,
    )


def _starved(timeline: Timeline) -> Breakdown | None:
    """Returns the worker's recent breakdown, if that shows it starved of data."""
    if not timeline.has_waited_for("data"):
        return None
    began, ended = timeline.times
    found = timeline.of_times(ended - min(_LONGEST_SECONDS, (ended - began) * 2 / 3), ended)
    wait = found.data_wait
    if not wait or found.seconds < _SHORTEST_SECONDS or wait.share - wait.share_error < _LEAST_WAIT:
        return None
    shares = found.block_shares(DATA_WAIT)
    if min(np.quantile(shares, 0.25), shares[-3:].mean()) < _LEAST_WAIT:
        return None
    if any(stack[0].kind == "c" for stack in found.stacks):
        return found if sum(line.share for line in found.loader_lines) >= _LEAST_BUSY else None
    # Any queue may have been waited for. Only a loader's is known to bring data.
    in_loader = sum(
        seconds
        for stack, seconds in found.stacks.items()
        if stack[-1].kind == "w" and any(frame.file.startswith(_LOADERS) for frame in stack)
    )
    return found if in_loader >= _LEAST_WAIT * found.seconds else None


def _slowest_place(found: Breakdown) -> Place:
    return next((line.place for line in found.loader_lines), Place())
