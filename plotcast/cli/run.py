"""`plotcast run` and `plotcast demo`."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

import click

from plotcast import notices
from plotcast.cli.display import Display, display_options
from plotcast.cli.supervisor import Supervisor
from plotcast.cli.view import TIMED_OUT_WHILE_TETHERED
from plotcast.publisher.companion import start_companion
from plotcast.transport import shared_memory
from plotcast.transport.discovery import Registry
from plotcast.transport.identity import Selection, new_id

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # as a shell reports them
_VIEWER_START_SECONDS = 10.0


@click.command(context_settings={"allow_interspersed_args": False})
@display_options
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(display: Display, command: tuple[str, ...]) -> None:
    """Run a job and show its plots.

    Signals, input and output pass through, and the exit status is the job's.

    \b
        plotcast run --headless -- python train.py
    """
    if shutil.which(command[0]) is None:
        exists = os.path.exists(command[0])
        problem = "is not executable; put `python` before a script" if exists else "was not found"
        notices.tell(f"the command {command[0]!r} {problem}")
        sys.exit(_NOT_EXECUTABLE if exists else _NOT_FOUND)
    _run_with_viewer(command, display, {})


@click.command()
@display_options
def demo(display: Display) -> None:
    """Train a small network in 4 workers, and show it."""
    # The network learns in seconds, which is too fast to watch.
    pause = "0" if display.front == "headless" else "0.006"
    # Four workers that each start a thread per core would only hinder each other.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    _run_with_viewer([sys.executable, "-m", "plotcast.cli.demo_job", pause], display, threads)


def _run_with_viewer(
    command: Sequence[str], display: Display, variables: Mapping[str, str]
) -> NoReturn:
    registry, launch = Registry(), new_id()
    supervisor = Supervisor()
    selection = Selection(launch=launch)
    entry, viewer = start_companion(registry, selection, display.arguments(), tethered=True)
    supervisor.wait_for(lambda: registry.has_bell(entry.id), viewer, _VIEWER_START_SECONDS)

    def timed_out() -> bool:
        return viewer.poll() == TIMED_OUT_WHILE_TETHERED

    try:
        environment = {**os.environ, **variables, "PLOTCAST_LAUNCH": launch}
        status = supervisor.run_job(command, environment, spare=viewer, give_up=timed_out)
    except OSError as error:
        notices.tell(f"cannot run {command[0]!r}: {error.strerror}")
        status = _NOT_EXECUTABLE
    supervisor.release(viewer)
    registry.publishers()  # listing clears away what killed processes left
    registry.viewers()
    shared_memory.sweep(shared_memory.segment_directory())
    if timed_out():
        status = status or 1
    elif viewer.returncode and not supervisor.stop_signal:
        notices.tell(f"the viewer failed (status {viewer.returncode}), so plots may be missing")
    sys.exit(status)
