"""Bundles on the wire."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast import Limits
from plotcast.protocol import envelope, outgoing
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import DOWNSTREAM, Report, Stretches, Update
from plotcast.protocol.sink import Origin, Sink
from plotcast.store.bundles import Roster
from tests.protocol.test_delivery import ID, IDENTITY, Pair
from tests.protocol.test_envelope import TOPIC
from tests.store.test_bundles import Table


def send(pair, points):
    pair.store.add_counted(ID, points)
    pair.subscribers.announce()
    pair.channel.extend(pair.subscribers.outgoing())


def reports(pair):
    return [r for message in pair.channel for r in envelope.unpack(message, DOWNSTREAM)[0].reports]


@settings(max_examples=30)
@given(st.integers())
def test_whatever_happens_to_messages_each_point_arrives_once(monkeypatch, seed):
    for name, value in {
        "UPDATE_BYTES": 2400,
        "WINDOW_BYTES": 10_000,
        "_MOST_BUNDLED_BYTES": 3000,
        "_MOST_NEW_NAMES": 5,
    }.items():
        monkeypatch.setattr(outgoing, name, value)
    pair, table = Pair(), Table(seed)
    chance = table.chance
    for _ in range(80):
        single = chance.random() < 0.15
        send(pair, table.bundle({"n3": 1}).stretch(0) if single else table.any())
        for _ in range(min(len(pair.channel), chance.choice([0, 0, 1, 9]))):
            message = pair.channel.popleft()
            fate = chance.choice(["truncate", "double", "reconnect"] + ["deliver"] * 40)
            if fate == "reconnect":
                pair.channel.clear()
                pair.subscribers.receive(b"\x01" + TOPIC)
                break
            pair.deliver(message[:-1] if fate == "truncate" else message)
            if fate == "double":
                pair.deliver(message)
    pair.store.liveness.hear(ID, "finished", age=0)
    pair.subscribers.beat()
    while pair.channel and not any(p.ended for p in pair.sink.store.liveness.presences.values()):
        pair.deliver(pair.channel.popleft())
    if not pair.channel:
        pair.settle()
    table.assert_held_by(pair.sink.store)


def test_a_name_is_sent_once_and_a_row_takes_24_bytes_a_point():
    pair, table = Pair(), Table(0, width=500)
    pair.settle()
    send(pair, table.row())
    assert [len(report.bundle.names) for report in reports(pair)] == [500]
    pair.settle()
    send(pair, table.row())
    assert [(r.bundle, r.items) for r in reports(pair)] == [(Stretches(500, 500, starts=1), [])]
    assert len(pair.channel[0]) < 500 * 24 + 200


def test_a_late_viewer_catches_up_and_then_gets_bundles():
    pair, table = Pair(), Table(0)
    send(pair, table.row(3))
    pair.store.shelves[ID].unpack()
    pair.settle()
    send(pair, table.row())
    assert [(r.bundle.size, r.items) for r in reports(pair)] == [(12, [])]
    pair.settle()
    table.assert_held_by(pair.sink.store)


def test_a_viewer_that_comes_soon_gets_the_bundles_so_far_and_no_track_is_made():
    pair, table = Pair(), Table(0)
    for _ in range(3):
        send(pair, table.any())
    pair.settle()
    pair.subscribers.receive(b"\x01" + TOPIC)
    pair.settle()
    assert [list(store.shelves[ID].tracks()) for store in (pair.store, pair.sink.store)] == [[], []]
    table.assert_held_by(pair.sink.store)


def test_a_viewer_that_does_not_ask_for_bundles_gets_stretches():
    pair, table = Pair(), Table(0)
    resume = pair.incoming.resume
    pair.incoming.resume = lambda: msgspec.structs.replace(resume(), bundles=False)
    pair.settle()
    send(pair, table.row())
    assert [(r.bundle, len(r.items)) for r in reports(pair)] == [(None, 12)]
    pair.settle()
    table.assert_held_by(pair.sink.store)


def test_the_longest_names_fit_into_messages():
    pair, table = Pair(), Table(0, width=5000)
    pair.settle()
    row = table.row()
    row.roster = Roster(name.rjust(512, "𝄞") for name in table.roster.names)
    send(pair, row)
    pair.settle()
    assert (len(pair.sink.store.tracks), pair.sink.stats.rejected) == (5000, 0)


def test_a_viewer_with_too_little_room_takes_what_fits(caplog):
    pair, table = Pair(), Table(0)
    pair.sink = Sink(Limits(plots=10))
    pair.incoming = IncomingStream(pair.sink, Origin("test"))
    pair.settle()
    for _ in range(2):
        send(pair, table.row())
    pair.settle()
    assert [track.end for track in pair.sink.store.tracks.values()] == [2] * 10
    assert "raise Limits.plots from 10" in caplog.text


def column(*numbers):
    return np.array(numbers, "<i8").tobytes()


@pytest.mark.parametrize(
    "change",
    [
        {"size": 0},
        {"size": 2**40},
        {"names": ["a"]},
        {"names": ["a", "a"]},
        {"numbers": column(1, 0)},
        {"numbers": column(-1, 0)},
        {"numbers": 2**62},
        {"counts": column(2, 0)},
        {"counts": 2},
        {"starts": 2**62},
        {"starts": column(1)},
        {"implicit": column(0, -1)},
    ],
)
def test_a_malformed_bundle_is_refused_whole(change):
    def received(stretches):
        sink = Sink(Limits())
        incoming = IncomingStream(sink, Origin("test"))
        update = Update(incoming.resume().epoch, 1, [Report(ID, IDENTITY, bundle=stretches)])
        incoming.receive(envelope.pack(TOPIC, update, [memoryview(bytes(48))]))
        return len(sink.store.tracks), sink.stats.rejected

    valid = Stretches(2, 2, names=["a", "b"])
    assert received(valid) == (2, 0)
    assert received(msgspec.structs.replace(valid, **change)) == (0, 1)
