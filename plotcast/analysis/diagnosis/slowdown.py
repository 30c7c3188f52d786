"""Finds the step since which a job has been slower, from the times of its logged points.

Steps differ by chance, come in bursts, and are interrupted by validation and checkpoints. So long
pauses are left out, and the rest is cut into blocks of equal time, each of which has a pace. A
slowdown is a point that parts the blocks cleanly: nearly all that follow it are slower than nearly
all that came before. That is tried on all of the run, on its last half, on its last quarter and so
on, so that a week's job is told as soon as a short one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plotcast.analysis.diagnosis.curves import is_held_out, words_of
from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.profiled import timeline_of
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.analysis.profile.breakdown import Breakdown
from plotcast.analysis.profile.comparing import Difference, differences
from plotcast.analysis.profile.timeline import Timeline
from plotcast.plots.series import Points
from plotcast.store.activity import Place
from plotcast.store.identity import IMPORTED_HOST
from plotcast.support.durations import duration

_Floats = NDArray[np.float64]
_Stretches = dict[str, tuple[Breakdown, Breakdown]]
"""Each worker's profile before a change, and after it."""

_LEAST_RATIO = 1.12  # A slowdown of 20% must pass, whatever the noise takes from it.
_LEAST_GAP, _LEAST_ERRORS = 1.03, 6.0
_BEFORE_SECONDS, _AFTER_SECONDS = 15.0, 40.0
_BLOCK_SECONDS, _MOST_BLOCKS, _LEAST_BLOCKS = 2.0, 64, 7
_MOST_POINTS = 4096
_PAUSE_FACTOR, _PAUSE_SECONDS, _RAREST_RHYTHM = 4.0, 0.5, 0.1
_STEPS_OF_A_RHYTHM = 10
# A long job has slow minutes, as when a shared disk is busy. They are shown, but not yet posted.
_POSTED_SHARE, _POSTED_SECONDS = 0.05, 600.0
_SURE_SECONDS, _LINE_SECONDS = 50.0, 80.0
_MOST_COMPARED_SECONDS, _LEAST_EXPLAINED, _MOST_WORKERS = 3600.0, 0.3, 16
_LOOKS = 10  # A viewer asks about this often before it posts, and a wrong line is worse than none.
_ROUTINE_WORDS = frozenset({
    *("val", "valid", "validate", "validation", "eval", "evaluate", "evaluation"),
    *("save", "checkpoint", "ckpt"),
})  # fmt: skip


class Change(NamedTuple):
    step: int
    time: float
    before: float
    after: float
    """The seconds a step."""
    compared_from: float
    """The time at which the stretch begins that it was faster in."""


def slowdown(evidence: RunEvidence) -> Iterator[RunWarning]:
    registry, curves, workers = evidence.registry, evidence.logged.curves, evidence.worker_keys
    if not workers:
        return
    processes = [registry.presences[registry.processes_of(worker)[-1]] for worker in workers]
    lifetime = max(process.last_heard - process.identity.started for process in processes)
    if lifetime < _BEFORE_SECONDS + _AFTER_SECONDS or not (pacing := curves.pacing(workers)):
        return
    points = pacing.trace.content.points
    worker = (evidence.run_id, pacing.trace.worker)
    identity = processes[workers.index(worker)].identity
    if len(registry.processes_of(worker)) > 1 and identity.host != IMPORTED_HOST:
        # It may have resumed on other hardware.
        points = points[points["time"] >= identity.started]
    if (change := lasting_slowdown(points)) is None:
        return
    first_time, last_time = float(points["time"][0]), float(points["time"][-1])
    lasted = last_time - change.time
    is_early = lasted < min(_POSTED_SECONDS, _POSTED_SHARE * (last_time - first_time))
    if (is_early and evidence.has_ended) or _began_to_learn(evidence, change, first_time):
        return
    timeline = timeline_of(evidence)
    stretches = _stretches(timeline, change, last_time)
    costlier = _costlier_lines(stretches, change)
    main = max(costlier.values(), key=lambda found: found.extra, default=None)
    if main and words_of(main.line.function) & _ROUTINE_WORDS:
        return
    causes = _causes(main, costlier, stretches) if main and not main.line.waits_for else {}
    details = [f"a step takes {duration(change.after)}, and took {duration(change.before)}"]
    if main:
        whose = f" of {named(causes)}" if 0 < len(causes) < len(evidence.workers) else ""
        details.insert(0, _where(main, change, whose))
    # It is posted only once, so it waits until it is sure, and for the samples to name the line.
    settling = _LINE_SECONDS if timeline.has_samples and not main else _SURE_SECONDS
    ratio = change.after / change.before
    amount = f"{ratio - 1:.0%} slower" if ratio < 2 else f"{ratio:,.1f} times slower"
    yield RunWarning(
        kind="slowdown",
        headline=f"{amount} since step {change.step:,}",
        details=details,
        causes=causes,
        place=main.line.place if main and not main.line.waits_for else Place(),
        step=change.step,
        is_early=is_early or (lasted < settling and not evidence.has_ended),
    )


