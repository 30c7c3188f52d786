"""Opens EPGM sockets. Only a helper process may do so; helper.py says why."""

import random
import socket
import time

import zmq

from plotcast.transport import sockets
from plotcast.transport.multicast.datagrams import BUFFER_BYTES
from plotcast.transport.multicast.helper import Channel, Notice, NoticeListener, Orders
from plotcast.transport.network import Multicast, stream_port

_REPAIR_MILLISECONDS = 5000
_SETTLE_SECONDS = 0.05


def endpoint_address(settings: Multicast, address: str, port: int | None = None) -> str:
    # The interface is given by its address, since a name would be looked up in DNS first.
    return f"epgm://{address};{settings.group}" + ("" if port is None else f":{port}")


def open_data_socket(kind: int, settings: Multicast, rate: float) -> sockets.Socket:
    opened = sockets.open_socket(kind)
    opened.setsockopt(zmq.RATE, int(rate * 1000))  # On a receiver, this sizes the repair window.
    opened.setsockopt(zmq.RECOVERY_IVL, _REPAIR_MILLISECONDS)
    opened.setsockopt(zmq.MULTICAST_HOPS, settings.hops)
    opened.setsockopt(zmq.SNDBUF, BUFFER_BYTES)
    opened.setsockopt(zmq.RCVBUF, BUFFER_BYTES)
    opened.setsockopt(zmq.SNDHWM, 1024)
    return opened


def port_is_free(port: int, *, sharing: bool) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):  # OpenPGM builds differ
            trial.setsockopt(socket.SOL_SOCKET, option, sharing)
        try:
            trial.bind(("", port))
        except OSError:
            return False
    return True


def bind_sender(orders: Orders, channel: NoticeListener) -> tuple[sockets.Socket, int]:
    """Binds the repeat's socket, and returns it with its port. `channel` is told the time it took.

    The port is a free one, since two senders on one host and port break PGM's repair of losses.
    """
    settings = orders.settings
    ports = list(range(settings.port + 1, stream_port(settings)))
    random.shuffle(ports)
    port = next((port for port in ports if port_is_free(port, sharing=False)), None)
    if port is None:
        raise OSError(f"no UDP port after {settings.port} is free; choose another Multicast.port")
    address = endpoint_address(settings, orders.address, port)
    sender = open_data_socket(zmq.PUB, settings, settings.rate)
    channel.tell(Notice("binding", address))
    started = time.perf_counter()
    sender.bind(address)
    seconds = time.perf_counter() - started
    time.sleep(_SETTLE_SECONDS)  # If libzmq aborts, it does so just after bind() has returned.
    channel.tell(Notice("bound", address, seconds))
    return sender, port


def report_version(_: Orders, channel: Channel) -> None:
    channel.tell(Notice("bound", zmq.zmq_version()))
