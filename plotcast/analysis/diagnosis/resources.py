"""Warns of memory and disks that keep filling, from the growth that the workers report.

While it lasts, a cache that fills looks just like a leak. So the less a growth looks like a leak,
the longer it must go on, or the nearer it must come to the limit. One that is far from the limit is
at first only shown, and not posted, since it may yet level off.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plotcast.analysis.diagnosis.evidence import RunEvidence, Worker
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.store.activity import Growth, Place
from plotcast.support.durations import duration


class _Patience(NamedTuple):
    near: float
    """The limit is near once the time that is left is at most this many times the growth's age."""
    shown: float
    posted: float
    """After how many seconds it is shown and posted, if the limit is not near."""


_WHILE_TRAINING = _Patience(2.5, 60, 300)
_WITHOUT_STEPS = _Patience(1.7, 60, 1800)
_IN_FIRST_EPOCH = _Patience(1.7, 300, 3600)
_OF_OTHERS = _Patience(1.7, math.inf, math.inf)
_WHILE_LOADING = _Patience(0.25, math.inf, math.inf)
_DISK_WHILE_TRAINING = _Patience(8, math.inf, math.inf)

_LEAST_BYTES, _SHORTEST_SECONDS, _DAY_SECONDS = 150e6, 10.0, 86_400
_UNTIL_THE_END_SECONDS = 30.0  # Growth that lasted until the job's end will not level off any more.
_OWN_PARTS = {"process": "", "loader": "the loader's workers", "children": "the child processes"}
_OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError|allocate|signal: Killed|SIGKILL|EXHAUSTED")
_OUT_OF_DISK = re.compile(r"No space left|quota exceeded|file write failed|unexpected pos")


class _Leak(NamedTuple):
    """The growth of one part, in each worker of the host that will be full first."""

    growth: Growth
    workers: list[str]
    rate: float
    seconds_left: float

    @property
    def where(self) -> str:
        part = self.growth.part
        if part in _OWN_PARTS:
            return " of ".join(filter(None, [_OWN_PARTS[part], named(self.workers)]))
        if part == "disk":
            return f"the disk of {self.growth.name[-100:]}"
        if part == "gpu":
            whose = f" of {named(self.workers)}" if self.growth.pid else ""
            return f"GPU {self.growth.name[:8]}{whose}"
        return f"the {'cgroup' if part == 'cgroup' else 'host'} of {named(self.workers)}"


def filling(evidence: RunEvidence) -> Iterator[RunWarning]:
    """Yields at most one warning each for the host's memory, the GPUs' and the disks."""
    warned = set()
    for leak in _leaks(evidence.workers):
        part = leak.growth.part
        sort = part if part in ("gpu", "disk") else "host"
        if sort not in warned and (warning := _warning(evidence, leak, sort)):
            warned.add(sort)
            yield warning


def what_had_grown(evidence: RunEvidence, ended: Worker) -> list[str]:
    """Returns a line for the finding of a worker that may have ended for lack of memory or disk."""
    text = ended.error.text if ended.error else ""
    is_starved = bool(ended.death and ended.death.is_out_of_memory)
    may_be_starved = ended.outcome == "killed" and ended.signal in (0, 9)
    host = ended.presence.identity.host
    for leak in _leaks([w for w in evidence.workers if w.presence.identity.host == host]):
        growth = leak.growth
        age = growth.until - growth.since
        if growth.part == "disk":
            explains = bool(_OUT_OF_DISK.search(text))
        elif growth.part == "gpu" or re.search("CUDA|EXHAUSTED", text):
            explains = growth.part == "gpu" and bool(_OUT_OF_MEMORY.search(text))
        else:
            is_large = growth.part in _OWN_PARTS and leak.rate * age >= _LEAST_BYTES
            # When a child is killed, its parent may fail with any error.
            is_full = leak.seconds_left < age / 10
            is_told = is_starved or bool(_OUT_OF_MEMORY.search(text))
            explains = is_told or is_full or (may_be_starved and is_large)
        if explains:
            subject = leak.where if growth.part == "disk" else f"memory in {leak.where}"
            verb = "filled" if growth.part == "disk" else "grown"
            return [f"{subject} had {verb} by {_pace(leak.rate)} for {duration(age, whole=True)}"]
    return []


def _leaks(workers: list[Worker]) -> list[_Leak]:
    """Returns the job's own growth before that of its surroundings, and the fastest first."""
    processes = {(w.presence.identity.host, w.presence.identity.pid) for w in workers if w.memory}
    by_part: dict[tuple[str, str, str], dict[str, Growth]] = {}
    for worker in workers:
        host = worker.presence.identity.host
        for growth in filter(_is_sound, worker.memory.growths if worker.memory else ()):
            # The children of a process that spawns its ranks speak for themselves.
            if growth.part not in ("children", "loader") or (host, growth.pid) not in processes:
                by_part.setdefault((host, growth.part, growth.name), {})[worker.name] = growth
    own_rates: dict[str, float] = {}
    for (host, part, _), growths in by_part.items():
        if part in _OWN_PARTS:
            own_rates[host] = own_rates.get(host, 0) + sum(g.rate for g in growths.values())
    leaks = []
    for (host, part, _), reported in by_part.items():
        # All workers of a host see the same GPUs, and only the one that uses it gives its pid.
        first = max(reported.values(), key=lambda growth: (bool(growth.pid), growth.rate))
        alike = ((name, g) for name, g in reported.items() if bool(g.pid) == bool(first.pid))
        growths = {name: growth for name, growth in alike if growth.rate > first.rate / 4}
        rate = sum(g.rate for g in growths.values()) if part in _OWN_PARTS else first.rate
        room = min(growth.room for growth in growths.values())
        left = room / (own_rates[host] if part in _OWN_PARTS else rate)
        leaks.append(_Leak(first, list(growths), rate, left))
    return sorted(leaks, key=lambda leak: (leak.growth.part not in _OWN_PARTS, -leak.rate))