def _stretches(timeline: Timeline, change: Change, until: float) -> _Stretches:
    """Returns each worker's profiles around the change, or of many workers one mean, named ""."""
    by_worker = timeline.by_worker()
    since = max(change.compared_from, change.time - _MOST_COMPARED_SECONDS)
    return {
        name: (own.of_times(since, change.time), own.of_times(change.time, until))
        for name, own in (by_worker if len(by_worker) <= _MOST_WORKERS else {"": timeline}).items()
    }


def _costlier_lines(stretches: _Stretches, change: Change) -> dict[str, Difference]:
    """Returns what takes most of the extra time in each worker, where the samples can tell.

    The ranks that wait for a slow one have no such line.
    """
    lines, waits = dict[str, Difference](), dict[str, Difference]()
    least = _LEAST_EXPLAINED * (change.after - change.before)
    for name, (before, after) in stretches.items():
        found = differences(before, after, looks=_LOOKS)
        if found and found[0].extra > least and found[0].line.waits_for != "ranks":
            (waits if found[0].line.waits_for else lines)[name] = found[0]
    return lines or waits


def _causes(
    main: Difference, costlier: dict[str, Difference], stretches: _Stretches
) -> dict[str, Place]:
    """Returns the workers in which the main line has got slower.

    If all have slowed alike, chance decides whose samples prove it first. So the others are cleared
    only if, on average, the line costs them less than half as much more.
    """
    key = main.line.key
    sure = {name: found.extra for name, found in costlier.items() if found.line.key == key}
    others = [
        after.cost_of(key) - before.cost_of(key)
        for name, (before, after) in stretches.items()
        if name not in sure
    ]
    is_of_all = others and np.mean(others) >= np.mean(list(sure.values())) / 2
    return dict.fromkeys(filter(None, stretches if is_of_all else sure), main.line.place)


def _where(main: Difference, change: Change, whose: str) -> str:
    extra, line = change.after - change.before, main.line
    amount = f"the extra {duration(float(f'{extra:.2g}'))} a step"
    if line.waits_for:
        return f"{amount} are spent {line.function}"
    if line.in_loader:
        return f"{amount} are in the loader's workers{whose}, in {line.place}"
    part = "" if main.extra + main.error >= extra else f"{duration(float(f'{main.extra:.2g}'))} of "
    return f"{part}{amount}{whose} are in {line.place}"


