"""Both halves of the protocol, joined by a channel that loses and damages messages."""

import random
import time
from collections import deque
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plotcast import Limits
from plotcast.plots import Matrix
from plotcast.plots.histogram import bin_values
from plotcast.plots.series import POINT
from plotcast.protocol import envelope, outgoing
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import DOWNSTREAM
from plotcast.protocol.sink import Origin, Sink
from plotcast.protocol.subscribers import Subscribers
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record
from tests.protocol.test_envelope import TOPIC, packed_by_hand

ID = "f" * 16
IDENTITY = Identity(id=ID, run="r", worker="0", launch="l", host="h", pid=1, started=0.0)


class Pair:
    def __init__(self, limits=None):
        self.store = Store(limits or Limits(), frames_per_plot=1)
        self.store.liveness.greet(IDENTITY, "test")
        self.subscribers = Subscribers(self.store)
        self.sink = Sink(Limits())
        self.incoming = IncomingStream(self.sink, Origin("test"))
        self.channel = deque()
        self.logged = dict.fromkeys(("scalar", "histogram", "matrix"), 0)
        self.subscribers.receive(b"\x01" + TOPIC)

    def log(self, kind, amount):
        index = self.logged[kind]
        self.logged[kind] += amount if kind == "scalar" else 1
        tally = Tally(kind, kind, self.logged[kind])
        if kind == "scalar":
            rows = np.zeros(amount, POINT)
            rows["step"] = rows["value"] = np.arange(index, index + amount)
            self.store.add_points(ID, tally, bytearray(rows), index, index + amount, None)
        elif kind == "matrix":
            plot = Matrix(step=index, time=0, data=np.full((amount, 3), index))
            self.store.add_record(ID, tally, Record(index, plot))
        else:
            self.store.add_record(ID, tally, Record(index, bin_values(np.ones(3), index, 0)))
        self.subscribers.announce()
        self.channel.extend(self.subscribers.outgoing())

    def deliver(self, message):
        answer = self.incoming.receive(message)
        if self.incoming.needs_resume:
            answer = self.incoming.resume()
        if answer is not None:
            self.subscribers.receive(envelope.pack(TOPIC, answer))
        self.channel.extend(self.subscribers.outgoing())

    def settle(self):
        for _ in range(10_000):
            self.subscribers.request_acks()
            self.channel.extend(self.subscribers.outgoing())
            while self.channel:
                self.deliver(self.channel.popleft())
            if not self.subscribers.behind(self.subscribers.clock, [TOPIC]):
                return
        raise AssertionError("the viewer never caught up")

    def held(self, kind):
        return self.sink.store.tracks[ID, kind].snapshot()


@pytest.fixture
def small_updates(monkeypatch):
    monkeypatch.setattr(outgoing, "UPDATE_BYTES", 2000)
    monkeypatch.setattr(outgoing, "WINDOW_BYTES", 20_000)


@given(st.integers(), st.booleans())
def test_whatever_happens_to_messages_nothing_is_lost_or_doubled(small_updates, seed, capped):
    chance = random.Random(seed)
    pair = Pair(Limits(history_bytes=20_000) if capped else None)
    for kind in pair.logged:
        pair.log(kind, 1)
    for _ in range(100):
        pair.log(chance.choice(list(pair.logged)), chance.randint(1, 400))
        for _ in range(min(len(pair.channel), chance.choice([0, 0, 1, 9]))):
            message = pair.channel.popleft()
            fate = chance.choice(["truncate", "double", "reconnect"] + ["deliver"] * 12)
            if fate == "reconnect":
                pair.channel.clear()
                pair.subscribers.receive(b"\x01" + TOPIC)
                break
            pair.deliver(message[:-1] if fate == "truncate" else message)
            if fate == "double":
                pair.deliver(message)
    pair.settle()
    points, histograms = pair.held("scalar"), pair.held("histogram")
    for kind, held, steps in (
        ("scalar", points, points.points["step"].tolist()),
        ("histogram", histograms, [each.step for each in histograms.plots]),
    ):
        assert steps == sorted(set(steps))
        assert steps[-1] == pair.logged[kind] - 1
        assert held.missing == pair.logged[kind] - len(steps)
        assert capped or held.missing == 0
    assert (points.points["value"] == points.points["step"]).all()
    assert pair.held("matrix").plots[-1].step == pair.logged["matrix"] - 1
    assert all((frame.data == frame.step).all() for frame in pair.held("matrix").plots)


def test_interleaved_publishers_keep_their_own_data(small_updates):
    pair, other = Pair(), msgspec.structs.replace(IDENTITY, id="e" * 16)
    pair.store.liveness.greet(other, "test")
    for name in "abc":
        for publisher in (ID, other.id):
            plot = Matrix(step=0, time=0, data=np.full((40, 4), ord(name) + ord(publisher[0])))
            pair.store.add_record(publisher, Tally(name, "matrix", 1), Record(0, plot))
    pair.settle()
    for (publisher, name), track in pair.sink.store.tracks.items():
        assert (track.records[0].plot.data == ord(name) + ord(publisher[0])).all()
    assert len(pair.sink.store.tracks) == 6


