"""The processes of the network benchmarks. Each prints a line when ready, and one when done."""

import json
import sys
import time

import numpy as np

import plotcast
from plotcast.transport.sockets import allow_many_descriptors

RELAY = "tcp://10.77.0.1:7000"
SECONDS, POINTS_PER_SECOND = 60, 100
FRAMES = 10


def send_frames() -> None:
    with plotcast.Publisher("bench", multicast=True) as pub:
        pub.scalar("ready", 1)
        print(flush=True)
        input()
        for step in range(FRAMES):
            pub.matrix("frame", np.random.default_rng(step).random((512, 512), np.float32), step)
            time.sleep(0.5)
        print(flush=True)
        input()


def watch_frames() -> None:
    with plotcast.Subscriber(multicast=True) as sub:
        while "ready" not in sub.board.names():
            assert sub.poll(30), "no publisher was found"
        print(flush=True)
        while "frame" not in sub.board.names() or len(sub.board.history("frame")) < FRAMES:
            assert sub.poll(30), "a frame did not arrive"
        print(flush=True)


def send_points(first: str, count: str) -> None:
    allow_many_descriptors()
    ranks = range(int(first), int(first) + int(count))
    pubs = [plotcast.Publisher("bench", worker=rank, connect=RELAY) for rank in ranks]
    assert all(pub.flush(30) for pub in pubs)
    print(flush=True)
    input()
    started = time.monotonic()
    for step in range(SECONDS * POINTS_PER_SECOND):
        time.sleep(max(0, started + step / POINTS_PER_SECOND - time.monotonic()))
        for pub in pubs:
            pub.scalar("x", step / 2, step)
    input()


def watch_points(count: str) -> None:
    """A point's delay runs from its logging call to the poll that brought it."""
    total, deadline = SECONDS * POINTS_PER_SECOND, time.monotonic() + 3 * SECONDS
    delays = np.full((int(count), total), np.nan)
    held = np.zeros(int(count), int)
    with plotcast.Subscriber(RELAY) as sub:
        print(flush=True)
        while held.min() < total and time.monotonic() < deadline:
            time.sleep(0.05)
            sub.poll(1)
            now = time.time()
            traces = sub._catalog.traces("x")
            for trace in traces:
                rank, times = int(trace.worker), trace.series.times
                delays[rank, held[rank] : len(times)] = now - times[held[rank] :]
                held[rank] = len(times)
    series = [trace.series for trace in traces]
    exact = sum(
        int(((s.steps == np.arange(len(s))) & (s.values == s.steps / 2)).sum()) for s in series
    )
    edge = 10 * POINTS_PER_SECOND
    first, last = np.nanmedian(delays[:, :edge]), np.nanmedian(delays[:, -edge:])
    print(json.dumps({"exact": exact, "first": first, "last": last}), flush=True)
    input()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
