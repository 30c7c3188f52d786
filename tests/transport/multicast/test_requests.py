"""Viewers that ask, and those that cannot."""

import pickle
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

import plotcast
from plotcast import Multicast
from plotcast.protocol.multicast.messages import REQUESTS, Request
from plotcast.transport.keys import Key
from plotcast.transport.multicast import requests
from plotcast.transport.multicast.requests import RequestGate, RequestSender
from plotcast.transport.multicast.sealing import BEACON, REQUEST, Opener, Sealer
from plotcast.transport.network import request_port, stream_port
from tests.actors import Actor, capture, start_relay
from tests.support import python, succeed, wait_until

KEY = Key(bytes(range(32)), "test")
PUBLISHER = "Publisher('job', multicast=True)"
VIEWER = "Subscriber(multicast=True)"
# The repeat would take over 5 minutes for these 9.6 MB.
LONG = (
    "[it.scalar('long', value) for value in np.sin(np.arange(400_000)).tolist()] and it.flush(30)"
)
HAS_LONG = "np.array_equal(it.board.series('long').values, np.sin(np.arange(400_000)))"


def sealed(sealer, age=0.0, channel=REQUEST):
    return sealer.seal(channel, msgspec.msgpack.encode(Request(time.time() - age, watching=[7])))


def test_a_request_counts_once_and_only_if_it_is_sealed_and_fresh():
    gate, sealer = RequestGate(KEY), Sealer(KEY)
    first, second = sealed(sealer), sealed(sealer)
    assert gate.admit(second, 0).watching == [7]
    refused = [first, second, sealed(sealer, age=121), sealed(sealer, age=-122)]
    refused += [sealed(sealer, channel=BEACON), sealed(Sealer(Key(bytes(32), "other")))]
    refused += [b"", sealed(sealer)[:-1], sealer.seal(REQUEST, b"\x81\xa4time\xa1x")]
    assert [gate.admit(each, 0) for each in refused] == [None] * len(refused)
    assert gate.admit(second, 1000) is None
    assert gate.admit(sealed(sealer), 1000)


def test_neither_one_viewer_nor_noise_crowds_out_another():
    gate, greedy, modest = RequestGate(KEY), Sealer(KEY), Sealer(KEY)
    assert gate.admit(sealed(modest), 0)
    assert sum(bool(gate.admit(sealed(greedy), 0)) for _ in range(999)) == 200
    noise = sealed(Sealer(Key(bytes(32), "other")))
    assert not any(gate.admit(noise, 0) for _ in range(requests.MOST_OPENED))
    assert not gate.admit(sealed(Sealer(KEY)), 0)  # no more strangers are tried in this second
    assert gate.admit(sealed(modest), 0)
    assert gate.admit(sealed(greedy), 1)


def test_a_viewer_sends_at_most_100_requests_a_second_each_in_one_packet(monkeypatch):
    sent, clock = [], [1000.0]

    class Wire:
        def __init__(self, *_):
            self.send = lambda packet, port: sent.append(packet)

    monkeypatch.setattr(requests, "GroupSender", Wire)
    monkeypatch.setattr(requests.time, "monotonic", lambda: clock[0])
    sender = RequestSender(Multicast(), "", KEY)
    for _ in range(100):
        sender.send("watching", range(2**50, 2**50 + 100_000))
        clock[0] += 0.1
    assert 950 < len(sent) <= 1050
    assert max(map(len, sent)) <= 1400
    assert REQUESTS.decode(Opener(KEY).open(REQUEST, sent[0])[1]).watching[0] == 2**50


def test_a_late_viewer_and_a_recording_relay_get_all_with_loss_and_no_unicast(lab):
    hosts = trainer, desk, hub = lab.host("trainer"), lab.host("desk"), lab.host("hub")
    for host in hosts:
        host.lose(10)
        host.drop_unicast()
    pub = Actor(trainer, PUBLISHER)
    assert pub.ask(LONG)
    pub.log(0, 300)
    relay = start_relay(hub, "--listen", "tcp://127.0.0.1:7000", "--multicast", "--record", "kept")
    viewers = Actor(desk, VIEWER), Actor(hub, "Subscriber('tcp://127.0.0.1:7000')")
    for viewer in viewers:
        assert viewer.sees(f"{HAS_LONG} and exact(300)")
    assert desk.packets_lost() > 500
    assert [each.end() for each in viewers] == ["", ""]
    relay.terminate()
    assert relay.wait(30) == 0
    with plotcast.Recording("kept") as recording:
        assert recording.damage == []
    assert np.array_equal(plotcast.load("kept").series("long").values, np.sin(np.arange(400_000)))


def test_a_one_way_network_still_carries_a_job(lab):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    trainer.lose(100)
    pub = Actor(trainer, PUBLISHER)
    pub.log(0, 500, frames=False)
    viewer = Actor(desk, VIEWER)
    assert viewer.sees("exact(500, False)")
    assert pub.ask(LONG)
    pub.log(500, 600)
    assert pub.end() == ""
    assert viewer.sees("it.board.status().state == 'finished'")
    assert viewer.ask(f"bool({HAS_LONG} and exact(600))")


def stream_packets(path):
    """Of those that were captured, the ones to the streams' port, and to the requests'."""
    udp = [each for each in pickle.loads(Path(path).read_bytes()) if each[23] == 17]
    ports = [int.from_bytes(each[36:38], "big") for each in udp]
    return ports.count(stream_port(Multicast())), ports.count(request_port(Multicast()))


REPLAY = """
import pickle, socket
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
tap.bind(("eth0", 0))
for packet in pickle.load(open("asked", "rb")):
    if packet[23] == 17 and packet[26:30] == bytes([10, 77, 0, 2]):
        tap.send(packet[:40] + bytes(2) + packet[42:])  # veth left the UDP checksum unfilled
"""


def test_only_a_viewer_of_that_run_and_key_starts_a_stream_and_no_replay_does(lab):
    trainer, desk, other = lab.host("trainer"), lab.host("desk"), lab.host("other")
    recorder = capture(other, "asked")
    pub, viewer = Actor(trainer, PUBLISHER), Actor(desk, VIEWER)
    pub.log(0, 100, frames=False)
    assert viewer.sees("exact(100, False)")
    viewer.end()
    recorder.communicate(timeout=30)
    assert min(stream_packets("asked")) > 0

    def stream_is_silent(*, replaying):
        recorder = capture(trainer, "later")
        if replaying:
            succeed(other.command(python(REPLAY)))
            Actor(desk, VIEWER, PLOTCAST_KEY="ab" * 32).says("wrong key")
        assert not Actor(desk, "Subscriber('else', multicast=True)").sees("it.board.runs()", 2)
        recorder.communicate(timeout=30)
        streamed, requested = stream_packets("later")
        assert requested > 0
        return streamed == 0

    wait_until(lambda: stream_is_silent(replaying=False))
    assert stream_is_silent(replaying=True)


@pytest.mark.parametrize("side", ["job", "viewer"])
def test_a_taken_port_is_reported_and_leaves_the_repeat(lab, side):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    port = request_port(Multicast()) if side == "job" else stream_port(Multicast())
    code = (
        f"import socket; s = socket.socket(2, 2); s.bind(('', {port})); print(flush=True); input()"
    )
    (trainer if side == "job" else desk).start(python(code)).stdout.readline()
    pub, viewer = Actor(trainer, PUBLISHER), Actor(desk, VIEWER)
    pub.log(0, 100, frames=False)
    assert viewer.sees("exact(100, False)")
    (pub if side == "job" else viewer).says(f"UDP port {port} cannot be used")
