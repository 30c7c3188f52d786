"""`plotcast view`."""

import math
import os
import signal
import sys
import threading

import click

from plotcast import notices
from plotcast.cli.display import DEFAULT_OUT, Display, display_options, unwritable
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
_UNATTENDED_SECONDS = 600.0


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
@click.option("--cell", type=int, hidden=True)
@click.option("--tethered", is_flag=True, hidden=True)
def view(
    sources: tuple[str, ...],
    display: Display,
    listen: str | None,
    multicast: bool,
    key: str | None,
    allow_code: bool,
    claim: int | None,
    cell: int | None,
    tethered: bool,
) -> None:
    """Show the plots of running jobs.

    A SOURCE is a run's name, or the tcp:// address of a publisher or relay. With none, every run
    on this host is shown. Names also select among the runs that come over the network.
    SIGUSR2 saves all plots to a PDF under --out.
    """
    interrupted, signals = threading.Event(), []

    def interrupt(number: int) -> None:
        signals.append(number)
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends even a plot that hangs

    handle_signals((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), interrupt)
    print_now = threading.Event()
    handle_signals((signal.SIGUSR2,), lambda _: print_now.set())
    allow_many_descriptors()
    entry, held = (None, None) if claim is None else Registry().adopt(claim)
    if entry is not None and entry.companion:
        network = Network()  # the network variables are meant for the job
    else:
        with as_usage_errors():
            selection, network = resolve_sources(
                sources, listen=listen, multicast=multicast or None, key=key
            )
        entry = entry or ViewerEntry(id=new_id(), selection=selection)
    # Receiving starts before the slow import of matplotlib, so that no job has to wait for it.
    subscriber = FrontSubscriber(entry, held, network, allow_code or None)
    terms = Terms(
        interrupted=interrupted,
        timeout=display.timeout,
        job_ended=_end_of_input() if tethered else None,
        companion=entry.companion,
    )
    fronts = _open_fronts(subscriber, display, terms, print_now, cell)
    if watch(subscriber, fronts, terms) is Outcome.TIMED_OUT:
        sys.exit(TIMED_OUT_WHILE_TETHERED if tethered else 1)
    sys.exit(128 + signals[0] if signals else 0)


def _open_fronts(
    subscriber: FrontSubscriber,
    display: Display,
    terms: Terms,
    print_now: threading.Event,
    cell: int | None,
) -> list[Front]:
    os.environ["MPLBACKEND"] = "agg"  # a custom plot that calls pyplot must open no window
    from plotcast.viewer.fronts.cell import Cell
    from plotcast.viewer.fronts.headless import Headless
    from plotcast.viewer.fronts.printer import Printer
    from plotcast.viewer.fronts.window import Window

    out, front = display.out or DEFAULT_OUT, display.front
    writes_files = bool(display.out) or front == "headless"
    printer = Printer(subscriber.catalog, out, print_now)
    fronts: list[Front] = [printer]
    if front in ("window", None) and cell is None:
        try:
            fronts.append(Window(subscriber, printer, stays_open=os.isatty(2)))
        except PlotcastError as error:
            # Nobody may be there to open the page, so files are written too, where they can be.
            front, writes_files = "web", unwritable(out) is None
            also = f", and writing pictures to {out}" * writes_files
            notices.tell(f"no window: {error}. Serving a page instead{also}")
    url = None
    if front == "web":
        from plotcast.viewer.fronts.web.front import Web

        is_unattended = terms.companion and terms.job_ended is None  # Ctrl-C cannot reach it
        patience = 0 if not os.isatty(2) else _UNATTENDED_SECONDS if is_unattended else math.inf
        fronts.append(web := Web(subscriber, display.access, patience))
        url = web.url
    if cell is not None:
        fronts.append(Cell(subscriber, cell, url))
    elif writes_files:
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