def _is_sound(growth: Growth) -> bool:
    """Tells whether the numbers are fit to calculate with, since a worker may report any."""
    amounts = (growth.since, growth.until - growth.since, growth.room, growth.limit)
    return all(0 <= amount < 1e18 for amount in amounts) and 1e-3 < growth.rate < 1e18


def _warning(evidence: RunEvidence, leak: _Leak, sort: str) -> RunWarning | None:
    growth, is_disk = leak.growth, sort == "disk"
    if growth.rate * (growth.until - growth.since) < _LEAST_BYTES / len(leak.workers) and (
        leak.seconds_left > _DISK_WHILE_TRAINING.near * (growth.until - growth.since)
    ):
        return None  # Most growth is that of starting up, and this spares reading any series.
    patience, since, step, needs = _circumstances(evidence, growth)
    age = growth.until - since
    is_near = age >= _SHORTEST_SECONDS and leak.seconds_left <= patience.near * age
    is_near = is_near and leak.seconds_left < min(needs, _DAY_SECONDS)
    has_finished = all(worker.outcome == "finished" for worker in evidence.workers)
    shown = patience.shown
    if evidence.has_ended and patience in (_WHILE_TRAINING, _WITHOUT_STEPS):
        shown = _UNTIL_THE_END_SECONDS
    is_long = age >= shown and leak.rate * age >= _LEAST_BYTES
    is_moot = has_finished and (is_disk or patience in (_OF_OTHERS, _WHILE_LOADING))
    if is_moot or not (is_near or is_long):
        return None
    left = duration(max(1, leak.seconds_left), whole=True)
    if is_disk:
        headline = f"{leak.where} fills by {_pace(leak.rate)}"
        verb = "would be" if evidence.has_ended else "are"
        outlook = f"its last {_size(growth.room)} {verb} gone in about {left}"
    else:
        headline = f"memory grows by {_pace(leak.rate)}, in {leak.where}"
        verb = "would reach" if evidence.has_ended else "reaches"
        outlook = f"it {verb} the limit of {_size(growth.limit)} in about {left}"
    details = [f"at that rate {outlook}"]
    if growth.part in ("cgroup", "host"):
        details.append("no worker grows as steadily, so look at other programs and at /dev/shm")
    is_workers = growth.part in _OWN_PARTS or (growth.part == "gpu" and growth.pid)
    return RunWarning(
        kind="disk" if is_disk else "memory",
        headline=headline,
        details=details,
        causes=dict.fromkeys(leak.workers if is_workers else (), Place()),
        place=Place(),
        step=step,
        topic=sort,
        is_early=not is_near and age < patience.posted,
    )


def _circumstances(
    evidence: RunEvidence, growth: Growth
) -> tuple[_Patience, float, int | None, float]:
    """Returns how patient to be, the time and step from which the growth counts, and for how many
    more seconds the job means to run.
    """
    curves, workers = evidence.logged.curves, evidence.worker_keys
    is_others = growth.part in ("cgroup", "host")
    if not workers:
        is_weak = is_others or growth.part == "disk"
        return _OF_OTHERS if is_weak else _WITHOUT_STEPS, growth.since, None, math.inf
    pacing = curves.pacing(workers)
    points = pacing.trace.content.points if pacing else None
    if points is None or len(points := points[points["time"] >= growth.since]) < 2:
        return _WHILE_LOADING, growth.since, None, math.inf
    (step, _, since), (last_step, _, last_time) = points[0].item(), points[-1].item()
    # Points may be far apart, and the job was training in the pause before the first of them too.
    since = max(growth.since, since - (last_time - since) / (len(points) - 1))
    totals = (worker.about.total_steps or 0 for worker in evidence.workers)
    needs = math.inf
    if (total := max(totals, default=0)) >= last_step > step:
        needs = (total - last_step) * (last_time - since) / (last_step - step)
    if last_time - since < (growth.until - since) / 2:
        return _WHILE_LOADING, growth.since, step, needs
    if is_others:
        return _OF_OTHERS, since, step, needs
    if growth.part == "disk":
        return _DISK_WHILE_TRAINING, since, step, needs
    for curve in itertools.islice(curves.epochs(workers), 1):
        epochs = curve.trace.content.points["value"]
        with np.errstate(all="ignore"):
            if len(epochs) and epochs[-1] - epochs[0] < 1:
                return _IN_FIRST_EPOCH, since, step, needs
    return _WHILE_TRAINING, since, step, needs


def _pace(rate: float) -> str:
    return f"{_size(60 * rate)} a minute" if 60 * rate >= 5e6 else f"{_size(3600 * rate)} an hour"


def _size(size: float) -> str:
    """Counts in powers of 1,024, as the limits of schedulers and containers do."""
    unit, name = (2**30, "GB") if size >= 1000 * 2**20 else (2**20, "MB")
    amount = size / unit
    return f"{amount:,.0f} {name}" if amount >= 10 else f"{amount:.2g} {name}"
