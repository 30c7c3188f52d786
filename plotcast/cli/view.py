"""`plotcast view`."""

import contextlib
import os
import resource
import signal
import sys
import threading

import click

from plotcast import notices
from plotcast.cli.display import DEFAULT_OUT, Display, check_writable, display_options
from plotcast.errors import PlotcastError
from plotcast.transport.discovery import Registry, ViewerEntry
from plotcast.transport.identity import new_id
from plotcast.viewer.subscriber import FrontSubscriber, select
from plotcast.viewer.watch import Front, Outcome, Terms, watch

# To `plotcast run`, which must tell a timeout from a crash.
TIMED_OUT_WHILE_TETHERED = 3


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@display_options
@click.option(
    "--allow-code",
    is_flag=True,
    help="Run custom plots that do not come straight from your own local jobs.",
)
@click.option("--claim", type=int, hidden=True)
@click.option("--tethered", is_flag=True, hidden=True)
def view(
    sources: tuple[str, ...], display: Display, allow_code: bool, claim: int | None, tethered: bool
) -> None:
    """Show the plots of running jobs.

    A SOURCE is a run's name or an ipc:// address. With none, every run on this host is shown.
    """
    interrupted, signals = threading.Event(), []

    def interrupt(number: int, _: object) -> None:
        signals.append(number)
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends even a plot that hangs

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, interrupt)
    _allow_many_workers()
    try:
        selection = select(sources)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    entry, held = ViewerEntry(id=new_id(), selection=selection), None
    if claim is not None:
        entry, held = Registry().adopt(claim)
    # Receiving starts before the slow import of matplotlib, so that no job has to wait for it.
    subscriber = FrontSubscriber(entry, held, allow_code or None)
    terms = Terms(
        interrupted=interrupted,
        timeout=display.timeout,
        job_ended=_end_of_input() if tethered else None,
        companion=entry.companion,
    )
    if watch(subscriber, _open_fronts(subscriber, display), terms) is Outcome.TIMED_OUT:
        sys.exit(TIMED_OUT_WHILE_TETHERED if tethered else 1)
    sys.exit(128 + signals[0] if signals else 0)


def _open_fronts(subscriber: FrontSubscriber, display: Display) -> list[Front]:
    os.environ["MPLBACKEND"] = "agg"  # a custom plot that calls pyplot must open no window
    from plotcast.viewer.fronts.headless import Headless
    from plotcast.viewer.fronts.window import Window

    fronts: list[Front] = []
    out = display.out or DEFAULT_OUT
    if display.front != "headless":
        try:
            fronts.append(Window(subscriber, stays_open=os.isatty(2)))
        except PlotcastError as error:
            check_writable(out)
            notices.tell(f"no window: {error}. Writing pictures to {out} instead")
    if display.out or not fronts:
        fronts.append(Headless(subscriber, out))
    return fronts


def _end_of_input() -> threading.Event:
    ended = threading.Event()

    def wait() -> None:
        while os.read(0, 1):
            pass
        ended.set()

    threading.Thread(target=wait, name="plotcast-tether", daemon=True).start()
    return ended


def _allow_many_workers() -> None:
    """Each worker takes five descriptors, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
