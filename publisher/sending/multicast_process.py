"""The helper process that the workers of a host share for multicast on one interface.

To each worker it is an ordinary local viewer, so it has a copy of that worker's history. From those
copies it sends the beacons, the streams and the repeat. transport/multicast/sharing.py says how
workers find it, and protocol/multicast/ what it sends.
"""

import contextlib
import functools
import os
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
from plotcast.protocol.multicast.transmitter import SentWorker, Transmitter
from plotcast.protocol.sink import Sink
from plotcast.recordings.recovery import recover_journals
from plotcast.support import notices
from plotcast.transport import sockets
from plotcast.transport.keys import Key
from plotcast.transport.local.connections import LocalConnections
from plotcast.transport.local.discovery import PublisherEntry, Registry, ViewerEntry
from plotcast.transport.multicast import epgm
from plotcast.transport.multicast.datagrams import GroupReceiver, GroupSender, taken_port_problem
from plotcast.transport.multicast.helper import Channel, Notice, Orders
from plotcast.transport.multicast.requests import RequestGate
from plotcast.transport.multicast.sealing import BEACON, DATA, STREAM, Sealer
from plotcast.transport.multicast.sharing import MeetingPoint, WorkerConnection
from plotcast.transport.network import request_port, stream_port, unasked_rate

_PATIENCE_SECONDS = 5.0

_LONGEST_BIND_SECONDS = 60
_TEND_SECONDS, _WORKER_SECONDS = 0.1, 0.5
_ANSWER_SECONDS = 0.002
_RECOVERY_SECONDS = 30.0
_REQUESTS_PER_TURN = 256

_Ready = Collection[object]


class _OneWorkersRegistry(Registry):
    """Lists publishers only until its one is found, so that no worker costs a scan of all."""

    def publishers(self, but: Collection[str] = ()) -> list[PublisherEntry]:
        return [] if but else super().publishers()

    def viewers(self) -> list[ViewerEntry]:
        return []


class ViewedWorker:
    """One worker as the helper views it, with a Store, limits and a session of its own."""

    def __init__(self, claim: int, limits: Limits, key: Key) -> None:
        """`claim` is the descriptor of the viewer's entry that the worker has claimed for this."""
        registry, sink = _OneWorkersRegistry(), Sink(limits, frames_per_plot=1)
        entry, self._claim = registry.adopt(claim)
        self.store, self.sealer = sink.store, Sealer(key)
        self.sent: SentWorker | None = None
        self.tended_at = self._came_at = time.monotonic()
        self._awaited = zmq.Poller()  # It serves only as a list. The helper polls for all workers.
        try:
            self._local = LocalConnections(registry, entry, self._claim, self._awaited, sink)
            self._local.tend()
        except BaseException:
            self._claim.release()
            raise

    @property
    def descriptors(self) -> list[int]:
        return [descriptor for descriptor, _ in self._awaited.sockets]

    @property
    def has_died(self) -> bool:
        return any(known.state == "dead" for known in self.store.liveness.presences.values())

    def handle(self, ready: Collection[object]) -> None:
        self._local.handle(ready)

    def tend(self, now: float) -> None:
        self.tended_at = now
        self._local.tend()

    def begin_sending(self, now: float) -> SentWorker | None:
        """Returns what the Transmitter sends of this worker, once that has said who it is."""
        if (publisher := next(iter(self.store.liveness.presences), None)) is not None:
            stream = int.from_bytes(os.urandom(7), "little") + 1
            self.sent = SentWorker(self.store, publisher, stream, now)
        return self.sent

    def is_done(self, now: float) -> bool:
        if self.sent is not None:
            return self.sent.is_done(now)
        is_awaited = now < self._came_at + _PATIENCE_SECONDS or self._local.expects_more
        return not (is_awaited or self.store.liveness.presences)  # It ended unseen.

    def close(self) -> None:
        self._claim.release()
        self._local.close()


