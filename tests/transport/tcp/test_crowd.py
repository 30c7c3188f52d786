"""A relay with more workers than it wants to hear from five times a second."""

import sys

from tests.actors import Actor, start_relay
from tests.support import ROOT, tell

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
