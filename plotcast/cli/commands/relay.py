"""`plotcast relay`."""

import signal
import threading

import click

from plotcast.cli.common import handle_signals
from plotcast.cli.options.common import as_usage_errors, key_option, multicast_option, record_option
from plotcast.limits import resolve_limits
from plotcast.sources.naming import Disk, resolve_sources
from plotcast.sources.receiver import Receiver
from plotcast.support import notices
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import Registry, ViewerEntry
from plotcast.transport.sockets import allow_many_descriptors


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "--listen", metavar="ADDRESS", help="One tcp:// port for workers, viewers and relays."
)
@click.option(
    "--connect",
    metavar="ADDRESS",
    multiple=True,
    help="Pass all on to a listening viewer or relay.",
)
@multicast_option("Also receive by multicast.")
@key_option
@record_option("Record all that it receives.")
def relay(
    sources: tuple[str, ...],
    listen: str | None,
    connect: tuple[str, ...],
    multicast: bool,
    key: str | None,
    record: str | None,
) -> None:
    """Join many publishers to many viewers.

    It keeps what it receives, and serves late viewers also after the workers have ended. Each
    SOURCE is a run's name or an address.
    """
    if not listen and not connect:
        raise click.UsageError("give --listen tcp://HOST:PORT, or --connect tcp://HOST:PORT")
    with as_usage_errors():
        limits = resolve_limits(None)
        selection, network = resolve_sources(
            sources, listen=listen, publish_to=connect, multicast=multicast or None, key=key
        )
    stopped = threading.Event()
    handle_signals((signal.SIGINT, signal.SIGTERM), lambda _: stopped.set())
    allow_many_descriptors()
    registry, entry = Registry(), ViewerEntry(id=new_id(), selection=selection)
    claim = registry.claim(entry)
    receiver = Receiver(
        registry,
        entry,
        claim,
        limits,
        network=network,
        frames_per_plot=1,
        relay=True,
        disk=Disk(record=record),
    )
    try:
        assert receiver.tcp is not None
        addresses = [endpoint.address for endpoint in receiver.tcp.endpoints]
        notices.tell(f"relaying through {' and '.join(addresses)}")
        while not stopped.wait(0.5):
            receiver.check()
    finally:
        receiver.close()
