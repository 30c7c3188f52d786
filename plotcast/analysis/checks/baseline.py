"""Compares series with those of an earlier recording."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

import numpy as np

from plotcast.analysis.checks.results import Result, place_of
from plotcast.analysis.checks.rules import Rules
from plotcast.plots import Scalar
from plotcast.plots.series import Points
from plotcast.sources.archive import Archive
from plotcast.sources.opening import open_archive
from plotcast.store.traces import TraceCatalog

RUN = "baseline"


def open_baseline(rules: Rules) -> Archive:
    """Raises ValueError or RecordingError."""
    assert rules.baseline is not None
    archive = open_archive([rules.baseline], prefers_recordings=True)
    if len(runs := archive.runs.labels()) > 1:
        raise ValueError(
            f"the baseline has {len(runs)} runs ({', '.join(runs[:3])}); name the files of one, "
            "or its id"
        )
    if rules.compares_series and not any(map(compared_names(archive, rules), archive.kinds)):
        raise ValueError("the baseline has no series to compare; check --baseline and --compare")
    return archive


def compared_names(archive: Archive, rules: Rules) -> Callable[[str], bool]:
    def is_compared(name: str) -> bool:
        chosen = any(name == each or fnmatchcase(name, each) for each in rules.compare)
        # Timings differ from machine to machine.
        is_wanted = chosen if rules.compare else not name.startswith("time/")
        return is_wanted and archive.kinds.get(name) == Scalar.kind

    return is_compared


def compare(name: str, ours: TraceCatalog, theirs: TraceCatalog, rules: Rules) -> Iterator[Result]:
    """Each of the baseline's workers needs its like in each run."""
    traces = {(t.run_id, t.worker): t for t in ours.traces(name) if t.content.kind == Scalar.kind}
    ranks = set(theirs.runs.ranks())  # a child's name has its process id, which never comes again
    for run in ours.runs.ids():
        for expected in (t for t in theirs.traces(name) if (t.run_id, t.worker) in ranks):
            trace = traces.get((run, expected.worker))
            where = place_of(ours.runs, run, expected.worker)
            if trace is None:
                yield Result(name, where, False, f"worker {expected.worker} did not log it")
            elif missing := trace.content.missing + expected.content.missing:
                seen = f"cannot be told, since {missing:,} points are missing"
                yield Result(name, where, False, seen)
            else:
                yield Result(
                    name, where, *_difference(trace.content.points, expected.content.points, rules)
                )


def _difference(ours: Points, theirs: Points, rules: Rules) -> tuple[bool, str]:
    if np.array_equal(ours["step"][: len(theirs)], theirs["step"]):
        ours = ours[: len(theirs)]
    else:
        ours, theirs = _last_of_each_step(ours), _last_of_each_step(theirs)
        if len(absent := np.setdiff1d(theirs["step"], ours["step"])):
            return False, f"{len(absent):,} of the baseline's steps are absent, first {absent[0]:,}"
        ours = ours[ours["step"].searchsorted(theirs["step"])]
    values, expected = ours["value"], theirs["value"]
    with np.errstate(all="ignore"):
        close = np.isclose(values, expected, rules.tolerance, rules.abs_tolerance, equal_nan=True)
        worst = (
            int(np.where(close, -1, np.nan_to_num(abs(values - expected), nan=np.inf)).argmax())
            if len(close)
            else 0
        )
    if close.all():
        return True, "within it"
    return False, (
        f"{values[worst]:.6g} against {expected[worst]:.6g} at step {ours['step'][worst]:,}; "
        f"{np.count_nonzero(~close):,} of {len(close):,} points differ"
    )


def _last_of_each_step(points: Points) -> Points:
    _, rows = np.unique(points["step"][::-1], return_index=True)
    return points[::-1][rows]
