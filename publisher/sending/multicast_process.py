"""The helper that a host's workers share on one interface: views each, and multicasts it."""

import contextlib
import math
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Collection

import msgspec
import zmq

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.protocol.multicast.messages import Beacon
from plotcast.protocol.multicast.transmitter import Source, Transmitter
from plotcast.sources.receiver import Receiver
from plotcast.transport import sockets
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import PublisherEntry, Registry
from plotcast.transport.multicast import epgm
from plotcast.transport.multicast.datagrams import GroupReceiver, GroupSender, taken_port_problem
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.multicast.requests import RequestGate
from plotcast.transport.multicast.sealing import BEACON, DATA, STREAM, Sealer
from plotcast.transport.multicast.sharing import Place, WorkerConnection
from plotcast.transport.network import request_port, stream_port, unasked_rate

_PATIENCE_SECONDS = 5.0
_LONGEST_BIND_SECONDS = 60
_TEND_SECONDS = 0.05
_REQUESTS_PER_TURN = 256


class _OneWorkersRegistry(Registry):
    """Once a Receiver has its worker, it need not read all the other entries twice a second."""

    def publishers(self, but: Collection[str] = ()) -> list[PublisherEntry]:
        return [] if but else super().publishers()


class _Worker:
    """It has a Store, limits and a session of its own, and all of those go when it has ended."""

    def __init__(self, claim: int, limits: Limits, key: Key) -> None:
        registry = _OneWorkersRegistry()
        entry, held = registry.adopt(claim)
        self.receiver = Receiver(registry, entry, held, limits, frames_per_plot=1)
        self.sealer = Sealer(key)
        self.source: Source | None = None
        self._came_at = time.monotonic()

    def find_source(self, now: float) -> Source | None:
        store = self.receiver.sink.store
        with self.receiver.lock:
            if (publisher := next(iter(store.liveness.presences), None)) is not None:
                stream = int.from_bytes(os.urandom(7), "little") + 1
                self.source = Source(store, self.receiver.lock, publisher, stream, now)
        return self.source

    def is_done(self, now: float) -> bool:
        if self.source is not None:
            return self.source.is_done(now)
        if now < self._came_at + _PATIENCE_SECONDS or self.receiver.expects_more:
            return False
        return not self.receiver.sink.store.liveness.presences  # it had gone before it was seen


