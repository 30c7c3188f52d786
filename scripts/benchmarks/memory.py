"""The peak memory that 256 MiB images cost a worker, a Subscriber and a headless viewer."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import plotcast
from benchmarks.harness import Result, confirm

IMAGE_BYTES, FRAMES = 256 * 2**20, 4
_PATIENCE_SECONDS = 60
_FOLLOW = """
import plotcast
with plotcast.Subscriber("bench") as sub:
    while sub.poll(120):
        if "image" in sub.board.names():
            print(sub.board.latest("image").step, flush=True)
"""


def _status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def _meter(pid: int) -> Callable[[], int]:
    """By how much the peak of that process's resident memory has risen since this call."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = _status(pid, "VmRSS")
    return lambda: _status(pid, "VmHWM") - before


def picture(dtype: type, nbytes: int) -> np.ndarray:
    """Rings, with so much noise that compressing it only just pays: the dearest case."""
    width = int((nbytes / 3 / np.dtype(dtype).itemsize) ** 0.5)
    image, noise = np.empty((width, width, 3), dtype), np.random.default_rng(0)
    across = np.linspace(-1, 1, width)[:, np.newaxis]
    for row, down in zip(image, across[:, 0], strict=True):
        levels = 0.45 + 0.45 * np.sin(np.hypot(across, down) * [12, 15, 18])
        levels += noise.random(row.shape) / 10
        levels[: width // 5] = 0.5
        row[:] = levels * 255 if dtype is np.uint8 else levels
    if dtype is not np.uint8:
        image[width // 3, width // 2] = np.nan
    return image


def _await_drawing(out: Path, step: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, IndexError, KeyError):
            plot = json.loads((out / "summary.json").read_bytes())["plots"][0]
            if plot["workers"][0]["step"] == step:
                assert plot["error"] is None, plot["error"]
                return
        time.sleep(0.05)
    raise TimeoutError("the viewer did not draw the image")


def _peaks(dtype: type, place: Path) -> tuple[int, dict[str, int]]:
    out, image = place / "out", picture(dtype, IMAGE_BYTES)
    view = [sys.executable, "-m", "plotcast", "view", "bench", "--headless", "--out", out]
    with contextlib.ExitStack() as stack:
        pub = stack.enter_context(plotcast.Publisher("bench", record=place / "runs"))
        follower, viewer = (
            stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            for command in ([sys.executable, "-c", _FOLLOW], view)
        )
        stack.callback(lambda: (follower.kill(), viewer.kill()))
        pub.image("image", image[:8, :8], 0)
        _await_drawing(out, 0)
        follower.stdout.readline()
        pids = {"worker": os.getpid(), "Subscriber": follower.pid, "headless viewer": viewer.pid}
        meters = {name: _meter(pid) for name, pid in pids.items()}
        for step in range(1, FRAMES + 1):
            pub.image("image", image, step)
            confirm(pub)
        while int(follower.stdout.readline()) < FRAMES:
            pass
        _await_drawing(out, FRAMES)
        peaks = {name: meter() for name, meter in meters.items()}
        # Shared memory that is reserved but not written is in nobody's resident memory.
        slots = Path(pub._core.sender.slots.directory).glob(f"*{pub._core.sender.identity.id}-*")
        peaks["worker"] += sum(slot.stat().st_size - image.nbytes for slot in slots)
    return image.nbytes, peaks


def large_image(keep: str = "") -> Iterator[Result]:
    """With `keep`, the pictures stay in that directory."""
    for dtype in (np.uint8, np.float32):
        with tempfile.TemporaryDirectory() as directory:
            nbytes, peaks = _peaks(dtype, Path(keep or directory, dtype.__name__))
        for name, peak in peaks.items():
            work = f"256 MiB {dtype.__name__} images: peak memory of the {name}, against one"
            yield Result(work, [peak / 1e6], [nbytes / 1e6], at_most=3, unit="MB")
