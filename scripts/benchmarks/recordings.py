"""What recording costs the job, and how quickly a recording is read."""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

import plotcast
from benchmarks.harness import Result, confirm, viewed_publisher
from benchmarks.histories import curves, names_of, record
from benchmarks.scalars import CALLS, ROUNDS, burst
from plotcast.plots.series import Series

FRAME_SIDE = 128  # 64 KiB of float32
POINTS = 10_000_000


def overhead() -> Iterator[Result]:
    recorded, plain = [], []
    with (
        viewed_publisher("recorded") as recording,
        viewed_publisher("plain", record=False) as pub,
    ):
        for number in range(ROUNDS):
            plain.append(burst(pub, number * CALLS, lambda: confirm(pub)))
            recorded.append(burst(recording, number * CALLS, lambda: confirm(recording)))
    for column, work, target in (
        (0, "scalar call with the default recording, against `record=False`", 1.1),
        (1, "all CPU per scalar, likewise", None),
    ):
        yield Result(
            work, [r[column] for r in recorded], [r[column] for r in plain], at_most=target
        )


def seek() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    frame = rng.random((FRAME_SIDE, FRAME_SIDE), np.float32)
    counts = [size // frame.nbytes for size in (10**9, 10**8)]
    with tempfile.TemporaryDirectory() as folder:
        for count in counts:
            with plotcast.Publisher("bench", record=f"{folder}/{count}") as pub:
                for step in range(count):
                    pub.matrix("frame", frame, step)
                    pub.scalar("loss", 1, step)
                    if step % 500 == 0:
                        confirm(pub)
                confirm(pub)

        def read(count: int) -> None:
            step = int(rng.integers(count))
            with plotcast.Recording(f"{folder}/{count}") as recording:
                assert recording.read("frame", step).step == step

        times = [[_seconds(lambda c=count: read(c)) for count in counts] for _ in range(200)]
        peaks = [[_peak_bytes(lambda c=count: read(c)) for count in counts] for _ in range(20)]
    work = "open 1 GB and read one frame, against 100 MB"
    yield Result(work, *map(list, zip(*times, strict=True)), at_most=2)
    yield Result("its peak memory", *map(list, zip(*peaks, strict=True)), at_most=2, unit="bytes")


def load() -> Iterator[Result]:
    values = np.random.default_rng(0).random(POINTS // 10).tolist()
    with tempfile.TemporaryDirectory() as folder:
        with plotcast.Publisher("bench", record=folder) as pub:
            for first in range(0, POINTS, len(values)):
                for step, value in enumerate(values, first):
                    pub.scalar("loss", value, step)
                confirm(pub)
        yield _against_numpy("`load` of 10M points, against `np.load`", folder, target=5)
    with tempfile.TemporaryDirectory() as folder:
        record(folder, curves(names_of(10), POINTS // 10, 0.01), steps_per_write=40)
        yield _against_numpy("the same, recorded as 10 series at 100 steps/s", folder, None)


def _against_numpy(work: str, folder: str, target: float | None) -> Result:
    def read() -> list[Series]:
        board = plotcast.load(folder)
        return [board.series(name) for name in board.names()]

    series = read()
    assert sum(map(len, series)) == POINTS
    columns = [Path(folder, f"{name}.npy") for name in ("steps", "values", "times")]
    for path in columns:
        np.save(path, np.concatenate([getattr(line, path.stem) for line in series]))
    del series
    rounds = [(_seconds(read), _seconds(lambda: [*map(np.load, columns)])) for _ in range(9)]
    return Result(work, *map(list, zip(*rounds, strict=True)), at_most=target)


def _seconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    result = work()
    seconds = perf_counter() - started
    del result  # freeing it is no part of the work
    return seconds


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
