"""What sampling stacks and system metrics costs a worker, with sending and recording them."""

import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import Result

ROUNDS, SECONDS = 3, 30

# A rank, 30 frames deep, that logs nothing. Its own thread's time is left out.
_JOB = f"""
import time, plotcast
def layer(depth):
    return layer(depth - 1) if depth else time.sleep(0.02)
def steps(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        layer(30)
        layer(29)
pub = plotcast.Publisher("bench", worker=1)
pub.scalar("loss", 1)
steps(5)
before = time.process_time() - time.thread_time()
steps({SECONDS})
print(time.process_time() - time.thread_time() - before)
"""


def _cpu_seconds(setting: str) -> float:
    variables = dict.fromkeys(("PLOTCAST_STACKS", "PLOTCAST_SYSTEM"), setting)
    command, environment = [sys.executable, "-c", _JOB], os.environ | variables
    return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))


def cost() -> Iterator[Result]:
    extra = [_cpu_seconds("1") - _cpu_seconds("0") for _ in range(ROUNDS)]
    work = "sampling stacks and system metrics: CPU against elapsed time"
    yield Result(work, extra, [SECONDS] * ROUNDS, at_most=0.003)
