"""`plotcast why`."""

import sys
import time
from collections.abc import Sequence

import click

from plotcast.analysis.completeness import completeness_of, tell_remarks
from plotcast.analysis.runs.run import FINDINGS, Run, runs_in
from plotcast.analysis.runs.selection import VERIFIED_RUNS, latest, measure_runs
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors, key_option, multicast_option
from plotcast.cli.options.findings import hang_after_option
from plotcast.cli.options.runs import sources_argument
from plotcast.cli.tables import print_json
from plotcast.errors import RecordingError
from plotcast.sources.naming import resolve_sources, with_paths
from plotcast.sources.opening import open_archive
from plotcast.support import notices
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.viewer.subscriber import FrontSubscriber

_LISTEN_SECONDS = 5.0
_MOST_FRAMES = 12


@click.command()
@sources_argument
@hang_after_option
@click.option("--latest", "is_latest", is_flag=True, help="Only the launch that started last.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects.")
@click.option("--listen", metavar="ADDRESS", help="Accept workers at tcp://HOST:PORT.")
@multicast_option("Also ask the publishers on the local network.")
@key_option
def why(
    sources: tuple[str, ...],
    is_latest: bool,
    as_json: bool,
    listen: str | None,
    multicast: bool,
    key: str | None,
) -> None:
    """Say what is wrong with live or recorded runs, causes first.

    A SOURCE is as for `plotcast runs`. The exit status is 0 if there is no finding, 1 if there is
    one, and 2 if there is none but not everything could be seen. Warnings follow the findings, and
    change neither the status nor the JSON.
    """
    with as_usage_errors():
        if (listen or multicast or key) and is_latest:
            raise ValueError("--latest is for recordings and this host's jobs, not for the network")
        if listen or multicast or key:
            runs, doubts = _from_network(sources, listen, multicast, key)
        else:
            runs, doubts = _from_archive(sources, is_latest)
    findings = [finding for run in runs for finding in run.findings]
    if as_json:
        print_json([finding.to_json() for finding in findings])
    for finding in () if as_json else findings:
        click.echo(finding.report)
        for frame in finding.stack[-_MOST_FRAMES:] if finding.kind == "exception" else ():
            click.echo(f"      {notices.printable(frame)}")
    for warning in () if as_json else (warning for run in runs for warning in run.warnings):
        click.echo(warning.report)
    tell_remarks(doubts, see_also="")
    if not findings:
        _say_nothing_found(runs)
    sys.exit(1 if findings else 2 if doubts else 0)


def _from_archive(sources: Sequence[str], is_latest: bool) -> tuple[list[Run], list[str]]:
    """Returns the runs, and the reasons to doubt that everything about them was seen."""
    with progress_bar("reading") as progress:
        archive = open_archive(sources, prefers_names=True)
        archive = latest(archive) if is_latest else archive
        runs = measure_runs(archive, [FINDINGS], progress)
    archive.verify(run.id for run in runs[-VERIFIED_RUNS:])
    archive.drop_deleted_runs()
    doubts = completeness_of(archive).problems
    doubts += [
        f"{run.label} lacks {notices.counted(run.missing_points, 'point')}"
        for run in runs
        if run.missing_points
    ]
    return runs, doubts


def _from_network(
    sources: Sequence[str], listen: str | None, multicast: bool, key: str | None
) -> tuple[list[Run], list[str]]:
    """Is like `_from_archive`. It listens for a fixed time, as nothing says who else may come."""
    if not all(isinstance(source, str) for source in with_paths(sources)):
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
        return runs_in(sub.catalog.frozen()), doubts


def _say_nothing_found(runs: list[Run]) -> None:
    states = [f"{run.label}: {run.outcome}" for run in runs]
    total = notices.counted(len(states), "run")
    notices.tell(notices.printable(f"no finding in {total} ({notices.listed(states, 3)})"))
    if blind := [run.label for run in runs if run.is_unsampled]:
        names = notices.printable(notices.listed(blind, 3))
        notices.tell(f"the stacks of {names} are not sampled, so a hang may go unseen")
