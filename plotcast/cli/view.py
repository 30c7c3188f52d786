"""`plotcast view`."""

import os
import signal
import sys
import threading

import click

from plotcast import notices
from plotcast.cli.display import DEFAULT_OUT, Display, check_writable, display_options
from plotcast.cli.network import as_usage_errors, key_option, multicast_option
from plotcast.cli.signals import handle_signals
from plotcast.errors import PlotcastError
from plotcast.store.sources import resolve_sources
from plotcast.transport.discovery import Registry, ViewerEntry
from plotcast.transport.identity import new_id
from plotcast.transport.network import Network
from plotcast.transport.sockets import allow_many_descriptors
from plotcast.viewer.subscriber import FrontSubscriber
from plotcast.viewer.watch import Front, Outcome, Terms, watch

# To `plotcast run`, which must tell a timeout from a crash.
TIMED_OUT_WHILE_TETHERED = 3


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
@click.option(
    "--allow-code",
    is_flag=True,
    help="Run custom plots that do not come straight from your own local jobs.",
)
@click.option("--claim", type=int, hidden=True)
@click.option("--tethered", is_flag=True, hidden=True)
def view(
    sources: tuple[str, ...],
    display: Display,
    listen: str | None,
    multicast: bool,
    key: str | None,
    allow_code: bool,
    claim: int | None,
    tethered: bool,
) -> None:
    """Show the plots of running jobs.

    A SOURCE is a run's name, or the tcp:// address of a publisher or relay. With none, every run
    on this host is shown. Names also select among the runs that come over the network.
    """
    interrupted, signals = threading.Event(), []

    def interrupt(number: int) -> None:
        signals.append(number)
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends even a plot that hangs

    handle_signals((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), interrupt)
    allow_many_descriptors()
    if claim is None:
        with as_usage_errors():
            selection, network = resolve_sources(
                sources, listen=listen, multicast=multicast or None, key=key
            )
        entry, held = ViewerEntry(id=new_id(), selection=selection), None
    else:  # the network variables are meant for the job
        (entry, held), network = Registry().adopt(claim), Network()
    # Receiving starts before the slow import of matplotlib, so that no job has to wait for it.
    subscriber = FrontSubscriber(entry, held, network, allow_code or None)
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
