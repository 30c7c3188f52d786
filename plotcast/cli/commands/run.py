"""`plotcast run`."""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import time

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.options.checks import check_options, fail_fast_option
from plotcast.cli.options.common import (
    as_usage_errors,
    key_option,
    multicast_option,
    record_option,
    unwritable,
)
from plotcast.cli.options.display import DEFAULT_OUT, Display, display_options
from plotcast.cli.options.findings import hang_after_option, notify_option
from plotcast.cli.supervision.launch import (
    NOT_EXECUTABLE,
    NOT_FOUND,
    plan_remote_ranks,
    run_with_viewer,
    watching,
)
from plotcast.errors import PlotcastError
from plotcast.recordings.places import LAUNCHES, remember_place
from plotcast.recordings.read.finding import files_under
from plotcast.support import environment, notices
from plotcast.support.ids import new_id
from plotcast.support.paths import absolute_path


@click.command(context_settings={"allow_interspersed_args": False})
@display_options
@record_option("Where the job records.  [default: a new directory in recordings/ under --out]")
@click.option("--no-record", is_flag=True, help="Do not have the job record.")
@click.option("--no-monitor", is_flag=True, help="Watch only the processes that have a Publisher.")
@click.option(
    "--listen", metavar="ADDRESS", help="Gather the job's ranks on other hosts at tcp://HOST:PORT."
)
@click.option(
    "--connect",
    metavar="ADDRESS",
    help="Have the job also publish to a `run --listen`, viewer or relay.",
)
@multicast_option("Gather the job's ranks on other hosts by multicast.")
@key_option
@check_options
@fail_fast_option
@hang_after_option
@notify_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    display: Display,
    record: str | None,
    no_record: bool,
    no_monitor: bool,
    listen: str | None,
    connect: str | None,
    multicast: bool,
    key: str | None,
    rules: Rules,
    command: tuple[str, ...],
) -> None:
    """Run a job, watch each of its processes, and show, record and check its plots.

    Signals, input and output pass through, and the exit status is the job's. If the job succeeds
    and a check fails, it is 1.

    \b
        plotcast run --headless -- python train.py
    """
    if shutil.which(command[0]) is None:
        exists = os.path.exists(command[0])
        problem = "is not executable; put `python` before a script" if exists else "was not found"
        notices.tell(f"the command {command[0]!r} {problem}")
        sys.exit(NOT_EXECUTABLE if exists else NOT_FOUND)
    if record and no_record:
        raise click.UsageError("choose one of --record and --no-record")
    with as_usage_errors():
        # A job without a Publisher could not say that one of these is wrong.
        for option in ("code", "output", "stacks", "system"):
            environment.flag(option)
        remote_ranks = plan_remote_ranks(listen, connect, multicast, key)
    place = None if no_record else record or _recording_place(display)
    with contextlib.ExitStack() as stack:
        # Checks need every point, so without a recording they get one that is thrown away.
        used = place or environment.text("record")
        if rules and not used:
            used = stack.enter_context(tempfile.TemporaryDirectory(prefix="plotcast-"))
        variables = {"PLOTCAST_RECORD": used} if used else {"PLOTCAST_AUTO_RECORD": "0"}
        # The place is noted before the job starts, so that it is found even if `run` is killed.
        if place and not (record or environment.text("record")):
            variables["PLOTCAST_RESUME_FROM"] = launches = os.path.dirname(place)
            remember_place(launches)
        elif place:
            remember_place(place)
        if not no_monitor:
            variables |= stack.enter_context(watching())
        status = run_with_viewer(command, display, variables, rules, remote_ranks)
    if place and files_under(place):
        shown = min(os.path.join(".", os.path.relpath(place)), place, key=len)
        notices.tell(
            f"recorded; open it with: plotcast view {notices.printable(shlex.quote(shown))}"
        )
    sys.exit(status)


def _recording_place(display: Display) -> str | None:
    """Returns the directory that the job records in, or None if there is no writable one.

    By default each launch gets a new one, so that viewing it shows that launch alone.
    """
    try:
        if chosen := environment.text("record"):
            return absolute_path(chosen, "PLOTCAST_RECORD")
    except PlotcastError as error:
        notices.tell(f"{error}; recording under --out instead")
    out = display.out or DEFAULT_OUT
    if problem := unwritable(out):
        notices.tell(f"not recording: {problem}")
        return None
    return os.path.abspath(out / LAUNCHES / f"{time.strftime('%Y%m%d-%H%M%S')}-{new_id()[:4]}")
