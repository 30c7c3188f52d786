"""A host and its viewers, on a simulated clock and a network that loses packets."""

import random

import numpy as np

from plotcast import Limits
from plotcast.plots import Matrix, Text
from plotcast.plots.histogram import bin_values
from plotcast.plots.series import POINT
from plotcast.protocol.multicast.asking import Asker
from plotcast.protocol.multicast.messages import Request
from plotcast.protocol.multicast.packets import PacketReceiver
from plotcast.protocol.multicast.reassembly import Reassembly
from plotcast.protocol.multicast.transmitter import SentWorker, Transmitter
from plotcast.protocol.sink import Sink
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

TICK = 0.02
ID, STREAM = "f" * 16, 7


def rows(start, end):
    """Each point's step and value are its index. Its time does not compress."""
    points = np.zeros(end - start, POINT)
    points["step"] = points["value"] = np.arange(start, end)
    points["time"] = np.sin(points["step"])
    return points


class Worker:
    def __init__(self, number=0, limits=None):
        self.id, self.stream = f"{int(ID, 16) - number:016x}", STREAM + number
        self.store = Store(limits or Limits(), frames_per_plot=1)
        who = {"run": "r", "worker": str(number), "launch": "l", "host": "h"}
        self.store.liveness.greet(Identity(id=self.id, pid=1, started=0.0, **who), "test")
        self.logged = {}

    def log(self, kind, amount, name=None):
        name = name or kind
        index = self.logged.get(name, 0)
        self.logged[name] = index + (amount if kind == "scalar" else 1)
        tally = Tally(name, kind, self.logged[name])
        if kind == "scalar":
            data = bytearray(rows(index, tally.logged))
            self.store.add_points(self.id, tally, data, index, tally.logged, None)
            return
        if kind == "matrix":
            plot = Matrix(step=index, time=0, data=frame(index, amount))
        elif kind == "text":
            plot = Text(step=index, time=0, utf8=np.full(amount, 97, np.uint8))
        else:
            plot = bin_values(np.ones(3), index, 0)
        self.store.add_record(self.id, tally, Record(index, plot))

    def end(self, state="finished"):
        self.store.liveness.hear(self.id, state, age=0)


def frame(step, size):
    return np.random.default_rng(step).random((size, 3))


class Tap:
    """Checks what a recorder is given."""

    def __init__(self):
        self.steps = {}

    def note(self, publisher, tally):
        pass

    def add_points(self, publisher, tally, data, start, end, indices):
        self._add((publisher, tally.name), np.frombuffer(data, POINT)["step"].tolist())

    def add_record(self, publisher, tally, record, skipped):
        self._add((publisher, tally.name), [record.plot.step])

    def _add(self, key, steps):
        known = self.steps.setdefault(key, [])
        assert (np.diff(known[-1:] + steps) > 0).all(), "doubled or out of order"
        known += steps


class Viewer:
    def __init__(self, limits=None, *, loss=0.0, can_ask=True, hears_repeat=True):
        self.loss, self.can_ask, self.hears_repeat = loss, can_ask, hears_repeat
        self.sink = Sink(limits or Limits())
        self.store, self.tap = self.sink.store, Tap()
        self.store.taps.append(self.tap)
        self.reassembly = Reassembly(self.sink)
        self.asker = Asker(self.reassembly)
        self.streams = {}
        self.packets_per_tick = None  # that its link carries, of streams

    def held(self, name, publisher=ID):
        track = self.store.tracks.get((publisher, name))
        return track and track.snapshot()

    def steps(self, name="scalar", publisher=ID):
        held = self.held(name, publisher)
        return held.points["step"].tolist() + [p.step for p in held.plots] if held else []

    @property
    def state(self):
        presence = self.store.liveness.presences.get(ID)
        return presence and presence.state

    def receive(self, update, now):
        if header := self.reassembly.receive(update):
            self.asker.hear(header, now)

    def request(self, now):
        self.reassembly.tend()
        self.asker.forget_quiet_streams(now)
        return Request(
            now,
            watching=list(self.streams),
            joining=[number for number, each in self.streams.items() if not each.has_delivered],
            asks=list(self.asker.asks(now)),
            losses=[loss for each in self.streams.values() for loss in each.losses()],
        )


class Network:
    def __init__(self, *workers, rate=100, unasked_rate=0.25, seed=0, delay=0):
        """Requests take `delay` ticks."""
        self.now, self.viewers, self.chance = 0.0, [], random.Random(seed)
        self.streamed = self.repeated = 0
        self.transmitter = Transmitter(rate, unasked_rate)
        for each in workers:
            source = SentWorker(each.store, each.id, each.stream, 0)
            self.transmitter.add(source)
        self._requests = [[] for _ in range(delay)]

    def join(self, *arguments, **options):
        self.viewers.append(Viewer(*arguments, **options))
        return self.viewers[-1]

    def tick(self):
        self.now += TICK
        due = self.transmitter.due(self.now)
        self.streamed += sum(len(packet) for _, packet in due.packets)
        self.repeated += sum(len(update) for _, update in due.repeats)
        self._requests.append([])
        for viewer in self.viewers:
            for source in self._arriving(due.beacons, viewer):
                viewer.streams.setdefault(source.stream, PacketReceiver(source.stream))
            for _, update in self._arriving(due.repeats, viewer) if viewer.hears_repeat else ():
                viewer.receive(update, self.now)
            for source, packet in self._arriving(due.packets, viewer)[: viewer.packets_per_tick]:
                stream = viewer.streams.get(source.stream)
                for update in stream.receive(packet) if stream else ():
                    viewer.receive(update, self.now)
            if viewer.can_ask:
                self._requests[-1] += self._arriving([viewer.request(self.now)], viewer)
        for request in self._requests.pop(0):
            self.transmitter.hear(request, self.now)

    def run(self, seconds):
        for _ in range(round(seconds / TICK)):
            self.tick()

    def run_until(self, condition, seconds):
        deadline = self.now + seconds
        while not condition():
            assert self.now < deadline, f"it took over {seconds} s"
            self.tick()

    def _arriving(self, sent, viewer):
        return [each for each in sent if self.chance.random() >= viewer.loss]
