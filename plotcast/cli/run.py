"""`plotcast run` and `plotcast demo`."""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

import click

from plotcast import environment, notices
from plotcast.analysis.checks.rules import Rules
from plotcast.cli import checking
from plotcast.cli.display import DEFAULT_OUT, Display, display_options
from plotcast.cli.gathering import Gathering, plan_gathering
from plotcast.cli.options import (
    as_usage_errors,
    key_option,
    multicast_option,
    record_option,
    unwritable,
)
from plotcast.cli.supervisor import Supervisor
from plotcast.cli.view import FAILED_WHILE_TETHERED, TIMED_OUT_WHILE_TETHERED
from plotcast.publisher.viewer_process import start_companion
from plotcast.recordings.read.finding import files_under
from plotcast.store.identity import Selection, new_id
from plotcast.transport.local import shared_memory
from plotcast.transport.local.discovery import Registry

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # as a shell reports them
_VIEWER_START_SECONDS = 10.0


@click.command(context_settings={"allow_interspersed_args": False})
@display_options
@record_option("Where the job records.  [default: a new directory in recordings/ under --out]")
@click.option("--no-record", is_flag=True, help="Do not have the job record.")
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
@checking.check_options
@checking.fail_fast_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    display: Display,
    record: str | None,
    no_record: bool,
    listen: str | None,
    connect: str | None,
    multicast: bool,
    key: str | None,
    rules: Rules,
    command: tuple[str, ...],
) -> None:
    """Run a job, and show, record and check its plots.

    Signals, input and output pass through, and the exit status is the job's. If the job succeeds
    and a check fails, it is 1.

    \b
        plotcast run --headless -- python train.py
    """
    if shutil.which(command[0]) is None:
        exists = os.path.exists(command[0])
        problem = "is not executable; put `python` before a script" if exists else "was not found"
        notices.tell(f"the command {command[0]!r} {problem}")
        sys.exit(_NOT_EXECUTABLE if exists else _NOT_FOUND)
    if record and no_record:
        raise click.UsageError("choose one of --record and --no-record")
    with as_usage_errors():
        gathering = plan_gathering(listen, connect, multicast, key)
    place = None if no_record else record or _recording_place(display)
    with contextlib.ExitStack() as stack:
        # Checks need every point, so without a recording they get one that is thrown away.
        used = place or environment.text("record")
        if rules and not used:
            used = stack.enter_context(tempfile.TemporaryDirectory(prefix="plotcast-"))
        status = _run_with_viewer(
            command, display, {"PLOTCAST_RECORD": used} if used else {}, rules, gathering
        )
    if place and files_under(place):
        shown = min(os.path.join(".", os.path.relpath(place)), place, key=len)
        notices.tell(
            f"recorded; open it with: plotcast view {notices.printable(shlex.quote(shown))}"
        )
    sys.exit(status)


@click.command()
@display_options
def demo(display: Display) -> None:
    """Train a small network in 4 workers, and show it."""
    # The network learns in seconds, which is too fast to watch.
    pause = "0" if display.front == "headless" else "0.006"
    # Four workers that each start a thread per core would only hinder each other.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    job = [sys.executable, "-m", "plotcast.cli.demo_job", pause]
    sys.exit(_run_with_viewer(job, display, threads, Rules(), Gathering()))


def _recording_place(display: Display) -> str | None:
    """A new directory for each launch, so that viewing it shows that launch alone."""
    if chosen := environment.text("record"):
        return os.path.abspath(os.path.expanduser(chosen))
    out = display.out or DEFAULT_OUT
    if problem := unwritable(out):
        notices.tell(f"not recording: {problem}")
        return None
    return os.path.abspath(out / "recordings" / f"{time.strftime('%Y%m%d-%H%M%S')}-{new_id()[:4]}")


def _run_with_viewer(
    command: Sequence[str],
    display: Display,
    variables: Mapping[str, str],
    rules: Rules,
    gathering: Gathering,
) -> int:
    registry, launch = Registry(), new_id()
    supervisor = Supervisor()
    alarm, alarm_button = os.pipe()
    os.set_blocking(alarm, False)
    arguments = [*display.arguments(), *checking.arguments(rules), f"--alarm={alarm_button}"]
    arguments += gathering.arguments
    arguments += (
        [f"--job-recording={variables['PLOTCAST_RECORD']}"]
        if "PLOTCAST_RECORD" in variables
        else []
    )
    entry, viewer = start_companion(
        registry,
        Selection(launch=launch),
        arguments,
        tethered=True,
        descriptors=[alarm_button],
        gathers_at=gathering.address,
    )
    supervisor.wait_for(lambda: registry.has_bell(entry.id), viewer, _VIEWER_START_SECONDS)

    def gives_up() -> bool:
        with contextlib.suppress(BlockingIOError):
            return bool(os.read(alarm, 1))
        return viewer.poll() == TIMED_OUT_WHILE_TETHERED

    try:
        job_environment = {
            **os.environ,
            **variables,
            **gathering.variables,
            "PLOTCAST_LAUNCH": launch,
        }
        status = supervisor.run_job(command, job_environment, spare=viewer, give_up=gives_up)
    except OSError as error:
        notices.tell(f"cannot run {command[0]!r}: {error.strerror}")
        status = _NOT_EXECUTABLE
    supervisor.release(viewer)
    registry.publishers()  # listing clears away what killed processes left
    registry.viewers()
    shared_memory.sweep(shared_memory.segment_directory())
    if viewer.returncode in (TIMED_OUT_WHILE_TETHERED, FAILED_WHILE_TETHERED):
        return status or 1
    if viewer.returncode and (rules or not supervisor.stop_signal):
        lost = "the checks count as failed" if rules else "plots may be missing"
        notices.tell(f"the viewer failed (status {viewer.returncode}), so {lost}")
        return status or int(bool(rules))
    return status
