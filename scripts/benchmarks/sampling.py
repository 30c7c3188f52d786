"""What the monitor costs a job: in the background, for each `print`, and at a Python's start."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result

ROUNDS, SECONDS = 3, 30
_RUN = [sys.executable, "-m", "plotcast", "run", "--headless"]

# A rank, 30 frames deep. Its own thread's time is left out, and its agent's is counted.
_JOB = f"""
import os, sys, time, psutil
def layer(depth):
    return layer(depth - 1) if depth else time.sleep(0.02)
def steps(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        layer(30)
        layer(29)
if sys.argv[1:]:
    import plotcast
    pub = plotcast.Publisher("bench", worker=1)
    pub.scalar("loss", 1)
steps(5)
folder = os.environ.get("PLOTCAST_WATCHED")
agents = [p.pid for p in psutil.process_iter(["cmdline"]) if folder in (p.info["cmdline"] or ())]
def cpu():
    own = time.process_time() - time.thread_time()
    return own, sum(time.clock_gettime(~pid << 3 | 2) for pid in agents)
before = cpu()
steps({SECONDS})
print([after - earlier for after, earlier in zip(cpu(), before)])
"""
_RANK = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}

_PRINTS = """
import json, sys, time
stream, turns = getattr(sys, sys.argv[1]), []
for _ in range(15):
    started = time.perf_counter()
    for step in range(200):
        print(f"step {step} has the loss 0.25", file=stream)
    turns.append((time.perf_counter() - started) / 200)
    time.sleep(0.05)
json.dump(sorted(turns)[7], open("seconds", "w"))
"""

_STARTS = """
import json, os, subprocess, sys, time
bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
def seconds(environment):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=environment)
    return time.perf_counter() - started
print(json.dumps([[seconds(os.environ), seconds(bare)] for _ in range(60)]))
"""


def _printed(command: list[str], **variables: str) -> list[float]:
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    said = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
    return json.loads(said)


def cost() -> Iterator[Result]:
    def with_publisher(setting: str) -> float:
        names = ("PLOTCAST_STACKS", "PLOTCAST_SYSTEM", "PLOTCAST_OUTPUT")
        command = [sys.executable, "-c", _JOB, "publish"]
        return _printed(command, **_RANK, **dict.fromkeys(names, setting))[0]

    elapsed = [float(SECONDS)] * ROUNDS
    extra = [with_publisher("1") - with_publisher("0") for _ in range(ROUNDS)]
    yield Result("the monitor beside a Publisher: CPU against elapsed time", extra, elapsed, 0.003)
    pairs = [_printed([*_RUN, "--", sys.executable, "-c", _JOB], **_RANK) for _ in range(ROUNDS)]
    yield Result("the monitor under `run`: in the job", [own for own, _ in pairs], elapsed)
    yield Result("the same with its agent", list(map(sum, pairs)), elapsed, 0.003)


def prints() -> Iterator[Result]:
    """The target is a difference, so the baseline is 3 µs."""

    def seconds(stream: str, is_merged: bool, *, flags: list[str], is_watched: bool) -> float:
        with open("stdout", "wb") as out, open("stderr", "wb") as errors:
            run = [*_RUN, *([] if is_watched else ["--no-monitor"]), "--"]
            command = [*run, sys.executable, *flags, "-c", _PRINTS, stream]
            buffered = os.environ | {"PYTHONUNBUFFERED": ""}
            stderr = out if is_merged else errors
            subprocess.run(command, stdout=out, stderr=stderr, env=buffered, check=True)
        return json.loads(Path("seconds").read_text())

    cases = {
        "to stdout": ("stdout", False, []),
        "to stdout, with `2>&1`": ("stdout", True, []),
        "to stdout, with `python -u`": ("stdout", False, ["-u"]),
        "to stdout, with both": ("stdout", True, ["-u"]),
        "to stderr": ("stderr", False, []),
    }
    for case, (stream, is_merged, flags) in cases.items():
        extra = [
            seconds(stream, is_merged, flags=flags, is_watched=True)
            - seconds(stream, is_merged, flags=flags, is_watched=False)
            for _ in range(5)
        ]
        yield Result(f"what `run` adds to a `print` {case}", extra, [3e-6] * len(extra), 1)


def unwatched() -> Iterator[Result]:
    pairs: list = _printed([*_RUN, "--", sys.executable, "-c", _STARTS])
    extra = [under_run - bare for under_run, bare in pairs]
    yield Result("what `run` adds to the start of a tool's Python", extra, [5e-3] * len(extra), 1)
