"""One round of one work with one tool. Prints its figures as a line of JSON."""

import json
import random
import sys
from pathlib import Path
from statistics import median
from time import monotonic, perf_counter, process_time, sleep
from typing import Any

import numpy as np

from benchmarks.peers.tools import TOOLS

SCALARS = 20_000
FRAMES = 15
POINTS = 20
_SLOW_SECONDS = 1.5  # a tool that has taken this long for its frames gets no more of them


def scalars(tool: Any) -> dict[str, float]:
    tool.scalar("warm-up", 0.5, 0)
    sleep(0.6)
    log = tool.scalar
    cpu, wall = process_time(), perf_counter()
    for step in range(SCALARS):
        log("loss", 0.5 + step, step)
    wall = perf_counter() - wall
    if tool.flush:
        tool.flush()
    tool.close()  # tensorboardX's flush leaves its queue as it is
    return {"scalar": wall / SCALARS, "cpu": (process_time() - cpu) / SCALARS}


def frames(tool: Any) -> dict[str, float]:
    """Each call finds the tool idle, and an array that has just been changed."""
    generator = np.random.default_rng(0)
    arrays = {
        "image": generator.integers(256, size=(512, 512, 3), dtype=np.uint8),
        "matrix": generator.random((2048, 2048), np.float32),
        "histogram": generator.standard_normal(1_000_000, np.float32),
    }
    figures = {}
    for kind, array in arrays.items():
        log, seconds = getattr(tool, kind), list[float]()
        while len(seconds) < FRAMES and (sum(seconds) < _SLOW_SECONDS or len(seconds) < 3):
            sleep(0.03)
            array *= 1
            started = perf_counter()
            log(kind, array, len(seconds))
            seconds.append(perf_counter() - started)
            if tool.flush:
                tool.flush()
        figures[kind] = median(seconds)
    return figures


def calls(tool: Any) -> dict[str, list[tuple[int, float]]]:
    """When each point was logged. The pauses vary, so as to keep step with no tool's timer."""
    pauses, step = random.Random(), 0
    times: dict[str, list[tuple[int, float]]] = {}
    tool.scalar("loss", 0.5, step)
    sleep(1.1)
    for mode in ("sleeping", "busy", "flushed") if tool.flush else ("sleeping", "busy"):
        for _ in range(POINTS):
            step += 1
            times.setdefault(mode, []).append((step, started := monotonic()))
            tool.scalar("loss", 0.5 + step, step)
            if mode == "flushed":
                tool.flush()
            until = started + pauses.uniform(0.06, 0.1)
            while monotonic() < until:
                if mode != "busy":
                    sleep(max(0, until - monotonic()))
        sleep(1.1)  # so that the next mode hurries none of these
    return times


def main(name: str, work: str, directory: str) -> None:
    if work == "follow":
        for sighting in TOOLS[name].follow(Path(directory)):
            print(json.dumps(sighting), flush=True)
        return
    tool = TOOLS[name](Path(directory), low_delay=work == "calls")
    figures = {"scalars": scalars, "frames": frames, "calls": calls}[work](tool)
    if work != "scalars":
        tool.close()
    print("\n" + json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
