"""Plain UDP to the group, which any number of processes on a host can share."""

import socket
import sys
from collections.abc import Iterator

from plotcast.limits import MIB
from plotcast.transport.network import Multicast

BUFFER_BYTES = 4 * MIB
_IP_MULTICAST_ALL = 49
_LARGEST = 65536


class GroupSender:
    def __init__(self, settings: Multicast, address: str) -> None:
        self._group = settings.group
        self._socket = opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            opened.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address))
            opened.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, settings.hops)
            # EPGM never reaches its own host. Viewers there find the publisher locally.
            opened.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
            opened.setblocking(False)
        except OSError:
            opened.close()
            raise

    def send(self, packet: bytes, port: int) -> None:
        try:  # noqa: SIM105 (this is called for every packet)
            self._socket.sendto(packet, (self._group, port))
        except OSError:  # The link may be down or full for a while. That is loss like any other.
            pass

    def close(self) -> None:
        self._socket.close()


class GroupReceiver:
    def __init__(self, settings: Multicast, address: str, port: int) -> None:
        """Joins the group on one interface. Raises OSError if the port is taken."""
        self._socket = opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
            if sys.platform == "linux":  # Otherwise it would get other interfaces' packets too.
                opened.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
            opened.bind((settings.group, port))
            membership = socket.inet_aton(settings.group) + socket.inet_aton(address)
            opened.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            opened.setblocking(False)
        except OSError:
            opened.close()
            raise
        self.descriptor = opened.fileno()

    def waiting(self, most: int) -> Iterator[bytes]:
        for _ in range(most):
            try:
                yield self._socket.recv(_LARGEST)
            except BlockingIOError:
                return


def taken_port_problem(port: int, error: OSError) -> str:
    return (
        f"UDP port {port} cannot be used ({error.strerror}), so plots come only by the slow "
        "repeat; free it, or choose another Multicast.port"
    )
