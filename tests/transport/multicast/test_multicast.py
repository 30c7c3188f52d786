import json
import pickle
import signal
from pathlib import Path

import psutil
import pytest

from tests.actors import Actor, capture, hear
from tests.support import PLOTCAST, python, succeed, summary_of, wait_until

PUBLISHER = "Publisher('job', multicast=True)"
VIEWER = "Subscriber(multicast=True)"


def helpers(actor):
    return psutil.Process(actor.process.pid).children()


def test_two_interfaces_reach_both_networks_early_or_late(lab):
    trainer, left, right = lab.host("trainer", [0, 1]), lab.host("l", [0]), lab.host("r", [1])
    early = Actor(left, VIEWER)
    early.says("Waiting for it to appear")  # the key, which the publisher makes
    pub = Actor(trainer, PUBLISHER)
    pub.log(0, 1000)
    for (address, seconds, error), ip in zip(pub.endpoints("epgm"), trainer.addresses, strict=True):
        assert address.startswith(f"epgm://{ip};239.192.1.1:")
        assert (error, seconds > 0) == (None, True)
    assert early.sees("exact(1000)")
    late = Actor(right, VIEWER)
    assert late.sees("exact(1000)")
    assert late.ask("(it.board.status().host, it.board.status().transport)") == ("trainer", "epgm")
    children = helpers(pub) + helpers(late)
    assert pub.end() == ""
    assert late.sees("it.board.status().state == 'finished'")
    assert late.end() == ""
    assert len(children) == 3
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))


def test_many_publishers_on_many_hosts_and_the_viewers_own_reach_one_viewer(lab):
    desk, crowded = lab.host("desk"), lab.host("crowded")
    hosts = [crowded] * 4 + [lab.host(f"node{number}") for number in range(4)] + [desk]
    viewer = Actor(desk, "Subscriber('job', multicast=True)")
    stranger = Actor(crowded, "Publisher('another', multicast=True)")
    stranger.log(0, 1, frames=False)
    pubs = [Actor(h, PUBLISHER, RANK=str(r), PLOTCAST_LAUNCH="1") for r, h in enumerate(hosts)]
    for pub in pubs:
        pub.log(0, 300, frames=False)
    assert viewer.sees("all(exact(300, False, worker=rank) for rank in range(9))")
    assert viewer.ask("it.board.runs()") == ["job"]
    assert len({pub.endpoints("epgm")[0][0] for pub in [stranger, *pubs[:4]]}) == 1


@pytest.mark.parametrize(
    "launcher", [[], [*PLOTCAST, "run", "--headless", "--"]], ids=["bare", "run"]
)
def test_a_job_that_exits_at_once_reaches_the_view_command(lab, launcher):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    succeed(desk.command([*PLOTCAST, "keygen"]))
    viewer = desk.start([*PLOTCAST, "view", "--multicast", "job", "--headless", "--out", "out"])
    hear(viewer, "run 'job' on this host or by multicast")
    job = python("p = plotcast.Publisher('job'); p.scalar('x', 7); p.plot('code', print)")
    succeed(trainer.command([*launcher, *job], PLOTCAST_MULTICAST="1"))
    assert viewer.wait(60) == 0
    summary = summary_of("out")
    assert summary["plots"]["x"]["workers"][0]["last"] == 7
    assert "--allow-code" in summary["plots"]["code"]["error"]
    assert summary["workers"][0]["state"] == "finished"


def test_interfaces_are_chosen_excluded_and_explained(lab):
    host = lab.host("trainer", [0, 1, 2, 3, 4])
    host.shell(
        "ip link set eth1 down; ip link set eth2 multicast off; ip address flush dev eth3;"
        "ip link set eth4 down; ip link set eth4 name docker0 up"
    )
    doctor = host.command(
        [*PLOTCAST, "doctor", "--json", "--multicast"], PLOTCAST_MULTICAST="exclude=docker*"
    )
    findings = {each["check"]: each for each in json.loads(succeed(doctor).stdout)}
    reasons = {"lo": "loopback", "eth1": "down", "eth2": "cannot multicast", "eth3": "no IPv4"}
    for name, reason in (reasons | {"docker0": "excluded"}).items():
        assert reason in findings[f"interface {name}"]["detail"]
    assert findings["interface eth0"]["bind_seconds"] > 0
    assert findings["PGM"]["status"] == "ok"

    excluding = Actor(host, "Publisher(multicast=Multicast(exclude=['docker*']))")
    assert [address[:17] for address, _, _ in excluding.endpoints("epgm")] == ["epgm://10.77.0.1;"]
    choosing = Actor(
        host, "Publisher(multicast=Multicast(interfaces=['10.77.4.1', 'eth1', 'ib9']))"
    )
    errors = [error for _, _, error in choosing.endpoints("epgm")]
    assert errors == ["it is down", None, "there is no such interface"]
    assert "multicast on eth1 failed: it is down" in choosing.end()


def test_group_port_hops_and_rate_are_what_goes_on_the_wire(lab):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    settings = "Multicast(group='239.1.2.3', port=40000, hops=7, rate=20, repeat_rate=10)"
    recorder = capture(desk, "packets")
    pub = Actor(trainer, f"Publisher(multicast={settings})")
    pub.log(0, 100)
    viewer = Actor(desk, VIEWER, PLOTCAST_MULTICAST="group=239.1.2.3,port=40000")
    assert viewer.sees("exact(100)")
    recorder.communicate(timeout=30)
    sent = [
        p for p in pickle.loads(Path("packets").read_bytes()) if p[26:30] == bytes([10, 77, 0, 1])
    ]
    udp = [packet for packet in sent if packet[23] == 17 and packet[30] >= 224]
    assert {(packet[22], packet[30:34]) for packet in udp} == {(7, bytes([239, 1, 2, 3]))}
    ports = sorted({int.from_bytes(packet[36:38], "big") for packet in udp})
    assert (ports[0], ports[-1]) == (40000, 44095)


