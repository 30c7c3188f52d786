"""The helper that a host's workers share on one interface: views each, and multicasts it."""

import contextlib
import functools
import selectors
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Collection

import msgspec
import zmq

from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.protocol.multicast.messages import Beacon
from plotcast.protocol.multicast.transmitter import Source, Transmitter
from plotcast.publisher.sending.multicast_worker import ViewedWorker
from plotcast.recordings.recovery import recover_journals
from plotcast.support import notices
from plotcast.transport import sockets
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import Registry
from plotcast.transport.multicast import epgm
from plotcast.transport.multicast.datagrams import GroupReceiver, GroupSender, taken_port_problem
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.multicast.requests import RequestGate
from plotcast.transport.multicast.sealing import BEACON, DATA, STREAM, Sealer
from plotcast.transport.multicast.sharing import Place, WorkerConnection
from plotcast.transport.network import request_port, stream_port, unasked_rate

_LONGEST_BIND_SECONDS = 60
_TEND_SECONDS, _WORKER_SECONDS = 0.1, 0.5
_ANSWER_SECONDS = 0.002
_RECOVERY_SECONDS = 30.0
_REQUESTS_PER_TURN = 256

_Ready = Collection[object]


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
        self._place = Place.of(Registry(), settings, orders.address, self._key)
        self._lock = orders.lock
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._connections: set[WorkerConnection] = set()  # that are still open
        self._recovered: set[ViewedWorker] = set()
        self._recoveries: list[threading.Thread] = []
        self._workers: dict[WorkerConnection, ViewedWorker] = {}
        self._sealers: dict[Source, Sealer] = {}
        self._said = [Notice("running")]  # and to be said to each worker that comes
        self._binding = _Binding(orders)
        self._transmitter = Transmitter(settings.rate, unasked_rate(settings))
        self._group = GroupSender(settings, orders.address)
        self._send_at = 0.0
        self._gate = RequestGate(self._key)
        self._requests: GroupReceiver | None = None
        try:
            self._requests = GroupReceiver(settings, orders.address, request_port(settings))
            serve = functools.partial(self._hear_viewers, self._requests)
            self._selector.register(self._requests.descriptor, selectors.EVENT_READ, serve)
        except OSError as error:
            self._said.append(Notice("warning", taken_port_problem(request_port(settings), error)))

    def run(self) -> None:
        """Until the last job has ended. The first is already waiting."""
        tend_at = 0.0
        while True:
            pause = max(0, self._send_at - time.monotonic())
            ready = {key.fd: key.data for key, _ in self._selector.select(pause)}
            for serve in ready.values():
                serve(ready)
            now = time.monotonic()
            if now >= tend_at:
                tend_at = now + _TEND_SECONDS
                self._place.show_life(self._lock)
                if not self._tend(now):
                    return
            if now >= self._send_at:  # not at each message of a worker, as it looks at all of them
                if self._binding.bound:
                    self._send(*self._binding.bound, now)
                self._send_at = now + self._transmitter.pause(now)

    def close(self) -> None:
        self._place.vacate(self._lock)
        for worker in self._workers.values():
            worker.close()
        for thread in self._recoveries:
            thread.join(_RECOVERY_SECONDS)

    def _accept(self, _: _Ready) -> None:
        with contextlib.suppress(OSError):
            connection = WorkerConnection(self._listener.accept()[0])
            self._connections.add(connection)
            serve = functools.partial(self._hear_worker, connection)
            self._selector.register(connection.descriptor, selectors.EVENT_READ, serve)

    def _hear_worker(self, connection: WorkerConnection, _: _Ready) -> None:
        connection.read()
        if connection.handover is not None:
            self._take_on(connection, *connection.handover)
        if connection.is_cut:
            self._hang_up(connection)

    def _hear_viewers(self, requests: GroupReceiver, _: _Ready) -> None:
        now = time.monotonic()
        for packet in requests.waiting(_REQUESTS_PER_TURN):
            if (request := self._gate.admit(packet, now)) is not None:
                self._transmitter.hear(request, now)
                self._send_at = min(self._send_at, now + _ANSWER_SECONDS)

    def _take_on(self, connection: WorkerConnection, claim: int, limits: Limits) -> None:
        connection.handover = None
        try:
            worker = self._workers[connection] = ViewedWorker(claim, limits, self._key)
        except (OSError, PlotcastError) as error:
            connection.tell(Notice("failed", notices.describe(error)))
            connection.is_cut = True
            return
        self._await(worker, [], worker.descriptors)
        for notice in self._said:
            connection.tell(notice)
        self._binding.begin()

    def _await(self, worker: ViewedWorker, before: list[int], now: list[int]) -> None:
        for descriptor in before:
            self._selector.unregister(descriptor)
        for descriptor in now:
            self._selector.register(descriptor, selectors.EVENT_READ, worker.handle)

    def _tend(self, now: float) -> bool:
        while self._binding.notices:
            self._said.append(notice := self._binding.notices.popleft())
            for connection in self._workers:
                connection.tell(notice)
            if notice.kind == "failed":
                return False
        # Tending one worker looks at the journals of all.
        interval = max(_WORKER_SECONDS, len(self._workers) * _TEND_SECONDS / 2)
        for connection, worker in list(self._workers.items()):
            worker.store.liveness.notice_silence()
            if now >= worker.tended_at + interval:
                before = worker.descriptors
                worker.tend(now)
                self._await(worker, before, worker.descriptors)
            if worker.has_died and worker not in self._recovered:
                self._recover(worker)
            if worker.is_done(now):
                connection.tell(Notice("done"))
                self._drop(connection)
            elif self._binding.bound and not worker.source and (source := worker.find_source(now)):
                self._sealers[source] = worker.sealer
                self._transmitter.add(source)
        return bool(self._workers or self._connections)

    def _recover(self, worker: ViewedWorker) -> None:
        """Its journal goes into its recording, which may be on a slow disk."""
        self._recovered.add(worker)
        thread = threading.Thread(target=recover_journals, daemon=True)
        self._recoveries = [*(each for each in self._recoveries if each.is_alive()), thread]
        thread.start()

    def _drop(self, connection: WorkerConnection) -> None:
        self._hang_up(connection)
        worker = self._workers.pop(connection)
        self._recovered.discard(worker)
        self._await(worker, worker.descriptors, [])
        worker.close()
        if worker.source is not None:
            self._transmitter.remove(worker.source)
            del self._sealers[worker.source]

    def _hang_up(self, connection: WorkerConnection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            self._selector.unregister(connection.descriptor)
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
    with contextlib.closing(_Helper(orders)) as helper:
        helper.run()
