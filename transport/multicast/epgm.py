"""EPGM sockets. Use these only inside a helper process."""

import random
import socket
import time

import zmq

from plotcast.transport import sockets
from plotcast.transport.multicast.datagrams import BUFFER_BYTES
from plotcast.transport.multicast.helper import Channel, Listener, Notice, Orders
from plotcast.transport.network import Multicast, stream_port

_REPAIR_MILLISECONDS = 5000
_SETTLE_SECONDS = 0.05


def endpoint_address(settings: Multicast, address: str, port: int | None = None) -> str:
    # By address: an interface's name would be looked up in DNS first.
    return f"epgm://{address};{settings.group}" + ("" if port is None else f":{port}")


def open_data_socket(kind: int, settings: Multicast, rate: float) -> sockets.Socket:
    opened = sockets.open_socket(kind)
    opened.setsockopt(zmq.RATE, int(rate * 1000))  # on a receiver, this sizes the repair window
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


def bind_sender(orders: Orders, channel: Listener) -> tuple[sockets.Socket, int]:
    """On a port of its own, since two senders on one host and port break loss repair."""
    settings = orders.settings
    ports = list(range(settings.port + 1, stream_port(settings)))
    random.shuffle(ports)
    port = next((each for each in ports if port_is_free(each, sharing=False)), None)
    if port is None:
        raise OSError(f"no UDP port after {settings.port} is free; choose another Multicast.port")
    address = endpoint_address(settings, orders.address, port)
    sender = open_data_socket(zmq.PUB, settings, settings.rate)
    channel.tell(Notice("binding", address))
    started = time.perf_counter()
    sender.bind(address)
    seconds = time.perf_counter() - started
    time.sleep(_SETTLE_SECONDS)  # an abort comes only after bind() has returned
    channel.tell(Notice("bound", address, seconds))
    return sender, port


def report_version(_: Orders, channel: Channel) -> None:
    channel.tell(Notice("bound", zmq.zmq_version()))
