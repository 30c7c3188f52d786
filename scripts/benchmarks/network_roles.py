"""The processes of the network benchmarks. Each prints a line when ready, and one when done."""

import json
import sys
import time

import numpy as np

import plotcast
from benchmarks.simulated_workers import value_of
from plotcast.transport.sockets import allow_many_descriptors

RELAY = "tcp://10.77.0.1:7000"
SECONDS, POINTS_PER_SECOND = 60, 100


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
        for rank, pub in zip(ranks, pubs, strict=True):
            pub.scalar("loss", value_of(rank, step), step)
    input()


def watch_points(workers: str, seconds: str, rate: str, *relays: str) -> None:
    """A point's delay runs from its logging call to the poll that brought it."""
    count, total = int(workers), int(seconds) * int(rate)
    delays, held = np.full((count, total), np.nan), [0] * count
    with plotcast.Subscriber(*relays) as sub:
        deadline = time.monotonic() + 3 * int(seconds) + 60
        while len(sub.board.workers()) < count:
            assert time.monotonic() < deadline, "not all workers were found"
            sub.poll(1)
        print(flush=True)
        while min(held) < total and time.monotonic() < deadline:
            time.sleep(max(0.05, count / 20_000))  # or this loop would cost more than the viewer
            sub.poll(1)
            now = time.time()
            for trace in sub._catalog.traces("loss"):
                rank, points = int(trace.worker), trace.content.points
                if (first := held[rank]) < len(points):
                    held[rank] = len(points)
                    delays[rank, first : len(points)] = now
    exact = 0
    for trace in sub._catalog.traces("loss"):
        rank, series, steps = int(trace.worker), trace.series, np.arange(len(trace.series))
        exact += int(((series.steps == steps) & (series.values == value_of(rank, steps))).sum())
        delays[rank, : len(series)] -= series.times
    edge = 10 * int(rate)
    parts = {"first": delays[:, :edge], "last": delays[:, -edge:], "median": delays}
    figures = {name: np.nanmedian(part) for name, part in parts.items()}
    print(json.dumps(figures | {"exact": exact, "longest": np.nanmax(delays)}), flush=True)
    input()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
