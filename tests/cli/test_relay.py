from click.testing import CliRunner

import plotcast
from plotcast.cli.main import main
from tests.actors import Actor, start_relay

RELAY = "tcp://10.77.0.1:7000"


def test_it_joins_many_to_many_and_serves_late_viewers_after_the_job(lab):
    hub, trainer, desk = lab.host("hub"), lab.host("trainer"), lab.host("desk")
    relay = start_relay(hub, "--listen", RELAY, "--record", "relayed")
    early = Actor(desk, f"Subscriber({RELAY!r})")
    pubs = [Actor(trainer, f"Publisher('job', worker={r}, connect={RELAY!r})") for r in range(3)]
    other = Actor(trainer, f"Publisher('other', connect={RELAY!r})")
    for pub in (*pubs, other):
        pub.log(0, 300)
    assert [pub.end() for pub in pubs] == [""] * 3
    late = Actor(desk, f"Subscriber('job', {RELAY!r})")
    for viewer in (early, late):
        assert viewer.sees("all(exact(300, run='job', worker=rank) for rank in range(3))")
        assert viewer.sees("it.board.status(run='job', worker=2).state == 'finished'")
    assert late.ask("it.board.runs()") == ["job"]
    other.process.kill()
    assert early.sees("it.board.status(run='other').state == 'silent'")
    relay.terminate()
    assert (relay.wait(30), relay.stderr.read()) == (0, "")
    recorded = plotcast.load("relayed")
    assert [len(recorded.series("secret/loss", run="job", worker=n)) for n in range(3)] == [300] * 3


def test_a_restarted_relay_loses_nothing_of_a_living_job(lab):
    hub, trainer, desk = lab.host("hub"), lab.host("trainer"), lab.host("desk")
    pub = Actor(trainer, f"Publisher(connect={RELAY!r})")
    viewer = Actor(desk, f"Subscriber({RELAY!r})")
    for first in (0, 200):
        pub.log(first, first + 200)
        relay = start_relay(hub, "--listen", RELAY)
        assert viewer.sees(f"exact({first + 200})")
        relay.kill()
        relay.wait()


def test_relays_chain_either_way_and_give_code_no_trust(lab):
    """multicast → first ← second → third ← viewer, and a local job of the first."""
    first, second, third, trainer = (lab.host(name) for name in ("one", "two", "three", "trainer"))
    start_relay(first, "--listen", RELAY, "--multicast")
    start_relay(second, RELAY, "--connect", "tcp://10.77.0.3:7000")
    start_relay(third, "--listen", "tcp://10.77.0.3:7000")
    far, near = (
        Actor(trainer, "Publisher('far', multicast=True)"),
        Actor(first, "Publisher('near')"),
    )
    far.log(0, 200)
    near.ask("it.plot('code', print)")
    viewer = Actor(third, "Subscriber('tcp://10.77.0.3:7000')")
    assert viewer.sees("exact(200) and it.board.latest('code')")
    assert viewer.ask("it.board.latest('code').trusted") is False
    both_ways = Actor(first, f"Subscriber('near', {RELAY!r})")
    assert both_ways.sees("it.board.latest('code').trusted")
    assert both_ways.ask("len(it.board.history('code'))") == 1


def test_a_ring_of_relays_comes_to_rest(lab):
    one, two = lab.host("one"), lab.host("two")
    relays = [
        start_relay(one, "--listen", RELAY, "--connect", "tcp://10.77.0.2:7000"),
        start_relay(two, "--listen", "tcp://10.77.0.2:7000", "--connect", RELAY),
    ]
    pub = Actor(lab.host("trainer"), f"Publisher(connect={RELAY!r})")
    viewer = Actor(two, "Subscriber('tcp://10.77.0.2:7000')")
    pub.log(0, 100)
    assert viewer.sees("exact(100)")
    pub.process.kill()
    assert viewer.sees("it.board.status().state == 'silent'"), "the ring keeps it alive"
    assert viewer.ask("it.poll(2)") is False
    assert [relay.poll() for relay in relays] == [None, None]


def test_it_needs_somewhere_to_relay_to():
    result = CliRunner().invoke(main, ["relay"])
    assert (result.exit_code, "--listen" in result.stderr) == (2, True)
