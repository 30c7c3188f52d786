"""Compares the scalars of two runs at the steps that both have, so a live run compares fairly."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plotcast.analysis.runs.measures import mean_by_step, mean_of
from plotcast.plots.series import Points

Pair = tuple[Points, Points]
"""The points of A and of B, which have the same steps row by row."""

# These measure the machine and not the model, so they differ between any two runs.
_OF_THE_MACHINE = re.compile(
    r"(?<![a-z])(time|timing|runtime|duration|elapsed|eta|latency|throughput|speed|fps|sps|mfu"
    r"|t?flops|secs?|seconds?|ms|dt|mem|memory|util|utilization|perf|timestamp|wall)(?![a-z])|/s$"
)


class Parting(NamedTuple):
    """The first point of one scalar that differs."""

    name: str
    step: int
    a: float
    b: float
    equal_until: int | None
    """The last step before it that both have."""
    time: float
    last_step: int


def is_of_the_machine(name: str) -> bool:
    return bool(_OF_THE_MACHINE.search(name.lower()))


def paired(a: dict[str, Points], b: dict[str, Points]) -> list[Pair]:
    """Pairs two runs' series of one name worker by worker, or their means if the workers differ."""
    if a.keys() == b.keys():
        pairs = [aligned(a[worker], b[worker]) for worker in a]
    else:
        pairs = [aligned(_mean(list(a.values())), _mean(list(b.values())))] if a and b else []
    return [pair for pair in pairs if len(pair[0])]


def aligned(a: Points, b: Points) -> Pair:
    """Returns the points at the steps that both have. If they repeat steps alike, all count."""
    count = min(len(a), len(b))
    if np.array_equal(a["step"][:count], b["step"][:count]):
        return a[:count], b[:count]
    return at_common_steps(a, b)


def at_common_steps(a: Points, b: Points) -> Pair:
    """Returns the last point of each step that both have, in order of step."""
    a, b = a[::-1], b[::-1]
    _, of_a, of_b = np.intersect1d(a["step"], b["step"], return_indices=True)
    return a[of_a], b[of_b]


def parting(name: str, pairs: Sequence[Pair]) -> Parting | None:
    found = []
    for a, b in pairs:
        is_equal = (a["value"] == b["value"]) | (np.isnan(a["value"]) & np.isnan(b["value"]))
        if not is_equal.all():
            row = int(is_equal.argmin())
            (step, old, _), (_, new, moment) = a[row].item(), b[row].item()
            earlier = a["step"][:row][a["step"][:row] != step]
            until = int(earlier[-1]) if len(earlier) else None
            found.append(Parting(name, step, old, new, until, moment, int(a["step"].max())))
    return min(found, key=lambda one: one.step, default=None)


def earliest(partings: Sequence[Parting]) -> Parting | None:
    """Returns the first to differ, and of several at one step the first in the sequence.

    One series may count steps and another epochs, so the time decides between such kinds. Series
    that end at about the same step are taken to be of one kind.
    """
    if not partings:
        return None
    last = min(partings, key=lambda p: (p.time if math.isfinite(p.time) else 0, p.step)).last_step
    alike = (p for p in partings if abs(p.last_step - last) <= max(abs(p.last_step), abs(last)) / 2)
    return min(alike, key=lambda p: p.step)


def last_common(pairs: Sequence[Pair]) -> tuple[int, float, float]:
    """Returns the last step that all workers have, and the two runs' means there."""
    step = min(int(a["step"][-1]) for a, _ in pairs)
    a, b = (value_at([pair[side] for pair in pairs], step) for side in (0, 1))
    return step, a, b


def value_at(series: Sequence[Points], step: int) -> float:
    """Returns the mean of the workers that logged that step, or NaN if none did."""
    values = [own[-1] for points in series if len(own := points["value"][points["step"] == step])]
    return mean_of(values) if values else math.nan


def seconds_per_step(points: Points, starts: Sequence[float]) -> float | None:
    """Returns the mean pace. `starts` are those of the run's processes.

    The time until a resume is no step. Neither is the first, in which a job compiles and warms up.
    """
    points = points[1:] if len(points) > 2 else points
    with np.errstate(all="ignore"):
        seconds, steps = np.diff(points["time"]), np.diff(points["step"].astype(float))
        process = np.searchsorted(np.sort(starts), points["time"])
        counts = (np.diff(process) == 0) & (steps >= 0) & (seconds >= 0)
        pace = float(seconds[counts].sum() / steps[counts].sum())
    return pace if 0 < pace < math.inf else None


def _mean(series: list[Points]) -> Points:
    """Returns the workers' mean at each step, up to the last that all of them have reached."""
    means = mean_by_step(series)
    if len(series) == 1:
        return means
    reached: Points = means[means["step"] <= min(own["step"].max() for own in series)]
    return reached
