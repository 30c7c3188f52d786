"""The processes of the multicast benchmarks. Each prints a line when ready, and one when done."""

import json
import select
import sys
import time

import numpy as np

import plotcast

FRAMES = 10
NAMES = ("loss", "accuracy", "norm", "rate")
_PATIENCE = 80


def _noise(step: int) -> np.ndarray:
    return np.random.default_rng(step).random((512, 512), np.float32)  # 1 MB; does not compress


def _values(rank: int, steps: int) -> np.ndarray:
    return np.random.default_rng(rank).random(steps)


def send_frames() -> None:
    with plotcast.Publisher("bench", multicast=True, record=False) as pub:
        pub.scalar("ready", 1)
        print(flush=True)
        input()
        for step in range(FRAMES):
            time.sleep(0.5)
            pub.matrix("frame", _noise(step), step)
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
        input()


def train(rank: str, points: str, way: str, frames: str) -> None:
    """Logs that many points at once, and then 10 steps a second until its input has a line."""
    steps = int(points) // len(NAMES)
    values = _values(int(rank), steps + 100 * _PATIENCE).tolist()
    options = {"worker": rank, "multicast": way == "multicast", "record": False}
    with plotcast.Publisher("bench", **options) as pub:
        for step, value in enumerate(values):
            for name in NAMES:
                pub.scalar(name, value, step)
            if step == steps - 1:
                assert pub.flush(_PATIENCE)
                assert not any(endpoint.error for endpoint in pub.endpoints), pub.endpoints
                print(flush=True)
            if step >= steps and frames == "frames" and step % 5 == 0:
                pub.matrix("frame", _noise(step), step)
            if step >= steps and select.select([sys.stdin], [], [], 0.1)[0]:
                return


def come_late(workers: str, points: str) -> None:
    """Times run from before the Subscriber is made to the poll that brought the points."""
    steps, ranks = int(points) // len(NAMES), range(int(workers))
    print(flush=True)
    input()
    began, started, newest = time.time(), time.monotonic(), None
    with plotcast.Subscriber(multicast=True) as sub:
        while True:
            assert time.monotonic() < started + _PATIENCE, "not all points came"
            sub.poll(0.05)
            try:
                lines = [(r, sub.board.series(name, worker=r)) for r in ranks for name in NAMES]
            except KeyError:
                continue
            if newest is None and all(len(s) and s.times[-1] >= began for _, s in lines):
                newest = time.monotonic() - started
            if newest is not None and all(s.complete for _, s in lines):
                break
            time.sleep(0.05)
        whole = time.monotonic() - started
    for rank, series in lines:
        assert len(series) >= steps
        assert (series.steps == np.arange(len(series))).all()
        assert (series.values == _values(rank, len(series))).all()
    print(json.dumps([newest, whole]), flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