class _Binding:
    """Binds the EPGM socket on a thread of its own, so that no job waits for a slow bind."""

    def __init__(self, orders: Orders) -> None:
        self.notices: deque[Notice] = deque()
        self.bound: tuple[sockets.Socket, int] | None = None
        self._thread = threading.Thread(target=self._bind, args=(orders,), daemon=True)

    def begin(self) -> None:
        if self._thread.ident is None:
            signal.alarm(_LONGEST_BIND_SECONDS)  # The alarm ends this process if the bind hangs.
            self._thread.start()

    def tell(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _bind(self, orders: Orders) -> None:
        try:
            self.bound = epgm.bind_sender(orders, self)
        except (OSError, zmq.ZMQError) as error:
            self.tell(Notice("failed", notices.describe(error)))
        signal.alarm(0)


class _SharedHelper:
    def __init__(self, orders: Orders) -> None:
        self._settings = settings = orders.settings
        self._key = Key(orders.secret, orders.key_source)
        self._listener = socket.socket(fileno=orders.listener)
        self._listener.setblocking(False)
        self._meeting = MeetingPoint.of(Registry(), settings, orders.address, self._key)
        self._lock = orders.lock
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        self._connections: set[WorkerConnection] = set()  # those that are still open
        self._recovered: set[ViewedWorker] = set()
        self._recoveries: list[threading.Thread] = []
        self._workers: dict[WorkerConnection, ViewedWorker] = {}
        self._sealers: dict[SentWorker, Sealer] = {}
        self._said = [Notice("running")]  # Each worker that joins is told all of these.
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
        """Serves until the last job has ended. The first job is already waiting to connect."""
        tend_at = 0.0
        while True:
            pause = max(0, self._send_at - time.monotonic())
            ready = {key.fd: key.data for key, _ in self._selector.select(pause)}
            for serve in ready.values():
                serve(ready)
            now = time.monotonic()
            if now >= tend_at:
                tend_at = now + _TEND_SECONDS
                self._meeting.show_life(self._lock)
                if not self._tend(now):
                    return
            # Sending looks at all workers, so it goes by the clock and not by their messages.
            if now >= self._send_at:
                if self._binding.bound:
                    self._send(*self._binding.bound, now)
                self._send_at = now + self._transmitter.pause(now)

    def close(self) -> None:
        self._meeting.vacate(self._lock)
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
        """Looks after the workers. Returns False once none is left, or the bind has failed."""
        while self._binding.notices:
            self._said.append(notice := self._binding.notices.popleft())
            for connection in self._workers:
                connection.tell(notice)
            if notice.kind == "failed":
                return False
        # Tending one worker looks at the journals of all, so with many each is tended less often.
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
            elif self._binding.bound and not worker.sent and (sent := worker.begin_sending(now)):
                self._sealers[sent] = worker.sealer
                self._transmitter.add(sent)
        return bool(self._workers or self._connections)

    def _recover(self, worker: ViewedWorker) -> None:
        """Moves a dead worker's journal into its recording, on a thread, as a disk may be slow."""
        self._recovered.add(worker)
        thread = threading.Thread(target=recover_journals, daemon=True)
        self._recoveries = [*(other for other in self._recoveries if other.is_alive()), thread]
        thread.start()

    def _drop(self, connection: WorkerConnection) -> None:
        self._hang_up(connection)
        worker = self._workers.pop(connection)
        self._recovered.discard(worker)
        self._await(worker, worker.descriptors, [])
        worker.close()
        if worker.sent is not None:
            self._transmitter.remove(worker.sent)
            del self._sealers[worker.sent]

    def _hang_up(self, connection: WorkerConnection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            self._selector.unregister(connection.descriptor)
            connection.close()

    def _send(self, repeat: sockets.Socket, port: int, now: float) -> None:
        due, settings, sealers = self._transmitter.due(now), self._settings, self._sealers
        for sent in due.beacons:
            presence = sent.repeater.schedule.presence
            stream = sent.stream if self._requests else 0
            beacon = Beacon(
                presence.identity.run,
                port,
                settings.rate,
                time.time(),
                presence.run_id,
                stream,
                presence.identity.stands_in,
            )
            sealed = sealers[sent].seal(BEACON, msgspec.msgpack.encode(beacon))
            self._group.send(sealed, settings.port)
        for sent, update in due.repeats:
            repeat.send(sealers[sent].seal(DATA, update), zmq.NOBLOCK)
        for sent, packet in due.packets:
            self._group.send(sealers[sent].seal(STREAM, packet), stream_port(settings))


def main(orders: Orders, channel: Channel) -> None:
    # It ends by itself after the last job. Launchers send SIGTERM just when the last laps are due.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sockets.allow_many_descriptors()
    with contextlib.closing(_SharedHelper(orders)) as helper:
        helper.run()
