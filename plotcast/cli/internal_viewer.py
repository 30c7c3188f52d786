"""The entry point of the viewers that plotcast starts itself. Its options are not public.

`--claim` is a descriptor of the viewer's entry in the runtime directory, which its starter holds
for it; see publisher/viewer_process.py.
"""

import functools
import signal
import sys

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.common import CommandGroup, keep_pyplot_off_screen
from plotcast.cli.options.checks import check_options, fail_fast_option
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.display import Display, display_options
from plotcast.cli.tether import Tether
from plotcast.cli.viewing.process import ViewerProcess, open_logs
from plotcast.importers.following import LogWatch
from plotcast.sources.naming import Disk, paths_among, resolve_sources, with_paths
from plotcast.support import environment
from plotcast.transport.local.discovery import Registry
from plotcast.transport.network import resolve_network
from plotcast.viewer.fronts.terminal.loan import Loan

_claim_option = click.option("--claim", type=int, required=True)


@click.group(cls=CommandGroup)
def main() -> None:
    keep_pyplot_off_screen()


@main.command()
@_claim_option
@display_options
@check_options
@fail_fast_option
@click.option("--tethered", is_flag=True, help="`plotcast run` speaks on the input.")
@click.option("--alarm", type=int, help="A byte on this descriptor has the job stopped.")
@click.option("--job-recording", help="Where the job records.")
@click.option("--listen", help="For the job's ranks on other hosts.")
@click.option("--multicast", is_flag=True, help="Gather those ranks by multicast.")
@click.option("--key")
@click.option("--loan", type=(int, int, str), help="The terminal; see held_output.py.")
def job(
    claim: int,
    display: Display,
    rules: Rules,
    tethered: bool,
    alarm: int | None,
    job_recording: str | None,
    listen: str | None,
    multicast: bool,
    key: str | None,
    loan: tuple[int, int, str] | None,
) -> None:
    """Runs the viewer of one job, for `plotcast run` and `Publisher(viewer=…)`."""
    process = ViewerProcess(display, rules)
    entry, held = Registry().adopt(claim)
    # The network's variables are meant for the job, so only the options count.
    network = resolve_network(listen=listen, multicast=multicast, key=key)
    disk = Disk(job_recording=job_recording, keeps_distant_ranks=bool(listen or multicast))
    if not tethered:
        sys.exit(process.run(entry, held, network, disk))
    tether = Tether(process.leave)
    process.on_sigterm = tether.on_sigterm
    lent = Loan(*loan) if loan else None
    try:
        sys.exit(process.run(entry, held, network, disk, tether=tether, alarm=alarm, loan=lent))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Python drops its handlers as it exits


@main.command()
@_claim_option
@functools.partial(display_options, default_front="cell")
@click.option("--kernel", type=int, required=True, help="A descriptor that leads to `show`.")
@click.argument("sources", nargs=-1)
def cell(claim: int, display: Display, kernel: int, sources: tuple[str, ...]) -> None:
    """Runs the viewer behind `plotcast.show`."""
    process = ViewerProcess(display, Rules())
    entry, held = Registry().adopt(claim)
    with as_usage_errors():
        found, listen = with_paths(sources), environment.text("view_listen")
        _, network = resolve_sources(found, listen=listen, multicast=None, key=None)
        paths, watch = paths_among(found), LogWatch()
        readable = open_logs(paths, refresh=False, watch=watch)
        disk = Disk(paths=tuple(readable), named=paths, logs=watch)
    sys.exit(process.run(entry, held, network, disk, cell=kernel))


if __name__ == "__main__":
    main(prog_name="plotcast")