class _Binding:
    """On a thread of its own, so that no job waits for a slow bind."""

    def __init__(self, orders: Orders) -> None:
        self.notices: deque[Notice] = deque()
        self.bound: tuple[sockets.Socket, int] | None = None
        self._thread = threading.Thread(target=self._bind, args=(orders,), daemon=True)

    def begin(self) -> None:
        if self._thread.ident is None:
            signal.alarm(_LONGEST_BIND_SECONDS)  # ends this process
            self._thread.start()

    def tell(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _bind(self, orders: Orders) -> None:
        try:
            self.bound = epgm.bind_sender(orders, self)
        except (OSError, zmq.ZMQError) as error:
            self.tell(Notice("failed", notices.describe(error)))
        signal.alarm(0)


class _Helper:
    def __init__(self, orders: Orders) -> None:
        self._settings = settings = orders.settings
        self._key = Key(orders.secret, orders.key_source)
        self._listener = socket.socket(fileno=orders.listener)
        self._listener.setblocking(False)
        self._poller = zmq.Poller()
        self._poller.register(self._listener.fileno(), zmq.POLLIN)
        self._connections: dict[int, WorkerConnection] = {}  # that are read, by descriptor
        self._workers: dict[WorkerConnection, _Worker] = {}
        self._sealers: dict[Source, Sealer] = {}
        self._said = [Notice("running")]  # and to be said to each worker that comes
        self._binding = _Binding(orders)
        self._transmitter = Transmitter(settings.rate, unasked_rate(settings))
        self._group = GroupSender(settings, orders.address)
        self._gate = RequestGate(self._key)
        self._requests: GroupReceiver | None = None
        try:
            self._requests = GroupReceiver(settings, orders.address, request_port(settings))
            self._poller.register(self._requests.descriptor, zmq.POLLIN)
        except OSError as error:
            self._said.append(Notice("warning", taken_port_problem(request_port(settings), error)))

    def run(self) -> None:
        """Until the last job has ended. The first is already waiting."""
        tend_at, pause = 0.0, 0.0
        while True:
            ready = {each for each, _ in self._poller.poll(math.ceil(pause * 1000))}
            self._serve_workers(ready)
            now = time.monotonic()
            if self._requests and self._requests.descriptor in ready:
                for packet in self._requests.waiting(_REQUESTS_PER_TURN):
                    if (request := self._gate.admit(packet, now)) is not None:
                        self._transmitter.hear(request, now)
            if now >= tend_at:
                tend_at = now + _TEND_SECONDS
                if not self._tend(now):
                    return
            if self._binding.bound:
                self._send(*self._binding.bound, now)
            pause = self._transmitter.pause(now)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.receiver.close()

    def _serve_workers(self, ready: set[object]) -> None:
        if self._listener.fileno() in ready:
            with contextlib.suppress(OSError):
                connection = WorkerConnection(self._listener.accept()[0])
                self._connections[connection.descriptor] = connection
                self._poller.register(connection.descriptor, zmq.POLLIN)
        for connection in [self._connections[each] for each in self._connections.keys() & ready]:
            connection.read()
            if connection.handover is not None:
                self._take_on(connection, *connection.handover)
            if connection.is_cut:
                self._hang_up(connection)

    def _take_on(self, connection: WorkerConnection, claim: int, limits: Limits) -> None:
        connection.handover = None
        try:
            self._workers[connection] = _Worker(claim, limits, self._key)
        except (OSError, PlotcastError, RuntimeError, zmq.ZMQError) as error:
            connection.tell(Notice("failed", notices.describe(error)))
            connection.is_cut = True
            return
        for notice in self._said:
            connection.tell(notice)
        self._binding.begin()

    def _tend(self, now: float) -> bool:
        while self._binding.notices:
            self._said.append(notice := self._binding.notices.popleft())
            for connection in self._workers:
                connection.tell(notice)
            if notice.kind == "failed":
                return False
        for connection, worker in list(self._workers.items()):
            if worker.receiver.has_stopped:  # its worker will come again
                self._drop(connection)
            elif worker.is_done(now):
                connection.tell(Notice("done"))
                self._drop(connection)
            elif self._binding.bound and not worker.source and (source := worker.find_source(now)):
                self._sealers[source] = worker.sealer
                self._transmitter.add(source)
        return bool(self._workers or self._connections)

    def _drop(self, connection: WorkerConnection) -> None:
        self._hang_up(connection)
        if (worker := self._workers.pop(connection, None)) is not None:
            worker.receiver.close()
            if worker.source is not None:
                self._transmitter.remove(worker.source)
                del self._sealers[worker.source]

    def _hang_up(self, connection: WorkerConnection) -> None:
        if self._connections.get(connection.descriptor) is connection:
            del self._connections[connection.descriptor]
            self._poller.unregister(connection.descriptor)
            connection.close()

    def _send(self, repeat: sockets.Socket, port: int, now: float) -> None:
        due, settings, sealers = self._transmitter.due(now), self._settings, self._sealers
        for source in due.beacons:
            presence = source.repeater.schedule.presence
            stream = source.stream if self._requests else 0
            beacon = Beacon(
                presence.identity.run, port, settings.rate, time.time(), presence.run_id, stream
            )
            sealed = sealers[source].seal(BEACON, msgspec.msgpack.encode(beacon))
            self._group.send(sealed, settings.port)
        for source, update in due.repeats:
            repeat.send(sealers[source].seal(DATA, update), zmq.NOBLOCK)
        for source, packet in due.packets:
            self._group.send(sealers[source].seal(STREAM, packet), stream_port(settings))


def main(orders: Orders, channel: Channel) -> None:
    # It ends by itself after the last job. Launchers send SIGTERM just when the last laps are due.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sockets.allow_many_descriptors()
    place = Place.of(Registry(), orders.settings, orders.address, Key(orders.secret, ""))
    with contextlib.closing(_Helper(orders)) as helper:
        try:
            place.sign(orders.lock)
            helper.run()
        finally:
            place.vacate(orders.lock)
