"""`plotcast view`."""

import contextlib
import os
import signal
import sys
import tempfile
import threading

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.cli.checking import check_options, fail_fast_option
from plotcast.cli.display import Display, display_options
from plotcast.cli.fronts import open_fronts
from plotcast.cli.importing import open_logs, refresh_option
from plotcast.cli.options import (
    allow_code_option,
    as_usage_errors,
    key_option,
    multicast_option,
    record_option,
)
from plotcast.cli.signals import handle_signals
from plotcast.sources.naming import Disk, paths_among, resolve_sources, with_paths
from plotcast.store.identity import new_id
from plotcast.transport.local.discovery import Registry, ViewerEntry
from plotcast.transport.network import resolve_network
from plotcast.transport.sockets import allow_many_descriptors
from plotcast.viewer.main_loop import Outcome, Terms, run_main_loop
from plotcast.viewer.subscriber import FrontSubscriber

# To `plotcast run`, which must tell these from a crash.
TIMED_OUT_WHILE_TETHERED = 3
FAILED_WHILE_TETHERED = 4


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
@click.option("--claim", type=int, hidden=True)
@click.option("--cell", type=int, hidden=True)
@click.option("--tethered", is_flag=True, hidden=True)
@click.option("--job-recording", hidden=True)
@click.option("--gather-at", hidden=True)
@click.option("--alarm", type=int, hidden=True)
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
    claim: int | None,
    cell: int | None,
    tethered: bool,
    job_recording: str | None,
    gather_at: str | None,
    alarm: int | None,
) -> None:
    """Show the plots of running jobs and of recordings.

    A SOURCE is a run's name, the tcp:// address of a publisher or relay, a recording, a
    TensorBoard, CSV or JSON Lines log, or a directory of them. With none, every run on this host
    is shown. Names also select among the runs that come over the network. SIGUSR2 saves all plots
    to a PDF under --out.
    """
    interrupted, save_now, signals = threading.Event(), threading.Event(), []

    def interrupt(number: int) -> None:
        signals.append(number)
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends even a plot that hangs

    handle_signals((signal.SIGUSR2,), lambda _: save_now.set())
    allow_many_descriptors()
    entry, held = (None, None) if claim is None else Registry().adopt(claim)
    # A companion's network variables are the job's, so only what `run` passes on counts.
    network = resolve_network(listen=gather_at, multicast=multicast, key=key)
    paths: tuple[str, ...] = ()
    if entry is None or not entry.companion:
        with as_usage_errors():
            found = with_paths(sources)
            selection, network = resolve_sources(
                found, listen=listen, multicast=multicast or None, key=key
            )
        entry, paths = entry or ViewerEntry(id=new_id(), selection=selection), paths_among(found)
    if speed is not None and not (paths and speed > 0):
        raise click.UsageError("--speed takes a number above 0, and needs a recording as a SOURCE")
    with as_usage_errors():
        readable = tuple(open_logs(paths, refresh, follows=not rules))
    handle_signals((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), interrupt)
    with contextlib.ExitStack() as stack:
        evidence = (
            stack.enter_context(tempfile.TemporaryDirectory(prefix="plotcast-")) if rules else None
        )
        disk = Disk(
            paths=readable,
            named=paths,
            speed=speed,
            record=record,
            evidence=evidence,
            job_recording=job_recording,
            keeps_distant_ranks=bool(gather_at or multicast),
        )
        # Receiving starts before the slow import of matplotlib, so that no job has to wait for it.
        subscriber = FrontSubscriber(entry, held, network, allow_code or None, disk)
        terms = Terms(
            interrupted=interrupted,
            timeout=display.timeout,
            job_ended=_end_of_input() if tethered else None,
            companion=entry.companion,
        )
        fronts = open_fronts(subscriber, display, terms, save_now, cell)
        trial = None
        if rules:
            from plotcast.cli.trial import Trial

            trial = Trial(rules, subscriber, display, entry.selection.launch, alarm)
            fronts.append(trial.live_checks)
        outcome = run_main_loop(subscriber, fronts, terms, trial.conclude if trial else None)
    if outcome is Outcome.TIMED_OUT:
        sys.exit(TIMED_OUT_WHILE_TETHERED if tethered else 1)
    # Once the job has ended, the verdicts are final, whatever ended this process.
    if trial and terms.job_ended and terms.job_ended.is_set():
        sys.exit(0 if trial.has_passed else FAILED_WHILE_TETHERED)
    sys.exit(128 + signals[0] if signals else int(trial is not None and not trial.has_passed))


def _end_of_input() -> threading.Event:
    ended = threading.Event()

    def wait() -> None:
        while os.read(0, 1):
            pass
        ended.set()

    threading.Thread(target=wait, name="plotcast-tether", daemon=True).start()
    return ended
