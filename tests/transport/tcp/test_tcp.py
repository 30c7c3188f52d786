import sys

import pytest

from tests.actors import Actor, hear, start_relay
from tests.support import (
    MOST_EXIT_SECONDS,
    PLOTCAST,
    ROOT,
    complaints,
    python,
    run,
    succeed,
    summary_of,
    tell,
)


@pytest.mark.parametrize("listener", ["viewer", "job"])
def test_a_job_that_exits_at_once_reaches_the_view_command(lab, listener):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    succeed(desk.command([*PLOTCAST, "keygen"]))
    arguments, variables = {
        "viewer": (["--listen", "tcp://*:7000"], {"PLOTCAST_CONNECT": "tcp://10.77.0.2:7000"}),
        "job": (["tcp://10.77.0.1:7000"], {"PLOTCAST_LISTEN": "tcp://eth0:7000"}),
    }[listener]
    viewer = desk.start([*PLOTCAST, "view", "--headless", "--out", "out", *arguments])
    hear(viewer, ":7000")
    job = succeed(trainer.command(python("plotcast.Publisher().scalar('x', 7)"), **variables))
    assert (complaints(job.stderr), viewer.wait(60)) == ([], 0)
    assert summary_of("out")["plots"]["x"]["workers"][0]["last"] == 7


def test_an_unreachable_viewer_fails_flush_and_is_named_at_exit(lab):
    pub = Actor(lab.host("trainer"), "Publisher(connect='tcp://10.77.0.9:7000')")
    pub.log(0, 10)
    assert pub.ask("it.flush(0.3)") is False
    seconds = pub.ask("-time.monotonic() + (it.close() or time.monotonic())")
    assert seconds < MOST_EXIT_SECONDS
    assert "not delivered" in pub.end()


def test_a_taken_port_stops_a_viewer_but_not_training(lab):
    host = lab.host("trainer")
    first = Actor(host, "Publisher(listen='tcp://localhost:0')")
    ((address, seconds, error),) = first.endpoints("tcp")
    assert (address.startswith("tcp://127.0.0.1:"), seconds > 0, error) == (True, True, None)
    second = Actor(host, f"Publisher(listen={address!r})")
    assert "the port is in use" in second.endpoints("tcp")[0][2]
    assert "the port is in use" in second.end()
    viewer = run(host.command([*PLOTCAST, "view", "--headless", "--listen", address]))
    assert (viewer.returncode, "the port is in use" in viewer.stderr) == (1, True)


def test_a_client_that_knows_only_the_servers_public_key_is_refused(lab):
    host = lab.host("trainer")
    pub = Actor(host, "Publisher(listen='tcp://127.0.0.1:7000')")
    client = python("""
        import zmq
        from plotcast.transport import keys
        from plotcast.transport.tcp import curve_sockets
        key = keys.load_key(os.environ["PLOTCAST_KEY"], create=False)
        socket = zmq.Context().socket(zmq.DEALER)
        socket.curve_serverkey = curve_sockets._key_pair(key, "server")[0]
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
        socket.connect("tcp://127.0.0.1:7000")
        os._exit(0 if monitor.poll(30_000) else 1)
    """)
    succeed(host.command(client))
    pub.says("it does not have this key")


def test_forked_children_dial_too_and_twins_on_two_hosts_are_two_runs(lab):
    desk = lab.host("desk")
    viewer = Actor(desk, "Subscriber(listen='tcp://*:7000')")
    options = {"PLOTCAST_CONNECT": "tcp://10.77.0.1:7000", "PLOTCAST_LAUNCH": "1"}
    twins = [Actor(lab.host(name), "Publisher('job')", **options) for name in ("a", "b")]
    for twin in twins:
        twin.log(0, 100)
    twins[0].ask("os.waitpid(os.fork() or it.scalar('c', 1) or it.close() or os._exit(0), 0)")
    assert viewer.sees(
        "exact(100, run='job', worker='0') and exact(100, run='job (2)', worker='0')"
    )
    assert viewer.sees("it.board.latest('c').value == 1")


def test_ipv6(lab):
    host = lab.host("trainer")
    pub = Actor(host, "Publisher(listen='tcp://[::1]:7000')")
    pub.log(0, 100)
    assert Actor(host, "Subscriber('tcp://[::1]:7000')").sees("exact(100)")


def test_two_viewers_that_meet_say_so(lab):
    host = lab.host("desk")
    listening = Actor(host, "Subscriber(listen='tcp://127.0.0.1:7000')")
    Actor(host, "Subscriber('tcp://127.0.0.1:7000')")
    listening.says("a viewer connected to this viewer")


def test_one_forwarded_port_is_enough(lab):
    """What an ssh tunnel does: the job listens on its own loopback, and the tunnel may break."""
    trainer, desk = lab.host("trainer"), lab.host("desk")
    forward = python("""
        import select, socket
        server = socket.create_server(("10.77.0.1", 2222))
        print(flush=True)
        near = server.accept()[0]
        far = socket.create_connection(("127.0.0.1", 7000))
        for _ in range(100_000):
            source = select.select([near, far], [], [], 60)[0][0]
            (far if source is near else near).sendall(source.recv(65536) or sys.exit())
    """)
    pub = Actor(trainer, "Publisher(listen='tcp://127.0.0.1:7000')")
    viewer = Actor(desk, "Subscriber('tcp://10.77.0.1:2222')")
    for first in (0, 100):
        pub.log(first, first + 100)
        tunnel = trainer.start(forward)
        assert viewer.sees(f"exact({first + 100})")
        tunnel.kill()
        tunnel.wait()


RELAY, WORKERS = "tcp://10.77.0.1:7000", 300


def test_hundreds_of_workers_arrive_whole_and_a_real_one_is_asked_to_rest(lab):
    start_relay(lab.host("hub"), "--listen", RELAY)
    node, simulation = lab.host("node"), "benchmarks.simulated_workers"
    command = [sys.executable, "-m", simulation, RELAY, 0, WORKERS, 2]
    crowd = node.start(command, PYTHONPATH=str(ROOT / "scripts"))
    assert crowd.stdout.readline(), crowd.stderr.read()
    worker = Actor(node, f"Publisher('real', connect={RELAY!r})")
    viewer = Actor(lab.host("desk"), f"Subscriber({RELAY!r})")
    tell(crowd, viewer.ask("time.time()"))
    worker.log(0, 250)
    assert viewer.sees("exact(250, run='real')")
    steps = "[t.series.steps.tolist() for t in it._catalog.traces('loss')]"
    assert viewer.sees(f"{steps} == [list(range(20))] * {WORKERS}")
    assert worker.ask("it.flush(30)")
    (rest,) = worker.ask("[s.rest_seconds for s in it._core.sender.subscribers.streams.values()]")
    assert 0.2 < rest < 0.5
    assert worker.end() == ""
    assert viewer.sees("it.board.status(run='real').outcome == 'finished'")
