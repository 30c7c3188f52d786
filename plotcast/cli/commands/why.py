"""`plotcast why`."""

import sys
import time
from collections.abc import Sequence

import click

from plotcast.analysis.completeness import completeness_of
from plotcast.analysis.diagnosis.finder import catalog_findings
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.syntax import FINDINGS
from plotcast.analysis.facts import is_unsampled, outcome_of
from plotcast.analysis.runs.selection import measure_runs
from plotcast.cli.options.common import as_usage_errors, key_option, multicast_option
from plotcast.cli.options.findings import hang_after_option
from plotcast.cli.options.runs import sources_argument
from plotcast.cli.progress import progress_bar
from plotcast.cli.runs_table import print_json
from plotcast.errors import RecordingError
from plotcast.reading.runs import VERIFIED_RUNS
from plotcast.sources.naming import resolve_sources, with_paths
from plotcast.sources.opening import open_archive
from plotcast.store.identity import new_id
from plotcast.store.runs import Runs
from plotcast.support import notices
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.viewer.subscriber import FrontSubscriber

_LISTEN_SECONDS = 5.0
_MOST_FRAMES = 12
_MOST_DOUBTS = 5


@click.command()
@sources_argument
@hang_after_option
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
@click.option("--listen", metavar="ADDRESS", help="Accept workers at tcp://HOST:PORT.")
@multicast_option("Also ask the publishers on the local network.")
@key_option
def why(
    sources: tuple[str, ...], as_json: bool, listen: str | None, multicast: bool, key: str | None
) -> None:
    """Say what is wrong with live or recorded runs, causes first.

    A SOURCE is as for `plotcast runs`. The exit status is 0 if there is no finding, 1 if there is
    one, and 2 if there is none but not everything could be seen.
    """
    with as_usage_errors():
        if listen or multicast or key:
            runs, findings, doubts = _from_network(sources, listen, multicast, key)
        else:
            runs, findings, doubts = _from_archive(sources)
    if as_json:
        print_json(findings)
    for finding in () if as_json else findings:
        click.echo(finding.report)
        for frame in finding.stack[-_MOST_FRAMES:] if finding.kind == "exception" else ():
            click.echo(f"      {notices.printable(frame)}")
    for doubt in doubts[:_MOST_DOUBTS]:
        notices.tell(notices.printable(doubt))
    if more := len(doubts[_MOST_DOUBTS:]):
        notices.tell(f"and {more:,} more such")
    if not findings:
        _say_nothing_found(runs)
    sys.exit(1 if findings else 2 if doubts else 0)


def _from_archive(sources: Sequence[str]) -> tuple[Runs, list[Finding], list[str]]:
    with progress_bar("reading") as progress:
        archive = open_archive(sources)
        subjects = measure_runs(archive, [FINDINGS], progress)
    archive.verify(run.id for run in subjects[-VERIFIED_RUNS:])
    archive.drop_deleted_runs()
    doubts = completeness_of(archive).problems
    doubts += [
        f"{archive.runs.label(run.id)} lacks {notices.counted(run.lacking, 'point')}"
        for run in subjects
        if run.lacking
    ]
    return archive.runs, [each for run in subjects for each in run.findings], doubts


def _from_network(
    sources: Sequence[str], listen: str | None, multicast: bool, key: str | None
) -> tuple[Runs, list[Finding], list[str]]:
    """Nothing says how many publishers there are, so it listens for a fixed time."""
    if not all(isinstance(each, str) for each in with_paths(sources)):
        raise ValueError("ask about recordings without --listen, --multicast and --key")
    selection, network = resolve_sources(
        sources, listen=listen, multicast=multicast or None, key=key
    )
    sub = FrontSubscriber(ViewerEntry(id=new_id(), selection=selection), None, network, None)
    with sub:
        deadline = time.monotonic() + _LISTEN_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            sub.poll(left)
        if not sub.catalog.runs.ids():
            raise RecordingError(f"nothing came in {_LISTEN_SECONDS:.0f} s from {sub.subject}")
        rejected = sub.stats().rejected
        doubts = [f"{notices.counted(rejected, 'message')} could not be read"] if rejected else []
        return sub.catalog.runs, catalog_findings(sub.catalog), doubts


def _say_nothing_found(runs: Runs) -> None:
    states = [f"{runs.label(run)}: {outcome_of(runs, run)}" for run in runs.ids()]
    total = notices.counted(len(states), "run")
    notices.tell(notices.printable(f"no finding in {total} ({notices.listed(states, 3)})"))
    if blind := [runs.label(run) for run in runs.ids() if is_unsampled(runs, run)]:
        names = notices.printable(notices.listed(blind, 3))
        notices.tell(f"the stacks of {names} are not sampled, so a hang may go unseen")
