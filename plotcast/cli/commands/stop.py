"""`plotcast stop`."""

import os
import signal
import sys

import click

from plotcast.analysis.runs.run import FINDINGS
from plotcast.analysis.runs.selection import measure_runs
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.status_report import json_option, print_status
from plotcast.cli.supervision.stopping import LocalJob
from plotcast.cli.supervision.waiting import TIMED_OUT
from plotcast.sources.archive import Archive
from plotcast.sources.opening import open_archive, run_called, runs_called
from plotcast.support import notices


def _to_signal(_: click.Context, __: click.Parameter, name: str) -> signal.Signals:
    try:
        if name.isdecimal():
            return signal.Signals(int(name))
        return signal.Signals[f"SIG{name.upper().removeprefix('SIG')}"]
    except (KeyError, ValueError):
        raise click.BadParameter(f"there is no signal {name!r}; try TERM, USR1 or KILL") from None


@click.command()
@click.argument("run")
@click.option(
    "--signal",
    "number",
    default="INT",
    metavar="NAME",
    callback=_to_signal,
    help="Such as USR1, for a script that saves a checkpoint on that.  [default: INT]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for its end.",
)
@json_option
def stop(run: str, number: signal.Signals, timeout: float, as_json: bool) -> None:
    """End a job of yours on this host as Ctrl-C would, wait for that, and print its status.

    A RUN is a name or an id. The exit status is 0 once it has ended, and 124 if it still runs.
    """
    with as_usage_errors():
        archive = _open(run)
        run_id = _live_run(run, archive)
    has_ended = True
    if run_id is None:
        notices.tell(notices.printable(f"{run!r} has ended already"))
    else:
        places = sorted({file.about.directory or "" for file in archive.files[run_id]} - {""})
        has_ended = LocalJob(archive.runs, run_id).stop(number, timeout)
        # The last look is all that there is of a run that does not record.
        archive = open_archive(places).only({run_id}) if places else archive.only(())
    runs = measure_runs(archive, [FINDINGS])
    if runs or as_json:
        print_status(runs, archive, as_json=as_json)
    if not has_ended:
        notices.tell(
            f"it still runs, {timeout:g} s after {number.name}; wait for it with `plotcast wait`, "
            "or stop it with --signal TERM or KILL"
        )
        sys.exit(TIMED_OUT)


def _open(text: str) -> Archive:
    """Opens the runs that are called so. A live one wins even over a folder of recordings."""
    if os.path.lexists(text):
        nearby = open_archive([], may_be_empty=True)
        if _live_run(text, named := nearby.only(runs_called(text, nearby.runs))):
            return named
    return open_archive([text], prefers_names=True)


def _live_run(text: str, archive: Archive) -> str | None:
    """Returns the one run of that name that has a living process. Earlier ones do not count."""
    registry = archive.runs
    named = runs_called(text, registry) or list(archive.files)
    live = [run for run in named if not all(file.presence().ended for file in archive.files[run])]
    if len(live) > 1:
        run_called(text, archive.only(live).runs)  # This raises, and lists their ids.
    return live[0] if live else None
