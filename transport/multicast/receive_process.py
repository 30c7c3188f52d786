"""The helper process through which a viewer receives multicast on one interface.

It listens for beacons. For each worker of a wanted run, it joins the EPGM port of the repeat, tells
the worker's host that it watches the stream, and reports the packets that it has lost. It decrypts
what arrives, and passes whole updates on to the viewer (receivers.py).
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
_JOIN_SECONDS, _JOINING_SECONDS = 0.15, 2.0  # how often, and how long, it asks for a first update
_LOSS_SECONDS = 0.02
_UNHEARD_SECONDS = 7.0  # Losses are not reported to a worker with no beacon for so long.
_MOST_LOSSES = 64  # for one stream in one report
_PACKETS_PER_TURN = 256


class _JoinedPort(msgspec.Struct):
    socket: sockets.Socket
    heard_at: float
    beacons_since_data: int = 0


class _Repeats:
    """Joins the EPGM ports that beacons name, and leaves those that are quiet or stuck."""

    def __init__(self, orders: Orders, channel: Channel, poller: zmq.Poller) -> None:
        self._orders, self._channel, self._poller = orders, channel, poller
        self._ports: dict[int, _JoinedPort] = {}
        self._by_socket: dict[sockets.Socket, _JoinedPort] = {}

    def hear_beacon(self, beacon: Beacon, now: float) -> None:
        port = self._ports.get(beacon.port)
        if port is not None and now - port.heard_at > 0.8:  # A job's first beacons come faster.
            port.heard_at = now
            port.beacons_since_data += 1
            if port.beacons_since_data >= _STALLED_BEACONS:
                self._leave(beacon.port)
        if beacon.port not in self._ports:
            self._join(beacon, now)

    def read(self, receiver: sockets.Socket) -> list[bytes]:
        if receiver not in self._by_socket:  # Its port was left in this very turn.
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
        self._ports[beacon.port] = self._by_socket[receiver] = _JoinedPort(receiver, now)
        self._poller.register(receiver, zmq.POLLIN)


class _AnnouncedWorker(msgspec.Struct):
    """A worker of a wanted run, from which a fresh beacon has come."""

    packets: PacketReceiver
    found_at: float
    heard_at: float


class _ViewersHelper:
    def __init__(self, orders: Orders, channel: Channel) -> None:
        self._orders, self._channel = orders, channel
        settings, key = orders.settings, Key(orders.secret, orders.key_source)
        self._opener = Opener(key)
        self._requests = RequestSender(settings, orders.address, key)
        self._workers: dict[bytes, _AnnouncedWorker] = {}  # by session
        self._joining: dict[bytes, _AnnouncedWorker] = {}
        self._lossy: dict[bytes, _AnnouncedWorker] = {}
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
        """Sends what is due, and handles what arrives. Returns False once the viewer has gone."""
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
        runs = () if beacon.stands_in else self._orders.runs  # Only the viewer can tell its run.
        if runs and not is_among(runs, beacon.run, beacon.run_id):
            return
        if not sealing.is_fresh(beacon.time):
            raise MessageError(
                "stale: it is a replay, or its host's clock is over "
                f"{sealing.MOST_CLOCK_SKEW_SECONDS} s off; synchronise the clocks"
            )
        if session not in self._workers:
            self._workers[session] = _AnnouncedWorker(PacketReceiver(beacon.stream), now, now)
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
        """Takes a stream's packet. All runs and users share the port, so strangers are ignored."""
        worker = self._workers.get(session := sealing.session_of(packet))
        if worker is not None and (opened := self._opener.open(STREAM, packet)) is not None:
            self._lossy[session] = worker
            for update in worker.packets.receive(opened[1]):
                self._channel.tell(Notice("data", data=update))

    def _send_requests(self, now: float) -> float:
        """Sends the requests that are due, and returns the time at which the next will be.

        Saying what it watches comes first, since the limit on requests may not allow for all.
        """
        if now >= self._announce_at:
            self._announce_at = now + _ANNOUNCE_SECONDS
            self._forget_quiet_workers(now)
            streams = [worker.packets.stream for worker in self._workers.values()]
            self._requests.send("watching", filter(None, streams) if self._streams else ())
        if self._searches and now >= self._searched_at + self._searches[0]:
            self._searched_at = now
            del self._searches[0]
            self._requests.search()
        if self._joining and now >= self._join_at:
            self._join_at = now + _JOIN_SECONDS
            self._joining = {
                session: worker
                for session, worker in self._joining.items()
                if not worker.packets.has_delivered and now < worker.found_at + _JOINING_SECONDS
            }
            streams = [worker.packets.stream for worker in self._joining.values()]
            self._requests.send("joining", streams)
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
            session: list(islice(worker.packets.losses(), _MOST_LOSSES))
            for session, worker in self._lossy.items()
            if now < worker.heard_at + _UNHEARD_SECONDS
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
    receiver = _ViewersHelper(orders, channel)
    # The channel alone would not show the viewer's end, since its forked children keep it open.
    while os.getppid() == parent and receiver.turn():
        pass