def lasting_slowdown(points: Points) -> Change | None:
    """Returns the slowdown that the points end in, if they do."""
    count = len(points)
    while count > 2 * _LEAST_BLOCKS:
        recent = points[-count:]
        recent = recent[(count - 1) % (stride := 1 + count // _MOST_POINTS) :: stride]
        # With gradient accumulation, a step has several points, and ends with the last of them.
        recent = recent[np.append(recent["step"][1:] != recent["step"][:-1], True)]
        with np.errstate(all="ignore"):  # Times may come from other programs, and be anything.
            if not recent["time"][-1] - recent["time"][0] >= _BEFORE_SECONDS + _AFTER_SECONDS:
                return None
            is_whole = count == len(points)
            if _ends_slower(recent) and (change := _change_in(recent, is_whole=is_whole)):
                return change
        count //= 2
    return None


def _ends_slower(points: Points) -> bool:
    """Rules most runs out at a small part of the cost, for a viewer that has a thousand."""
    times, steps = points["time"], points["step"].astype(float)
    if (steps[1:] < steps[:-1]).any():
        return True
    edges = times.searchsorted(np.linspace(times[0], times[-1], _MOST_BLOCKS // 2))
    edges = np.append(edges, times.searchsorted(times[-1] - _AFTER_SECONDS / 2) - 1)
    times, steps = times.take(edges, mode="clip"), steps.take(edges, mode="clip")
    paces = np.diff(times[:-1]) / np.diff(steps[:-1])
    lately = (times[-2] - times[-1]) / (steps[-2] - steps[-1])
    return not lately < _LEAST_GAP**2 * np.fmin.reduce(paces)


def _change_in(points: Points, *, is_whole: bool) -> Change | None:
    seconds, steps = np.diff(points["time"]), np.diff(points["step"].astype(float))
    is_kept = (steps > 0) & (seconds >= 0) & np.isfinite(seconds)
    if is_kept.sum() < 2 * _LEAST_BLOCKS:
        return None
    is_kept[is_kept] = ~_are_pauses(seconds[is_kept], steps[is_kept])
    rows, seconds, steps = np.flatnonzero(is_kept), seconds[is_kept], steps[is_kept]
    clock, count = np.append(0, seconds.cumsum()), np.append(0, steps.cumsum())
    if not _BEFORE_SECONDS + _AFTER_SECONDS <= clock[-1] < np.inf:
        return None
    blocks = int(min(_MOST_BLOCKS, clock[-1] / _BLOCK_SECONDS))
    edges = np.unique(clock.searchsorted(np.linspace(0, clock[-1], blocks + 1)))
    paces = np.diff(clock[edges]) / np.diff(count[edges])
    if (split := _best_split(paces)) is None:
        return None
    before, after = float(np.median(paces[:split])), float(np.median(paces[split:]))
    # The lower quartile of what follows must be clear of the upper one of what came before.
    low, high = np.quantile(paces[split:], 0.25), np.quantile(paces[:split], 0.75)
    lately = np.median(paces[-max(3, (len(paces) - split) // 4) :])
    is_clear = low > high * _LEAST_GAP and lately > before * _LEAST_RATIO
    off = paces - np.where(np.arange(len(paces)) < split, before, after)
    error = np.quantile(abs(off), 0.68) * np.sqrt(1 / split + 1 / (len(paces) - split))
    if not (is_clear and after >= max(_LEAST_RATIO * before, before + _LEAST_ERRORS * error)):
        return None
    # The exact row is where the job has got furthest ahead of a pace between the two.
    near = slice(edges[split - 2], edges[split + 2] + 1)
    row = int(near.start + (clock[near] - count[near] * (before + after) / 2).argmin())
    earlier, later = clock[row], clock[-1] - clock[row]
    # In a part of the run, what came before must be long enough to stand for the usual pace.
    if later < _AFTER_SECONDS or earlier < (_BEFORE_SECONDS if is_whole else 2 * later):
        return None
    step, _, moment = points[rows[row]].item()
    return Change(step, moment, before, after, float(points["time"][0]))


def _are_pauses(seconds: _Floats, steps: _Floats) -> NDArray[np.bool_]:
    """Tells which intervals are far longer than those around them, and are rare there.

    Frequent ones are the job's rhythm, as when it waits for a loader at every fourth step.
    """
    found = np.zeros(len(seconds), bool)
    for rows in np.array_split(np.arange(len(seconds)), max(1, min(32, len(seconds) // 40))):
        paces = np.sort(seconds[rows] / steps[rows])
        usual = steps[rows] * paces[-1 - int(_RAREST_RHYTHM * len(rows))]
        found[rows] = seconds[rows] > np.maximum(_PAUSE_FACTOR * usual, usual + _PAUSE_SECONDS)
    # An interval of many steps has the rhythm within it, so a pause stands out sooner.
    around = sliding_window_view(np.pad(seconds / steps, 2, mode="reflect"), 5)
    usual = steps * np.sort(around)[:, 2]
    is_longer = seconds > np.maximum(_LEAST_RATIO**2 * usual, usual + _PAUSE_SECONDS)
    found |= is_longer & (steps >= _STEPS_OF_A_RHYTHM)
    return found


def _best_split(paces: _Floats) -> int | None:
    """Returns the first block of the slower part, where two levels fit the paces best."""
    if len(paces) < 2 * _LEAST_BLOCKS or not (paces > 0).all():
        return None
    levels = np.log(paces.clip(*np.quantile(paces, [0.1, 0.9])))
    sizes = np.arange(1, len(paces))
    gains = -(levels - levels.mean()).cumsum()[:-1] / np.sqrt(sizes * sizes[::-1])
    split = int(gains.argmax()) + 1
    return split if _LEAST_BLOCKS <= split <= len(paces) - _LEAST_BLOCKS else None


def _began_to_learn(evidence: RunEvidence, change: Change, first_time: float) -> bool:
    """Tells whether a loss was first logged just then, as after a replay buffer has filled or a
    GAN's discriminator has joined in. The job then does more in a step, and means to.
    """
    slack = max(5.0, 0.1 * (change.time - first_time))
    starts = (
        curve.trace.content.points["time"][:1]
        for curve in evidence.logged.curves.losses(evidence.worker_keys[:1])
        if not is_held_out(curve.name)
    )
    return any(len(start) and abs(start[0] - change.time) < slack for start in starts)