def test_a_lost_message_is_noticed_by_the_next():
    pair = Pair()
    pair.settle()
    pair.log("scalar", 5)
    pair.channel.clear()
    pair.settle()
    assert len(pair.held("scalar").points) == 5
    assert pair.sink.stats.rejected == 1


def test_a_finished_publisher_that_held_a_series_back_is_named(monkeypatch, caplog):
    """As a worker of d0837fb does with system metrics, which it sent only when asked to."""
    notice = outgoing.OutgoingStream.notice
    monkeypatch.setattr(
        outgoing.OutgoingStream,
        "notice",
        lambda self, keys, clock: notice(self, [k for k in keys if k[1] != "scalar"], clock),
    )
    pair = Pair()
    for kind in pair.logged:
        pair.log(kind, 3)
    pair.store.liveness.hear(ID, "finished", age=0)
    pair.settle()
    (line,) = caplog.messages
    assert "worker 0 of run 'r' did not send all of its series" in line


def test_a_frame_that_its_publisher_no_longer_holds_is_not_taken_for_held_back(caplog):
    pair = Pair(Limits(frame_cache_bytes=3000))
    for name in "ab":
        plot = Matrix(step=0, time=0, data=np.ones((100, 3)))
        pair.store.add_record(ID, Tally(name, "matrix", 1), Record(0, plot))
    pair.store.liveness.hear(ID, "finished", age=0)
    pair.settle()
    assert (pair.held("a").missing, pair.held("b").missing) == (1, 0)
    assert "did not send" not in caplog.text


def test_a_relay_tells_of_an_end_only_with_the_values_that_came_before_it():
    """It announces changes in batches, and its heartbeat may fall between two."""
    pair = Pair()
    pair.settle()
    point = bytearray(np.zeros(1, POINT))
    pair.store.add_points(ID, Tally("scalar", "scalar", 1), point, 0, 1, None)
    pair.store.liveness.hear(ID, "finished", age=0)
    pair.subscribers.beat()
    for message in list(pair.subscribers.outgoing()):
        pair.incoming.receive(message)
    assert pair.sink.store.liveness.presences[ID].state == "finished"
    assert pair.sink.store.totals[ID] == 1


def test_a_viewer_that_does_not_answer_is_sent_a_bounded_amount():
    pair = Pair()
    pair.settle()
    for _ in range(100):
        pair.log("scalar", 20_000)
        pair.log("matrix", 20_000)
    assert sum(map(len, pair.channel)) < outgoing.WINDOW_BYTES + 2 * outgoing.UPDATE_BYTES
    pair.settle()
    assert len(pair.held("scalar").points) == 2_000_000
    assert pair.subscribers.skipped["matrix"] == pair.held("matrix").missing > 90


JUNK = st.sampled_from([None, 0, 1, 7, 2**31, 2**62, -1, 1.5, "", "matrix", b"\x81", [], {}, True])


@given(st.data())
def test_no_header_however_wrong_breaks_the_viewer(data):
    """One value of a valid message is replaced, and the checksum is made to match."""
    pair = Pair()
    for kind in pair.logged:
        pair.log(kind, 3)
    pair.deliver(pair.channel.popleft())
    message = pair.channel.popleft()
    end = 32 + int.from_bytes(message[20:24], "little")
    header = msgspec.msgpack.decode(message[32:end])
    holder, key = data.draw(st.sampled_from(list(places(header))))
    holder[key] = data.draw(JUNK)
    pair.incoming.receive(packed_by_hand(msgspec.msgpack.encode(header), message[end:]))
    assert all(track.snapshot().missing >= 0 for track in pair.sink.store.tracks.values())


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_a_publisher_rests_as_asked_but_not_in_a_backlog_or_a_flush(small_updates, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(outgoing, "time", SimpleNamespace(monotonic=lambda: now[0], time=time.time))
    pair = Pair()
    pair.settle()
    pair.incoming.rest_seconds = 3600
    for _ in range(2):  # the first update is answered, although it did not ask for that
        pair.log("scalar", 1)
        pair.deliver(pair.channel.popleft())
    pair.log("scalar", 1)
    assert not pair.channel
    now[0] += outgoing.LONGEST_REST_SECONDS
    pair.log("scalar", 400)
    assert len(pair.channel) > 1
    while pair.channel:
        pair.deliver(pair.channel.popleft())
    assert len(pair.held("scalar").points) == 403
    pair.log("scalar", 1)
    assert not pair.channel
    pair.settle()
    assert len(pair.held("scalar").points) == 404


def test_a_heartbeat_tells_only_of_the_publishers_that_were_heard_since_the_last():
    pair, other = Pair(), msgspec.structs.replace(IDENTITY, id="e" * 16)
    pair.store.liveness.greet(other, "test", age=3)
    pair.settle()

    def told():
        pair.subscribers.beat()
        (message,) = pair.subscribers.outgoing()
        return [(r.publisher, r.state) for r in envelope.unpack(message, DOWNSTREAM)[0].reports]

    assert told() == []
    pair.store.liveness.hear(other.id, "live", age=0)
    assert told() == [(other.id, "live")]
    pair.store.liveness.hear(ID, "dead", age=None)
    assert told() == [(ID, "dead")]
    assert told() == []
