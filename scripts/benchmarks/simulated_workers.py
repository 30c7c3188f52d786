"""Many workers in one thread, since a few cores cannot run thousands of training processes.

Each has its own TCP connection with CURVE, its own Store and its own OutgoingStream, so a relay
cannot tell it from a real one. It has no journal, recording or local socket. It stands for a rank
that is half an hour old, and so sends its system metrics and its profile once a minute.
"""

import heapq
import math
import sys
import time

import msgspec
import numpy as np
import zmq

from plotcast import Limits
from plotcast.plots.series import POINT, POINT_BYTES, POINT_STRUCT, SYSTEM_PREFIX
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher.sending.pacing import LONGEST_REST_SECONDS
from plotcast.store.activity import Activity, Place, Profile, Shares
from plotcast.store.attributes import Attribute, Membership
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.support.ids import new_id
from plotcast.transport.keys import Key, load_key
from plotcast.transport.network import Network
from plotcast.transport.sockets import allow_many_descriptors
from plotcast.transport.tcp.connections import TcpConnections

POINTS_PER_SECOND = 10
_SAMPLE_SECONDS = 60
_TURN_SECONDS = 0.05
_READ_SECONDS = 5  # reading an empty socket would be a fifth of the work
_RANKS_PER_HOST = 8
_METRICS = ("cpu", "memory", "host/memory", "disk/free", "disk/read", "disk/written")
_METRICS += ("network/sent", "network/received")
_PLACES = [Place("train", "/job/train.py", line, "Module.forward") for line in range(40, 48)]


def value_of(rank, step):
    """A falling curve that differs by rank. It takes arrays too."""
    return 100 / (50 + step) + (rank * 7919 + step * 104_729) % 1009 / 4096


def identity_of(rank: int) -> Identity:
    host = f"node{rank // _RANKS_PER_HOST}"
    return Identity(
        id=new_id(),
        run="bench",
        worker=str(rank),
        launch="bench",
        host=host,
        pid=1000 + rank,
        started=time.time(),
    )


def attributes_of(rank: int, revision: int) -> dict[str, Attribute]:
    shares = Shares(600, 150, 450, tuple((place, 450 / len(_PLACES)) for place in _PLACES))
    values = {"activity": Activity(_PLACES[0]), "profile": Profile(shares, shares)}
    if revision == 1:
        values["membership"] = Membership(run_id="0123456789ab", worker=str(rank), began=0)
        values["config"] = {"lr": 3e-4, "model": {"depth": 48}}
    return {key: Attribute(revision, msgspec.msgpack.encode(v)) for key, v in values.items()}


class Worker:
    def __init__(self, rank: int, address: str, key: Key) -> None:
        self._rank, identity = rank, identity_of(rank)
        self._id, self._store = identity.id, Store(Limits(), frames_per_plot=1)
        self._store.liveness.greet(identity, "inproc")
        self._store.liveness.describe(self._id, attributes_of(rank, 1))
        self._subscribers, poller = Subscribers(self._store), zmq.Poller()
        network = Network(publish_to=(address,))
        self._tcp = TcpConnections(network, key, poller, subscribers=self._subscribers)
        self._pollables = [socket for socket, _ in poller.sockets]
        self._began, self._rows = math.inf, memoryview(b"")
        self._logged = self._samples = self._beats = 0
        self._heartbeat_at = self._read_at = 0.0

    @property
    def is_served(self) -> bool:
        return not self._subscribers.behind(0, self._tcp.expected)

    def plan(self, began: float, steps: int) -> None:
        """Each point bears the time at which its call is due, so being late counts as delay."""
        rows = np.empty(steps, POINT)
        rows["step"] = np.arange(steps)
        rows["value"] = value_of(self._rank, rows["step"])
        rows["time"] = began + rows["step"] / POINTS_PER_SECOND
        self._began, self._rows = began, rows.view(np.uint8).data

    def take_turn(self, now: float) -> float:
        """Does what a sender thread does. Returns when there is next something to send."""
        if now < self._began or now >= self._read_at:
            self._read_at = now + _READ_SECONDS
            self._tcp.handle(self._pollables)
        due = int((now - self._began) * POINTS_PER_SECOND) + 1 if now >= self._began else 0
        if rows := self._rows[self._logged * POINT_BYTES : due * POINT_BYTES]:
            start, self._logged = self._logged, self._logged + len(rows) // POINT_BYTES
            tally = Tally("loss", "scalar", self._logged)
            self._store.add_points(self._id, tally, rows, start, self._logged, None)
        if is_beat := now >= self._heartbeat_at:
            self._heartbeat_at, self._beats = now + 1, self._beats + 1
            if (self._beats + self._rank) % _SAMPLE_SECONDS == 0:
                self._sample(now)
            self._store.liveness.hear(self._id, "live", age=0)
        self._subscribers.announce()
        if is_beat:
            self._subscribers.beat()
        for message in self._subscribers.outgoing():
            self._tcp.send(message)
        rests = (stream.rest_seconds for stream in self._subscribers.streams.values() if stream)
        return min(self._heartbeat_at, now + max([LONGEST_REST_SECONDS, *rests]))

    def _sample(self, now: float) -> None:
        index, self._samples = self._samples, self._samples + 1
        self._store.liveness.describe(self._id, attributes_of(self._rank, index + 2))
        for name in _METRICS:
            tally = Tally(SYSTEM_PREFIX + name, "scalar", index + 1, 0, index + 1)
            point = memoryview(POINT_STRUCT.pack(index, 1.0, now))
            self._store.add_points(self._id, tally, point, index, index + 1, None)


def main(address: str, first: str, count: str, seconds: str) -> None:
    """Prints a line once all are connected, and logs from the Unix time that it then reads."""
    allow_many_descriptors()
    key, steps = load_key(None, create=False), int(seconds) * POINTS_PER_SECOND
    workers = [Worker(int(first) + n, address, key) for n in range(int(count))]
    # Their turns are spread over a second, as those of real processes are.
    turns = [(time.time() + n / len(workers), n) for n in range(len(workers))]
    deadline = time.time() + int(seconds) + 300
    orders, is_ready = zmq.Poller(), False
    orders.register(sys.stdin.fileno(), zmq.POLLIN)
    while (until := time.time()) < deadline:
        while turns[0][0] <= until:
            number = turns[0][1]
            heapq.heapreplace(turns, (workers[number].take_turn(time.time()), number))
        if not is_ready and (is_ready := all(worker.is_served for worker in workers)):
            print(flush=True)
        if orders.poll(_TURN_SECONDS * 1000):
            began = float(input())
            for worker in workers:
                worker.plan(began, steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
