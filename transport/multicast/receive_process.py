"""A viewer's helper for one interface: hears beacons, receives and opens what they announce, and
tells the hosts that it is watching.
"""

import math
import os
import time
from itertools import chain, islice

import msgspec
import zmq

from plotcast.errors import MessageError
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.multicast.messages import BEACONS, Beacon
from plotcast.protocol.multicast.packets import PacketReceiver
from plotcast.store.identity import is_among
from plotcast.transport import sockets
from plotcast.transport.keys import Key
from plotcast.transport.multicast import epgm, sealing
from plotcast.transport.multicast.datagrams import GroupReceiver, taken_port_problem
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.multicast.requests import RequestSender
from plotcast.transport.multicast.sealing import BEACON, DATA, STREAM, Opener
from plotcast.transport.network import stream_port

_FORGET_SECONDS = 30
# A publisher sends beacons and data together. With this many beacons and no data, PGM is stuck on
# a repair that it cannot get, and joining afresh is the quick way out.
_STALLED_BEACONS = 4
_SEARCH_DELAYS = (0.0, 0.12, 0.12, 0.25, 0.5)
_ANNOUNCE_SECONDS = 1.0
_JOIN_SECONDS, _JOINING_SECONDS = 0.15, 2.0  # how often, and for how long
_LOSS_SECONDS = 0.02
_UNHEARD_SECONDS = 7.0  # after which its losses are no longer reported
_MOST_LOSSES = 64  # of one stream, at a time
_PACKETS_PER_TURN = 256


class _Port(msgspec.Struct):
    socket: sockets.Socket
    heard_at: float
    beacons_since_data: int = 0


class _Repeats:
    """The EPGM ports that were joined."""

    def __init__(self, orders: Orders, channel: Channel, poller: zmq.Poller) -> None:
        self._orders, self._channel, self._poller = orders, channel, poller
        self._ports: dict[int, _Port] = {}
        self._by_socket: dict[sockets.Socket, _Port] = {}

    def hear_beacon(self, beacon: Beacon, now: float) -> None:
        port = self._ports.get(beacon.port)
        if port is not None and now - port.heard_at > 0.8:  # early ones come faster
            port.heard_at = now
            port.beacons_since_data += 1
            if port.beacons_since_data >= _STALLED_BEACONS:
                self._leave(beacon.port)
        if beacon.port not in self._ports:
            self._join(beacon, now)

    def read(self, receiver: sockets.Socket) -> list[bytes]:
        if receiver not in self._by_socket:  # it was left in this very turn
            return []
        self._by_socket[receiver].beacons_since_data = 0
        return list(sockets.waiting_messages(receiver, 16))

    def leave_quiet_ports(self, now: float) -> None:
        for number, port in list(self._ports.items()):
            if now - port.heard_at > _FORGET_SECONDS:
                self._leave(number)

    def _leave(self, number: int) -> None:
        receiver = self._ports.pop(number).socket
        del self._by_socket[receiver]
        self._poller.unregister(receiver)
        receiver.close()

    def _join(self, beacon: Beacon, now: float) -> None:
        if not epgm.port_is_free(beacon.port, sharing=True):
            problem = f"another program has UDP port {beacon.port}, so the repeat of {beacon.run!r}"
            self._channel.tell(Notice("warning", f"{problem} cannot be heard; free it, or use TCP"))
            return
        settings = self._orders.settings
        receiver = epgm.open_data_socket(zmq.SUB, settings, beacon.rate)
        receiver.setsockopt(zmq.SUBSCRIBE, b"")
        receiver.connect(epgm.endpoint_address(settings, self._orders.address, beacon.port))
        self._ports[beacon.port] = self._by_socket[receiver] = _Port(receiver, now)
        self._poller.register(receiver, zmq.POLLIN)


class _Worker(msgspec.Struct):
    """One that a fresh beacon has announced, of a wanted run."""

    packets: PacketReceiver
    found_at: float
    heard_at: float


