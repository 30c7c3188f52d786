"""Compares series with those of an earlier recording."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

import numpy as np

from plotcast.analysis.checks.results import CheckResult, cannot_be_told, where_text
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.comparing.curves import at_common_steps
from plotcast.plots import Scalar
from plotcast.plots.series import Points
from plotcast.sources.archive import Archive
from plotcast.sources.opening import open_archive
from plotcast.store.traces import TraceCatalog

BASELINE_NAME = "baseline"
"""The name of the run as which the baseline is drawn beside the others."""


def open_baseline(rules: Rules) -> Archive:
    """Opens the one run that the rules name. Raises ValueError or RecordingError."""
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
    """Returns a test of whether a plot of the baseline's archive is to be compared."""

    def is_compared(name: str) -> bool:
        chosen = any(name == glob or fnmatchcase(name, glob) for glob in rules.compare)
        # Timings differ from machine to machine.
        is_wanted = chosen if rules.compare else not name.startswith("time/")
        return is_wanted and archive.kinds.get(name) == Scalar.kind

    return is_compared


def compare(
    name: str, ours: TraceCatalog, theirs: TraceCatalog, rules: Rules
) -> Iterator[CheckResult]:
    """Compares the series of each rank of the baseline with that rank's in each of our runs."""
    traces = {(t.run_id, t.worker): t for t in ours.traces(name) if t.content.kind == Scalar.kind}
    # A child process is left out, since its name has its process id, which never comes again.
    ranks = set(theirs.runs.ranks())
    for run_id in ours.runs.ids():
        for expected in (t for t in theirs.traces(name) if (t.run_id, t.worker) in ranks):
            if (trace := traces.get((run_id, expected.worker))) is None:
                passed, seen = False, f"worker {expected.worker} did not log it"
            elif missing := trace.content.missing + expected.content.missing:
                passed, seen = False, cannot_be_told(missing)
            else:
                passed, seen = _compare_points(trace.content.points, expected.content.points, rules)
            yield CheckResult(passed, seen, where_text(ours.runs, run_id, expected.worker), name)


def _compare_points(ours: Points, theirs: Points, rules: Rules) -> tuple[bool, str]:
    """Returns whether we are close at each of their steps, and what was seen."""
    if np.array_equal(ours["step"][: len(theirs)], theirs["step"]):
        ours = ours[: len(theirs)]
    else:
        if len(absent := np.setdiff1d(theirs["step"], ours["step"])):
            return False, f"{len(absent):,} of the baseline's steps are absent, first {absent[0]:,}"
        ours, theirs = at_common_steps(ours, theirs)
    values, expected = ours["value"], theirs["value"]
    with np.errstate(all="ignore"):
        close = np.isclose(values, expected, rules.tolerance, rules.abs_tolerance, equal_nan=True)
        if close.all():
            return True, "within it"
        worst = np.where(close, -1, np.nan_to_num(abs(values - expected), nan=np.inf)).argmax()
    first = close.argmin()
    rows = {"first": first, "worst": worst} if first != worst else {"first and worst": first}
    seen = [
        f"{label} at step {ours['step'][row]:,}: {values[row]:.6g} against {expected[row]:.6g}"
        for label, row in rows.items()
    ]
    return False, "; ".join(
        [*seen, f"{np.count_nonzero(~close):,} of {len(close):,} points differ"]
    )
