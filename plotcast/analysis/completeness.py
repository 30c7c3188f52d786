"""Whether some recordings hold all that their jobs logged, and could all be read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plotcast.analysis.runs.run import Run, runs_of
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices

_MOST_REMARKS = 5
_MOST_PROBLEMS = 3


class Completeness(NamedTuple):
    problems: list[str]
    """What is missing or unreadable. Any of these fails a check or an export."""
    remarks: list[str]
    """What the user should know, though it fails nothing, such as that a run is still going."""


def completeness_of(archive: Archive) -> Completeness:
    """Call this after reading the archive, since reading is what finds the damaged chunks."""
    problems, unclosed = dict.fromkeys(archive.gaps.paths), Counter[str]()
    for publisher, problem in archive.shortfalls():
        if problem:
            problems[problem] = None
        else:
            unclosed[archive.runs.worker_of(publisher)[0]] += 1
    remarks = [text for run in runs_of(archive.runs) for text in _remarks(run, unclosed[run.id])]
    return Completeness(list(problems), remarks)


def tell_remarks(remarks: Sequence[str], see_also: str = "; see `plotcast runs`") -> None:
    """Prints the first few remarks, and how many more there are."""
    for remark in remarks[:_MOST_REMARKS]:
        notices.tell(notices.printable(remark))
    if more := len(remarks[_MOST_REMARKS:]):
        notices.tell(f"and {more:,} more such{see_also}")


def not_whole(what: str, problems: list[str]) -> str:
    """Returns the message with which a command fails after it has given what it could read."""
    more = f"; and {len(problems) - _MOST_PROBLEMS:,} more" if problems[_MOST_PROBLEMS:] else ""
    return notices.printable(f"{what} is not whole: {'; '.join(problems[:_MOST_PROBLEMS])}{more}")


def missing_values(catalog: TraceCatalog) -> list[tuple[str, str, str, int]]:
    """Returns the name, run id, worker and count for each series that lacks values."""
    return [
        (name, trace.run_id, trace.worker, trace.content.missing)
        for name in catalog.revisions
        for trace in catalog.traces(name)
        if trace.content.missing and not trace.content.is_frame
    ]


def _remarks(run: Run, unclosed: int) -> Iterator[str]:
    if run.outcome == "running":
        yield f"{run.label} is still running, so this is what it has logged so far"
    if mishap := run.mishap:
        yield f"{run.label} did not finish: {mishap}"
    if unclosed:
        yield (
            f"{run.label} had {unclosed:,} {'process' if unclosed == 1 else 'processes'} that "
            "ended without closing, whose last second may be missing"
        )
