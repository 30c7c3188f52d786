"""One viewer of thousands of workers, between network namespaces."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Result
from benchmarks.network import CpuMeter, answer, start_role
from benchmarks.simulated_workers import POINTS_PER_SECOND, attributes_of, identity_of, value_of
from netlab import Lab
from plotcast import Limits
from plotcast.plots.series import POINT
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.sink import Origin, Sink
from plotcast.protocol.subscribers import Subscribers
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.fronts.headless import Headless

WORKERS, RELAYS, SECONDS = 4096, 4, 60
_PATIENCE_SECONDS, _ROUNDS, _STEPS = 120, 2, 100
_PLOTCAST = [sys.executable, "-m", "plotcast"]


class _Cluster:
    """Relays that each have a host of simulated workers."""

    def __init__(self, lab: Lab, workers: int, seconds: int) -> None:
        self.addresses, self.relays, self.nodes = [], [], []
        per_relay = workers // RELAYS
        for number in range(RELAYS):
            hub = lab.host(f"hub{number}")
            self.addresses.append(address := f"tcp://{hub.addresses[0]}:7000")
            self.relays.append(hub.start([*_PLOTCAST, "relay", "--listen", address]))
            self.relays[-1].stderr.readline()
            command = [sys.executable, "-m", "benchmarks.simulated_workers", address]
            node = lab.host(f"node{number}")
            self.nodes.append(node.start([*command, number * per_relay, per_relay, seconds]))
        for node in self.nodes:
            answer(node)

    def go(self) -> float:
        began = time.time() + 1
        for node in self.nodes:
            print(began, file=node.stdin, flush=True)
        return began


def subscriber(workers: int = WORKERS, seconds: int = SECONDS) -> Iterator[Result]:
    steps = seconds * POINTS_PER_SECOND
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        cluster = _Cluster(lab, workers, seconds)
        arguments = (workers, seconds, POINTS_PER_SECOND, *cluster.addresses)
        viewer = start_role(lab.host("desk"), "watch_points", *arguments)
        groups = {f"{RELAYS} relays": cluster.relays, "viewer": [viewer]}
        meter = CpuMeter(groups | {"simulated workers": cluster.nodes})
        cluster.go()
        seen = json.loads(answer(viewer))
        used = meter.results()
    work = f"{workers:,} workers through {RELAYS} relays: points in place, against logged"
    yield Result(work, [seen["exact"]], [workers * steps], at_least=1, unit="points")
    work = "their median delay in the last 10 s, against the first"
    yield Result(work, [seen["last"]], [seen["first"]], at_most=1.5)
    yield Result("their longest delay, against the median", [seen["longest"]], [seen["median"]])
    yield from used


def headless(workers: int = WORKERS, seconds: int = 40, keep: str = "") -> Iterator[Result]:
    """With `keep`, its pictures stay in that directory."""
    steps = seconds * POINTS_PER_SECOND
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        cluster, out = _Cluster(lab, workers, seconds), Path(keep or directory, "out")
        command = [*_PLOTCAST, "view", *cluster.addresses, "--headless", "--out", out]
        viewer = lab.host("desk").start(command)
        _await_summary(out, lambda summary: len(summary["workers"]) == workers, _PATIENCE_SECONDS)
        meter, began = CpuMeter({"headless viewer": [viewer]}), cluster.go()
        summary = _await_summary(
            out, lambda summary: _points_in(summary) == workers * steps, seconds + _PATIENCE_SECONDS
        )
        late, used = time.time() - began - seconds, meter.results()
    work = f"a headless viewer of {workers:,} workers: points drawn, against logged"
    yield Result(work, [_points_in(summary)], [workers * steps], at_least=1, unit="points")
    yield Result("from the last call to its picture, against the job's time", [late], [seconds])
    yield from used


def growth() -> Iterator[Result]:
    """Ten times as many do not fit on a few cores, so their news is put straight into a Store."""
    pairs = [(_viewing_seconds(10 * WORKERS), _viewing_seconds(WORKERS)) for _ in range(_ROUNDS)]
    for work in pairs[0][0]:
        large, usual = ([pair[side][work] for pair in pairs] for side in (0, 1))
        label = f"{work}: {10 * WORKERS:,} workers, against {WORKERS:,}"
        yield Result(label, large, usual, at_most=15)


def _viewing_seconds(workers: int) -> dict[str, float]:
    store, sink, catalog = Store(Limits(), 1), Sink(Limits()), TraceCatalog()
    relay, incoming = Subscribers(store), IncomingStream(sink, Origin("tcp"))
    identities, rows = list(map(identity_of, range(workers))), np.zeros(_STEPS, POINT)
    rows["step"] = np.arange(_STEPS)
    for rank, identity in enumerate(identities):
        store.liveness.greet(identity, "tcp")
        store.liveness.describe(identity.id, attributes_of(rank, 1))
        rows["value"], rows["time"] = value_of(rank, rows["step"]), time.time() + rows["step"]
        tally = Tally("loss", "scalar", _STEPS)
        store.add_points(identity.id, tally, bytearray(rows), 0, _STEPS, None)
    started = time.process_time()
    relay.join(topic := b"0" * 16, greet=False, remote=True)
    answers = [incoming.resume()]
    while answers:
        for reply in answers:
            relay.answer(topic, envelope.pack(topic, reply))
        answers = list(filter(None, map(incoming.receive, list(relay.outgoing()))))
    tracks = {key: track.snapshot() for key, track in sink.store.tracks.items()}
    catalog.absorb(sink.store.liveness.take_changed(), tracks)
    delivered = time.process_time()
    assert sum(len(trace.content.points) for trace in catalog.traces("loss")) == workers * _STEPS
    with tempfile.TemporaryDirectory() as out:
        Headless(catalog, Path(out), "", lambda: 0).finish()
    drawn = time.process_time()
    return {"a late viewer catches up": delivered - started, "all is drawn": drawn - delivered}


def _points_in(summary: dict[str, Any]) -> int:
    return sum(worker["count"] for plot in summary["plots"] for worker in plot["workers"])


def _await_summary(
    out: Path, is_done: Callable[[dict[str, Any]], bool], seconds: float
) -> dict[str, Any]:
    """The last one, if none is done in time."""
    path, deadline = out / "summary.json", time.monotonic() + seconds
    summary, written = {"plots": []}, 0.0
    while time.monotonic() < deadline:
        is_new = path.exists() and written != (written := path.stat().st_mtime)
        if is_new and is_done(summary := json.loads(path.read_bytes())):
            break
        time.sleep(0.1)
    return summary
