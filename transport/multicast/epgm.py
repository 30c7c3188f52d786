"""EPGM sockets and beacons. Use these only inside a helper process."""

import random
import socket
import sys
import time

import msgspec
import zmq

from plotcast.limits import MIB
from plotcast.store.identity import Name
from plotcast.transport import sockets
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.network import DATA_PORTS, Multicast

_BUFFER_BYTES = 4 * MIB
_REPAIR_MILLISECONDS = 5000
_SETTLE_SECONDS = 0.05
_IP_MULTICAST_ALL = 49


class Beacon(msgspec.Struct, frozen=True):
    run: Name
    port: int
    rate: float
    time: float
    run_id: str | None = None


def endpoint_address(settings: Multicast, address: str, port: int | None = None) -> str:
    # By address: an interface's name would be looked up in DNS first.
    return f"epgm://{address};{settings.group}" + ("" if port is None else f":{port}")


def open_data_socket(kind: int, settings: Multicast, rate: float) -> sockets.Socket:
    opened = sockets.open_socket(kind)
    opened.setsockopt(zmq.RATE, int(rate * 1000))  # on a receiver, this sizes the repair window
    opened.setsockopt(zmq.RECOVERY_IVL, _REPAIR_MILLISECONDS)
    opened.setsockopt(zmq.MULTICAST_HOPS, settings.hops)
    opened.setsockopt(zmq.SNDBUF, _BUFFER_BYTES)
    opened.setsockopt(zmq.RCVBUF, _BUFFER_BYTES)
    opened.setsockopt(zmq.SNDHWM, 256)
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


def bind_sender(orders: Orders, channel: Channel) -> tuple[sockets.Socket, int]:
    """On a port of its own, since two senders on one host and port break loss repair."""
    settings = orders.settings
    ports = random.sample(range(settings.port + 1, settings.port + 1 + DATA_PORTS), DATA_PORTS)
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


def beacon_sender(orders: Orders) -> socket.socket:
    """Plain UDP, which any number of processes on a host can share."""
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(orders.address))
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, orders.settings.hops)
    # EPGM never reaches its own host. Viewers there find the publisher locally.
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
    sender.setblocking(False)
    return sender


def beacon_receiver(orders: Orders) -> socket.socket:
    group = orders.settings.group
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if sys.platform == "linux":  # else it would also get other interfaces' beacons
        receiver.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
    receiver.bind((group, orders.settings.port))
    membership = socket.inet_aton(group) + socket.inet_aton(orders.address)
    receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return receiver


def report_version(_: Orders, channel: Channel) -> None:
    channel.tell(Notice("bound", zmq.zmq_version()))
