"""`plotcast view`."""

import os
import sys

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.expressions.parser import parse_condition, vocabulary_of
from plotcast.analysis.expressions.syntax import Expression
from plotcast.analysis.runs.run import runs_of
from plotcast.analysis.runs.selection import matching
from plotcast.cli.held_output import terminal_for
from plotcast.cli.options.checks import check_options, fail_fast_option
from plotcast.cli.options.common import (
    allow_code_option,
    as_usage_errors,
    key_option,
    multicast_option,
    record_option,
    refresh_option,
)
from plotcast.cli.options.display import DEFAULT_OUT, Display, display_options
from plotcast.cli.options.findings import hang_after_option, notify_option
from plotcast.cli.options.runs import WHERE, where_option
from plotcast.cli.viewing.process import ViewerProcess, open_logs
from plotcast.importers.following import LogWatch
from plotcast.recordings.places import DEFAULT_DIRECTORY, LAUNCHES, default_places
from plotcast.sources.archive import Archive
from plotcast.sources.naming import Disk, paths_among, resolve_sources, with_paths
from plotcast.store.identity import Selection, is_id_of
from plotcast.support import environment, notices
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@where_option
@display_options
@click.option(
    "--listen",
    metavar="ADDRESS",
    envvar="PLOTCAST_VIEW_LISTEN",
    help="Accept workers and relays at tcp://HOST:PORT.",
)
@multicast_option("Find publishers on the local network.")
@key_option
@allow_code_option
@refresh_option
@record_option("Record all that it receives.")
@click.option(
    "--speed",
    type=click.FloatRange(min=0, min_open=True, max=1e12),
    metavar="FACTOR",
    help="Replay recordings; 1 is as fast as they were made.",
)
@check_options
@fail_fast_option
@hang_after_option
@notify_option
def view(
    sources: tuple[str, ...],
    where: str | None,
    display: Display,
    rules: Rules,
    listen: str | None,
    multicast: bool,
    key: str | None,
    allow_code: bool,
    refresh: bool,
    record: str | None,
    speed: float | None,
) -> None:
    """Show the plots of running jobs and of recordings.

    A SOURCE is a run's name or id, the tcp:// address of a publisher or relay, a recording, a
    TensorBoard, CSV or JSON Lines log, or a directory of them. With none, every run on this host
    is shown, and with --web or --terminal also those recorded in this directory. Names also select
    among the runs that come over the network. SIGUSR2 saves all plots to a PDF under --out.
    """
    process = ViewerProcess(display, rules)
    with as_usage_errors():
        found = with_paths(sources)
        selection, network = resolve_sources(
            found, listen=listen, multicast=multicast or None, key=key
        )
    named = paths_among(found)
    # An old run must not decide a check, nor be in the files of a headless viewer.
    is_open_ended = not (sources or rules) and speed is None and where is None
    browses = is_open_ended and display.front in ("web", "terminal")
    with as_usage_errors():
        nearby = _recorded_nearby(selection, everything=where is not None and not sources)
        paths = _places(display) if browses else (*named, *nearby)
    if speed is not None and not (paths and speed > 0):
        raise click.UsageError("--speed takes a number above 0, and needs a recording as a SOURCE")
    with as_usage_errors():
        watch = LogWatch()
        readable = tuple(open_logs(paths, refresh, watch))
        may_grow = not selection.remote_only or network.uses_tcp
        condition, unwanted = (
            _narrow(where, readable, may_grow) if where is not None else (None, set())
        )
    disk = Disk(
        paths=readable,
        named=(".",) if browses else paths,
        unwanted=frozenset(unwanted),
        gaps=watch.gaps.paths,
        logs=watch if speed is None else None,
        speed=speed,
        record=record,
    )
    entry = ViewerEntry(id=new_id(), selection=selection, notifies=bool(environment.text("notify")))
    with terminal_for(display.front, to_child=False) as loan:
        status = process.run(
            entry,
            None,
            network,
            disk,
            allow_code=allow_code,
            where=condition,
            awaits_live=browses,
            loan=loan,
        )
    sys.exit(status)


def _places(display: Display) -> tuple[str, ...]:
    """Returns the places where `plotcast runs` looks, even those that a job has yet to make."""
    launches = (str(out / LAUNCHES) for out in (display.out, DEFAULT_OUT) if out)
    places = (DEFAULT_DIRECTORY, *launches, *default_places())
    return tuple(dict.fromkeys(map(os.path.abspath, places)))


def _recorded_nearby(selection: Selection, *, everything: bool) -> list[str]:
    """Returns the default places, or just their recordings of the runs that are selected by id.

    A name selects none, since a viewer that waits for `mnist` would show the last one and end.
    """
    places = list(map(os.path.abspath, default_places()))
    if everything or not (places and selection.runs):
        return places if everything else []
    archive = Archive(places, may_be_empty=True)
    found = (run for run in archive.files if any(is_id_of(text, run) for text in selection.runs))
    return [file.path for run in found for file in archive.files[run]]


def _narrow(where: str, paths: tuple[str, ...], may_grow: bool) -> tuple[Expression, set[str]]:
    """Returns the parsed condition, and the runs that have ended and do not match it."""
    condition = parse_condition(where, WHERE)
    archive = Archive(list(filter(os.path.exists, paths)), may_be_empty=True)
    running = {run.id for run in runs_of(archive.runs) if run.outcome == "running"}
    is_final = bool(archive.files) and not (may_grow or running)
    try:
        parse_condition(where, WHERE, vocabulary_of(archive.runs, archive.kinds))
    except ValueError as error:
        if is_final:
            raise
        notices.warn(f"so far, {error}")  # A live run may yet have that key.
    unwanted = archive.files.keys() - matching(archive, condition).files.keys() - running
    if is_final and len(unwanted) == len(archive.files):
        raise click.ClickException(
            f"none of {notices.counted(len(unwanted), 'run')} matches --where"
        )
    return condition, unwanted
