"""`plotcast view`."""

import sys

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.options.checks import check_options, fail_fast_option
from plotcast.cli.options.common import (
    allow_code_option,
    as_usage_errors,
    key_option,
    multicast_option,
    record_option,
)
from plotcast.cli.options.display import Display, display_options
from plotcast.cli.options.logs import open_logs, refresh_option
from plotcast.cli.viewing.process import ViewerProcess
from plotcast.sources.naming import Disk, paths_among, resolve_sources, with_paths
from plotcast.store.identity import new_id
from plotcast.transport.local.discovery import ViewerEntry


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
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
def view(
    sources: tuple[str, ...],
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

    A SOURCE is a run's name, the tcp:// address of a publisher or relay, a recording, a
    TensorBoard, CSV or JSON Lines log, or a directory of them. With none, every run on this host
    is shown. Names also select among the runs that come over the network. SIGUSR2 saves all plots
    to a PDF under --out.
    """
    process = ViewerProcess(display, rules)
    with as_usage_errors():
        found = with_paths(sources)
        selection, network = resolve_sources(
            found, listen=listen, multicast=multicast or None, key=key
        )
    paths = paths_among(found)
    if speed is not None and not (paths and speed > 0):
        raise click.UsageError("--speed takes a number above 0, and needs a recording as a SOURCE")
    with as_usage_errors():
        readable = tuple(open_logs(paths, refresh, follows=not rules))
    disk = Disk(paths=readable, named=paths, speed=speed, record=record)
    entry = ViewerEntry(id=new_id(), selection=selection)
    sys.exit(process.run(entry, None, network, disk, allow_code=allow_code))
