"""Whether some recordings hold all that their jobs logged, and could all be read."""

from typing import NamedTuple

from plotcast import notices
from plotcast.analysis.facts import mishap_of, outcome_of
from plotcast.sources.archive import Archive
from plotcast.store.findings.workers import is_left_behind
from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs
from plotcast.store.traces import TraceCatalog

_MOST_REMARKS = 5


class Completeness(NamedTuple):
    problems: list[str]
    """Each fails a check or an export."""
    remarks: list[str]


def completeness_of(archive: Archive) -> Completeness:
    """Call this after reading, which finds the damaged chunks."""
    runs, problems, remarks = archive.runs, list(archive.gaps.paths), []
    torn = {file.identity.id for file in archive.overviews if file.is_torn}
    newest = {_slot(each): each for run in runs.ids() for each in runs.members(run)}
    for run in runs.ids():
        unclosed = 0
        for each in runs.members(run):
            who = f"worker {runs.worker_of(each.identity.id)[1]} of {runs.label(run)}"
            if each.about.uncounted:
                lost = notices.counted(each.about.uncounted, "value")
                problems.append(f"{who} lost {lost} under names beyond Limits.plots")
            is_recovered = each.about.death is not None and each.about.death.is_whole
            if each.state != "dead" or (is_recovered and each.identity.id not in torn):
                continue
            was_restarted = is_left_behind(runs, each) or _was_followed(each, newest[_slot(each)])
            if was_restarted or (each.ends_unclosed and each.identity.id not in torn):
                unclosed += 1
            else:
                problems.append(
                    f"the recording of {who} is cut short: it has no end, as after a kill, a "
                    "full disk or a broken copy"
                )
        remarks += _remarks(runs, run, unclosed)
    return Completeness(problems, remarks)


def tell_remarks(remarks: list[str]) -> None:
    for remark in remarks[:_MOST_REMARKS]:
        notices.tell(notices.printable(remark))
    if more := len(remarks[_MOST_REMARKS:]):
        notices.tell(f"and {more:,} more such; see `plotcast runs`")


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


def _slot(presence: Presence) -> tuple[str, str, str]:
    return presence.identity.launch, presence.identity.run, presence.identity.worker


def _was_followed(presence: Presence, newest: Presence) -> bool:
    """By a restart that started over. A later trial is none, since it has another config."""
    own, later = presence.identity, newest.identity
    is_retry = presence.about.config == newest.about.config and later.rendezvous is not None
    return is_retry and later.started > own.started
