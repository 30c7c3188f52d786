"""What importing plotcast and making a Publisher add to a job's start."""

import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import Result, viewed_publisher

ROUNDS = 15


def _seconds(code: str) -> float:
    """Timed inside a new interpreter, so that its own start is on neither side."""
    program = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    # An installed package has its bytecode cached.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


def imports() -> Iterator[Result]:
    ours, baseline = [], []
    with viewed_publisher():
        for _ in range(1 + ROUNDS):
            baseline.append(_seconds("import numpy, zmq"))
            ours.append(_seconds("import plotcast; p = plotcast.Publisher('bench')"))
    yield Result("`import plotcast` and `Publisher()`", ours[1:], baseline[1:], at_most=1.3)