class _Receiver:
    def __init__(self, orders: Orders, channel: Channel) -> None:
        self._orders, self._channel = orders, channel
        settings, key = orders.settings, Key(orders.secret, orders.key_source)
        self._opener = Opener(key)
        self._requests = RequestSender(settings, orders.address, key)
        self._workers: dict[bytes, _Worker] = {}  # by session
        self._joining: dict[bytes, _Worker] = {}
        self._lossy: dict[bytes, _Worker] = {}
        self._searches = list(_SEARCH_DELAYS)
        self._searched_at = time.monotonic()
        self._announce_at = self._join_at = self._losses_at = 0.0
        self._poller = zmq.Poller()
        self._repeats = _Repeats(orders, channel, self._poller)
        self._beacons = GroupReceiver(settings, orders.address, settings.port)
        self._streams: GroupReceiver | None = None
        try:
            self._streams = GroupReceiver(settings, orders.address, stream_port(settings))
            self._poller.register(self._streams.descriptor, zmq.POLLIN)
        except OSError as error:
            channel.tell(Notice("warning", taken_port_problem(stream_port(settings), error)))
        self._poller.register(self._beacons.descriptor, zmq.POLLIN)
        self._poller.register(channel.descriptor, zmq.POLLIN)

    def turn(self) -> bool:
        """False once the parent has gone."""
        wait = self._send_requests(time.monotonic()) - time.monotonic()
        for ready, _ in self._poller.poll(math.ceil(max(0, wait) * 1000)):
            if ready == self._channel.descriptor:
                return False
            if ready == self._beacons.descriptor:
                take, packets = self._hear_beacon, self._beacons.waiting(_PACKETS_PER_TURN)
            elif self._streams and ready == self._streams.descriptor:
                take, packets = self._read_stream, self._streams.waiting(_PACKETS_PER_TURN)
            else:
                take, packets = self._read_repeat, iter(self._repeats.read(ready))
            for packet in packets:
                try:
                    take(packet)
                except MessageError as error:
                    self._channel.tell(Notice("rejected", str(error)))
        return True

    def _hear_beacon(self, packet: bytes) -> None:
        if (opened := self._opener.open(BEACON, packet)) is None:
            return
        session, beacon, now = opened[0], decode_header(BEACONS, opened[1]), time.monotonic()
        if self._orders.runs and not is_among(self._orders.runs, beacon.run, beacon.run_id):
            return
        if not sealing.is_fresh(beacon.time):
            raise MessageError(
                "stale: it is a replay, or its host's clock is over "
                f"{sealing.MOST_CLOCK_SKEW_SECONDS} s off; synchronise the clocks"
            )
        if session not in self._workers:
            self._workers[session] = _Worker(PacketReceiver(beacon.stream), now, now)
            if beacon.stream and self._streams:
                self._joining[session] = self._workers[session]
                self._join_at = min(self._join_at, now + _LOSS_SECONDS)
        self._workers[session].heard_at = now
        self._repeats.hear_beacon(beacon, now)

    def _read_repeat(self, packet: bytes) -> None:
        opened = self._opener.open(DATA, packet)
        if opened is not None and opened[0] in self._workers:
            self._channel.tell(Notice("data", data=opened[1]))

    def _read_stream(self, packet: bytes) -> None:
        """The streams of all runs and users come to this port, so others are no fault."""
        worker = self._workers.get(session := sealing.session_of(packet))
        if worker is not None and (opened := self._opener.open(STREAM, packet)) is not None:
            self._lossy[session] = worker
            for update in worker.packets.receive(opened[1]):
                self._channel.tell(Notice("data", data=update))

    def _send_requests(self, now: float) -> float:
        """Returns when the next are due. Announcing comes first, as the rate may not do for all."""
        if now >= self._announce_at:
            self._announce_at = now + _ANNOUNCE_SECONDS
            self._forget_quiet_workers(now)
            streams = [each.packets.stream for each in self._workers.values()]
            self._requests.send("watching", filter(None, streams) if self._streams else ())
        if self._searches and now >= self._searched_at + self._searches[0]:
            self._searched_at = now
            del self._searches[0]
            self._requests.search()
        if self._joining and now >= self._join_at:
            self._join_at = now + _JOIN_SECONDS
            self._joining = {
                session: each
                for session, each in self._joining.items()
                if not each.packets.has_delivered and now < each.found_at + _JOINING_SECONDS
            }
            self._requests.send("joining", [each.packets.stream for each in self._joining.values()])
        if self._lossy and now >= self._losses_at:
            self._losses_at = now + _LOSS_SECONDS
            self._report_losses(now)
        return min(
            self._announce_at,
            self._searched_at + self._searches[0] if self._searches else math.inf,
            self._join_at if self._joining else math.inf,
            self._losses_at if self._lossy else math.inf,
        )

    def _report_losses(self, now: float) -> None:
        losses = {
            session: list(islice(each.packets.losses(), _MOST_LOSSES))
            for session, each in self._lossy.items()
            if now < each.heard_at + _UNHEARD_SECONDS
        }
        self._lossy = {session: self._lossy[session] for session, lost in losses.items() if lost}
        self._requests.send("losses", chain.from_iterable(losses.values()))

    def _forget_quiet_workers(self, now: float) -> None:
        self._repeats.leave_quiet_ports(now)
        self._opener.forget_quiet_sessions()
        for session, worker in list(self._workers.items()):
            if now - worker.heard_at > _FORGET_SECONDS:
                del self._workers[session]


def main(orders: Orders, channel: Channel) -> None:
    sockets.allow_many_descriptors()
    parent = os.getppid()
    receiver = _Receiver(orders, channel)
    while os.getppid() == parent and receiver.turn():  # forked children keep the channel open
        pass
