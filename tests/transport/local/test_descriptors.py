"""Viewers and relays under a real, low limit of open files."""

import os
import sys

import numpy as np
import psutil
import pytest

import plotcast
from plotcast.transport.local import connections
from plotcast.transport.local.discovery import PublisherEntry, Registry
from tests.actors import hear
from tests.protocol.test_delivery import IDENTITY
from tests.support import PLOTCAST, ROOT, poll_until, python, tell, wait_until

_VIEWER = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
with plotcast.Subscriber() as sub:
    print(flush=True)
    for line in sys.stdin:
        sub.poll(0.05)
        print(eval(line), flush=True)
"""


def ask(process, expression):
    tell(process, expression)
    return process.stdout.readline().strip()


def worker(rank):
    pub = plotcast.Publisher("job", worker=rank, record=False, stacks=False, system=False)
    pub.scalar("x", rank)
    return pub


@pytest.mark.slow
def test_a_viewer_warns_first_then_names_whom_it_misses_and_takes_them_in_later(start):
    viewer = start(python(_VIEWER))
    viewer.stdout.readline()
    pubs, said = [], ""
    os.set_blocking(viewer.stderr.fileno(), False)
    while not said:
        pubs.append(worker(len(pubs)))
        assert pubs[-1].flush(30)
        said = (viewer.stderr.buffer.read() or b"").decode()
    assert "room for only a few more workers" in said
    assert "only 128 open files; raise `ulimit -n`" in said
    assert ask(viewer, "len(sub.board.workers()), sub.stats().rejected") == f"({len(pubs)}, 0)"
    pubs += [worker(rank) for rank in range(len(pubs), 40)]
    said = hear(viewer, "whose plots are missing")
    wait_until(lambda: ask(viewer, "len(sub.board.workers()) + sub.stats().rejected") == "40")
    seen = int(ask(viewer, "len(sub.board.workers())"))
    assert 20 <= seen < 40
    assert f"({seen} of run 'job'" in said
    for pub in pubs[:seen]:
        pub.close()
    values = "[sub.board.series('x', worker=w).values[0] for w in sub.board.workers()]"
    assert all(pub.flush(30) for pub in pubs[seen:])
    assert ask(viewer, f"{values} == list(range(40))") == "True"
    for pub in pubs[seen:]:
        pub.close()


def test_a_viewer_whose_process_has_used_up_its_files_says_so_and_recovers(start):
    viewer = start(python(_VIEWER))
    viewer.stdout.readline()
    ask(viewer, "(taken := [os.dup(0) for _ in range(129 - len(os.listdir('/dev/fd')))])")
    hear(viewer, "cannot look for workers")
    with worker(0) as pub:
        ask(viewer, "[os.close(each) for each in taken]")
        assert pub.flush(30)
    assert ask(viewer, "sub.board.workers()") == "['0']"


def test_a_living_worker_whose_socket_cannot_be_reached_is_named(runtime, monkeypatch, caplog):
    monkeypatch.setattr(connections, "_PATIENCE_SECONDS", 0.1)
    addresses = (f"ipc://{runtime}/elsewhere",)
    entry = PublisherEntry(
        identity=IDENTITY, addresses=addresses, shared_memory="", invented_launch=False
    )
    claim = Registry().claim(entry)
    with plotcast.Subscriber() as sub:
        wait_until(lambda: sub.stats().rejected)
    claim.release()
    (line,) = caplog.messages
    assert "cannot connect to worker 0 of run 'r'" in line
    assert "No such file" in line


def test_frames_of_many_workers_do_not_take_descriptors_for_each(start, sub, monkeypatch):
    monkeypatch.setattr("plotcast.transport.local.shared_memory.MOST_MAPPINGS", mappings := 4)
    count, before = 28, psutil.Process().num_fds()
    job = start(
        python(f"""
        options = dict(record=False, stacks=False, system=False)
        pubs = [plotcast.Publisher("job", worker=n, **options) for n in range({count})]
        for n, pub in enumerate(pubs):
            pub.matrix("m", np.full((256, 256), n))
        assert all(pub.flush(30) for pub in pubs)
        print(flush=True)
        input()
        """)
    )
    job.stdout.readline()
    board = poll_until(sub, lambda board: len(board.workers()) == count)
    assert all(np.all(board.latest("m", worker=n).data == n) for n in range(count))
    assert sub.stats().shared_frames == count
    assert psutil.Process().num_fds() - before <= 2 * count + mappings + 16
    job.communicate("\n", timeout=60)
    wait_until(lambda: psutil.Process().num_fds() - before <= 8)


def test_a_relay_says_that_it_is_near_its_limit_and_that_it_misses_workers(lab):
    address = "tcp://10.77.0.1:7000"
    limited = ["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"]
    relay = lab.host("hub").start([*limited, *PLOTCAST, "relay", "--listen", address])
    hear(relay, "relaying through")
    node, command = lab.host("node"), [sys.executable, "-m", "benchmarks.simulated_workers"]
    node.start([*command, address, 0, 50, 1], PYTHONPATH=str(ROOT / "scripts"))
    assert "are missed" not in hear(relay, "room for only a few more workers")
    node.start([*command, address, 50, 100, 1], PYTHONPATH=str(ROOT / "scripts"))
    hear(relay, f"workers that connect to {address} are missed: this process may have only 128")
    assert relay.poll() is None
