"""What must hold for multicast and for both directions of TCP."""

import pickle
import struct
from pathlib import Path

import pytest

from tests.actors import Actor, capture

# The trainer is 10.77.0.1 and the desk 10.77.0.2.
WAYS = {
    "multicast": ("multicast=True", "multicast=True"),
    "viewer dials": ("listen='tcp://10.77.0.1:7000'", "'tcp://10.77.0.1:7000'"),
    "worker dials": ("connect='tcp://10.77.0.2:7000'", "listen='tcp://10.77.0.2:7000'"),
}
every_way = pytest.mark.parametrize("way", WAYS)
pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def hosts(lab):
    return lab.host("trainer"), lab.host("desk")


def publisher(hosts, way, extra="", **variables):
    return Actor(hosts[0], f"Publisher('job', {WAYS[way][0]}, {extra})", **variables)


def viewer(hosts, way, extra="", **variables):
    return Actor(hosts[1], f"Subscriber({WAYS[way][1]}, {extra})", **variables)


@every_way
def test_loss_and_a_partition_lose_nothing(hosts, way):
    pub = publisher(hosts, way)
    viewers = [viewer(hosts, way) for _ in range(2 if way == "multicast" else 1)]
    for host in hosts:
        host.lose(10)
    pub.log(0, 1000)
    pub.log(1000, 2000)
    assert all(each.sees("exact(2000)", 120) for each in viewers)
    assert hosts[1].packets_lost() > 50

    for host in hosts:
        host.lose(100)
    pub.log(2000, 3000)
    assert viewers[0].sees("it.board.status().state == 'silent'")  # that takes 5 s
    assert not viewers[0].sees("exact(3000)", 1)
    for host in hosts:
        host.lose(0)
    for each in viewers:
        assert each.sees("exact(3000) and it.board.status().state == 'live'", 120)


@every_way
def test_styles_and_text_of_any_length_reach_a_late_viewer(hosts, way):
    pub = publisher(hosts, way)
    pub.ask("[it.style('*', trend=2), *(it.text('t', 'x' * n) for n in (0, 1, 200_000))]")
    late = viewer(hosts, way)
    assert late.sees("[len(each.text) for each in it.board.history('t')] == [0, 1, 200_000]")
    assert late.sees("it._catalog.styles['*'].trend == 2")


@every_way
def test_either_side_may_start_first_or_restart(hosts, way):
    first = viewer(hosts, way)
    pub = publisher(hosts, way)
    pub.log(0, 200)
    assert first.sees("exact(200)")
    first.process.kill()
    first.process.wait()
    pub.log(200, 400)
    second = viewer(hosts, way)
    assert second.sees("exact(400)")
    assert pub.ask("it.flush(30)")
    pub.process.kill()
    pub.process.wait()
    resumed = publisher(hosts, way, "resume=True")
    resumed.log(300, 600)
    assert resumed.end() == ""
    assert second.sees("exact(600) and it.board.status().state == 'finished'")


@every_way
def test_a_side_with_another_key_gets_a_message_and_no_data(hosts, way):
    keys = {"publisher": "ab" * 32, "viewer": "cd" * 32}
    pub = publisher(hosts, way, PLOTCAST_KEY=keys["publisher"])
    stranger = viewer(hosts, way, PLOTCAST_KEY=keys["viewer"])
    pub.log(0, 100)
    assert "key" in stranger.says("compare the fingerprints")
    if way != "multicast":
        assert "key" in pub.says("compare the fingerprints")
    assert not stranger.sees("it.board.runs()", 1)
    stranger.end()
    assert viewer(hosts, way, PLOTCAST_KEY=keys["publisher"]).sees("exact(100)")


@every_way
def test_the_wire_shows_no_name_and_no_value(hosts, way):
    recorder = capture(hosts[1], "packets")
    pub, sub = publisher(hosts, way), viewer(hosts, way)
    pub.log(0, 100)
    assert sub.sees("exact(100)")
    recorder.communicate(timeout=30)
    seen = b"".join(pickle.loads(Path("packets").read_bytes()))
    assert len(seen) > 1_000_000
    frame = pub.ask("frame(100).tobytes()[:100_000]")
    secrets = [b"secret", b"trainer", b"\xa3run\xa3job", struct.pack("<d", 77.25)]
    secrets += [frame[start : start + 16] for start in range(0, len(frame), 5000)]
    assert [secret for secret in secrets if secret in seen] == []


@every_way
def test_code_from_the_network_needs_permission(hosts, way):
    pub = publisher(hosts, way)
    pub.ask("it.plot('code', print)")
    for allowed in (False, True):
        sub = viewer(hosts, way, f"allow_code={allowed}")
        assert sub.sees("it.board.latest('code')")
        assert sub.ask("it.board.latest('code').trusted") is allowed
        sub.end()
