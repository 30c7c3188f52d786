"""What a slow job's recording takes on disk, and how quickly a week of it opens."""

import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import plotcast
from benchmarks.harness import Result
from benchmarks.histories import WEEK, curves, names_of, prepared, record
from netlab import Host, Lab
from plotcast.plots.series import Points

NAMES = names_of(10)
REAL_SECONDS, IDLE_SECONDS = 300, 120
_OPEN = """
import sys, time, plotcast
load = plotcast.load
started = time.perf_counter()
board = load(sys.argv[1])
points = sum(len(board.series(name)) for name in board.names())
print(time.perf_counter() - started, points)
"""
_FILL = """
import sys, time, numpy
started = time.perf_counter()
arrays = [numpy.ones(int(sys.argv[1]) // 10 * 3) for _ in range(10)]
print(time.perf_counter() - started)
"""


def size() -> Iterator[Result]:
    for work, period, steps, target in (
        ("2 steps a second for 3 hours", 0.5, 21_600, 12),
        ("a step a minute for 2 days", 60, 2880, 16),
    ):
        with tempfile.TemporaryDirectory() as folder:
            points = steps * len(NAMES)
            nbytes = os.path.getsize(record(folder, curves(NAMES, steps, period)))
            yield _per_point(f"{work}: bytes against points", nbytes, points, target)


def real_size() -> Iterator[Result]:
    """Real Publishers in real time. The idle one sleeps, after a step."""
    rng, steps = np.random.default_rng(0), 2 * REAL_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        code = "import plotcast, sys; plotcast.Publisher(system=False).scalar('x', 1); input()"
        variables = os.environ | {"PLOTCAST_RECORD": f"{folder}/idle"}
        idle = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, env=variables)
        with plotcast.Publisher("slow", record=f"{folder}/slow") as pub:
            for step in range(steps):
                time.sleep(0.5)
                for name, value in zip(NAMES, rng.random(len(NAMES), np.float32), strict=True):
                    pub.scalar(name, value, step)
                if step == steps - 2 * IDLE_SECONDS:
                    before = _bytes_in(f"{folder}/idle")
        growth = _bytes_in(f"{folder}/idle") - before
        idle.communicate(b"\n")
        work = "a real job of 2 steps a second for 5 minutes, system metrics included"
        yield _per_point(work, _bytes_in(f"{folder}/slow"), steps * len(NAMES), 12)
    work = "an idle job's growth without system metrics: bytes against seconds"
    yield Result(work, [growth], [IDLE_SECONDS], unit="")


def week() -> Iterator[Result]:
    ours = prepared("week", lambda folder: record(folder, curves(NAMES, WEEK, 1)))
    theirs = prepared("week-events", lambda folder: write_events(folder, curves(NAMES, WEEK, 1)))
    points = WEEK * len(NAMES)
    yield _per_point(
        "a step a second for a week: bytes against points", _bytes_in(ours), points, 12
    )
    yield _per_point("the same as TensorBoard's event file", _bytes_in(theirs), points, None)
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        host = lab.host("alone", networks=())
        rounds = [
            (_open(ours, points), _fill(points), _open_in_tensorboard(host, theirs))
            for _ in range(7)
        ]
    opened, filled, peer = map(list, zip(*rounds, strict=True))
    yield Result("opening that week, against TensorBoard", opened, peer, times_faster=10)
    yield Result("only filling arrays of that size, against opening", filled, opened)


def _per_point(work: str, nbytes: int, points: int, target: float | None) -> Result:
    return Result(work, [nbytes], [points], at_most=target, unit="")


def _bytes_in(folder: str | Path) -> int:
    return sum(file.stat().st_size for file in Path(folder).iterdir())


def _open(folder: Path, points: int) -> float:
    seconds, count = subprocess.check_output([sys.executable, "-c", _OPEN, folder]).split()
    assert int(count) == points
    return float(seconds)


def _fill(points: int) -> float:
    return float(subprocess.check_output([sys.executable, "-c", _FILL, str(points)]))


def _open_in_tensorboard(host: Host, folder: Path) -> float:
    """Its data server, which is in Rust, says when it has read the file."""
    from tensorboard_data_server import server_binary

    flags = ["--logdir", folder, "--host", "127.0.0.1", "--port", "0", "--reload", "once", "-v"]
    server = host.start([server_binary(), *flags])
    for line in server.stderr:
        if "Starting load cycle" in line:
            started = time.perf_counter()
        elif "Finished load cycle" in line:
            seconds = time.perf_counter() - started
            server.kill()
            return seconds
    raise RuntimeError("TensorBoard's data server ended")


def write_events(folder: Path, series: dict[str, Points]) -> None:
    """An event for each point, as SummaryWriter.add_scalar makes them."""
    from google_crc32c import value as crc32c
    from tensorboard.compat.proto.event_pb2 import Event

    def checked(data: bytes) -> bytes:
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    def framed(event: Event) -> bytes:
        data = event.SerializeToString()
        return checked(struct.pack("<Q", len(data))) + checked(data)

    events = [Event(summary={"value": [{"tag": name, "simple_value": 0}]}) for name in series]
    with open(folder / "events.out.tfevents.1.host", "wb") as file:
        file.write(framed(Event(wall_time=1, file_version="brain.Event:2")))
        for step in zip(*(points.tolist() for points in series.values()), strict=True):
            for event, point in zip(events, step, strict=True):
                event.step, event.summary.value[0].simple_value, event.wall_time = point
                file.write(framed(event))
