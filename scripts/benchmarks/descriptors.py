"""How many file descriptors a viewer needs for each worker on its host."""

import subprocess
import sys
from collections.abc import Iterator

import psutil

import plotcast
from benchmarks.harness import Result

WORKERS = 100
_JOB = f"""
import numpy, plotcast
from plotcast.transport.sockets import allow_many_descriptors
allow_many_descriptors()
kept = []
for first in (0, {WORKERS}):
    pubs = [plotcast.Publisher("bench", worker=first + n, record=False) for n in range({WORKERS})]
    for pub in pubs * 2:
        pub.scalar("loss", 1)
        pub.matrix("weights", numpy.ones((256, 256)))
        assert pub.flush(30)
    kept += pubs
    print(flush=True)
    input()
for pub in kept:
    pub.close()
"""


def per_worker() -> Iterator[Result]:
    """What a second hundred adds. Each has logged scalars, and frames through shared memory."""
    pipes, counts = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE), []
    with (
        plotcast.Subscriber("bench") as sub,
        subprocess.Popen([sys.executable, "-c", _JOB], text=True, **pipes) as job,
    ):
        for workers in (WORKERS, 2 * WORKERS):
            job.stdout.readline()
            sub.poll()
            assert len(sub.board.workers()) == workers
            # The least of several, since a look for new workers opens some for a moment.
            counts.append(min(psutil.Process().num_fds() for _ in range(20)))
            print(file=job.stdin, flush=True)
    work = f"a viewer's descriptors for {WORKERS} more local workers, against 1 each"
    yield Result(work, [counts[1] - counts[0]], [WORKERS], at_most=2, unit="descriptors")
