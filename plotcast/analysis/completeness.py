"""Whether some recordings hold all that their jobs logged, and could all be read."""

from collections import Counter
from typing import NamedTuple

from plotcast.analysis.facts import mishap_of, outcome_of
from plotcast.sources.archive import Archive
from plotcast.store.runs import Runs
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices

_MOST_REMARKS = 5
_MOST_PROBLEMS = 3


class Completeness(NamedTuple):
    problems: list[str]
    """Each fails a check or an export."""
    remarks: list[str]


def completeness_of(archive: Archive) -> Completeness:
    """Call this after reading, which finds the damaged chunks."""
    runs, problems, unclosed = archive.runs, dict.fromkeys(archive.gaps.paths), Counter[str]()
    for publisher, problem in archive.shortfalls():
        if problem:
            problems[problem] = None
        else:
            unclosed[runs.worker_of(publisher)[0]] += 1
    remarks = [remark for run in runs.ids() for remark in _remarks(runs, run, unclosed[run])]
    return Completeness(list(problems), remarks)


def tell_remarks(remarks: list[str]) -> None:
    for remark in remarks[:_MOST_REMARKS]:
        notices.tell(notices.printable(remark))
    if more := len(remarks[_MOST_REMARKS:]):
        notices.tell(f"and {more:,} more such; see `plotcast runs`")


def not_whole(what: str, problems: list[str]) -> str:
    """Returns the message with which a command fails after it has given what it could read."""
    more = f"; and {len(problems) - _MOST_PROBLEMS:,} more" if problems[_MOST_PROBLEMS:] else ""
    return notices.printable(f"{what} is not whole: {'; '.join(problems[:_MOST_PROBLEMS])}{more}")


def missing_values(catalog: TraceCatalog) -> list[tuple[str, str, str, int]]:
    """The name, run id, worker and count, for each series that lacks some."""
    return [
        (name, trace.run_id, trace.worker, trace.content.missing)
        for name in catalog.revisions
        for trace in catalog.traces(name)
        if trace.content.missing and not trace.content.is_frame
    ]


def _remarks(runs: Runs, run: str, unclosed: int) -> list[str]:
    label, outcome, remarks = runs.label(run), outcome_of(runs, run), []
    if outcome == "running":
        remarks.append(f"{label} is still running, so this is what it has logged so far")
    if mishap := mishap_of(runs, run):
        remarks.append(f"{label} did not finish: {mishap}")
    if unclosed:
        remarks.append(
            f"{label} had {unclosed:,} {'process' if unclosed == 1 else 'processes'} that ended "
            "without closing, whose last second may be missing"
        )
    return remarks