def test_without_pgm_one_message_gives_the_remedy_and_the_rest_works(lab):
    host = lab.host("trainer", [0, 1])
    local = Actor(host, "Subscriber()")
    pub = Actor(host, PUBLISHER, PLOTCAST_LIBZMQ="/no/libzmq.so")
    pub.log(0, 100)
    assert all("libzmq5" in error for _, _, error in pub.endpoints("epgm"))
    assert pub.ask("it.flush(30)")
    assert local.sees("exact(100)")
    (line,) = pub.end().splitlines()
    assert "apt-get install libzmq5" in line
    Actor(host, VIEWER, PLOTCAST_LIBZMQ="/no/libzmq.so").says("apt-get install libzmq5")


def test_a_host_with_no_network_says_so(lab):
    pub = Actor(lab.host("island", []), PUBLISHER)
    assert "plotcast doctor" in pub.endpoints("epgm")[0][2]
    assert pub.end().count("no interface can be used") == 1


# Runs in each helper as it starts, and makes the real bind on the second interface go wrong.
SABOTAGE = """
import socket, sys, time
def hook(event, arguments):
    if event == "socket.bind" and "helper" in " ".join(sys.orig_argv) and not hasattr(hook, "done"):
        import zmq
        hook.done, real = True, zmq.Socket.bind
        def bind(self, address):
            if "//10.77.1." in address:
                {}
            return real(self, address)
        zmq.Socket.bind = bind
sys.addaudithook(hook)
"""
TAKE_THE_PORT = "hook.s = socket.socket(2, 2); hook.s.bind(('', int(address.split(':')[-1])))"


@pytest.mark.parametrize(
    ("fault", "said"),
    [("time.sleep(3)", "eth1 is taking over 1 s"), (TAKE_THE_PORT, "eth1 failed: libzmq aborted")],
    ids=["slow", "aborts"],
)
def test_a_bad_interface_harms_neither_training_nor_the_other(lab, tmp_path, fault, said):
    trainer, desk = lab.host("trainer", [0, 1]), lab.host("desk", [0])
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE.format(fault))
    pub = Actor(trainer, PUBLISHER, PYTHONPATH=str(tmp_path))
    pub.log(0, 100)
    assert "exclude=['eth1']" in pub.says(said)
    assert Actor(desk, VIEWER).sees("exact(100)")
    good, bad = pub.endpoints("epgm")
    assert good[2] is None
    assert bad[1] > 3 if "sleep" in fault else "aborted" in bad[2]
    assert pub.ask("it.flush(30)")
    pub.end()


def test_killed_helpers_are_replaced(lab):
    pub, viewer = Actor(lab.host("trainer"), PUBLISHER), Actor(lab.host("desk"), VIEWER)
    pub.log(0, 100, frames=False)
    assert viewer.sees("exact(100, False)")
    for helper in helpers(pub) + helpers(viewer):
        helper.send_signal(signal.SIGKILL)
    pub.log(100, 200, frames=False)
    assert viewer.sees("exact(200, False)")
    pub.process.kill()
    assert viewer.sees("it.board.status().state == 'dead'", 15)


def test_replayed_packets_change_nothing(lab):
    trainer, desk, eve = lab.host("trainer"), lab.host("desk"), lab.host("eve")
    pub, viewer = Actor(trainer, PUBLISHER), Actor(desk, VIEWER)
    for last in range(100, 600, 100):
        pub.log(last - 100, last, frames=False)
        assert viewer.sees(f"exact({last}, False)")
        if last == 100:  # What was sent before the viewer listened would be news to it.
            recorder = capture(eve, "packets")
    recorder.communicate(timeout=30)
    trainer.shell("ip link set eth0 down")
    assert viewer.sees("it.board.status().state == 'silent'")
    state = "(it.board.status().state, it.board.status().last_heard, it.stats().messages)"
    before = viewer.ask(state)
    replay = python("""
        import pickle, socket
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.bind(("eth0", 0))
        packets = [p for p in pickle.load(open("packets", "rb")) if p[23] == 17]
        for packet in packets:
            tap.send(packet[:40] + bytes(2) + packet[42:])  # veth left the UDP checksum unfilled
        print(len(packets))
    """)
    assert int(succeed(eve.command(replay)).stdout) > 2
    assert not viewer.sees(f"{state} != {before}", 2)
    assert viewer.ask("exact(500, False)")


def test_an_old_jobs_packets_show_nothing_to_a_new_viewer(lab, tmp_path):
    an_hour_ago = "import time; real = time.time; time.time = lambda: real() - 3600"
    (tmp_path / "sitecustomize.py").write_text(an_hour_ago)
    pub = Actor(lab.host("trainer"), PUBLISHER, PYTHONPATH=str(tmp_path))
    pub.log(0, 100)
    viewer = Actor(lab.host("desk"), VIEWER)
    viewer.says("it is a replay, or its host's clock")
    assert not viewer.sees("it.board.runs()", 2)
