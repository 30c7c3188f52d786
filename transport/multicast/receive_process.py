"""A viewer's helper for one interface: hears beacons, joins data ports, and opens messages."""

import os
import socket
import time

import msgspec
import zmq

from plotcast.errors import MessageError
from plotcast.store.identity import is_among
from plotcast.transport import sockets
from plotcast.transport.keys import Key
from plotcast.transport.multicast import epgm
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.multicast.sealing import BEACON, DATA, Opener

# A beacon from further off is a replay of an old job, or comes from a host whose clock is wrong.
MOST_CLOCK_SKEW_SECONDS = 120
_FORGET_SECONDS = 30
# A publisher sends a beacon and data every second. With this many beacons and no data, PGM is
# stuck on a repair that it cannot get, and joining afresh is the quick way out.
_STALLED_BEACONS = 4


class _Port(msgspec.Struct):
    socket: sockets.Socket
    heard_at: float
    beacons_since_data: int = 0


class _Receiver:
    def __init__(self, orders: Orders, channel: Channel) -> None:
        self._orders = orders
        self._channel = channel
        self._opener = Opener(Key(orders.secret, orders.key_source))
        self._sessions: set[bytes] = set()  # announced by a fresh beacon, of a wanted run
        self._ports: dict[int, _Port] = {}
        self._by_socket: dict[sockets.Socket, _Port] = {}
        self.poller = zmq.Poller()

    def hear_beacon(self, receiver: socket.socket) -> None:
        opened = self._open(BEACON, receiver.recv(65536))
        if opened is None:
            return
        beacon = msgspec.msgpack.decode(opened[1], type=epgm.Beacon)
        if self._orders.runs and not is_among(self._orders.runs, beacon.run, beacon.run_id):
            return
        if not abs(beacon.time - time.time()) < MOST_CLOCK_SKEW_SECONDS:
            problem = (
                f"stale: it is a replay, or its host's clock is over {MOST_CLOCK_SKEW_SECONDS}"
            )
            self._channel.tell(Notice("rejected", f"{problem} s off; synchronise the clocks"))
            return
        self._sessions.add(opened[0])
        port = self._ports.get(beacon.port)
        if port is not None and time.monotonic() - port.heard_at > 0.8:  # early ones come faster
            port.heard_at = time.monotonic()
            port.beacons_since_data += 1
            if port.beacons_since_data >= _STALLED_BEACONS:
                self._leave(beacon.port)
        if beacon.port not in self._ports:
            self._join(beacon)

    def read_data(self, receiver: sockets.Socket) -> None:
        if receiver not in self._by_socket:  # it was left in this very turn
            return
        self._by_socket[receiver].beacons_since_data = 0
        for packet in sockets.waiting_messages(receiver, 64):
            opened = self._open(DATA, packet)
            if opened is not None and opened[0] in self._sessions:
                self._channel.tell(Notice("data", data=opened[1]))

    def leave_quiet_ports(self) -> None:
        for number, port in list(self._ports.items()):
            if time.monotonic() - port.heard_at > _FORGET_SECONDS:
                self._leave(number)

    def _leave(self, number: int) -> None:
        receiver = self._ports.pop(number).socket
        del self._by_socket[receiver]
        self.poller.unregister(receiver)
        receiver.close()

    def _join(self, beacon: epgm.Beacon) -> None:
        if not epgm.port_is_free(beacon.port, sharing=True):
            problem = f"another program has UDP port {beacon.port}, so a worker of {beacon.run!r}"
            self._channel.tell(Notice("warning", f"{problem} cannot be heard; free it, or use TCP"))
            return
        settings = self._orders.settings
        receiver = epgm.open_data_socket(zmq.SUB, settings, beacon.rate)
        receiver.setsockopt(zmq.SUBSCRIBE, b"")
        receiver.connect(epgm.endpoint_address(settings, self._orders.address, beacon.port))
        self._ports[beacon.port] = self._by_socket[receiver] = _Port(receiver, time.monotonic())
        self.poller.register(receiver, zmq.POLLIN)

    def _open(self, channel: int, packet: bytes) -> tuple[bytes, bytes] | None:
        try:
            return self._opener.open(channel, packet)
        except MessageError as error:
            self._channel.tell(Notice("rejected", str(error)))
            return None


def main(orders: Orders, channel: Channel) -> None:
    sockets.allow_many_descriptors()
    parent = os.getppid()
    receiver = _Receiver(orders, channel)
    beacons = epgm.beacon_receiver(orders)
    receiver.poller.register(beacons.fileno(), zmq.POLLIN)
    receiver.poller.register(channel.descriptor, zmq.POLLIN)
    tidy_at = 0.0
    while os.getppid() == parent:  # the parent's forked children can keep the channel open
        for ready, _ in receiver.poller.poll(1000):
            if ready == channel.descriptor:
                return
            if ready == beacons.fileno():
                receiver.hear_beacon(beacons)
            else:
                receiver.read_data(ready)
        if time.monotonic() > tidy_at:
            tidy_at = time.monotonic() + 1
            receiver.leave_quiet_ports()
